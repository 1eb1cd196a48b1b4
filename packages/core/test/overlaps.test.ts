import { describe, expect, it } from "@effect/vitest"
import { Option, Result, Schema } from "effect"
import { Event, EventCodec } from "eventfold"

const stream = { tenant: "", aggregate: "diary", id: "d" }
const header = { stream, version: 1, id: "e", name: "met", schemaVersion: 1, metadata: "{}", recordedAt: 0 }

const read = (fields: Event.Fields, payload: object) =>
  Result.merge(
    EventCodec.make([Event.make("met", fields)]).decodeEvent({
      ...header,
      occurredAt: null,
      payload: JSON.stringify(payload)
    })
  )

const name = { name: Schema.String }
const https = Schema.makeFilter((text: string) => new URL(text).protocol === "https:")
const Who = Schema.Union([
  Schema.Struct(name),
  Schema.Struct({ ...name, site: Schema.String.check(https), role: Schema.Literal("owner") }),
  Schema.Struct({ ...name, home: Schema.Struct({ street: Schema.String }) })
])
const plain = { name: "a" }
const linked = { name: "b", site: "https://example.org", role: "owner" }
const housed = { name: "c", home: { street: "s" } }

describe("where the members of a union overlap", () => {
  it.each([
    ["beside the union", { who: [plain, linked, housed], added: 1 }],
    ["in each member", { who: [plain, linked, housed].map((each) => ({ ...each, added: 1 })) }],
    ["further in", { who: [plain, linked, { ...housed, home: { ...housed.home, flat: 1 } }] }]
  ])("a stored key that this code does not know costs no other field: %s", (_, payload) => {
    expect(read({ who: Schema.Array(Who) }, payload)).toStrictEqual({ _tag: "met", who: [plain, linked, housed] })
  })

  it("records, JSON, tuples and options keep all they hold, and a tag says whose keys count", () => {
    const fields = {
      byName: Schema.Record(Schema.String, Who),
      json: Schema.Json,
      pair: Schema.Tuple([Schema.Option(Who), Who]),
      pet: Schema.Union([Schema.TaggedStruct("cat", {}), Schema.TaggedStruct("dog", name)])
    }
    const more = { ...linked, added: 1 }
    const payload = {
      byName: { b: more },
      json: more,
      pair: [{ _tag: "Some", value: more }, more],
      pet: { _tag: "cat", name: "Tom" }
    }
    expect(read(fields, payload)).toStrictEqual({
      _tag: "met",
      byName: { b: linked },
      json: more,
      pair: [Option.some(linked), linked],
      pet: { _tag: "cat" }
    })
  })

  it("a deep tree of them is read", () => {
    const replies = Schema.Array(Schema.suspend((): Schema.Codec<unknown> => Comment))
    const Comment = Schema.Union([
      Schema.Struct({ text: Schema.String, replies }),
      Schema.Struct({ deletedBy: Schema.String, replies })
    ])
    const thread = (depth: number, more: object): object => ({
      deletedBy: "a",
      ...more,
      replies: depth === 0 ? [] : [thread(depth - 1, more)]
    })
    expect(read({ top: Comment }, { top: thread(60, { likes: 1 }) })).toStrictEqual({
      _tag: "met",
      top: thread(60, {})
    })
  })

  it.each([
    ["a value that fails its check", { who: { ...linked, site: "http://example.org", added: 1 } }],
    ["a value that makes its check throw", { who: { ...linked, site: "example.org" } }],
    ["a literal that this code does not know", { who: { ...linked, role: "guest" } }],
    ["a member that lacks a field", { who: { ...linked, role: undefined } }],
    ["the fields of two members", { who: { ...linked, ...housed } }],
    ["an unknown key inside stored text", { who: linked, note: `{"name":"n","added":1}` }],
    ["a key that its record does not take", { who: linked, counts: { a: 1, B: 2 } }]
  ])("no declared field is dropped to read %s", (_, payload) => {
    const fields = {
      who: Who,
      note: Schema.optionalKey(Schema.fromJsonString(Schema.Struct(name))),
      counts: Schema.optionalKey(Schema.Record(Schema.String.check(Schema.isLowercased()), Schema.Int))
    }
    expect(read(fields, { who: linked })).toStrictEqual({ _tag: "met", who: linked })
    expect(read(fields, payload)).toMatchObject({ _tag: "UnreadableEvent", reason: "BadPayload" })
  })
})
