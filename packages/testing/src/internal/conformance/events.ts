/** What an event and its metadata go through between an append and a read. */
import { expect } from "@effect/vitest"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Aggregate from "eventfold/Aggregate"
import * as Event from "eventfold/Event"
import * as EventLog from "eventfold/EventLog"
import * as Metadata from "eventfold/Metadata"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import * as View from "eventfold/View"
import {
  add,
  Added,
  added,
  appendRaw,
  counterOptions,
  counters,
  fails,
  type Kit,
  noted,
  streamOf,
  totalsOptions,
  valueAt,
  wholeLog
} from "./fixtures.ts"

class Money extends Schema.Class<Money>("Money")({ cents: Schema.BigInt }) {}

const Rich = Event.make("box.rich", {
  at: Schema.Date,
  big: Schema.BigInt,
  maybe: Schema.Option(Schema.Int),
  bytes: Schema.Uint8Array,
  code: Schema.String.pipe(Schema.brand("Code")),
  money: Money,
  renamed: Schema.Struct({ fullName: Schema.String }).pipe(Schema.encodeKeys({ fullName: "full_name" })),
  ordered: Schema.Record(Schema.String, Schema.String),
  note: Schema.optional(Schema.NullOr(Schema.String))
})
const Vague = Event.make("box.vague", { value: Schema.Union([Schema.String, Schema.Date]) })
const Listed = Event.make("box.listed", { items: Schema.mutable(Schema.Array(Schema.String)) })

const Box = Aggregate.make({
  name: "box",
  events: [Rich, Vague, Listed],
  schema: Schema.Struct({ items: Schema.mutable(Schema.Array(Schema.String)) }),
  initial: { items: [] },
  evolve: {
    "box.rich": (state) => state,
    "box.vague": (state) => state,
    "box.listed": (_, { items }) => ({ items })
  },
  snapshot: { version: 1, every: 2 }
})

const AddedInCents = Added.upgrade({ cents: Schema.Int }, ({ amount }) => ({ cents: amount * 100 })).upgrade(
  { cents: Schema.Int, by: Schema.String },
  ({ cents }, { metadata, version }) => ({ cents, by: `${metadata.userId}@${version}` })
)

