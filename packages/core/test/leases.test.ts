import { describe, expect, it } from "@effect/vitest"
import { Effect, Latch, Layer, Logger, Schedule } from "effect"
import { EventStore, Lock, MemoryStorage, Projection, Projector, Repository, Storage, Subscriber } from "eventfold"
import { eventually } from "../../../test/support/processes.ts"
import { Account, deposit, Deposited, PaidIn } from "./account.ts"

const pay = Effect.flatMap(Repository.make(Account), ({ execute }) => execute("a", deposit(1), { create: true }))
const ownerOf = (name: string) => Lock.Lock.use((lock) => lock.owner(`${name}@1`))

const withStorage = (options = {}) =>
  Effect.provide(
    Layer.merge(
      MemoryStorage.layerWith({ leaseDuration: "900ms", pollInterval: "50ms", waitTimeout: "30s", ...options }),
      Logger.layer([])
    )
  )

const subscriber = (
  handle: () => Effect.Effect<unknown, unknown, Storage.Storage>,
  retry?: Schedule.Schedule<unknown>
) => Subscriber.make({ name: "mail", from: "start", events: [Deposited], handle, retry })

describe.concurrent("a follower's lease", () => {
  it.live("stops the work when a renewal hangs, even one that is slow to cancel", () =>
    Effect.gen(function* () {
      const [lock, started, stopped] = [yield* Lock.Lock, yield* Latch.make(), yield* Latch.make()]
      const acquire: typeof lock.acquire = (...args) =>
        Effect.suspend(() =>
          started.isOpen() ? Effect.uninterruptible(Effect.as(stopped.await, false)) : lock.acquire(...args)
        )
      const mail = subscriber(() => Effect.andThen(started.open, Effect.ensuring(Effect.never, stopped.open)))
      yield* pay
      yield* Effect.provideService(Layer.build(Projector.layer([mail])), Lock.Lock, { ...lock, acquire })
      yield* eventually(
        Effect.sync(() => stopped.isOpen()),
        true
      )
    }).pipe(Effect.scoped, withStorage())
  )

  it.live.each([PaidIn, subscriber(() => Effect.void)])("goes to another worker when a read hangs: $kind", (follower) =>
    Effect.gen(function* () {
      const [events, isHung] = [yield* EventStore.EventStore, yield* Latch.make()]
      const hanging = { ...events, readLog: () => Effect.andThen(isHung.open, Effect.never) }
      const receipt = yield* pay
      const stalled = yield* Effect.forkScoped(
        Effect.provideService(Layer.launch(Projector.layer([follower])), EventStore.EventStore, hanging)
      )
      yield* isHung.await
      yield* Layer.build(Projector.layer([follower], { worker: "second", pollInterval: "10ms" }))
      yield* Projector.waitFor(follower, receipt)
      expect([yield* ownerOf(follower.name), stalled.pollUnsafe()]).toEqual([
        expect.stringMatching(/^second/),
        undefined
      ])
    }).pipe(Effect.scoped, withStorage())
  )

  it.live("runs out under a handler that outlasts its timeout and cannot be interrupted", () =>
    Effect.gen(function* () {
      const [started, end] = [yield* Latch.make(), yield* Latch.make()]
      yield* pay
      yield* Layer.build(
        Projector.layer([subscriber(() => Effect.uninterruptible(Effect.all([started.open, end.await])))])
      )
      yield* started.await
      yield* Effect.ensuring(
        eventually(
          Effect.map(ownerOf("mail"), (owner) => owner ?? null),
          null
        ),
        end.open
      )
    }).pipe(Effect.scoped, withStorage({ handlerTimeout: "100ms" }))
  )

  const slowly = Effect.sleep("2 seconds")
  it.live.each([
    ["a handler", (run: Effect.Effect<number>) => subscriber(() => Effect.andThen(run, slowly))],
    [
      "a handler's transaction",
      (run: Effect.Effect<number>) => subscriber(() => Storage.transaction(Effect.andThen(run, slowly)))
    ],
    [
      "a projection's handler",
      (run: Effect.Effect<number>) =>
        Projection.make({
          name: "slow",
          version: 1,
          events: [Deposited],
          handle: () => Effect.andThen(run, slowly),
          reset: Effect.void
        })
    ]
  ] as const)("is no limit on %s", ([, make]) =>
    Effect.gen(function* () {
      let runs = 0
      const follower = make(Effect.sync(() => ++runs))
      const receipt = yield* pay
      yield* Effect.provide(Projector.waitFor(follower, receipt), Projector.layer([follower]))
      expect(runs).toBe(1)
    }).pipe(withStorage())
  )

  it.live("is no limit on the pause before a handler's retry", () =>
    Effect.gen(function* () {
      let runs = 0
      const mail = subscriber(() => Effect.fail(++runs), Schedule.duration("2 seconds"))
      const receipt = yield* pay
      yield* Effect.provide(Projector.waitFor(mail, receipt), Projector.layer([mail]))
      expect(runs).toBe(2)
    }).pipe(withStorage())
  )
})
