import { describe, expect, it } from "@effect/vitest"
import { Effect, Result, Schema } from "effect"
import { Aggregate, Event, EventCodec, EventStore, MemoryStorage, Message, Repository } from "eventfold"

const V1 = Event.make("paid", { euros: Schema.Int })
const toCents = ({ euros }: { euros: number }) => ({ cents: euros * 100 })
const readFirst = (downgrade: (next: { cents: number }) => { euros: number }) =>
  V1.upgrade({ cents: Schema.Int }, toCents, { downgrade })
const ReadFirst = readFirst(({ cents }) => ({ euros: cents / 100 }))
const V2 = V1.upgrade({ cents: Schema.Int }, toCents)

const account = { name: "account", schema: Schema.Int, initial: 0, snapshot: { version: 1, every: 2 } }
const Old = Aggregate.make({ ...account, events: [V1], evolve: { paid: (sum, { euros }) => sum + euros } })
const inCents = (event: typeof V2) =>
  Aggregate.make({ ...account, events: [event], evolve: { paid: (sum, { cents }) => sum + cents } })

const rows = EventStore.EventStore.use((store) =>
  store.readStream({ tenant: "", aggregate: "account", id: "a" }, { after: 0, until: 100 }, 100)
).pipe(Effect.map(({ events }) => events))

describe("a read-first version", () => {
  it.effect("runs beside the code before it, and then beside the code after it, snapshots included", () =>
    Effect.gen(function* () {
      const old = yield* Repository.make(Old)
      const between = yield* Repository.make(inCents(ReadFirst))
      const next = yield* Repository.make(inCents(V2))
      const two = [ReadFirst.make({ cents: 200 }), ReadFirst.make({ cents: 300 })]

      expect(yield* between.save("a", 0, two)).toMatchObject({ state: 500, events: two })
      expect((yield* old.save("a", 2, [V1.make({ euros: 1 }), V1.make({ euros: 1 })])).state).toBe(7)
      expect((yield* between.get("a")).state).toBe(700)
      yield* next.save("a", 4, [V2.make({ cents: 1 }), V2.make({ cents: 1 })])
      expect((yield* between.get("a")).state).toBe(702)
      expect(yield* Effect.flip(old.get("a"))).toMatchObject({ reason: "NewerVersion" })

      const stored = yield* rows
      expect(stored.map(({ schemaVersion }) => schemaVersion)).toEqual([1, 1, 1, 1, 2, 2])
      const message = Message.make(stored[0]!)!
      expect(message).toMatchObject({ headers: { "x-event-version": "1" }, body: `{"euros":2}` })
      expect(Result.getOrThrow(Message.decoder([V1])(message)).event).toEqual(V1.make({ euros: 2 }))
    }).pipe(Effect.provide(MemoryStorage.layer))
  )

  it.effect.each([
    ["Expected an integer at euros", ReadFirst],
    ["it would be read back as another one", readFirst(({ cents }) => ({ euros: Math.round(cents / 100) }))],
    ["it would be read back as another one", readFirst((next) => ({ euros: (next.cents = 0) }))],
    ["the downgrade failed: it threw SyntaxError", readFirst(({ cents }) => JSON.parse(`x${cents}`))],
    [
      "the upgrade failed: it threw ReferenceError",
      V1.upgrade({ cents: Schema.Int }, (...given) => ({ cents: given[1].version }), {
        downgrade: () => ({ euros: 1 })
      })
    ]
  ] as const)("refuses what the old version cannot hold: %s", ([problem, event]) =>
    Effect.gen(function* () {
      const accounts = yield* Repository.make(inCents(event))
      expect(yield* Effect.flip(accounts.save("a", 0, [event.make({ cents: 4242 })]))).toMatchObject({
        _tag: "InvalidEvent",
        problem: `version 2 is read-first, and version 1 cannot hold this value: ${problem}`
      })
      expect(yield* rows).toEqual([])
    }).pipe(Effect.provide(MemoryStorage.layer))
  )

  it("writes the last version that is not read-first", () => {
    const fields = { cents: Schema.Int, note: Schema.optional(Schema.String) }
    const written = (event: Event.Any) =>
      Result.getOrThrow(EventCodec.make([event]).encode(Object({ _tag: "paid", cents: 100, note: undefined })))
    const downgrade = ({ cents }: { cents: number }) => ({ cents })
    expect(written(ReadFirst.upgrade(fields, (v2) => v2, { downgrade }))).toMatchObject({ payload: `{"euros":1}` })
    expect(written(V2.upgrade(fields, (v2) => v2, { downgrade })).schemaVersion).toBe(2)
    expect(written(ReadFirst.upgrade(fields, (v2) => v2)).schemaVersion).toBe(3)
  })

  it("cannot be defined with an upgrade that takes the header", () =>
    expect(() =>
      V1.upgrade({ cents: Schema.Int }, (_, { version }) => ({ cents: version }), { downgrade: () => ({ euros: 1 }) })
    ).toThrow(/event "paid".*cannot take the header/))
})
