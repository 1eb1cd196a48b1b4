/** PostgreSQL. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Statement } from "effect/sql/Statement"
import * as Stream from "effect/Stream"
import type { Mark, Range } from "eventfold/EventStore"
import {
  type Channel,
  type Dialect,
  idColumns,
  ofGivenStream,
  ofStream,
  rangeColumns,
  type Rows,
  type Vendor
} from "../../dialect/fragments.ts"
import { type HeadRow, makeMarks, toHead } from "../../dialect/marks.ts"
import { standard } from "../standard.ts"
import { makeAppends } from "./appends.ts"
import { arrayOf } from "./arrays.ts"
import { canListen, isPgClient } from "./driver.ts"
import { checkServer } from "./fitness.ts"
import { logText } from "./logText.ts"
import { makeNumbering } from "./numbering.ts"
import { migrations } from "./schema.ts"
import { begin, configure, millis } from "./timeouts.ts"

const makeChannel = Effect.fnUntraced(function* (sql: SqlClient, name: string): Effect.fn.Return<Channel> {
  const send: Channel["send"] = (message) => sql`SELECT 1 FROM pg_notify(${name}, ${message})`
  if (!isPgClient(sql) || !(yield* canListen(sql))) return { send, open: undefined }
  return {
    send,
    open: Effect.map(sql.listen(name), (queue) => Stream.map(Stream.fromQueue(queue), ({ payload }) => payload))
  }
})

const make: Vendor["make"] = Effect.fnUntraced(function* (sql, prefix, names) {
  yield* checkServer(sql, prefix)
  const [events, log, pending] = [names("events"), names("log"), names("pending")]
  const marks = makeMarks(sql, prefix, logText(prefix))
  const given: Dialect["given"] = (columns) =>
    sql`unnest(${sql.csv(columns.map(([, type, values]) => sql`${arrayOf(values)}::${sql.literal(type)}[]`))})
      AS given (${sql.csv(columns.map(([name]) => name))})`

  const run = <Row extends ReadonlyArray<unknown>>(statement: Statement<object>) =>
    statement.valuesUnprepared as Rows<Row>

  const lookUp: Dialect["lookUp"] = (given, table, condition) =>
    sql`${given}, LATERAL (SELECT * FROM ${table} e WHERE ${condition} OFFSET 0) e`

  /** Without the limit, the planner expects a share of the whole log, and for a large one compiles every page's query. */
  const appendsIn = ({ after, until }: Range) => sql`(
    SELECT * FROM ${log}
    WHERE position <= ${until}
      AND position >= (SELECT coalesce(max(position), 0) FROM ${log} WHERE position <= ${after + 1})
    ORDER BY position LIMIT ${until - after + 1}
  ) l`

  return {
    ...standard(sql, { given, run }),
    run,
    begin,
    configure,
    now: sql`(extract(epoch FROM clock_timestamp()) * 1000)::bigint`,
    hasTable: (name) => sql`SELECT 1 WHERE to_regclass(${name}) IS NOT NULL`,
    given,
    lookUp,
    // With a limit that it can see, the planner may read and sort all the rest of a stream that it takes to be short.
    firstEvents: (columns, stream, after, count) => sql`
      SELECT ${columns} FROM ${events} WHERE ${ofStream(sql, stream)} AND version > ${after}
      ORDER BY version LIMIT (SELECT ${count}::bigint)`,
    inRanges: (columns, ranges) => sql`
      SELECT ${columns}, n FROM ${given(rangeColumns(ranges))}, LATERAL (
        SELECT * FROM ${events} e WHERE ${ofGivenStream(sql)} AND e.version > given.low
        ORDER BY e.version LIMIT given.high - given.low
      ) e`,
    // Statistics know nothing of a new generation, and a join planned on them would scan it once for each key.
    among: (table, generation, ids) => sql`ctid = ANY (ARRAY(
      SELECT found.ctid FROM ${given(idColumns(ids))}, LATERAL (
        SELECT ctid FROM ${table}
        WHERE generation = ${generation} AND tenant = given.tenant AND row_key = given.row_key OFFSET 0
      ) found))`,

    ...makeAppends(sql, prefix),
    marks,
    number: makeNumbering(sql, prefix),
    head: Effect.map(run<HeadRow>(sql`${marks.head}`), ([row]) => toHead(row!)),
    takePositions: (positions) =>
      run(sql`
        INSERT INTO ${log} (position, first_version, size, tenant, aggregate, stream_id)
        SELECT position, 1, 1, '', '', '' FROM ${given([["position", "bigint", positions]])}`),
    // The join makes a row of nulls of an empty result, so that no row at all can mean that the mark is gone.
    runAt: <Row extends ReadonlyArray<unknown>>(mark: Mark, select: Statement<object>) =>
      Effect.map(
        run<Row>(sql`SELECT found.* FROM (SELECT) one LEFT JOIN (${select}) found ON true WHERE ${marks.holds(mark)}`),
        (rows) => (rows.length === 0 ? undefined : rows[0]![0] === null ? [] : rows)
      ),
    lanes: 2,
    // An append with no events leaves a row without one. For a longer append, counting its events tells if some are gone.
    log: ({ after, until }) => {
      const [skipped, end] = [
        sql`greatest(0, ${after}::bigint + 1 - l.position)`,
        sql`least(l.size, ${until}::bigint + 1 - l.position)`
      ]
      const ownEvents = sql`${events}
        WHERE stream_id = l.stream_id AND aggregate = l.aggregate AND tenant = l.tenant
          AND version >= l.first_version + ${skipped} AND version < l.first_version + ${end}`
      return sql`(
        SELECT found.*, l.position + coalesce(found.version - l.first_version, 0) AS position,
          found.version IS NULL OR l.is_short AS hints_at_loss
        FROM (
          SELECT *, CASE WHEN size > 1 THEN (SELECT count(*) FROM ${ownEvents}) < ${end} - ${skipped} ELSE false END AS is_short
          FROM ${appendsIn({ after, until })} OFFSET 0
        ) l LEFT JOIN LATERAL (SELECT * FROM ${ownEvents} OFFSET 0) found ON true
      ) e`
    },
    maybeLost: ({ after, until }) => sql`(
        SELECT each AS position, tenant, aggregate, stream_id, first_version + each - l.position AS version
        FROM ${appendsIn({ after, until })}, unnest(ARRAY(SELECT generate_series(
          greatest(l.position, ${after}::bigint + 1), least(l.position + l.size - 1, ${until}::bigint)))) each
      )`,
    nextPosition: (after) => sql`SELECT coalesce(
      (SELECT ${after + 1}::bigint FROM (SELECT * FROM ${log} WHERE position <= ${after + 1} ORDER BY position DESC LIMIT 1) l
        WHERE position + size > ${after + 1}),
      (SELECT min(position) FROM ${log} WHERE position > ${after}))`,
    positionOf: (stream, version, floor) => {
      // With an upper bound too, the planner expects far fewer rows, and does not compile the query.
      const holdsIt = sql`${ofStream(sql, stream)} AND ${version} BETWEEN first_version AND first_version + size - 1`
      return sql`
        SELECT greatest(${floor}, (
          SELECT position + ${version} - first_version FROM ${log}
          WHERE ${holdsIt} AND position >= (SELECT coalesce(max(position), 0) FROM ${log} WHERE position <= ${floor})
            AND position <= (SELECT max(position) FROM ${log})
          ORDER BY position DESC LIMIT 1))
        FROM ${events}
        WHERE ${ofStream(sql, stream)} AND version = ${version} AND NOT EXISTS (SELECT FROM ${pending} WHERE ${holdsIt})`
    },
    appendedAfter: (position, aggregates) => sql`
      SELECT tenant, aggregate, stream_id, first, last FROM (
        SELECT 0 AS part, position AS place, tenant, aggregate, stream_id,
          first_version + greatest(0, ${position}::bigint + 1 - position) AS first, first_version + size - 1 AS last
        FROM ${log} WHERE position >= (SELECT coalesce(max(position), 0) FROM ${log} WHERE position <= ${position})
        UNION ALL
        SELECT 1, seq, tenant, aggregate, stream_id, first_version, first_version + size - 1 FROM ${pending}
      ) tail WHERE first <= last AND aggregate IN ${sql.in(aggregates)} ORDER BY part, place`,

    latestSnapshot: ({ aggregate, id, tenant }, shape, until) =>
      sql`SELECT * FROM ${names("latest_snapshot")}(${tenant}, ${aggregate}, ${id}, ${shape}, ${until})`,
    lockFollower: (name, mode) => {
      if (mode === "shared") {
        return sql`SELECT 1 FROM pg_advisory_xact_lock_shared(${`${prefix}checkpoints`}::regclass::oid::integer, hashtext(${name}))`
      }
      // The rows come first, so that writers are not held up while a batch finishes; and again, in case of new ones.
      const lockRows = sql`SELECT 1 FROM ${names("checkpoints")} WHERE name = ${name} ORDER BY id FOR UPDATE`
      return Effect.all([
        lockRows,
        sql`SELECT 1 FROM ${names("lock_follower")}(${name}, ${millis(mode.exclusiveWithin)})`,
        lockRows
      ])
    },
    channel: yield* makeChannel(sql, `${prefix}wake`)
  } satisfies Dialect
})

export const postgres: Vendor = { migrations, make }
