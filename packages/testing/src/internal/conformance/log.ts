/** The global stream: one order, and no event missed. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Stream from "effect/Stream"
import * as Aggregate from "eventfold/Aggregate"
import * as EventLog from "eventfold/EventLog"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import * as Storage from "eventfold/Storage"
import {
  add,
  Added,
  added,
  appendRaw,
  counterOptions,
  counters,
  eventually,
  fails,
  holdOpen,
  type Kit,
  Noted,
  noted,
  ones,
  Totals,
  valueAt,
  wholeLog
} from "./fixtures.ts"

const idsAfter = (after: number) =>
  Effect.map(EventLog.read({ events: "all", after }), ({ envelopes, position }) => ({
    ids: envelopes.map(({ stream }) => stream.id),
    position
  }))

export const log = ({ check, checkIf, concurrentWriters, raisePositions }: Kit): void => {
  check("appends come in the order of their commits, in pages that resume anywhere", function* () {
    const repository = yield* counters
    yield* repository.save("b", 0, [added(1), added(2), added(3)])
    yield* repository.save("a", 0, [added(4)])
    yield* repository.save("b", 3, [added(5)])

    const pages: Array<Array<number>> = []
    for (let after = 0; pages.at(-1)?.length !== 0;) {
      const page = yield* EventLog.read({ events: [Added], after, limit: 2 })
      pages.push(page.envelopes.map(({ event }) => event.amount))
      after = page.position
    }
    expect(pages).toEqual([[1, 2], [3, 4], [5], []])
    expect(yield* EventLog.head).toBe((yield* wholeLog).at(-1)!.position)
  })

  check("readers that resume miss nothing and agree on one order, while writers commit and roll back", function* () {
    const repository = yield* counters
    const reader = EventLog.subscribe({ events: "all", limit: 7 }).pipe(Stream.take(6 * 16), Stream.runCollect)
    const readers = yield* Effect.forkChild(Effect.all([reader, reader, reader], { concurrency: 3 }))
    const writer = Effect.fnUntraced(function* (id: number) {
      for (let round = 0; round < 20; round++) {
        const write = Effect.andThen(
          repository.execute(`c${id}`, add(1), { create: true }),
          Effect.sleep((id * round) % 5)
        )
        yield* Effect.ignore(
          Storage.transaction(Effect.andThen(write, round % 5 === 0 ? Effect.fail("no") : Effect.void))
        )
      }
    })
    yield* Effect.forEach([0, 1, 2, 3, 4, 5], writer, { concurrency: "unbounded" })

    const all = yield* wholeLog
    expect(yield* Fiber.join(readers)).toEqual([all, all, all])
    expect(all.filter(({ stream }) => stream.id === "c3").map(({ version }) => version)).toEqual(
      ones(16).map((_, index) => index + 1)
    )
  })

  checkIf(concurrentWriters)("an open transaction stalls nobody, and its event comes after it commits", function* () {
    const repository = yield* counters
    const slow = yield* holdOpen(repository.save("slow", 0, [added(1)]))
    yield* repository.save("quick", 0, [added(2)])
    const first = yield* idsAfter(0)
    yield* Projector.catchUp(Totals)
    expect([first.ids, yield* valueAt(Totals, "quick"), yield* valueAt(Totals, "slow")]).toEqual([
      ["quick"],
      2,
      undefined
    ])

    yield* slow.commit
    yield* Projector.catchUp(Totals)
    expect([(yield* idsAfter(first.position)).ids, yield* valueAt(Totals, "slow")]).toEqual([["slow"], 1])
  })

  check("a read inside a transaction numbers nothing", function* () {
    const repository = yield* counters
    yield* repository.save("numbered", 0, ones(1))
    const head = yield* EventLog.head
    const inside = yield* Storage.transaction(Effect.andThen(repository.save("own", 0, ones(1)), idsAfter(0)))
    expect(inside).toEqual({ ids: ["numbered"], position: head })
    expect((yield* idsAfter(head)).ids).toEqual(["own"])
  })

  check("a filtered reader passes pages of unwanted events, and advances", function* () {
    const Other = Aggregate.make({ ...counterOptions, name: "other" })
    const repository = yield* counters
    yield* repository.save("c", 0, [...ones(2500), noted("wanted"), noted("next"), ...ones(1500)])
    yield* (yield* Repository.make(Other)).save("o", 0, ones(1))

    const first = yield* EventLog.read({ events: [Noted], limit: 1 })
    const second = yield* EventLog.read({ events: [Noted], after: first.position })
    expect([first, second].map(({ envelopes }) => envelopes.map(({ event }) => event.text))).toEqual([
      ["wanted"],
      ["next"]
    ])
    expect(yield* EventLog.read({ events: [Noted], after: second.position })).toEqual({
      envelopes: [],
      position: yield* EventLog.head
    })
    expect((yield* EventLog.read({ events: "all", aggregates: [Other] })).envelopes).toMatchObject([
      { stream: { id: "o" } }
    ])
  })

  check("a reader gets all that comes before an unreadable event, and never passes it", function* () {
    yield* (yield* counters).save("c", 0, ones(1))
    yield* appendRaw("c", 1, "counter.added", 1, "{}")
    const { envelopes, position } = yield* EventLog.read({ events: [Added] })
    expect(envelopes).toHaveLength(1)
    yield* fails(EventLog.read({ events: [Added], after: position }), { _tag: "UnreadableEvent", version: 2 })
  })

  check(
    "a subscription gives the history, then wakes on each commit",
    function* () {
      const repository = yield* counters
      yield* repository.save("c", 0, [added(1)])
      const seen: Array<number> = []
      yield* Effect.forkChild(
        Stream.runForEach(EventLog.subscribe({ events: [Added] }), ({ event }) =>
          Effect.sync(() => seen.push(event.amount))
        )
      )
      yield* eventually(Effect.succeed(seen), [1])
      yield* Storage.transaction(repository.execute("c", add(2)))
      yield* eventually(Effect.succeed(seen), [1, 2])
    },
    { pollInterval: "1 hour" }
  )

  checkIf(raisePositions !== undefined)("positions go on, exact, past 2^31", function* () {
    yield* raisePositions!(2 ** 31 - 3)
    const receipt = yield* (yield* counters).save("c", 0, ones(4))
    expect((yield* wholeLog).map(({ position }) => position - 2 ** 31)).toEqual([-2, -1, 0, 1])
    expect(yield* Projector.catchUp(Totals)).toEqual({ position: 2 ** 31 + 1, head: 2 ** 31 + 1 })
    yield* Projector.waitFor(Totals, receipt)
    expect(yield* valueAt(Totals, "c")).toBe(4)
  })
}
