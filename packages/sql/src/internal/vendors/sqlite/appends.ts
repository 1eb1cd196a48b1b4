/** SQLite has one writer at a time, so one statement checks and writes a whole batch of appends. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { type StreamId, streamKey } from "eventfold/Envelope"
import type { Appends } from "../../dialect/appends.ts"
import { type Names, ofStream } from "../../dialect/fragments.ts"
import type { Numbering } from "../../dialect/numbering.ts"
import { run, selectNumber } from "./sessions.ts"

export const makeAppends = (sql: SqlClient, prefix: string, names: Names, { head, marks }: Numbering): Appends => {
  const versionOf = (stream: StreamId) =>
    selectNumber(sql`SELECT max(version) FROM ${names("events")} WHERE ${ofStream(sql, stream)}`)

  // Usually NULL, and SQLite gives out the positions. After a restore, they go on above any that someone has seen.
  const lastTaken = `(
    SELECT nullif(iif(seen > last, seen + 1, last), (SELECT coalesce(max(position), 0) FROM ${prefix}events))
    FROM (SELECT max(?, ${marks.text.lastReferred}) AS seen, ${marks.text.last} AS last))`

  // SQLite selects every row before it inserts any, so each is checked against its stream as that was before.
  const insert = `
    INSERT INTO ${prefix}events (tenant, aggregate, stream_id, version, id, name, schema_version, occurred_at, payload,
      recorded_at, metadata, command_key, command_fingerprint, command_events, position)
    WITH a AS MATERIALIZED (
      SELECT value ->> 0 AS tenant, value ->> 1 AS aggregate, value ->> 2 AS stream_id, value ->> 3 AS expected,
        value ->> 4 AS recorded_at, value ->> 5 AS metadata, value ->> 6 AS command_key, value ->> 7 AS fingerprint,
        value ->> 8 AS size, value ->> 9 AS follows, value ->> 10 AS follows_at, value -> 11 AS events,
        value ->> 12 AS events_before
      FROM json_each(?)
    )
    SELECT tenant, aggregate, stream_id, expected + key + 1, value ->> 0, value ->> 1, value ->> 2, value ->> 3,
      value ->> 4, recorded_at, metadata, iif(key = 0, command_key, NULL), iif(key = 0, fingerprint, NULL),
      iif(key = 0, size, NULL), ${lastTaken} + events_before + key + 1
    FROM a CROSS JOIN json_each(a.events)
    WHERE expected = coalesce((
      SELECT iif(id <> a.follows OR e.recorded_at <> a.follows_at, -1, version) FROM ${prefix}events e
      WHERE e.stream_id = a.stream_id AND e.aggregate = a.aggregate AND e.tenant = a.tenant ORDER BY version DESC LIMIT 1), 0)
    RETURNING tenant, aggregate, stream_id`

  const append: Appends["append"] = Effect.fnUntraced(function* (appends, waits) {
    let eventsBefore = 0
    const rows = appends.map((append) => {
      const { command, events, expectedVersion, follows, followsRecordedAt, metadata, recordedAt, stream } = append
      const header = [stream.tenant, stream.aggregate, stream.id, expectedVersion, recordedAt, metadata]
      const ofCommand = [command?.key, command?.fingerprint, command && events.length]
      const contents = events.map((each) => [each.id, each.name, each.schemaVersion, each.occurredAt, each.payload])
      const row = [...header, ...ofCommand, follows, followsRecordedAt, contents, eventsBefore]
      eventsBefore += events.length
      return row
    })
    const stored = yield* run<[string, string, string]>(
      sql.unsafe(insert, [JSON.stringify(rows), (yield* head).position])
    ).pipe(
      Effect.catchIf(
        (error) => error.reason._tag === "UniqueViolation",
        () => Effect.undefined
      )
    )
    if (stored === undefined && appends.length > 1) {
      // One id that is taken has undone all. Ever smaller halves get the others past it.
      const halves = Arr.chunksOf(appends, Math.ceil(appends.length / 2))
      return (yield* sql.withTransaction(Effect.forEach(halves, (half) => append(half, waits)))).flat()
    }
    const written = new Set(stored?.map(([tenant, aggregate, id]) => streamKey({ tenant, aggregate, id })))
    if (appends.length === 1 && written.size === 0) return [yield* versionOf(appends[0]!.stream)]
    return appends.map(({ stream }) => (written.has(streamKey(stream)) ? "written" : "blocked"))
  })

  return { append }
}
