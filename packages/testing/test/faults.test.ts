import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Layer, Option, PubSub, type Scope } from "effect"
import { EventLog, Lock, MemoryStorage, Projection, Projector, Repository, Storage } from "eventfold"
import { Faults } from "eventfold/testing"
import { Account, deposit, Deposited } from "../../core/test/account.ts"

const under = <A>(
  faults: Faults.Options["faults"],
  body: () => Generator<Effect.Effect<unknown, unknown, Storage.Services | Faults.Faults | Scope.Scope>, A, never>,
  seed = 1
) =>
  Effect.scoped(Effect.gen(body)).pipe(
    Effect.provide(Layer.provideMerge(Faults.layer({ faults, seed }), MemoryStorage.layer)),
    Faults.simulate
  )
const seeds = Array.from({ length: 30 }, (_, index) => index)

const pay = Effect.flatMap(Repository.make(Account), ({ append }) => append("a", 0, [Deposited.make({ cents: 1 })]))
const stored = Faults.without(EventLog.head)
const outcomeOf = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.match(effect, { onSuccess: () => "ok", onFailure: (error) => String(Object(error).reason) })
const struck = Effect.map(Faults.trace, (steps) =>
  steps.flatMap(({ fault, step }) => (fault ? `${fault} at ${step}` : []))
)

describe("failedStatement", () => {
  it.effect("writes nothing", () =>
    under({ failedStatement: 1 }, function* () {
      expect([yield* outcomeOf(pay), yield* stored]).toEqual(["Unavailable", 0])
      expect(yield* struck).toEqual(["failedStatement at EventStore.commit"])
    })
  )

  it.effect("loses its whole transaction even if the error is caught, and after a deadlock that runs again", () =>
    Effect.gen(function* () {
      const stories = yield* Effect.forEach(seeds, (seed) =>
        under(
          { failedStatement: 0.3 },
          function* () {
            let attempts = 0
            const body = Effect.andThen(Faults.without(pay), () => (attempts++, Effect.ignore(EventLog.head)))
            const outcome = yield* outcomeOf(Storage.transaction(body))
            expect(yield* stored).toBe(outcome === "ok" ? 1 : 0)
            const inBody = (yield* struck).includes("failedStatement at EventStore.head")
            return inBody ? [`${outcome}, ${attempts > 1 ? "rerun" : "once"}`] : []
          },
          seed
        )
      )
      expect(stories.flat()).toEqual(expect.arrayContaining(["Unavailable, once", "ok, rerun"]))
      expect(stories.flat()).not.toContain("ok, once")
    })
  )
})

it.effect("lostReply stores the write, fails its caller, and runs nothing that follows a commit", () =>
  Effect.forEach([false, true], (inTransaction) =>
    under({ lostReply: 1 }, function* () {
      let told = false
      const accounts = yield* Repository.make(Account, { afterCommit: () => Effect.sync(() => void (told = true)) })
      const command = accounts.execute("a", deposit(1), { create: true })
      const outcome = yield* outcomeOf(inTransaction ? Storage.transaction(command) : command)
      expect([outcome, yield* stored, told]).toEqual(["Unavailable", 1, false])
    })
  )
)

it.effect("lateCommit lands after a while, with or without its caller", () =>
  Effect.gen(function* () {
    const stories = yield* Effect.forEach(seeds, (seed) =>
      under(
        { lateCommit: 1 },
        function* () {
          const [outcome, atReply] = [yield* outcomeOf(pay), yield* stored]
          yield* Faults.heal
          return `${outcome}: ${atReply}, then ${yield* stored}`
        },
        seed
      )
    )
    expect(new Set(stories)).toEqual(new Set(["ok: 1, then 1", "Unavailable: 0, then 1"]))
  })
)

describe("crash", () => {
  it.effect("strikes only a process", () =>
    under({ crash: 1 }, function* () {
      expect([yield* outcomeOf(pay), yield* struck]).toEqual(["ok", []])
    })
  )

  it.effect("strikes at every step, keeps finalizers from the storage, and starts the process again", () =>
    Effect.gen(function* () {
      const stories = yield* Effect.forEach(seeds, (seed) =>
        under(
          { crash: 0.3 },
          function* () {
            const lock = yield* Lock.Lock
            let lives = 0
            const release = Effect.ignore(Faults.without(lock.release("lease", "first")))
            const first = Faults.without(lock.acquire("lease", "first", Duration.minutes(1))).pipe(
              Effect.andThen(Storage.transaction(pay)),
              Effect.ensuring(release)
            )
            yield* Faults.asProcess(Effect.suspend(() => (++lives === 1 ? first : Effect.void)))
            return `${yield* struck}: ${lives} lives, ${yield* stored} stored, lease of ${yield* lock.owner("lease")}`
          },
          seed
        )
      )
      expect([...new Set(stories)].sort()).toEqual([
        ": 1 lives, 1 stored, lease of undefined",
        "crash at EventStore.commit: 2 lives, 0 stored, lease of first",
        "crash at begin: 2 lives, 0 stored, lease of first",
        "crash at commit: 2 lives, 0 stored, lease of first",
        "crash at the reply to commit: 2 lives, 1 stored, lease of first"
      ])
    })
  )
})

it.effect("expiredLease lets another take a lease while its holder stalls", () =>
  under({ expiredLease: 1 }, function* () {
    const lock = yield* Lock.Lock
    const acquire = (owner: string) => Faults.without(lock.acquire("lease", owner, Duration.minutes(1)))
    const holder = yield* Effect.forkChild(Faults.asProcess(Effect.andThen(acquire("first"), pay)))
    yield* Effect.sleep(1)
    expect([yield* acquire("second"), yield* stored]).toEqual([true, 0])
    yield* Fiber.join(holder)
    expect([yield* stored, yield* struck]).toEqual([1, ["expiredLease at EventStore.commit"]])
  })
)

it.effect("lostWakeUp keeps a commit from its listeners", () =>
  Effect.forEach([0, 1], (chance) =>
    under({ lostWakeUp: chance }, function* () {
      const wakeUps = yield* (yield* Storage.Storage).listen("events")
      yield* pay
      expect(Option.isNone(yield* Effect.timeoutOption(PubSub.take(wakeUps), 1000))).toBe(chance === 1)
    })
  )
)

it.effect("redelivery hands a batch over again", () =>
  under({ redelivery: 1 }, function* () {
    let calls = 0
    const handle = () => Effect.sync(() => calls++)
    const Counting = Projection.make({ name: "counting", version: 1, events: [Deposited], handle, reset: Effect.void })
    yield* pay
    expect(yield* outcomeOf(Projector.catchUp(Counting))).toBe("Unavailable")
    yield* Faults.heal
    yield* Projector.catchUp(Counting)
    expect([calls, yield* Faults.counts]).toEqual([2, expect.objectContaining({ redelivery: 1, crash: 0 })])
  })
)
