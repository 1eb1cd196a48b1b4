import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Result, Schema } from "effect"
import {
  Aggregate,
  describeError,
  Event,
  EventCodec,
  MemoryStorage,
  Projection,
  Projector,
  Repository,
  View
} from "eventfold"
import { Account, accountOptions, Deposited, Opened, PaidIn, paidInOptions } from "./account.ts"

describe("a bad definition fails at once, and names the culprit", () => {
  const handler = { version: 1, events: [Opened], reset: Effect.void }
  it.each<[string, () => unknown]>([
    [`event "has space": a name is`, () => Event.make("has space", {})],
    [`event "a..b"`, () => Event.make("a..b", {})],
    [`event ""`, () => Event.make("", {})],
    ["at most 128 bytes", () => Event.make("x".repeat(129), {})],
    [`"_tag" holds the event's name`, () => Event.make("a", { _tag: Schema.String })],
    ["give its fields", () => Event.make("a", Schema.Struct({}) as never)],
    [`field "when" is not a schema`, () => Event.make("a", { when: Date as never })],
    [
      "schema.a.b has no JSON form",
      () => Event.make("a", { a: Schema.Struct({ b: Schema.Option(Schema.instanceOf(WeakMap)) }) })
    ],
    [
      "schema.secret is Redacted",
      () => Opened.upgrade({ secret: Schema.Redacted(Schema.String) }, () => null as never)
    ],
    [
      `two events are named "account.opened"`,
      () => Aggregate.make({ ...accountOptions, events: [Opened, Opened, Deposited] })
    ],
    [
      "events[0] was not made by Event.make",
      () => Aggregate.make({ ...accountOptions, events: [Schema.Struct({}) as never] })
    ],
    [`no function for "account.deposited"`, () => Aggregate.make({ ...accountOptions, evolve: {} as never })],
    [`"account.deposited", which is not in events`, () => Aggregate.make({ ...accountOptions, events: [Opened] })],
    [
      `aggregate "account": schema has no JSON form`,
      () => Aggregate.make({ ...accountOptions, schema: Schema.instanceOf(WeakMap) } as never)
    ],
    ["snapshot.every", () => Aggregate.make({ ...accountOptions, snapshot: { version: 1, every: -1 } })],
    [`view "paid-in": version`, () => View.make({ ...paidInOptions, version: 0 })],
    ["both handles and drops", () => View.make({ ...paidInOptions, dropped: ["account.deposited"] })],
    ["either handle or handleBatch", () => Projection.make({ ...handler, name: "p" } as never)],
    ["it lists no events", () => Projection.make({ ...handler, name: "p", events: [], handle: () => Effect.void })]
  ])("%s", (message, define) => {
    expect(define).toThrow(
      expect.objectContaining({ _tag: "InvalidDefinition", message: expect.stringContaining(message) })
    )
  })

  it.effect("two followers of one name, or a view that cannot be inline", () =>
    Effect.gen(function* () {
      const twice = yield* Effect.flip(Layer.build(Projector.layer([PaidIn, View.make(paidInOptions)])))
      expect(twice.message).toContain(`two followers are named "paid-in"`)
      const tenancy = yield* Effect.flip(
        Repository.make(Account, { inline: [View.make({ ...paidInOptions, tenancy: true })] })
      )
      expect(tenancy.message).toContain("their tenancy differs")
    }).pipe(Effect.provide(MemoryStorage.layer))
  )
})