export const events = ({ check }: Kit): void => {
  check("dates, bigints, options, bytes, brands, classes, renamed keys and odd text survive", function* () {
    const boxes = yield* Repository.make(Box)
    const event = Rich.make({
      at: new Date("2024-02-29T23:59:59.999Z"),
      big: -(2n ** 80n),
      maybe: Option.some(0),
      bytes: new Uint8Array([0, 255]),
      code: Rich.fields.code.make("x"),
      money: new Money({ cents: 5n }),
      renamed: { fullName: `NUL \0, lone \ud800, '"\\ {a,b} 😀` },
      ordered: { zebra: "1", a: "2", "\0": "3" },
      note: null
    })
    yield* boxes.save("b", 0, [event, { ...event, note: undefined }])

    const [first, second] = (yield* Stream.runCollect(boxes.history("b"))).map(({ event }) => event)
    expect(first).toStrictEqual(event)
    expect(second).toEqual({ ...event, note: undefined })
    const { envelopes } = yield* EventLog.read({ events: [Rich] })
    expect(Object.keys(envelopes[0]!.event.ordered)).toEqual(["zebra", "a", "\0"])
  })

  check("an event that would not load as it was given is refused, with all of its append", function* () {
    const boxes = yield* Repository.make(Box)
    const good = Listed.make({ items: [] })
    for (const bad of [added(1), { _tag: "box.listed", items: [1] }, Vague.make({ value: new Date(0) })]) {
      yield* fails(boxes.append("b", 0, [good, bad as never]), { _tag: "InvalidEvent", event: bad._tag })
    }
    expect(yield* wholeLog).toEqual([])
  })

  check("a time that no Date can hold is refused, and a finer one is cut to milliseconds", function* () {
    const repository = yield* counters
    const at = (millis: number) => [
      { event: added(1), occurredAt: DateTime.mapEpochMillis(DateTime.makeUnsafe(0), () => millis) }
    ]
    for (const millis of [9e15, Infinity]) yield* fails(repository.save("c", 0, at(millis)), { _tag: "InvalidEvent" })
    yield* repository.save("c", 0, at(1.5))
    expect(DateTime.toEpochMillis((yield* wholeLog)[0]!.occurredAt)).toBe(1)
  })

  check("an event that breaks the fold is not stored", function* () {
    const evolve = { ...counterOptions.evolve, "counter.noted": () => JSON.parse("") }
    const fragile = yield* Repository.make(Aggregate.make({ ...counterOptions, evolve }))
    expect(Exit.hasDies(yield* Effect.exit(fragile.save("c", 0, [noted("")])))).toBe(true)
    expect(yield* wholeLog).toEqual([])
  })

  check("changing a value that was saved or read does not change a later read", function* () {
    const boxes = yield* Repository.make(Box)
    const plain = yield* boxes.save("untouched", 0, [Vague.make({ value: "" })])
    plain.state.items.push("into the initial state")
    expect((yield* boxes.get("untouched")).state).toEqual({ items: [] })

    const items = ["kept"]
    yield* boxes.save("b", 0, [{ _tag: "box.listed", items }])
    items.push("into the event")
    const receipt = yield* boxes.execute("b", (state) => {
      state.items.push("by the decision")
      return Result.succeed([Vague.make({ value: "" })])
    })
    receipt.state.items.push("into the receipt")
    Object.assign(receipt.stream, { id: "other" })
    ;(yield* boxes.get("b")).state.items.push("into the state")
    for (const { metadata, stream } of yield* wholeLog) {
      for (const part of [metadata, stream]) Object.assign(part, { id: "x" })
    }

    expect((yield* boxes.get("b")).state).toEqual({ items: ["kept"] })
    expect((yield* wholeLog).map(({ metadata, stream }) => [stream.id, metadata["id"]])).toEqual([
      ["untouched", undefined],
      ["b", undefined],
      ["b", undefined]
    ])
  })

  check("upgrades run alike for repositories, followers and the log, and see the envelope", function* () {
    yield* (yield* counters).save("c", 0, [added(2)], { metadata: { userId: "ada" } })
    const fold = {
      events: [AddedInCents],
      schema: Schema.String,
      initial: "",
      evolve: { "counter.added": (all: string, { by, cents }: typeof AddedInCents.Type) => `${all}${by}:${cents} ` }
    }
    const upgraded = yield* Repository.make(Aggregate.make({ ...fold, name: "counter" }))
    yield* upgraded.save("c", 1, [AddedInCents.make({ cents: 5, by: "new" })])
    const view = View.make({ ...totalsOptions, ...fold })
    yield* Projector.catchUp(view)

    expect((yield* upgraded.get("c")).state).toBe("ada@1:200 new:5 ")
    expect(yield* valueAt(view, "c")).toBe("ada@1:200 new:5 ")
    expect((yield* EventLog.read({ events: [AddedInCents] })).envelopes.map(({ event }) => event.cents)).toEqual([
      200, 5
    ])
    expect((yield* wholeLog).map(({ event }) => event.schemaVersion)).toEqual([1, 3])
  })

  for (const [reason, name, schemaVersion, payload] of [
    ["UnknownEvent", "counter.removed", 1, "{}"],
    ["NewerVersion", "counter.added", 2, `{"amount":1}`],
    ["BadPayload", "counter.added", 1, `{"amount":"secret"}`],
    ["BadPayload", "counter.added", 1, "secret"]
  ] as const) {
    check(`an unreadable event stops the load, and is named: ${reason} ${payload}`, function* () {
      const repository = yield* counters
      yield* repository.save("c", 0, [added(1)])
      yield* appendRaw("c", 1, name, schemaVersion, payload)

      const error = yield* Effect.flip(repository.get("c"))
      expect(error).toMatchObject({ _tag: "UnreadableEvent", reason, stream: streamOf("c"), version: 2, event: name })
      expect(error.message + JSON.stringify(error)).not.toContain("secret")
      yield* fails(repository.execute("c", add(1)), { reason })
    })
  }

  check("metadata is fixed at append, with the caller's id and time", function* () {
    const repository = yield* Effect.provide(
      counters,
      Metadata.layer([Effect.succeed({ region: "eu", userId: "overridden" })])
    )
    const occurredAt = new Date("1969-07-20T20:17:00Z")
    const before = Date.now()
    const receipt = yield* repository
      .save("c", 0, [{ event: added(1), id: "given", occurredAt }, added(2)], { metadata: { causationId: "cause\0" } })
      .pipe(Metadata.provide({ correlationId: "request", userId: "ada" }), Effect.withSpan("request"))

    const stored = yield* Stream.runCollect(repository.history("c"))
    expect(stored).toEqual(receipt.envelopes)
    expect(stored[0]!.metadata).toEqual({
      region: "eu",
      userId: "ada",
      correlationId: "request",
      causationId: "cause\0",
      traceparent: expect.stringMatching(/^00-\w{32}-\w{16}-01$/)
    })
    expect([stored[0]!.id, DateTime.toDate(stored[0]!.occurredAt)]).toEqual(["given", occurredAt])
    expect(stored[1]!.occurredAt).toEqual(stored[1]!.recordedAt)
    expect(DateTime.toEpochMillis(stored[0]!.recordedAt)).toSatisfy(
      (time: number) => time >= before && time <= Date.now()
    )
  })

  check(
    "the user can be kept out of metadata",
    function* () {
      yield* (yield* counters).save("c", 0, [added(1)], { metadata: { userId: "ada", correlationId: "request" } })
      expect((yield* wholeLog)[0]!.metadata).toEqual({ correlationId: "request" })
    },
    { recordUser: false }
  )
}
