import { expect, it } from "@effect/vitest"
import { Result, Schema } from "effect"
import { Event, EventCodec } from "eventfold"

const Counted = Event.make("counted", { counts: Schema.Record(Schema.String, Schema.Json) })
const codec = EventCodec.make([Counted])
const stream = { tenant: "", aggregate: "a", id: "1" }
const row = { id: "1", name: "counted", schemaVersion: 1, stream, version: 1, recordedAt: 0, occurredAt: null }

it("a key with an escape is read as itself, whatever keys the process has seen", () => {
  const seen = JSON.parse(String.raw`{"first":"","\\":""}`)
  for (const key of ["\t", '"', "\\", "\0", "\ud800"]) {
    const counts = { first: 'a "quoted": text\\', [key]: "", ["__proto__"]: [{ 2: null, b: 1, a: 2 }] }
    const { payload } = Result.getOrThrow(codec.encode({ _tag: "counted", counts }))
    const stored = { ...row, payload, metadata: JSON.stringify({ first: "", [key]: "" }) }
    const { event, metadata } = Result.getOrThrow(codec.decode(stored))
    expect(JSON.stringify(event.counts)).toBe(JSON.stringify(counts))
    expect(JSON.stringify(metadata)).toBe(stored.metadata)
    expect(JSON.stringify(Result.getOrThrow(EventCodec.raw.decode(stored)).event.payload)).toBe(payload)
  }
  expect(Object.keys(seen)).toEqual(["first", "\\"])
})
