/** Commits of one event that share a batch. PostgreSQL has a function of their own for them. */
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch, Layer } from "effect"
import { Statement } from "effect/sql"
import { type Commit, EventLog, EventStore, Storage, ViewStore } from "eventfold"
import { postgresScratch, postgresUrl } from "../../../test/support/databases.ts"
import { storageOn } from "./bank.ts"
import { append, commit, epochOf } from "./rawCommits.ts"

const called: Array<string> = []
const recording = Layer.succeed(Statement.CurrentTransformer, (statement) =>
  Effect.sync(() => (called.push(...(/commit\w*(?=\()/.exec(statement.compile()[0]) ?? [])), statement))
)
const stored = Effect.provide(Layer.provideMerge(storageOn(postgresScratch()), recording))

/** Sends each append as a commit, all in one batch. */
const sendTogether = Effect.fnUntraced(function* (
  appends: ReadonlyArray<Commit.Append & { rows?: Array<Commit.RowWrite> }>,
  epochsAgo = 0
) {
  const { aggregate, epoch } = yield* epochOf("account")
  const send = ({ rows = [], ...each }: (typeof appends)[number]) =>
    Effect.catch(
      commit({ appends: [each], rows, epochs: [{ aggregate, epoch: epoch - epochsAgo }] }, false),
      ({ _tag }) => Effect.succeed(_tag)
    )
  called.length = 0
  return yield* Effect.forEach(appends, send, { concurrency: "unbounded" })
})

describe.skipIf(postgresUrl === undefined)("in a batch of plain commits on PostgreSQL", () => {
  it.live("each is judged by itself, in one call", () =>
    Effect.gen(function* () {
      yield* sendTogether(["stale", "resent", "other id", "other time", "next"].map((id) => append(id, 0, id)))
      const ofTenant = { ...append("stale", 0, "stale"), stream: { tenant: "acme", aggregate: "account", id: "stale" } }
      const outcomes = yield* sendTogether([
        append("stale", 0, "late"),
        ofTenant,
        append("resent", 0, "resent"),
        append("gap", 1, "gap"),
        { ...append("other id", 1, "x"), follows: "another" },
        { ...append("other time", 1, "y"), follows: "other time", followsRecordedAt: 8 },
        { ...append("next", 1, "z"), follows: "next", followsRecordedAt: 7 }
      ])
      const conflict = "VersionConflict"
      expect(outcomes).toEqual([conflict, "committed", "repeated", conflict, conflict, conflict, "committed"])
      expect([called, yield* EventLog.head]).toEqual([["commit_plain"], 7])

      expect(yield* sendTogether([append("a", 0, "a"), append("b", 0, "b")], 1)).toEqual(Array(2).fill("epoch changed"))
      expect(yield* EventLog.head).toBe(7)
    }).pipe(stored)
  )

  it.live("every field keeps every character", () =>
    Effect.gen(function* () {
      const store = yield* EventStore.EventStore
      const appends = ["NULL", 'a"b', "a\\", "{a,b}", " a ", "a\nb", "a\x01b", "é😀"].map((text, index) => ({
        ...append(text, 0),
        events: [
          { id: text, name: text, schemaVersion: index, payload: JSON.stringify(text), occurredAt: index || null }
        ],
        metadata: JSON.stringify({ text }),
        command: { key: text, fingerprint: index % 2 === 0 ? text : null }
      }))
      yield* sendTogether(appends)
      expect(called).toEqual(["commit_plain"])
      for (const { command, events, metadata, stream } of appends) {
        const found = yield* store.readStream(stream, { after: 0, until: 1 }, 10)
        expect(found.events).toMatchObject([{ ...events[0], metadata, recordedAt: 7 }])
        expect(yield* store.findCommand(stream, command.key)).toEqual({
          after: 0,
          until: 1,
          fingerprint: command.fingerprint
        })
      }
    }).pipe(stored)
  )

  it.live("a new row is stored only with its commit, and a taken one stops no other", () =>
    Effect.gen(function* () {
      const row = {
        generation: "g",
        tenant: "",
        fullKey: null,
        expectedStamp: 0,
        stamp: 1,
        clearedIndexes: [],
        entries: []
      }
      const adding = (id: string, version: number, ...keys: Array<string>) => ({
        ...append(id, version, id),
        rows: keys.map((key) => ({ ...row, key, value: JSON.stringify(id) }))
      })
      const first = yield* sendTogether([adding("a", 0), adding("gap", 1, "1"), adding("b", 0, "2", '"{3}')])
      expect([first, called]).toEqual([["committed", "VersionConflict", "committed"], ["commit_plain"]])
      expect(yield* sendTogether([adding("c", 0, "2"), adding("d", 0, "4")])).toEqual(["row changed", "committed"])
      expect([yield* sendTogether([adding("e", 0, "5")]), called]).toEqual([["committed"], ["commit_one"]])
      expect(yield* sendTogether([adding("f", 0, "6", "5")])).toEqual(["row changed"])
      expect(yield* sendTogether([adding("gap", 1, "7")])).toEqual(["VersionConflict"])

      const views = yield* ViewStore.ViewStore
      const rows = yield* views.list(
        { generation: "g" },
        { tenant: "", where: [] },
        { after: undefined, descending: false, limit: 9 }
      )
      expect(rows.map(({ key, stamp, value }) => `${key} ${value} ${stamp}`)).toEqual([
        '"{3} "b" 1',
        '2 "b" 1',
        '4 "d" 1',
        '5 "e" 1'
      ])
      expect(yield* EventLog.head).toBe(4)
    }).pipe(stored)
  )

  it.live("neither a taken id nor an open transaction stops the others", () =>
    Effect.gen(function* () {
      const outcomes = yield* sendTogether([append("a", 0, "same"), append("b", 0, "same"), append("c", 0, "c")])
      expect(outcomes).toEqual(["committed", "DuplicateEventId", "committed"])

      const [hasWritten, mayEnd] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
      const holding = Effect.all([commit({ appends: [append("held", 0, "first")] }), hasWritten.open, mayEnd.await])
      const open = yield* Effect.forkChild(Storage.transaction(holding))
      yield* hasWritten.await
      expect(yield* sendTogether([append("d", 0, "d"), append("held", 0, "second")])).toEqual(["committed", "blocked"])
      yield* Effect.andThen(mayEnd.open, Fiber.join(open))
      expect(yield* EventLog.head).toBe(4)
    }).pipe(stored)
  )
})
