/** Inline followers that a writer has not written: they are marked, and never silently lack an event. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Aggregate from "eventfold/Aggregate"
import * as Boundary from "eventfold/Boundary"
import { manyMarks, marksOf } from "eventfold/Commit"
import * as Event from "eventfold/Event"
import * as Health from "eventfold/Health"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import * as Storage from "eventfold/Storage"
import * as View from "eventfold/View"
import { ViewStore } from "eventfold/ViewStore"
import {
  add,
  Added,
  added,
  amountsInLog,
  checkpointsOf,
  Counter,
  counterOptions,
  counters,
  elsewhere,
  fails,
  holdOpen,
  type Kit,
  ledger,
  ledgerProjection,
  type Noted,
  noted,
  ones,
  Sequence,
  streamOf,
  Totals,
  totalsOptions,
  valueAt
} from "./fixtures.ts"

const withSequence = Repository.make(Counter, { inline: [Sequence] })

const generationOf = (name: string) => Effect.map(checkpointsOf(name), ([checkpoint]) => checkpoint!.id)

const countMarks = Effect.fnUntraced(function* (name: string) {
  return (yield* (yield* ViewStore).ids(marksOf(yield* generationOf(name)), undefined, 2 * manyMarks)).length
})

const Reset = Event.make("clock.reset", {})
const Clock = Aggregate.make({
  name: "clock",
  events: [Reset],
  schema: Schema.Int,
  initial: 0,
  evolve: { "clock.reset": (resets) => resets + 1 }
})
const SinceReset = View.make({
  ...totalsOptions,
  events: [Added, Reset],
  key: () => "total",
  evolve: { ...totalsOptions.evolve, "clock.reset": () => 0 }
})

export const behind = ({ check, checkIf, concurrentWriters }: Kit): void => {
  check("every kind of read repairs a view that a writer has skipped", function* () {
    // This writer began before the view existed.
    const stranger = yield* elsewhere()
    const repository = yield* withSequence
    const generation = yield* generationOf("sequence")
    yield* repository.save("a", 0, [added(1)])
    const reads = [
      Effect.map(valueAt(Sequence, "all"), (all) => all!.length),
      Effect.map(View.list(Sequence), ({ rows }) => rows[0]!.value.length),
      Effect.map(
        View.list(Sequence, { where: { length: { gt: 0 } }, order: "desc" }),
        ({ rows }) => rows[0]!.value.length
      )
    ]
    let length = 1
    for (const [index, read] of [...reads, ...reads.map(Storage.transaction)].entries()) {
      yield* stranger.save(`s${index}`, 0, [added(2), noted(""), added(3)])
      expect(yield* read).toBe((length += 2))
    }
    yield* stranger.save("last", 0, [added(4)])
    expect(yield* View.count(Sequence, { where: { length: length + 1 } })).toBe(1)
    expect([yield* countMarks("sequence"), yield* generationOf("sequence")]).toEqual([0, generation])
  })

  check(
    "a transaction reads what it has itself appended without the view, and a rollback leaves no mark",
    function* () {
      const [stranger] = [yield* counters, yield* withSequence]
      const body = Effect.gen(function* () {
        yield* stranger.save("s", 0, [added(1)])
        expect(yield* valueAt(Sequence, "all")).toEqual([1])
        expect(yield* View.count(Sequence)).toBe(2)
        yield* stranger.save("s", 1, [added(2)])
        return yield* Effect.fail({ undone: true })
      })
      yield* fails(Storage.transaction(body), { undone: true })
      expect([yield* countMarks("sequence"), yield* View.count(Sequence)]).toEqual([0, 0])
    }
  )

  check("a writer of the view and a worker each repair it, and other events leave no mark", function* () {
    const [stranger, repository] = [yield* elsewhere(), yield* withSequence]
    yield* stranger.save("s", 0, [noted("")])
    expect(yield* countMarks("sequence")).toBe(0)
    for (const repair of [repository.execute("a", add(2), { create: true }), Projector.catchUp(Sequence)]) {
      yield* stranger.execute("s", add(1))
      expect(yield* countMarks("sequence")).toBe(1)
      yield* repair
      expect(yield* countMarks("sequence")).toBe(0)
    }
    expect(yield* valueAt(Sequence, "all")).toEqual([1, 2, 1])
  })

  check("old and new writers side by side keep the log's order, without a rebuild", function* () {
    const writers = [yield* elsewhere(), yield* withSequence, yield* elsewhere([Sequence]), yield* elsewhere()]
    const generation = yield* generationOf("sequence")
    const write = Effect.fnUntraced(function* (repository: (typeof writers)[number], n: number) {
      for (let round = 0; round < 20; round++) {
        yield* repository.execute(`c${n}`, add(100 * n + round), { create: true })
        if (round % 5 === n) expect(yield* valueAt(Sequence, "all")).toContain(100 * n + round)
      }
    })
    yield* Effect.forEach(writers, write, { concurrency: "unbounded" })
    expect(yield* valueAt(Sequence, "all")).toEqual(yield* amountsInLog)
    expect(yield* generationOf("sequence")).toBe(generation)
  })

  for (const opener of ["the stranger", "the view's writer"])
    checkIf(concurrentWriters)(
      `an open transaction of ${opener} stalls no other, and the row ends in the log's order`,
      function* () {
        const both = [yield* elsewhere(), yield* withSequence]
        const [slow, quick] = opener === "the stranger" ? both : both.toReversed()
        const open = yield* holdOpen(slow!.save("slow", 0, [added(1)]))
        yield* quick!.save("quick", 0, [added(2)])
        expect(yield* valueAt(Sequence, "all")).toEqual([2])
        yield* open.commit
        expect(yield* valueAt(Sequence, "all")).toEqual(yield* amountsInLog)
        yield* both[1]!.save("after", 0, [added(3)])
        expect(yield* valueAt(Sequence, "all")).toEqual(yield* amountsInLog)
      }
    )

  checkIf(concurrentWriters)("a follower that becomes inline waits for a writer who cannot know of it", function* () {
    const open = yield* holdOpen((yield* elsewhere()).save("slow", 0, [added(5)]))
    const making = yield* Effect.forkChild(Repository.make(Counter, { inline: [Totals, ledgerProjection()] }))
    yield* Effect.sleep("50 millis")
    yield* Effect.andThen(open.commit, Fiber.join(making))
    expect([yield* valueAt(Totals, "slow"), yield* ledger.read]).toEqual([5, [5]])
  })

  const claim = (
    repository: Repository.Repository<number, typeof Added.Type | typeof Noted.Type, unknown>,
    view: typeof Totals,
    id: string,
    key: number
  ) =>
    Effect.isSuccess(
      Boundary.execute({ own: repository.at(id, { create: true }), taken: View.at(view, `${key}`) }, ({ taken }) =>
        taken > 0 ? Result.fail("taken") : Result.succeed({ own: [added(key)] })
      )
    )
  const takenOptions = { ...totalsOptions, key: ({ event }: { event: typeof Added.Type }) => `${event.amount}` }

  check("decisions on two versions of a view keep the rule that both know", function* () {
    const views = [1, 2].map((version) => View.make({ ...takenOptions, version }))
    const releases = yield* Effect.forEach(views, (view) => elsewhere([view]))
    for (let key = 1; key <= 12; key++) {
      const wrap = key % 3 === 0 ? Storage.transaction : <A, E, R>(effect: Effect.Effect<A, E, R>) => effect
      const claims = releases.map((repository, n) => wrap(claim(repository, views[n]!, `${key}/${n}`, key)))
      expect((yield* Effect.all(claims, { concurrency: 2 })).toSorted()).toEqual([false, true])
    }
  })

  check("a decision is refused if the view that it reads would leave out its events", function* () {
    const Taken = View.make(takenOptions)
    yield* Repository.make(Counter, { inline: [Taken] })
    const Other = Aggregate.make({ ...counterOptions, name: "other" })
    const parts = { own: (yield* Repository.make(Other)).at("o", { create: true }), taken: View.at(Taken, "1") }
    yield* fails(
      Boundary.execute(parts, () => Result.succeed({ own: [added(1)] })),
      { cause: { reason: "Ambiguous" } }
    )
    const listed = yield* Repository.make(Other, { inline: [Taken] })
    expect([yield* claim(listed, Taken, "a", 1), yield* claim(listed, Taken, "b", 1)]).toEqual([true, false])
  })

  check("a view that nobody repairs is given up, costs no more marks, and is rebuilt when it is needed", function* () {
    const [stranger, store] = [yield* elsewhere(), yield* ViewStore]
    yield* Repository.make(Counter, { inline: [Totals] })
    yield* stranger.save("s", 0, ones(1))
    // Marks of appends that are gone stand in for a long deployment.
    const generation = yield* generationOf("totals")
    const value = JSON.stringify({ stream: streamOf("gone"), after: 0, until: 1, knewView: false })
    const marks = Array.from({ length: manyMarks }, (_, n) => ({
      tenant: "",
      key: `${n}`,
      fullKey: null,
      value,
      stamp: 1,
      entries: undefined
    }))
    yield* Storage.transaction(store.put(marksOf(generation), marks))
    yield* Effect.replicateEffect((yield* elsewhere()).execute("s", add(1)), 4)
    expect(yield* countMarks("totals")).toBe(manyMarks + 2)
    yield* fails(Storage.transaction(View.get(Totals, "s")), { _tag: "ViewUnavailable" })
    expect([yield* valueAt(Totals, "s"), yield* countMarks("totals")]).toEqual([5, 0])
    expect(yield* store.ids(marksOf(generation), undefined, 1)).toEqual([])
  })

  check("a projection that a writer has skipped is unhealthy until it is rebuilt", function* () {
    const projection = ledgerProjection()
    const [stranger, repository] = [yield* elsewhere(), yield* Repository.make(Counter, { inline: [projection] })]
    yield* stranger.save("s", 0, [noted("")])
    expect(yield* Health.check()).toMatchObject({ healthy: true })
    for (const amount of [1, 2]) {
      yield* Effect.replicateEffect(stranger.execute("s", add(amount)), 2)
      const receipt = yield* repository.execute("s", add(10))
      expect((yield* Health.check()).problems).toEqual([expect.stringMatching(/"ledger" lacks events.*Rebuild it/)])
      yield* fails(Projector.waitFor(projection, receipt, { timeout: "20 millis" }), { _tag: "WaitTimeout" })
      expect(yield* countMarks("ledger")).toBe(1)
      yield* Projector.rebuild(projection)
      expect([(yield* Health.check()).problems, yield* ledger.read]).toEqual([[], yield* amountsInLog])
    }
  })

  check("an inline view takes the events of every aggregate that has them, whether that lists it or not", function* () {
    const forgetful = yield* Repository.make(Clock)
    const repository = yield* Repository.make(Counter, { inline: [SinceReset] })
    const generation = yield* generationOf("totals")
    yield* repository.save("c", 0, ones(3))
    yield* forgetful.save("k", 0, [Reset.make({})])
    yield* repository.save("c", 3, ones(2))
    expect(yield* valueAt(SinceReset, "total")).toBe(2)

    yield* (yield* Repository.make(Clock, { inline: [SinceReset] })).save("k", 1, [Reset.make({})])
    expect([yield* countMarks("totals"), yield* valueAt(SinceReset, "total")]).toEqual([0, 0])
    expect(yield* generationOf("totals")).toBe(generation)
  })

  check("an event that the view cannot fold makes its reads fail, and stops no writer", function* () {
    const Picky = View.make({
      ...totalsOptions,
      trials: false,
      evolve: { "counter.added": (_, { amount }) => amount / 2 }
    })
    const [stranger, repository] = [yield* elsewhere(), yield* Repository.make(Counter, { inline: [Picky] })]
    yield* stranger.save("s", 0, [added(1)])
    yield* repository.save("c", 0, [added(2)])
    yield* fails(View.list(Picky), { _tag: "ViewUnavailable", message: expect.stringContaining("cannot be repaired") })
    yield* fails(Projector.catchUp(Picky), { _tag: "FollowerFailed" })
  })
}
