/** Appends to one stream: versions, races, resends and limits. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import * as Aggregate from "eventfold/Aggregate"
import * as EventLog from "eventfold/EventLog"
import { EventStore } from "eventfold/EventStore"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import {
  add,
  added,
  counterOptions,
  counters,
  fails,
  type Kit,
  noted,
  ones,
  streamOf,
  Totals,
  valueAt,
  wholeLog
} from "./fixtures.ts"

const oddIds = [
  "a",
  "A",
  "á",
  "a\u0301",
  "a ",
  "\uFEFFa",
  "1",
  "1.0",
  "NULL",
  `'";--{,}\\`,
  "%",
  "C:\\new",
  "\\",
  `"`,
  "😀".repeat(128)
]

export const streams = ({ check }: Kit): void => {
  check("a stream reads back as its state, as of a version, and as its history", function* () {
    const repository = yield* counters
    expect(yield* repository.save("c", 0, [added(1), added(2)])).toMatchObject({
      stream: streamOf("c"),
      version: 2,
      state: 3,
      replayed: false
    })
    expect(yield* repository.append("c", 2, [added(4)])).toMatchObject({ version: 3, events: [added(4)] })

    expect(yield* repository.get("c")).toEqual({ state: 7, version: 3 })
    expect(yield* repository.get("c", { version: 2 })).toEqual({ state: 3, version: 2 })
    const history = yield* Stream.runCollect(repository.history("c", { after: 1 }))
    expect(history).toMatchObject([
      { version: 2, event: added(2) },
      { version: 3, event: added(4) }
    ])
    expect(yield* repository.find("other")).toEqual(Option.none())
    yield* fails(repository.get("other"), { _tag: "AggregateNotFound", stream: streamOf("other") })
  })

  check("ids compare byte for byte, and stay text", function* () {
    const repository = yield* counters
    for (const [index, id] of oddIds.entries()) yield* repository.save(id, 0, [{ event: added(index), id }])
    for (const [index, id] of oddIds.entries()) expect(yield* repository.get(id)).toEqual({ state: index, version: 1 })
    expect((yield* wholeLog).map(({ id, stream }) => [id, stream.id])).toEqual(oddIds.map((id) => [id, id]))
  })

  check("ids and keys also stay text in statements that many share", function* () {
    const repository = yield* counters
    const together = { concurrency: "unbounded" } as const
    const command = (id: string, index: number) =>
      repository.execute(id, () => Result.succeed([{ event: added(index), id }]), {
        create: true,
        idempotencyKey: id,
        fingerprint: id
      })
    yield* Effect.forEach(oddIds, command, together)
    expect(yield* Effect.forEach(oddIds, command, together)).toMatchObject(
      oddIds.map((id, index) => ({ replayed: true, state: index, envelopes: [{ id, stream: { id } }] }))
    )
    yield* Projector.catchUp(Totals)
    expect(yield* Effect.forEach(oddIds, (id) => valueAt(Totals, id))).toEqual([...oddIds.keys()])
  })

  check("two aggregates may use one id", function* () {
    const others = yield* Repository.make(Aggregate.make({ ...counterOptions, name: "other" }))
    yield* (yield* counters).save("c", 0, [added(1)])
    expect(yield* others.save("c", 0, [added(5)])).toMatchObject({ state: 5, version: 1 })
  })

  check("an expected version that is too low or too high is a conflict", function* () {
    const repository = yield* counters
    yield* repository.save("c", 0, ones(2))
    for (const write of [repository.save, repository.append]) {
      for (const expected of [0, 1, 3, 2 ** 40]) {
        for (const events of [ones(3), []]) {
          yield* fails(write("c", expected, events), {
            _tag: "VersionConflict",
            stream: streamOf("c"),
            expected,
            actual: 2
          })
        }
      }
      yield* fails(write("new", 1, ones(1)), { _tag: "VersionConflict", expected: 1, actual: 0 })
    }
    expect(yield* wholeLog).toHaveLength(2)
  })

  check("of many writers under one expected version, exactly one wins", function* () {
    const repository = yield* counters
    for (const expected of [0, 2]) {
      const race = Array.from({ length: 20 }, (_, writer) =>
        Effect.result(repository.append("c", expected, [added(writer), added(writer)]))
      )
      const losses = (yield* Effect.all(race, { concurrency: "unbounded" })).filter(Result.isFailure)
      expect(losses.map(({ failure }) => failure)).toMatchObject(
        Array(19).fill({ _tag: "VersionConflict", actual: expected + 2 })
      )
    }
    const payloads = (yield* wholeLog).map(({ event }) => event.payload)
    expect(payloads).toEqual([payloads[0], payloads[0], payloads[2], payloads[2]])
  })

  check("50 writers each create a different stream at once", function* () {
    const repository = yield* counters
    yield* Effect.forEach(ones(50), (event, index) => repository.save(`c${index}`, 0, [event]), {
      concurrency: "unbounded"
    })
    expect(new Set((yield* wholeLog).map(({ stream }) => stream.id)).size).toBe(50)
  })

  check("one append's conflict, reused id or interruption fails none of those that came with it", function* () {
    const repository = yield* counters
    yield* repository.save("old", 0, [{ id: "taken", event: added(1) }])
    const start = <A, E>(append: Effect.Effect<A, E>) =>
      Effect.forkChild(Effect.result(append), { startImmediately: true })
    const good = (from: number) =>
      Effect.forEach(ones(5), (event, n) => start(repository.append(`c${from + n}`, 0, [event, added(n)])))
    const before = yield* good(0)
    const bad = [
      yield* start(repository.append("old", 0, ones(1))),
      yield* start(repository.append("new", 0, [{ id: "taken", event: added(1) }]))
    ]
    const interrupted = yield* start(repository.append("maybe", 0, ones(1)))
    const after = yield* good(5)
    yield* Effect.andThen(Effect.yieldNow, Fiber.interrupt(interrupted))

    expect(yield* Fiber.joinAll(bad)).toMatchObject([
      { failure: { _tag: "VersionConflict" } },
      { failure: { _tag: "DuplicateEventId" } }
    ])
    expect(yield* Fiber.joinAll([...before, ...after])).toMatchObject(Array(10).fill({ success: { version: 2 } }))
    for (let n = 0; n < 10; n++) expect(yield* repository.get(`c${n}`)).toEqual({ state: 1 + (n % 5), version: 2 })
  })

  for (const size of [1000, 1001, 12_000]) {
    check(`one append of ${size} events is stored whole, in order`, function* () {
      const repository = yield* counters
      const numbers = Array.from({ length: size }, (_, index) => index + 1)
      yield* repository.save("c", 0, numbers.map(added))
      expect(yield* repository.get("c")).toEqual({ state: (size * (size + 1)) / 2, version: size })
      expect((yield* Stream.runCollect(repository.history("c"))).map(({ event }) => event)).toEqual(numbers.map(added))
      expect((yield* wholeLog).map(({ version }) => version)).toEqual(numbers)
    })
  }

  check("sending an append again writes nothing, even at the same time or after later appends", function* () {
    const repository = yield* counters
    const drafts = [
      { id: "one", event: added(1) },
      { id: "two", event: added(2) }
    ]
    const receipts = yield* Effect.all(
      Array.from({ length: 5 }, () => repository.save("c", 0, drafts)),
      { concurrency: "unbounded" }
    )
    expect(receipts.filter(({ replayed }) => !replayed)).toHaveLength(1)

    yield* repository.save("c", 2, [added(10)])
    const changed = drafts.map(({ id }) => ({ id, event: added(99) }))
    expect(yield* repository.save("c", 0, changed)).toMatchObject({
      replayed: true,
      version: 2,
      state: 3,
      events: [added(1), added(2)]
    })
    expect(yield* wholeLog).toHaveLength(3)
  })

  check("any other reuse of an event id fails, and stores nothing", function* () {
    const repository = yield* counters
    const withIds = (...ids: Array<string>) => ids.map((id) => ({ id, event: added(1) }))
    yield* repository.save("c", 0, withIds("one", "two"))
    for (const [id, expected, ids] of [
      ["c", 2, ["new", "one"]],
      ["c", 0, ["two", "one"]],
      ["c", 0, ["one", "two", "new"]],
      ["other", 0, ["one", "two"]],
      ["other", 0, ["twice", "twice"]]
    ] as const) {
      yield* fails(repository.append(id, expected, withIds(...ids)), { _tag: "DuplicateEventId" })
    }
    expect(yield* wholeLog).toHaveLength(2)
  })

  check("bad ids, bad versions and all that is over a limit are refused by name", function* () {
    const repository = yield* counters
    for (const id of ["", "a\0", "\ud800"])
      yield* fails(repository.save(id, 0, ones(1)), { _tag: "InvalidInput", input: "stream id" })
    for (const version of [-1, 0.5, Number.NaN])
      yield* fails(repository.save("c", version, ones(1)), { _tag: "InvalidInput" })

    const over = (limit: string, max: number) => ({ _tag: "LimitExceeded", limit: expect.stringContaining(limit), max })
    yield* fails(repository.get("é".repeat(257)), over("stream id", 512))
    yield* fails(repository.save("c", 0, [{ id: "x".repeat(513), event: added(1) }]), over("event id", 512))
    yield* fails(repository.execute("c", add(1), { idempotencyKey: "x".repeat(513) }), over("idempotency key", 512))
    yield* fails(repository.save("c", 0, [noted("é".repeat(2 ** 19))]), over("maxEventBytes", 2 ** 20))
    yield* fails(repository.save("c", 0, Array(100_001).fill(added(1))), over("events of one append", 100_000))
    yield* fails(
      repository.save("c", 0, ones(1), { metadata: { big: "x".repeat(2 ** 14) } }),
      over("metadata", 2 ** 14)
    )
    expect(yield* wholeLog).toEqual([])
  })

  check("pages are bounded in bytes, and large events still all arrive", function* () {
    const repository = yield* counters
    const largest = noted("x".repeat(2 ** 20 - `{"text":""}`.length))
    yield* repository.save("c", 0, [added(1), ...Array<typeof largest>(9).fill(largest), added(2)])

    const range = { after: 0, until: 11 }
    expect(yield* (yield* EventStore).readStream(streamOf("c"), range, 1000)).toMatchObject({
      events: { length: 5 },
      more: true
    })
    expect((yield* EventLog.read({ events: "all" })).envelopes).toHaveLength(5)
    expect(yield* repository.get("c")).toEqual({ state: 3, version: 11 })
    expect((yield* wholeLog).map(({ version }) => version)).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11])
  })
}
