/** SQLite. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type { Statement } from "effect/sql/Statement"
import { type StreamId, streamKey } from "eventfold/Envelope"
import type { Mark } from "eventfold/EventStore"
import {
  type Dialect,
  idColumns,
  type Int,
  ofGivenStream,
  ofStream,
  rangeColumns,
  type Rows,
  rowsOf,
  selectSnapshot,
  type Vendor
} from "../../dialect/fragments.ts"
import { type HeadRow, makeMarks, start, type StoredHead, toHead } from "../../dialect/marks.ts"
import { standard } from "../standard.ts"
import { digestFingerprints } from "./fingerprints.ts"
import { checkDatabase } from "./fitness.ts"
import { logText } from "./logText.ts"
import { migrations } from "./schema.ts"

/** Up to this, a result is so little work that the turns which Effect gives by itself come often enough. */
const fewRows = 100

/** The driver is synchronous, so a long read would keep timers and requests waiting from page to page. */
const run = <Row extends ReadonlyArray<unknown>>(statement: Statement<object>): Rows<Row> =>
  Effect.flatMap(statement.values as Rows<Row>, (rows) =>
    rows.length > fewRows ? Effect.as(Effect.yieldNow, rows) : Effect.succeed(rows)
  )

const make: Vendor["make"] = (sql, prefix, names) =>
  Effect.map(checkDatabase(sql), (): Dialect => {
    const [events, deleted] = [names("events"), names("deleted")]
    const scalar = (statement: Statement<object>) =>
      Effect.map(run<[Int | null]>(statement), (rows) => Number(rows[0]![0]))

    const given: Dialect["given"] = (columns) => {
      const select = sql.csv(columns.map(([name], index) => `value ->> ${index} AS ${name}`))
      return sql`(SELECT ${select} FROM json_each(${JSON.stringify(rowsOf(columns))})) AS given`
    }

    const versionOf = (stream: StreamId) =>
      scalar(sql`SELECT max(version) FROM ${events} WHERE ${ofStream(sql, stream)}`)

    const marks = makeMarks(sql, prefix, logText(prefix))
    // A transaction sees its own events, which may yet be rolled back. So there the head is the last one seen outside.
    let numbered: StoredHead = { ...start, lostUntil: 0 }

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
          value ->> 8 AS size, value ->> 9 AS follows, value -> 10 AS events, value ->> 11 AS events_before
        FROM json_each(?)
      )
      SELECT tenant, aggregate, stream_id, expected + key + 1, value ->> 0, value ->> 1, value ->> 2, value ->> 3,
        value ->> 4, recorded_at, metadata, iif(key = 0, command_key, NULL), iif(key = 0, fingerprint, NULL),
        iif(key = 0, size, NULL), ${lastTaken} + events_before + key + 1
      FROM a CROSS JOIN json_each(a.events)
      WHERE expected = coalesce((SELECT iif(id <> a.follows, -1, version) FROM ${prefix}events e
        WHERE e.stream_id = a.stream_id AND e.aggregate = a.aggregate AND e.tenant = a.tenant ORDER BY version DESC LIMIT 1), 0)
      RETURNING tenant, aggregate, stream_id`

    const append: Dialect["append"] = Effect.fnUntraced(function* (appends, waits) {
      let count = 0
      const rows = appends.map(
        ({ command, events, expectedVersion, follows, metadata, recordedAt, stream: { aggregate, id, tenant } }) => [
          tenant,
          aggregate,
          id,
          expectedVersion,
          recordedAt,
          metadata,
          command?.key,
          command?.fingerprint,
          command && events.length,
          follows,
          events.map(({ id, name, occurredAt, payload, schemaVersion }) => [
            id,
            name,
            schemaVersion,
            occurredAt,
            payload
          ]),
          (count += events.length) - events.length
        ]
      )
      const stored = yield* run<[string, string, string]>(
        sql.unsafe(insert, [JSON.stringify(rows), numbered.position])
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

    const lookUp: Dialect["lookUp"] = (given, table, condition) => sql`${given} CROSS JOIN ${table} e ON ${condition}`

    return {
      ...standard(sql, { given, run }),
      run,
      begin: undefined,
      configure: undefined,
      now: sql`CAST(unixepoch('subsec') * 1000 AS INTEGER)`,
      hasTable: (name) => sql`SELECT 1 FROM sqlite_schema WHERE name = ${name}`,
      given,
      lookUp,
      // SQLite compiles a statement anew whenever a bare parameter in its LIMIT is bound.
      firstEvents: (columns, stream, after, count) => sql`
        SELECT ${columns} FROM ${events} WHERE ${ofStream(sql, stream)} AND version > ${after}
        ORDER BY version LIMIT +${count}`,
      inRanges: (columns, ranges) => sql`
        SELECT ${columns}, n FROM ${given(rangeColumns(ranges))} CROSS JOIN ${events} e
        ON ${ofGivenStream(sql)} AND e.version > given.low AND e.version <= coalesce(
          (SELECT min(version) FROM ${events} e WHERE ${ofGivenStream(sql)} AND e.version >= given.high), given.high)`,
      among: (_table, generation, ids) =>
        sql`generation = ${generation} AND (tenant, row_key) IN (SELECT * FROM ${given(idColumns(ids))})`,

      append,
      appendOne: undefined,
      lanes: 1,
      marks,
      number: (known) =>
        Effect.map(
          run<HeadRow>(sql`${marks.head} WHERE ${marks.isIntact(known)}`),
          ([row]) => row && (numbered = toHead(row))
        ),
      head: Effect.sync(() => numbered),
      takePositions: undefined,
      // There is one file, so a mark that it has afterwards was there during the statement too.
      runAt: <Row extends ReadonlyArray<unknown>>(mark: Mark, select: Statement<object>) =>
        Effect.flatMap(run<Row>(select), (rows) =>
          Effect.map(scalar(sql`SELECT ${marks.holds(mark)}`), (holds) => (holds ? rows : undefined))
        ),
      // A hint's other columns mean nothing. Unless they have the events' types, SQLite copies and sorts the page.
      log: ({ after, until }) => sql`(
        SELECT position, tenant, aggregate, stream_id, version, id, name, schema_version, recorded_at, occurred_at,
          metadata, payload, false AS hints_at_loss
        FROM ${events} WHERE position > ${after} AND position <= ${until}
        UNION ALL
        SELECT position, tenant, aggregate, stream_id, version, CAST(NULL AS TEXT), tenant, version, version, version,
          tenant, tenant, true
        FROM ${deleted} WHERE position > ${after} AND position <= ${until}
      ) AS e`,
      maybeLost: ({ after, until }) =>
        sql`(SELECT * FROM ${deleted} WHERE position > ${after} AND position <= ${until})`,
      nextPosition: (after) => sql`SELECT min(position) FROM (
        SELECT min(position) AS position FROM ${events} WHERE position > ${after}
        UNION ALL
        SELECT min(position) FROM ${deleted} WHERE position > ${after})`,
      positionOf: (stream, version, floor) =>
        sql`SELECT max(position, ${floor}) FROM ${events} WHERE ${ofStream(sql, stream)} AND version = ${version}`,
      appendedAfter: (position, aggregates) => sql`
        SELECT tenant, aggregate, stream_id, version, version FROM ${events}
        WHERE position > ${position} AND aggregate IN ${sql.in(aggregates)} ORDER BY position`,

      latestSnapshot: selectSnapshot(sql, names),
      // The driver's transactions are IMMEDIATE: each holds the only write lock.
      lockFollower: () => Effect.void,
      channel: undefined
    }
  })

export const sqlite: Vendor = { migrations, finish: digestFingerprints, make }
