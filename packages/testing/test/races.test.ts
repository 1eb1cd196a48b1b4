/** Orders of events that the model once found by chance, made certain. */
import { expect, it } from "@effect/vitest"
import { Effect, Latch, Option } from "effect"
import { EventStore, MemoryStorage, Projector, Repository, View } from "eventfold"
import { Account, deposit, Deposited, PaidIn } from "../../core/test/account.ts"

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

it.live("a command goes again if the one that it built on is committed only after its own commit was refused", () =>
  Effect.gen(function* () {
    const store = yield* EventStore.EventStore
    const [sent, built, sentAgain, refused, landed] = Array.from({ length: 5 }, () => Latch.makeUnsafe())
    type Answer = ReturnType<typeof store.commit>
    const script: Array<(answer: Answer) => Answer> = [
      // The first command meets an open transaction, and is sent again by itself.
      () => sent!.open.pipe(Effect.andThen(built!.await), Effect.as("blocked")),
      (answer) => sentAgain!.open.pipe(Effect.andThen(refused!.await), Effect.andThen(answer)),
      // The second command overtakes that, and hears of its refusal late.
      (answer) => Effect.ensuring(answer, Effect.andThen(refused!.open, landed!.await))
    ]
    const accounts = yield* Effect.provideService(Repository.make(Account), EventStore.EventStore, {
      ...store,
      commit: (...args) => (script.shift() ?? ((answer: Answer) => answer))(Effect.suspend(() => store.commit(...args)))
    })
    const first = Effect.andThen(accounts.execute("a", deposit(1), { create: true }), landed!.open)
    const slowly = () => built!.open.pipe(Effect.andThen(sentAgain!.await), Effect.as([Deposited.make({ cents: 2 })]))
    const second = Effect.andThen(sent!.await, accounts.execute("a", slowly, { create: true }))
    const [, receipt] = yield* Effect.all([first, second], { concurrency: 2 })
    expect(receipt).toMatchObject({ version: 2, state: { balance: 3 } })
  }).pipe(Effect.provide(MemoryStorage.layer))
)
