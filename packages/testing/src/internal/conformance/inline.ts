/** Views and projections that are written in the append's transaction. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Health from "eventfold/Health"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import * as Storage from "eventfold/Storage"
import * as View from "eventfold/View"
import {
  add,
  added,
  Counter,
  counters,
  fails,
  holdOpen,
  type Kit,
  ledger,
  ledgerProjection,
  noted,
  ones,
  startWorker,
  Totals,
  totalsOptions,
  totalsWithNotes,
  valueAt,
  wholeLog
} from "./fixtures.ts"

const withTotals = Repository.make(Counter, { inline: [Totals] })

export const inline = ({ check, checkIf, concurrentWriters }: Kit): void => {
  check("inline followers are written with the append, and rolled back with it", function* () {
    const projection = ledgerProjection((amount) => (amount === 13 ? Effect.fail({ unlucky: true }) : Effect.void))
    const repository = yield* Repository.make(Counter, { inline: [Totals, projection] })
    const drafts = [
      { id: "first", event: added(1) },
      { id: "second", event: noted("") }
    ]
    yield* repository.save("c", 0, drafts)
    const receipt = yield* repository.execute("c", add(2))

    yield* repository.save("c", 0, drafts)
    yield* fails(repository.append("c", 0, ones(1)), { _tag: "VersionConflict" })
    yield* Storage.transaction(fails(repository.execute("c", add(13)), { unlucky: true }))
    yield* Effect.ignore(Storage.transaction(Effect.andThen(repository.execute("c", add(4)), Effect.fail("no"))))

    expect([yield* valueAt(Totals, "c"), yield* ledger.read, (yield* wholeLog).length]).toEqual([3, [1, 2], 3])
    for (const follower of [Totals, projection]) yield* Projector.waitFor(follower, receipt)
    expect((yield* Health.check()).followers).toMatchObject([
      { mode: "inline", lag: 0 },
      { mode: "inline", lag: 0 }
    ])
  })

  check("a new inline follower is first built from the history, once", function* () {
    yield* (yield* counters).save("c", 0, [added(1), added(2)])
    const make = Repository.make(Counter, { inline: [Totals, ledgerProjection()] })
    yield* Effect.all([make, make, make], { concurrency: 3 })
    expect([yield* valueAt(Totals, "c"), yield* ledger.read]).toEqual([3, [1, 2]])
  })

  check("a gap that a writer without the view left is repaired, by the next append or by a worker", function* () {
    const [repository, older] = [yield* withTotals, yield* counters]
    yield* repository.save("c", 0, [added(1)])
    yield* older.save("c", 1, [added(2)])
    yield* repository.save("c", 2, [added(4)])
    expect(yield* valueAt(Totals, "c")).toBe(7)

    const unseen = yield* older.save("c", 3, [added(8)])
    yield* fails(Projector.waitFor(Totals, unseen, { timeout: "50 millis" }), { _tag: "WaitTimeout" })
    yield* Projector.catchUp(Totals)
    expect(yield* valueAt(Totals, "c")).toBe(15)
  })

  check("an inline view must be keyed by its stream, and an inline projection is not run twice", function* () {
    const ByAmount = View.make({ ...totalsOptions, key: ({ event }) => String(event.amount) })
    const repository = yield* Repository.make(Counter, { inline: [ByAmount, ledgerProjection()] })
    yield* fails(repository.save("c", 0, ones(1)), {
      _tag: "FollowerFailed",
      message: expect.stringContaining("stream.id")
    })
    yield* fails(Projector.catchUp(ledgerProjection()), { _tag: "FollowerMismatch" })
    expect(yield* wholeLog).toEqual([])
  })

  check("a new version takes over: old writers go on without a view, but not without a projection", function* () {
    const oldView = yield* withTotals
    const oldProjection = yield* Repository.make(Counter, { inline: [ledgerProjection()] })
    yield* oldProjection.save("c", 0, [added(1), noted("")])
    const view = totalsWithNotes(2)
    const current = yield* Repository.make(Counter, { inline: [view, ledgerProjection(undefined, 2)] })
    expect([yield* valueAt(view, "c"), yield* ledger.read]).toEqual([1001, [1]])

    yield* fails(oldProjection.execute("c", add(1)), { _tag: "FollowerMismatch", reason: "Outdated" })
    yield* oldView.execute("c", add(2))
    yield* current.execute("c", add(4))
    expect([yield* valueAt(Totals, "c"), yield* valueAt(view, "c")]).toEqual([3, 1007])
  })

  check("going back to an inline view's old version repairs what the new one left out", function* () {
    yield* (yield* withTotals).save("c", 0, [added(1)])
    const newer = yield* Repository.make(Counter, { inline: [totalsWithNotes(2)] })
    for (const id of ["c", "d"]) yield* newer.execute(id, add(10), { create: true })
    yield* withTotals
    expect([yield* valueAt(Totals, "c"), yield* valueAt(Totals, "d")]).toEqual([11, 10])
  })

  check("other indexes need a new version, and a failed attempt to go inline leaves no mark", function* () {
    yield* (yield* withTotals).save("c", 0, [added(1)])
    const indexed = View.make({ ...totalsOptions, indexes: { total: (total) => total } })
    yield* fails(Repository.make(Counter, { inline: [indexed] }), { _tag: "FollowerMismatch", reason: "Changed" })

    const All = View.make({ ...totalsOptions, name: "all", key: () => "all" })
    yield* fails(Repository.make(Counter, { inline: [All] }), { _tag: "FollowerFailed" })
    yield* Projector.rebuild(All)
    expect(yield* valueAt(All, "all")).toBe(1)
  })

  checkIf(concurrentWriters)("repairing gaps behind an open writer holds up no other writer", function* () {
    const [repository, older] = [yield* withTotals, yield* counters]
    for (const id of ["quick", "slow"])
      yield* Effect.andThen(repository.save(id, 0, ones(1)), older.save(id, 1, ones(1)))
    const slow = yield* holdOpen(repository.execute("slow", add(1)))
    const repair = yield* Effect.forkChild(Projector.catchUp(Totals))
    yield* Effect.sleep("100 millis")
    yield* repository.execute("quick", add(1))
    yield* Effect.andThen(slow.rollBack, Fiber.join(repair))
    expect([yield* valueAt(Totals, "quick"), yield* valueAt(Totals, "slow")]).toEqual([3, 2])
  })

  check(
    "writers read their own writes while inline followers are rebuilt and followed",
    function* () {
      const projection = ledgerProjection()
      const [withView, withBoth] = [
        yield* withTotals,
        yield* Repository.make(Counter, { inline: [Totals, projection] })
      ]
      const writer = Effect.fnUntraced(function* (id: string, repository: typeof withBoth) {
        for (let total = 1; total <= 25; total++) {
          yield* repository.execute(id, add(1), { create: true })
          expect(yield* valueAt(Totals, id)).toBe(total)
        }
      })
      yield* startWorker([Totals])
      const rebuilding = (follower: typeof Totals | typeof projection) =>
        Effect.forever(Effect.delay(Projector.rebuild(follower), 1))

      yield* Effect.raceFirst(Effect.raceFirst(rebuilding(Totals), rebuilding(projection)), writer("listed", withBoth))
      expect(yield* ledger.read).toEqual(Array(25).fill(1))
      yield* Effect.raceFirst(
        rebuilding(Totals),
        Effect.forEach(["a", "b", "c"], (id) => writer(id, withView), { concurrency: 3 })
      )
    },
    { batchSize: 10 }
  )

  checkIf(concurrentWriters)("a rebuild waits for an open writer without stalling the others", function* () {
    const repository = yield* withTotals
    const slow = yield* holdOpen(repository.save("slow", 0, [added(5)]))
    const rebuild = yield* Effect.forkChild(Projector.rebuild(Totals))
    yield* Effect.sleep("100 millis")
    yield* repository.save("quick", 0, [added(1)])
    yield* slow.commit
    yield* Fiber.join(rebuild)
    expect([yield* valueAt(Totals, "slow"), yield* valueAt(Totals, "quick")]).toEqual([5, 1])
  })
}
