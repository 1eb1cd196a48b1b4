/** Old and new code side by side: changed definitions, new versions and rebuilds. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Health from "eventfold/Health"
import * as Projection from "eventfold/Projection"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import * as Storage from "eventfold/Storage"
import * as View from "eventfold/View"
import { ViewStore } from "eventfold/ViewStore"
import {
  add,
  added,
  Added,
  checkpointsOf,
  Counter,
  counters,
  eventually,
  fails,
  type Kit,
  ledger,
  ledgerProjection,
  noted,
  ones,
  startWorker,
  streamOf,
  Totals,
  totalsOptions,
  totalsWithNotes,
  valueAt
} from "./fixtures.ts"

const outdated = { _tag: "FollowerMismatch", reason: "Outdated" }
const changed = { _tag: "FollowerMismatch", reason: "Changed" }

/** `Totals` with a fold that multiplies, as if a bug had been fixed that no trial would notice. */
const scaled = (factor: number, version = 1) =>
  View.make({
    ...totalsOptions,
    version,
    evolve: { "counter.added": (total, { amount }) => total + amount * factor },
    indexes: { total: (total) => total },
    trials: false
  })

export const deployments = ({ check }: Kit): void => {
  check("an old worker gives way to one that handles more events, which gets every one of them", function* () {
    const repository = yield* counters
    const old = yield* startWorker([Totals])
    yield* Projector.waitFor(Totals, yield* repository.save("c", 0, [added(1)]))

    const view = totalsWithNotes(1)
    yield* startWorker([view])
    yield* Projector.waitFor(view, yield* repository.save("c", 1, [noted(""), added(1), noted("")]))
    expect(yield* valueAt(view, "c")).toBe(2002)
    yield* eventually(old.status, [{ status: "failing", error: expect.stringContaining("counter.noted") }])
    yield* fails(Projector.rebuild(Totals), outdated)
  })

  check("adding an event that has been passed is refused until the version is raised", function* () {
    yield* (yield* counters).save("c", 0, [noted(""), added(1)])
    yield* Projector.catchUp(Totals)
    yield* fails(Projector.catchUp(totalsWithNotes(1)), {
      ...changed,
      message: expect.stringContaining("counter.noted")
    })
    expect(yield* Health.check([totalsWithNotes(1)])).toMatchObject({ healthy: false })
    yield* fails(Projector.waitFor(totalsWithNotes(1), { stream: streamOf("c"), version: 1 }, { timeout: 50 }), {
      _tag: "WaitTimeout"
    })
    yield* Projector.catchUp(totalsWithNotes(2))
    expect(yield* valueAt(totalsWithNotes(2), "c")).toBe(1001)
  })

  check("dropping an event is declared, and then the code that still handles it gives way", function* () {
    yield* Projector.catchUp(totalsWithNotes(1))
    yield* fails(Projector.catchUp(Totals), outdated)
    yield* Projector.catchUp(View.make({ ...totalsOptions, dropped: ["counter.noted"] }))
    yield* fails(Projector.catchUp(totalsWithNotes(1)), outdated)
  })

  check("an index that was added without a new version is refused, and never answers wrongly", function* () {
    yield* (yield* counters).save("c", 0, ones(1))
    yield* Projector.catchUp(Totals)
    yield* fails(Projector.catchUp(scaled(1)), changed)
    yield* fails(View.count(scaled(1), { where: { total: 1 } }), { _tag: "ViewUnavailable" })
    yield* Projector.rebuild(scaled(1))
    expect(yield* View.count(scaled(1), { where: { total: 1 } })).toBe(1)
  })

  check(
    "a view's new version is built beside the old, is unseen until whole, and lets the old be dropped",
    function* () {
      const repository = yield* counters
      const [v1, v2] = [scaled(1), scaled(10, 2)]
      yield* repository.save("c", 0, ones(3))
      yield* Projector.catchUp(v1)
      const oldGeneration = { generation: (yield* checkpointsOf("totals"))[0]!.id }

      yield* Projector.step(v2)
      yield* fails(View.get(v2, "c"), { _tag: "ViewUnavailable" })
      expect(yield* Health.check([v2])).toMatchObject({ healthy: false, followers: [{ mode: "building" }] })
      expect(yield* Projector.prune(v2)).toBe(0)

      yield* repository.execute("c", add(1))
      yield* Effect.forEach([v1, v2], (view) => Projector.catchUp(view))
      expect([yield* valueAt(v1, "c"), yield* valueAt(v2, "c")]).toEqual([4, 40])

      expect(yield* Projector.prune(v2)).toBe(1)
      yield* fails(View.get(v1, "c"), { _tag: "ViewUnavailable" })
      const store = yield* ViewStore
      for (const where of [[], [{ index: "total", from: "", to: "z" }]])
        expect(yield* store.count(oldGeneration, { tenant: "", where })).toBe(0)
    },
    { batchSize: 2 }
  )

  check(
    "readers see the old rows until a rebuild is whole, and a rebuild that dies changes nothing",
    function* () {
      yield* (yield* counters).save("c", 0, ones(6))
      yield* Projector.catchUp(scaled(1))
      yield* Effect.exit(Projector.rebuild(scaled(7), { onProgress: () => Effect.die("crash") }))

      const seen: Array<unknown> = []
      const look = Effect.provideContext(valueAt(scaled(1), "c"), yield* Effect.context<Storage.Services>())
      const onProgress = () => Effect.map(Effect.orDie(look), (total) => void seen.push(total))
      yield* Projector.rebuild(scaled(10), { onProgress })
      expect(seen).toEqual([6, 6, 60])
      expect(yield* checkpointsOf("totals")).toMatchObject([{ role: "live" }])
    },
    { batchSize: 2 }
  )

  check(
    "a rebuild is swapped in only with all that the live rows have gained meanwhile, by a worker or inline",
    function* () {
      const Inline = View.make({ ...totalsOptions, name: "inline" })
      const repository = yield* Repository.make(Counter, { inline: [Inline] })
      const write = Effect.andThen(repository.execute("c", add(1), { create: true }), Projector.catchUp(Totals))
      const meanwhile = Effect.provideContext(write, yield* Effect.context<Storage.Services>())
      yield* Effect.replicateEffect(write, 3)
      for (const view of [Totals, Inline]) {
        yield* Projector.rebuild(view, {
          onProgress: ({ head, position }) => (position < head ? Effect.asVoid(Effect.orDie(meanwhile)) : Effect.void)
        })
        expect(yield* valueAt(view, "c")).toBe((yield* repository.get("c")).state)
      }
    },
    { batchSize: 2 }
  )

  check(
    "rebuilds while a writer and a worker run never take back what a reader saw",
    function* () {
      const repository = yield* counters
      const [view, projection] = [scaled(1), ledgerProjection()]
      yield* startWorker([view, projection])
      const rebuild = Effect.andThen(Projector.rebuild(view), Projector.rebuild(projection))
      const rebuilds = yield* Effect.forkChild(
        Effect.all([Effect.forever(rebuild), Effect.forever(rebuild)], { concurrency: 2 })
      )
      for (let total = 1; total <= 30; total++) {
        yield* Projector.waitFor(view, yield* repository.execute("c", add(1), { create: true }))
        expect(yield* valueAt(view, "c")).toBe(total)
      }
      expect(rebuilds.pollUnsafe()).toBeUndefined()
      yield* Fiber.interrupt(rebuilds)
      yield* Projector.catchUp(projection)
      expect(yield* ledger.read).toEqual(Array(30).fill(1))
    },
    { batchSize: 5, waitTimeout: "30 seconds" }
  )

  check(
    "a rebuild that dies after emptying a read model outside the storage is finished by the next run",
    function* () {
      const rows: Array<number> = []
      const outside = (afterReset: Effect.Effect<void>) =>
        Projection.make({
          name: "outside",
          version: 1,
          events: [Added],
          handle: ({ event }) => Effect.sync(() => rows.push(event.amount)),
          reset: Effect.andThen(
            Effect.sync(() => (rows.length = 0)),
            afterReset
          )
        })
      yield* (yield* counters).save("c", 0, [added(1), added(2)])
      yield* Projector.catchUp(outside(Effect.void))
      yield* fails(Projector.rebuild(outside(Effect.die("crash"))), { _tag: "FollowerFailed" })
      expect((yield* Health.check()).followers).toMatchObject([
        { mode: "building", error: expect.stringContaining("crash") }
      ])
      yield* Projector.catchUp(outside(Effect.void))
      expect(rows).toEqual([1, 2])
    }
  )

  check("a follower that no code runs any more can be removed", function* () {
    yield* (yield* counters).save("c", 0, ones(1))
    yield* Projector.catchUp(Totals)
    expect([yield* Projector.remove("totals"), (yield* Health.check()).followers]).toEqual([1, []])
    yield* fails(View.count(Totals), { _tag: "ViewUnavailable" })
  })

  check("a projection's new version resets it and starts over, and the old version gives way", function* () {
    yield* (yield* counters).save("c", 0, [added(1), added(2)])
    yield* Projector.catchUp(ledgerProjection())
    yield* ledger.write([99])
    yield* Projector.catchUp(ledgerProjection(undefined, 2))
    expect(yield* ledger.read).toEqual([1, 2])
    yield* fails(Projector.catchUp(ledgerProjection()), outdated)
  })
}
