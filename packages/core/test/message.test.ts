import { expect, it } from "@effect/vitest"
import { Result, Schema } from "effect"
import { EventCodec, Message } from "eventfold"
import { Deposited, Opened } from "./account.ts"

const stored = {
  id: "e-1",
  stream: { tenant: "acme", aggregate: "account", id: "a-1" },
  version: 3,
  name: "account.deposited",
  schemaVersion: 1,
  payload: `{"cents":900}`,
  metadata: `{"correlationId":"r-1","region":"eu"}`,
  recordedAt: 1000,
  occurredAt: 0
}

it("a message has the event's identity, place and metadata in its headers", () => {
  expect(Message.make(stored)).toMatchObject({
    id: "acme/e-1",
    destination: ["events", "account", "deposited"],
    body: stored.payload
  })
  expect(Message.make(stored)!.headers).toEqual({
    "x-event-id": "e-1",
    "x-event-type": "account.deposited",
    "x-event-version": "1",
    "x-aggregate-id": "a-1",
    "x-aggregate-type": "account",
    "x-aggregate-version": "3",
    "x-occurred-at": "1970-01-01T00:00:00.000Z",
    "x-recorded-at": "1970-01-01T00:00:01.000Z",
    "x-tenant": "acme",
    "x-correlation-id": "r-1",
    "x-meta-region": "eu"
  })
})

it.prop(
  "any text comes back from printable headers, and two tenants never share an id",
  [Schema.String, Schema.String],
  ([a, b]) => {
    const odd = `${a} \r\n%41\ud800é `
    const event = {
      ...stored,
      id: odd,
      stream: { ...stored.stream, id: b },
      metadata: JSON.stringify({ [odd]: odd, userId: a })
    }
    const message = Message.make(event)!
    expect(Object.entries(message.headers).flat().join("")).toMatch(/^[ -~]*$/)
    expect(Message.decoder([Deposited])(message)).toEqual(EventCodec.make([Deposited]).decode(event))

    const idOf = (tenant: string, id: string) =>
      Message.make({ ...stored, id, stream: { ...stored.stream, tenant } })!.id
    expect(idOf(`${a}/x`, b)).not.toBe(idOf(a, `x/${b}`))
  },
  { arbitrary: { seed: 1 } }
)

it("a consumer upgrades an old event, and refuses what it cannot read", () => {
  const InEuros = Deposited.upgrade({ euros: Schema.Finite }, ({ cents }) => ({ euros: cents / 100 }))
  const message = Message.make(stored)!
  expect(Result.getOrThrow(Message.decoder([InEuros])(message)).event).toEqual({ _tag: "account.deposited", euros: 9 })
  expect(Message.decoder([Opened])(message)).toMatchObject({
    failure: { _tag: "UnreadableEvent", reason: "UnknownEvent" }
  })
  expect(Message.decoder([InEuros])({ headers: {}, body: "" })).toMatchObject({ failure: { _tag: "InvalidInput" } })
})
