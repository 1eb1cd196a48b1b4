/** A fold that is edited while its version stays as it is. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Schema from "effect/Schema"
import * as Aggregate from "eventfold/Aggregate"
import * as Event from "eventfold/Event"
import * as Health from "eventfold/Health"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import * as Storage from "eventfold/Storage"
import * as View from "eventfold/View"
import {
  Added,
  added,
  checkpointsOf,
  Counter,
  counterOptions,
  counters,
  eventually,
  fails,
  type Kit,
  noted,
  startWorker,
  Totals,
  totalsOptions,
  totalsWithNotes,
  valueAt
} from "./fixtures.ts"

/** The source is the same for every factor, so only what the fold does can tell them apart. */
const times = (factor: number) => ({
  "counter.added": (total: number, { amount }: typeof Added.Type) => total + factor * amount
})
const totalsTimes = (factor: number) => View.make({ ...totalsOptions, evolve: times(factor) })
const countersTimes = (factor: number) =>
  Repository.make(
    Aggregate.make({
      ...counterOptions,
      evolve: { ...counterOptions.evolve, ...times(factor) },
      snapshot: { every: 1 }
    })
  )

const generations = Effect.map(checkpointsOf("totals"), (all) => all.map(({ id }) => id).sort())
const unavailable = { _tag: "ViewUnavailable" }
const impatient = { waitTimeout: 50 }

