/** MySQL reads the whole of each text that it measures, so the rows that statements select are a measure of its work. */
import { describe, expect, it } from "@effect/vitest"
import { Effect, Option, Stream } from "effect"
import { Statement } from "effect/sql"
import { EventStore, Storage, ViewStore } from "eventfold"
import { mysqlScratch, mysqlUrl, sqliteScratch } from "../../../test/support/databases.ts"
import { storageOn } from "./bank.ts"
import { commit } from "./rawCommits.ts"

const statementsOf = Effect.fnUntraced(function* <E, R>(effect: Effect.Effect<unknown, E, R>) {
  const sent: Array<Statement.Statement<unknown>> = []
  yield* Effect.provideService(effect, Statement.CurrentTransformer, (statement) =>
    Effect.sync(() => (sent.push(statement), statement))
  )
  return sent
})

/** Runs the effect, and then again each of its statements that measure text. Gives how many rows they select in all. */
const rowsMeasured = Effect.fnUntraced(function* <E, R>(effect: Effect.Effect<unknown, E, R>) {
  let count = 0
  for (const statement of yield* statementsOf(effect))
    if (statement.compile()[0].includes("octet_length")) count += (yield* statement.valuesUnprepared).length
  return count
})

const count = 48

describe.each([
  ["SQLite", sqliteScratch, true],
  ["MySQL", mysqlScratch, mysqlUrl !== undefined]
] as const)("pages of large items on %s", (_, client, available) => {
  const test = it.live.skipIf(!available)

  test("measure each event a few times, however many pages there are", () =>
    Effect.gen(function* () {
      const [store, stream] = [yield* EventStore.EventStore, { tenant: "", aggregate: "a", id: "a" }]
      const payload = JSON.stringify("x".repeat(2 ** 20))
      for (let version = 0; version < count; version++) {
        const events = [{ id: `${version}`, name: "large", schemaVersion: 1, payload, occurredAt: null }]
        yield* commit({ appends: [{ stream, expectedVersion: version, events, metadata: "{}", recordedAt: 0 }] })
      }
      const readers: Array<Stream.Stream<{ readonly version: number }, unknown>> = [
        // With a mark, MySQL would be sent two statements in one, whose rows cannot be counted in this way.
        Stream.paginate(0, (after) =>
          Effect.map(store.readLog({ after, until: count }, 1000, {}), ({ events, position }) => [
            events,
            position < count ? Option.some(position) : Option.none()
          ])
        ),
        EventStore.readAll(store, stream, { after: 0, until: 1000 })
      ]
      for (const reader of readers) {
        const versions: Array<number> = []
        const read = Stream.runForEach(reader, ({ version }) => Effect.sync(() => versions.push(version)))
        yield* store.head
        // Outside a transaction, a read of a stream is sent from the background, where it would not be seen.
        const measured = yield* Storage.transaction(rowsMeasured(read))
        expect(versions).toEqual(Array.from({ length: count }, (_, index) => index + 1))
        expect(measured).toBeGreaterThan(count)
        expect(measured).toBeLessThan(5 * count)
      }
    }).pipe(Effect.provide(storageOn(client()))))

  test("measure each of a view's rows a few times", () =>
    Effect.gen(function* () {
      const store = yield* ViewStore.ViewStore
      const keys = Array.from({ length: 4 * count }, (_, index) => `${1000 + index}`)
      const row = { tenant: "", fullKey: null, stamp: 0, value: "1".repeat(100), entries: undefined }
      yield* Storage.transaction(
        store.put(
          "g",
          keys.map((key) => ({ ...row, key }))
        )
      )

      const listed: Array<ViewStore.ListedRow> = []
      const list = Effect.gen(function* () {
        do {
          const paging = { after: listed.at(-1)?.place, descending: false, limit: 1000, maxBytes: 400 }
          listed.push(...(yield* store.list({ generation: "g" }, { tenant: "", where: [] }, paging)))
        } while (listed.at(-1)!.endsPage)
      })
      expect(yield* rowsMeasured(list)).toBeLessThan(7 * keys.length)
      expect(listed.filter(({ endsPage }) => endsPage)).toHaveLength(count - 1)
      expect(listed.map(({ key }) => key)).toEqual(keys)
    }).pipe(Effect.provide(storageOn(client()))))
})

it.live("the index entries of one row go in several statements once they are large", () =>
  Effect.gen(function* () {
    const [store, id] = [yield* ViewStore.ViewStore, { tenant: "", key: "k".repeat(500) }]
    const entries = Array.from({ length: 9000 }, (_, n) => ["i", `${n}`.padEnd(500, "x")] as const)
    const row = { ...id, fullKey: null, stamp: 0, value: "1", entries }
    const sent = yield* statementsOf(Storage.transaction(store.put("g", [row])))
    expect(sent.filter((each) => /INSERT INTO \w+view_entries/.test(each.compile()[0]))).toHaveLength(2)
    expect(yield* store.entries("g", [id])).toHaveLength(entries.length)
  }).pipe(Effect.provide(storageOn(sqliteScratch())))
)
