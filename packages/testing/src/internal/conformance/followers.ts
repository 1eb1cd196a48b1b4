/** Followers that are run by hand: their checkpoints, failures and health. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { CheckpointStore } from "eventfold/CheckpointStore"
import * as EventLog from "eventfold/EventLog"
import * as Health from "eventfold/Health"
import * as Projection from "eventfold/Projection"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import * as Storage from "eventfold/Storage"
import * as View from "eventfold/View"
import {
  add,
  Added,
  added,
  appendRaw,
  checkpointsOf,
  Counter,
  counters,
  fails,
  type Kit,
  ledger,
  ledgerProjection,
  Noted,
  noted,
  ones,
  streamOf,
  Totals,
  totalsOptions,
  unfinishedValueAt,
  valueAt,
  wholeLog
} from "./fixtures.ts"

const amounts = [1, 2, 3, 4, 5, 6, 7]
const appendAmounts = Effect.flatMap(counters, (repository) => repository.save("c", 0, amounts.map(added)))

export const followers = ({ check }: Kit): void => {
  check(
    "a follower runs by hand, one batch at a time or up to the head",
    function* () {
      yield* appendAmounts
      const positions = (yield* wholeLog).map(({ position }) => position)
      expect(yield* Projector.step(ledgerProjection())).toEqual({ position: positions[2], head: positions[6] })
      expect(yield* ledger.read).toEqual([1, 2, 3])
      for (const _ of ["first", "again"]) yield* Projector.catchUp(ledgerProjection())
      expect(yield* ledger.read).toEqual(amounts)
    },
    { batchSize: 3 }
  )

  check(
    "runners that race, with no lease, handle each event once",
    function* () {
      yield* appendAmounts
      const runners = [Totals, ledgerProjection(() => Effect.sleep(1))].flatMap((follower) =>
        ones(4).map(() => Projector.catchUp(follower))
      )
      yield* Effect.all(runners, { concurrency: "unbounded" })
      expect([yield* ledger.read, yield* valueAt(Totals, "c")]).toEqual([amounts, 28])
    },
    { batchSize: 2 }
  )

  check("a checkpoint changes only from the revision and position that were read", function* () {
    const store = yield* CheckpointStore
    yield* Projector.catchUp(Totals)
    const read = (yield* checkpointsOf("totals"))[0]!
    const next = { ...read, revision: read.revision + 1, position: 5, error: "é" }
    expect(yield* store.compareAndSet({ ...read, position: 9 }, next)).toBe(false)
    expect(yield* store.compareAndSet({ ...read, revision: 9 }, next)).toBe(false)
    expect([yield* store.compareAndSet(read, next), yield* store.compareAndSet(read, next)]).toEqual([true, false])
    expect(yield* checkpointsOf("totals")).toEqual([next])
  })

  for (const [kind, failure] of [
    ["error", Effect.fail(new Error("boom"))],
    ["defect", Effect.die(new Error("boom"))]
  ] as const) {
    for (const way of ["handle", "handleBatch"]) {
      check(`${way} stops at the event with the ${kind}, records it, and later goes on from there`, function* () {
        yield* appendAmounts
        const one = ledgerProjection((amount) => (amount === 5 ? failure : Effect.void))
        const broken =
          way === "handle"
            ? one
            : Projection.make({
                ...one,
                events: [Added],
                handleBatch: (batch) => Effect.forEach(batch, one.handler.handle!)
              })
        const { position } = (yield* wholeLog)[4]!

        yield* fails(Projector.catchUp(broken), {
          _tag: "FollowerFailed",
          follower: "ledger",
          position,
          cause: { message: "boom" }
        })
        expect(yield* ledger.read).toEqual([1, 2, 3, 4])
        expect(yield* checkpointsOf("ledger")).toMatchObject([
          { position: position - 1, error: expect.stringContaining("boom") }
        ])

        yield* Projector.catchUp(ledgerProjection())
        expect([yield* ledger.read, yield* checkpointsOf("ledger")]).toMatchObject([amounts, [{ error: null }]])
      })
    }
  }

  check("a follower stops before an event that it cannot read", function* () {
    yield* appendAmounts
    yield* appendRaw("c", 7, "counter.added", 2, "{}")
    yield* appendRaw("c", 8, "counter.added", 1, `{"amount":100}`)
    for (const _ of ["first", "again"])
      yield* fails(Projector.catchUp(Totals), { _tag: "UnreadableEvent", reason: "NewerVersion", version: 8 })
    expect(yield* unfinishedValueAt("totals", "c")).toBe(28)
    expect(yield* checkpointsOf("totals")).toMatchObject([{ error: expect.stringContaining("counter.added") }])
  })

  check("an unreadable event on a later page stops a follower that reads ahead, and an inline build", function* () {
    const repository = yield* counters
    yield* repository.append("c", 0, ones(6500))
    yield* appendRaw("c", 6500, "counter.added", 2, "{}")
    yield* repository.append("c", 6501, ones(1000))
    const unreadable = { _tag: "UnreadableEvent", version: 6501 }
    yield* fails(Projector.catchUp(Totals), unreadable)
    expect(yield* unfinishedValueAt("totals", "c")).toBe(6500)

    const idle = Projection.make({
      name: "idle",
      version: 1,
      events: [Added],
      handle: () => Effect.void,
      reset: Effect.void
    })
    yield* fails(Repository.make(Counter, { inline: [idle] }), unreadable)
  })

  check(
    "the checkpoint passes pages of unwanted events, before and after a wanted one",
    function* () {
      const notes = Array<typeof Noted.Type>(35).fill(noted(""))
      yield* (yield* counters).save("c", 0, [...notes, added(1), ...notes])
      yield* Projector.catchUp(ledgerProjection())
      expect([yield* ledger.read, yield* checkpointsOf("ledger")]).toMatchObject([
        [1],
        [{ position: yield* EventLog.head }]
      ])
    },
    { batchSize: 10 }
  )

  check("a projection of all events gets their stored JSON", function* () {
    yield* appendRaw("c", 0, "never.declared", 3, `{"a":[1]}`)
    const seen: Array<unknown> = []
    yield* Projector.catchUp(
      Projection.make({
        name: "all",
        version: 1,
        events: "all",
        handle: ({ event }) => Effect.sync(() => seen.push(event)),
        reset: Effect.void
      })
    )
    expect(seen).toEqual([{ _tag: "never.declared", schemaVersion: 3, payload: { a: [1] } }])
  })

  check("a projection cannot append", function* () {
    const repository = yield* counters
    yield* repository.save("c", 0, ones(1))
    yield* fails(Projector.catchUp(ledgerProjection(() => repository.save("echo", 0, ones(1)))), {
      cause: { _tag: "NotAllowed" }
    })
    expect(yield* wholeLog).toHaveLength(1)
  })

  check("slow handlers commit as they go, and lose nothing by it", function* () {
    yield* appendAmounts
    const slow = ledgerProjection(() => Effect.sleep("100 millis"))
    const { head, position } = yield* Projector.step(slow)
    expect(position).toBeLessThan(head)
    yield* Projector.catchUp(slow)
    expect(yield* ledger.read).toEqual(amounts)
  })

  check(
    "a handler that hangs counts as failed",
    function* () {
      yield* appendAmounts
      const hanging = ledgerProjection((amount) => (amount === 2 ? Effect.never : Effect.void))
      yield* fails(Projector.catchUp(hanging), {
        _tag: "FollowerFailed",
        message: expect.stringContaining("handlerTimeout")
      })
      expect(yield* ledger.read).toEqual([1])
    },
    { handlerTimeout: "1 second" }
  )

  check("waitFor returns for a write that was handled, even if the follower is stuck after it", function* () {
    const repository = yield* counters
    const [early, handled, stuck] = [
      yield* appendAmounts,
      yield* repository.save("d", 0, [added(8)]),
      yield* repository.save("d", 1, [added(9)])
    ]
    const projection = ledgerProjection((amount) => (amount === 9 ? Effect.fail("stuck") : Effect.void))
    const soon = { timeout: "100 millis" } as const
    yield* fails(Projector.waitFor(projection, handled, soon), { _tag: "WaitTimeout" })

    yield* Effect.flip(Projector.catchUp(projection))
    for (const receipt of [early, handled]) yield* Projector.waitFor(projection, receipt)
    yield* fails(Projector.waitFor(projection, stuck, soon), {
      _tag: "WaitTimeout",
      follower: "ledger",
      stream: streamOf("d"),
      version: 2
    })
    yield* fails(Projector.waitFor(projection, { stream: streamOf("never written"), version: 1 }, soon), {
      _tag: "WaitTimeout"
    })
  })

  check("waiting and running by hand are refused inside a transaction", function* () {
    const receipt = yield* appendAmounts
    yield* fails(Storage.transaction(Projector.waitFor(Totals, receipt)), { _tag: "NotAllowed" })
    yield* fails(Storage.transaction(Projector.catchUp(Totals)), { _tag: "NotAllowed" })
  })

  check(
    "a health report gives each follower's position, lag and error, and fails past the lag limit",
    function* () {
      yield* appendAmounts
      yield* Projector.catchUp(Totals)
      const stuck = ledgerProjection((amount) => (amount === 6 ? Effect.fail("stuck") : Effect.void))
      yield* Effect.flip(Projector.catchUp(stuck))
      expect(yield* Health.check()).toMatchObject({
        healthy: true,
        head: yield* EventLog.head,
        followers: [
          { name: "ledger", mode: "async", lag: 2, error: expect.stringContaining("stuck") },
          { name: "totals", mode: "async", lag: 0, error: null }
        ]
      })
      yield* (yield* counters).execute("c", add(1))
      expect(yield* Health.check()).toMatchObject({
        healthy: false,
        problems: [expect.stringContaining(`"ledger" is 3 events behind`)]
      })
      expect(yield* Health.check([Totals])).toMatchObject({ healthy: true })
      expect(yield* Health.check([View.make({ ...totalsOptions, name: "never-run" })])).toMatchObject({
        healthy: false
      })
    },
    { maxLag: 2 }
  )
}
