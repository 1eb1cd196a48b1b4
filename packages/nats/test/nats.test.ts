import { describe, expect, it } from "@effect/vitest"
import { ConfigProvider, Effect, Layer, Result, Stream } from "effect"
import { EventLog, MemoryStorage, Message, Projector, Relay, Repository, TenantResolver } from "eventfold"
import { NatsPublisher } from "eventfold/nats"
import { natsClient, natsUrl, scratchStream } from "../../../test/support/nats.ts"
import { Account, Noted, Paid, TenantAccount } from "../../node/test/fixtures/bank.ts"
import { message, publish } from "./support.ts"

const here = Effect.provide([MemoryStorage.layer, NatsPublisher.layer({ natsUrl })])
const paid = (cents: number) => Paid.make({ cents })
const decode = Message.decoder([Paid, Noted])

describe.skipIf(natsUrl === undefined)("on JetStream", () => {
  it.live("the broker drops a resend, but not another tenant's event with the same id", () =>
    Effect.gen(function* () {
      const { count, name } = yield* scratchStream(natsUrl!)
      const accounts = yield* Repository.make(TenantAccount)
      for (const tenant of ["a", "b"])
        yield* Effect.provide(
          accounts.save("x", 0, [{ id: "same", event: paid(1) }]),
          TenantResolver.layerFixed(tenant)
        )
      for (const relay of ["first", "second"]) yield* Projector.catchUp(Relay.make({ name: relay, destination: name }))
      expect(yield* count).toBe(2)
    }).pipe(here)
  )

  it.live("two destinations in one stream both get an event, even with the largest metadata", () =>
    Effect.gen(function* () {
      const { count, name } = yield* scratchStream(natsUrl!)
      const id = "é".repeat(256)
      yield* (yield* Repository.make(Account)).save(id, 0, [{ id, event: paid(1) }], {
        metadata: { note: "語".repeat(5450) }
      })
      for (const part of ["one", "two"])
        yield* Projector.catchUp(Relay.make({ name: part, destination: `${name}.${part}` }))
      expect(yield* count).toBe(2)
    }).pipe(here)
  )

  it.live("no id or metadata changes a subject or forges a header, and a consumer reads them back", () =>
    Effect.gen(function* () {
      const { client, count, name } = yield* scratchStream(natsUrl!, { allow_rollup_hdrs: true })
      const accounts = yield* Repository.make(Account)
      const texts = [
        "a.b",
        "*",
        ">",
        " a b ",
        "é😀",
        "x\r\nx-tenant: forged",
        "Nats-Rollup: all",
        "Nats-Msg-Id: same",
        "Nats-Expected-Stream: other",
        "%41"
      ]
      for (const text of texts) {
        yield* accounts.save(text, 0, [{ id: text, event: Noted.make({ text }) }], {
          metadata: { [text]: text, "Nats-Rollup": "all", "x-tenant": "forged" }
        })
      }
      for (const relay of ["first", "resend"]) {
        yield* Projector.catchUp(Relay.make({ name: relay, destination: ({ stream }) => [name, stream.id, "end"] }))
      }
      expect(yield* count).toBe(texts.length)

      const received = yield* Effect.promise(async () => {
        const consumer = await client.consumers.get(name)
        const all = []
        for await (const message of await consumer.fetch({ max_messages: texts.length, expires: 2000 }))
          all.push(message)
        return all
      })
      expect(received.map(({ subject }) => subject)).toEqual(
        texts.map(() => expect.stringMatching(/^\w+\.[\w%-]+\.end$/))
      )
      const log = yield* Stream.runCollect(EventLog.stream({ events: [Noted] }))
      const envelopes = received.map((message) => Result.getOrThrow(decode(NatsPublisher.received(message))))
      expect(envelopes).toEqual(log.map((envelope) => ({ ...envelope, position: undefined })))
    }).pipe(here)
  )

  it.live.each([
    ["the stream's limit", { max_msg_size: 1000 }, 2000],
    ["the server's limit", {}, 2 ** 20 - 20]
  ] as const)("a message over %s stops the relay, and nothing of its stream overtakes it", ([, config, size]) =>
    Effect.gen(function* () {
      const { messages, name } = yield* scratchStream(natsUrl!, config)
      yield* (yield* Repository.make(Account)).save("a", 0, [
        paid(1),
        paid(2),
        Noted.make({ text: "x".repeat(size) }),
        paid(3)
      ])
      const error = yield* Effect.flip(Projector.catchUp(Relay.make({ name: "relay", destination: name })))
      expect(error).toMatchObject({
        position: 3,
        cause: { reason: "Rejected" },
        message: expect.stringContaining("too large")
      })
      expect((yield* messages).map((message) => message.string())).toEqual([`{"cents":1}`, `{"cents":2}`])
    }).pipe(here)
  )

  it.live("a subject that no stream takes stops the relay until one does", () =>
    Effect.gen(function* () {
      const { count, name, update } = yield* scratchStream(natsUrl!)
      yield* (yield* Repository.make(Account)).save("a", 0, [paid(1)])
      const relay = Relay.make({ name: "relay", destination: `${name}_other` })
      expect(yield* Effect.flip(Projector.catchUp(relay))).toMatchObject({
        cause: { reason: "Rejected" },
        message: expect.stringContaining(`no JetStream stream takes the subject "${name}_other.paid"`)
      })
      yield* update({ subjects: [`${name}_other.>`] })
      yield* Projector.catchUp(relay)
      expect(yield* count).toBe(1)
    }).pipe(here)
  )

  // The last is what nats-server 2.11 answers while it has not yet stored the first message with that id.
  it.live.each([
    ["{}", "Rejected"],
    ["null", "Rejected"],
    ["secret", "Rejected"],
    [`{"stream":"S","seq":0,"duplicate":true}`, "Unavailable"],
    [`{"error":{"code":409,"err_code":10158,"description":"duplicate message id is in process"}}`, "Unavailable"]
  ] as const)("the reply %s is no acknowledgement", ([reply, reason]) =>
    Effect.gen(function* () {
      const { connection } = yield* natsClient(natsUrl!)
      const name = `eventfold_test_${crypto.randomUUID()}`
      connection.subscribe(`${name}.>`, { callback: (_, request) => void request.respond(reply) })
      yield* Effect.promise(() => connection.flush())
      expect(yield* Effect.flip(publish(message(name, "a", 1)))).toMatchObject({
        reason,
        acknowledged: 0,
        problem: expect.not.stringContaining("secret")
      })
    }).pipe(here)
  )
})

it.effect.each([undefined, "localhost:4222", "http://user:hunter2@localhost", "nats://user:hunter2%ff@localhost"])(
  "the URL %j is refused by name",
  (url) =>
    Effect.gen(function* () {
      const env = ConfigProvider.fromEnv({ env: url === undefined ? {} : { EVENTFOLD_NATS_URL: url } })
      const error = yield* Effect.flip(Layer.build(NatsPublisher.layer())).pipe(
        Effect.provideService(ConfigProvider.ConfigProvider, env)
      )
      expect(error).toMatchObject({ setting: "EVENTFOLD_NATS_URL", message: expect.not.stringContaining("hunter2") })
    })
)