export const editions = ({ check }: Kit): void => {
  check("a corrected fold is not overruled by the old one's snapshots, while both run", function* () {
    const [wrong, right] = [yield* countersTimes(3), yield* countersTimes(1)]
    yield* wrong.save("c", 0, [added(500)])
    expect(yield* right.get("c")).toMatchObject({ state: 500 })
    expect(yield* right.save("c", 1, [added(1)])).toMatchObject({ state: 501 })
    expect(yield* (yield* countersTimes(3)).get("c")).toMatchObject({ state: 1503 })
  })

  check("code that passes over a new optional field leaves no snapshot for the code that reads it", function* () {
    const Tipped = Event.make("counter.added", { amount: Schema.Int, tip: Schema.optionalKey(Schema.Int) })
    const newer = yield* Repository.make(
      Aggregate.make({
        ...counterOptions,
        events: [Tipped],
        evolve: { "counter.added": (total, { amount, tip = 0 }) => total + amount + tip },
        snapshot: { every: 2 }
      })
    )
    const older = Aggregate.make({ ...counterOptions, events: [Added], evolve: times(1), snapshot: { every: 2 } })
    yield* newer.save("c", 0, [Tipped.make({ amount: 1, tip: 10 })])
    yield* (yield* Repository.make(older)).save("c", 1, [added(1)])
    expect(yield* newer.get("c")).toMatchObject({ state: 12 })
  })

  check(
    "an edited view gets a generation of its own, and the old deployment goes on with the old one",
    function* () {
      const repository = yield* counters
      yield* repository.save("c", 0, [added(5)])
      yield* startWorker([totalsTimes(3)])
      yield* eventually(valueAt(totalsTimes(3), "c"), 15)
      yield* fails(valueAt(totalsTimes(1), "c"), unavailable)
      expect(yield* Health.check([totalsTimes(1)])).toMatchObject({ healthy: false })

      const worker = yield* startWorker([totalsTimes(1)])
      const receipt = yield* repository.save("c", 1, [added(1)])
      for (const factor of [1, 3]) {
        yield* Projector.waitFor(totalsTimes(factor), receipt, { timeout: "20 seconds" })
        expect(yield* valueAt(totalsTimes(factor), "c")).toBe(6 * factor)
      }
      yield* eventually(worker.status, [{ status: "live" }])
      expect(yield* Health.check([totalsTimes(1)])).toMatchObject({ healthy: true })
    },
    impatient
  )

  check(
    "pruning drops an earlier fold's rows, and a later one's only once nothing keeps them current",
    function* () {
      const repository = yield* counters
      yield* repository.save("c", 0, [added(5)])
      for (const factor of [1, 2, 3]) yield* Projector.catchUp(totalsTimes(factor))
      expect(yield* Projector.prune(totalsTimes(4))).toBe(0)
      expect(yield* Projector.prune(totalsTimes(2))).toBe(1)
      yield* fails(valueAt(totalsTimes(1), "c"), unavailable)

      yield* repository.save("c", 1, [added(1)])
      yield* Projector.catchUp(totalsTimes(2))
      expect(yield* Projector.prune(totalsTimes(2))).toBe(1)
      expect(yield* valueAt(totalsTimes(2), "c")).toBe(12)
    },
    impatient
  )

  check("an edited inline view is built anew, and each deployment writes its own rows", function* () {
    const older = yield* Repository.make(Counter, { inline: [totalsTimes(3)] })
    yield* older.save("c", 0, [added(5)])
    const newer = yield* Repository.make(Counter, { inline: [totalsTimes(1)] })
    expect(yield* valueAt(totalsTimes(1), "c")).toBe(5)
    yield* older.save("c", 1, [added(1)])
    expect(yield* valueAt(totalsTimes(3), "c")).toBe(18)
    yield* newer.save("c", 2, [added(1)])
    expect(yield* valueAt(totalsTimes(1), "c")).toBe(7)
  })

  check("different folds that start at once each get their own rows", function* () {
    yield* (yield* counters).save("c", 0, [added(1)])
    const factors = [1, 2, 3, 1, 2, 3]
    yield* Effect.forEach(factors, (factor) => Projector.catchUp(totalsTimes(factor)), { concurrency: "unbounded" })
    expect(yield* Effect.forEach(factors, (factor) => valueAt(totalsTimes(factor), "c"))).toEqual(factors)
    expect(yield* generations).toHaveLength(3)
  })

  check("the same fold written otherwise is no change, and neither is a new event, until that is edited", function* () {
    const repository = yield* counters
    yield* repository.save("c", 0, [added(5)])
    yield* Projector.catchUp(Totals)
    const before = yield* generations
    for (const view of [totalsTimes(1), totalsWithNotes(1)]) yield* Projector.catchUp(view)
    expect(yield* generations).toEqual(before)

    yield* repository.save("c", 1, [noted("x")])
    yield* Projector.catchUp(totalsWithNotes(1))
    const edited = View.make({ ...totalsOptions, events: counterOptions.events, evolve: counterOptions.evolve })
    yield* Projector.catchUp(edited)
    expect([yield* valueAt(totalsWithNotes(1), "c"), yield* valueAt(edited, "c")]).toEqual([1005, 5])
  })

  check(
    "a view that has never caught up gives no answer, not even a part of one",
    function* () {
      const reads: Array<Effect.Effect<unknown, unknown, Storage.Services>> = [
        View.get(Totals, "a"),
        View.list(Totals),
        View.count(Totals),
        Storage.transaction(View.count(Totals))
      ]
      for (const read of reads) yield* fails(read, unavailable)
      const repository = yield* counters
      for (const id of ["a", "b"]) yield* repository.save(id, 0, [added(1)])
      yield* Projector.step(Totals)
      for (const read of reads) yield* fails(read, unavailable)
      yield* Projector.step(Totals)
      expect(yield* View.count(Totals)).toBe(2)
    },
    { ...impatient, batchSize: 1 }
  )

  check("a read waits for a first catch-up that is about to happen", function* () {
    yield* (yield* counters).save("c", 0, [added(5)])
    const view = totalsTimes(1)
    const read = yield* Effect.forkChild(valueAt(view, "c"), { startImmediately: true })
    yield* Effect.delay(Projector.catchUp(view), 30)
    expect(yield* Fiber.join(read)).toBe(5)
  })
}