describe("definitions", () => {
  it("an event is a schema of tagged values", () => {
    expect(Opened.make({ owner: "Ada" })).toEqual({ _tag: "account.opened", owner: "Ada" })
    expect(Schema.is(Opened)({ _tag: "account.deposited", owner: "Ada" })).toBe(false)
  })

  it("an aggregate folds with no storage, from an initial state that need not pass the schema's checks", () => {
    expect(Aggregate.fold(Account, [Opened.make({ owner: "Ada" }), Deposited.make({ cents: 5 })])).toEqual({
      owner: "Ada",
      balance: 5
    })
    expect(Account.initial).toEqual({ owner: "", balance: 0 })
    expect(Account.initial).not.toBe(Account.initial)
  })

  it("the initial state is copied whole, whatever its schema", () => {
    const initial = { words: Object.create(null), note: undefined, seen: new Set([1]) }
    const schema = Schema.Struct({
      words: Schema.Record(Schema.String, Schema.Int),
      note: Schema.optional(Schema.NullOr(Schema.String)),
      seen: Schema.ReadonlySet(Schema.Int)
    })
    const Words = Aggregate.make({
      name: "words",
      events: [Opened],
      schema,
      initial,
      evolve: { "account.opened": (state) => state }
    })
    expect(Words.initial).toStrictEqual(initial)
    expect([Words.initial.words["constructor"], Words.initial.seen === initial.seen]).toEqual([undefined, false])
    expect(Aggregate.encodeState(Words, Words.initial)._tag).toBe("Failure")
    expect(Aggregate.encodeState(Words, { ...Words.initial, words: {} })._tag).toBe("Success")
  })

  class Cat extends Schema.Class<Cat>("Cat")({ name: Schema.String }) {}
  class Kitten extends Cat.extend<Kitten>("Kitten")({ weeks: Schema.Int }) {}
  const street = { street: Schema.String }
  it.each<[Schema.Codec<unknown, unknown>, unknown]>([
    [
      Schema.Union([Schema.Struct(street), Schema.Struct({ ...street, flat: Schema.String })]),
      { street: "s", flat: "2b" }
    ],
    [
      Schema.Union([Schema.Struct({ email: Schema.optionalKey(Schema.String) }), Schema.Struct(street)]),
      { street: "s" }
    ],
    [Schema.Union([Cat, Kitten]), new Kitten({ name: "Tom", weeks: 3 })],
    [Schema.fromJsonString(Schema.Union([Cat, Kitten])), new Kitten({ name: "Tom", weeks: 3 })],
    [
      Schema.fromJsonString(Schema.Union([Schema.Struct(street), Schema.Struct({ ...street, flat: Schema.String })])),
      { street: "s", flat: "2b" }
    ]
  ])("members of a union that overlap keep their fields: %#", (schema, value) => {
    const Holder = Event.make("holder", { value: schema })
    expect(Result.getOrThrow(EventCodec.make([Holder]).encode(Holder.make({ value }))).event.value).toStrictEqual(value)
  })

  it("a key that a record would drop, or JSON too deep to read, is refused", () => {
    const Odd = Event.make("odd", {
      record: Schema.Record(Schema.String.check(Schema.isLowercased()), Schema.Int),
      json: Schema.Json
    })
    const { encode } = EventCodec.make([Odd])
    expect(encode({ _tag: "odd", record: { a: 1, B: 2 }, json: null })._tag).toBe("Failure")
    expect(encode({ _tag: "odd", record: {}, json: JSON.parse("[".repeat(50_000) + "]".repeat(50_000)) })._tag).toBe(
      "Failure"
    )
  })

  it("a recursive schema can be stored", () => {
    interface Tree {
      readonly children: ReadonlyArray<Tree>
    }
    const Tree: Schema.Codec<Tree> = Schema.Struct({ children: Schema.Array(Schema.suspend(() => Tree)) })
    const Planted = Event.make("planted", { tree: Tree })
    const encoded = EventCodec.make([Planted]).encode(Planted.make({ tree: { children: [{ children: [] }] } }))
    expect(Result.getOrThrow(encoded).payload).toBe(`{"tree":{"children":[{"children":[]}]}}`)
  })
})

describe("errors hold no payload", () => {
  const stored = {
    id: "1",
    stream: { tenant: "", aggregate: "a", id: "1" },
    version: 1,
    schemaVersion: 1,
    metadata: "{}",
    recordedAt: 0,
    occurredAt: null
  }
  const Scores = Event.make("scores", { byEmail: Schema.Record(Schema.String, Schema.Int) })
  const problemOf = (event: Event.Any, payload: string) =>
    Result.getOrThrow(Result.flip(EventCodec.make([event]).decode({ ...stored, name: event.name, payload }))).problem

  it("not a record's key", () => {
    expect(problemOf(Scores, `{"byEmail":{"secret@example.com":"x"}}`)).toMatch(/ at byEmail\.\*$/)
  })

  it("not what a failed upgrade says or returns", () => {
    const throws = Opened.upgrade({ n: Schema.BigInt }, ({ owner }) => ({ n: BigInt(owner) }))
    expect(problemOf(throws, `{"owner":"secret"}`)).toBe("the upgrade to version 2 failed: it threw SyntaxError")
    const misfits = Deposited.upgrade({ cents: Schema.Int }, ({ cents }) => ({ cents: cents / 2 }))
    expect(problemOf(misfits, `{"cents":7}`)).toBe("the upgrade to version 2 failed: Expected an integer at cents")
  })

  it("a description is one printable line of at most 4 KiB, without fields", () => {
    expect(describeError({ _tag: "Bad", message: "a\n\x1b[2Jb\0", secret: 1 })).toBe("Bad: a [2Jb ")
    expect(Buffer.byteLength(describeError(new Error("😀".repeat(5000))))).toBe(4095)
    expect(describeError(null)).toBe("Unknown error")
  })
})
