/** Orders of events that the model once found by chance, made certain. */
import { expect, it } from "@effect/vitest"
import { Effect, Option } from "effect"
import { EventStore, MemoryStorage, Projector, Repository, View } from "eventfold"
import { Account, deposit, PaidIn } from "../../core/test/account.ts"

it.effect.each([
  { rival: "a rebuild", act: Projector.rebuild(PaidIn) },
  { rival: "a removal", act: Projector.remove(PaidIn.name) }
])("a view becomes inline even if $rival replaces the generation that is being built for that", ({ act }) =>
  Effect.gen(function* () {
    yield* (yield* Repository.make(Account)).execute("a", deposit(1), { create: true })
    const store = yield* EventStore.EventStore
    const context = yield* Effect.context<Projector.Services>()
    const once = yield* Effect.cached(
      Effect.provideContext(Effect.orDie<unknown, unknown, Projector.Services>(act), context)
    )
    const accounts = yield* Effect.provideService(
      Repository.make(Account, { inline: [PaidIn] }),
      EventStore.EventStore,
      {
        ...store,
        readLog: (...args) => Effect.andThen(once, store.readLog(...args))
      }
    )
    yield* accounts.execute("a", deposit(2))
    expect(yield* View.get(PaidIn, "a")).toEqual(Option.some(3))
  }).pipe(Effect.provide(MemoryStorage.layer))
)
