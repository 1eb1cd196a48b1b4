import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Queue from "effect/Queue"

import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Statement } from "effect/sql/Statement"
import * as Stream from "effect/Stream"
import {
  type Channel,
  type Column,
  type Dialect,
  idColumns,
  type Int,
  ofStream,
  type Rows,
  type Vendor
} from "./dialect.ts"
import { migrations, numberingBatch } from "./postgresSchema.ts"

/** What `PgClient` adds to `SqlClient`. The driver is an optional peer, so it is not imported. */
interface Extras {
  readonly config: { readonly prepare?: boolean | undefined }
  readonly poolStats: Effect.Effect<{ readonly max: number }>
  readonly listen: (
    channel: string
  ) => Effect.Effect<Queue.Dequeue<{ readonly payload: string }, SqlError>, SqlError, Scope.Scope>
}

const makeChannel = Effect.fnUntraced(function* (
  sql: SqlClient & Partial<Extras>,
  name: string
): Effect.fn.Return<Channel> {
  const { config, listen, poolStats } = sql
  // Listening keeps one connection of the pool. `prepare: false` is the sign of a pooler, which cannot carry LISTEN.
  const canListen =
    listen !== undefined && poolStats !== undefined && (yield* poolStats).max > 2 && config?.prepare !== false
  return {
    send: (message) => sql`SELECT 1 FROM pg_notify(${name}, ${message})`,
    open: canListen
      ? Effect.map(listen(name), (queue) => Stream.map(Stream.fromQueue(queue), ({ payload }) => payload))
      : undefined
  }
})

/** As an array literal, since the driver cannot bind an array whose numbers differ in size. */
const numbers = (values: Column[2]): string => `{${values.map((value) => value ?? "NULL").join(",")}}`

const needsEscape = /["\\]/

/** The driver's own array literal searches every item for escapes by a slower way. */
const texts = (values: ReadonlyArray<string>): string | ReadonlyArray<string> =>
  values.some((value) => needsEscape.test(value)) ? values : `{"${values.join(`","`)}"}`

const millis = (duration: Duration.Duration): string => String(Math.ceil(Duration.toMillis(duration)))

const make: Vendor["make"] = Effect.fnUntraced(function* (sql, prefix, names): Effect.fn.Return<Dialect> {
  const [events, log, pending] = [names("events"), names("log"), names("pending")]
  const call = <Row extends ReadonlyArray<unknown>>(statement: Statement<object>) =>
    Effect.map(statement.values as Rows<Row>, (rows) => rows[0]!)

  const given: Dialect["given"] = (columns) =>
    sql`unnest(${sql.csv(columns.map(([, type, values]) => sql`${type === "text" ? values : numbers(values)}::${sql.literal(type)}[]`))})
      AS given (${sql.csv(columns.map(([name]) => name))})`

  /** It is dropped now and then, so that nothing can stay hidden behind it for long. */
  let hint: { readonly values: ReadonlyArray<unknown>; readonly expiresAt: number } | undefined

  const numberOnce = Effect.suspend(() => {
    const { expiresAt, values } =
      hint !== undefined && hint.expiresAt > Date.now() ? hint : { values: [], expiresAt: Date.now() + 60_000 }
    const [origin = null, seen = null, done = null] = values
    return call<[moved: Int, head: Int, ...hint: Array<unknown>]>(
      sql`SELECT moved, head, origin, seen::text, done::text FROM ${names("number")}(${numberingBatch}, ${origin}, ${seen}, ${done})`
    ).pipe(Effect.tap(([, , ...values]) => Effect.sync(() => (hint = { values, expiresAt }))))
  }).pipe(
    Effect.retry({
      while: ({ reason }) => reason._tag === "UniqueViolation" || reason._tag === "SerializationError",
      times: 100
    })
  )

  const appendStatement = `SELECT ${prefix}append(${Array.from({ length: 17 }, (_, index) => `$${index + 1}`)})`

  const append: Dialect["append"] = (appends, mode) => {
    const events = appends.flatMap(({ events }) => events)
    let first = 1
    const parameters = [
      mode === "impatient",
      texts(appends.map(({ stream }) => stream.tenant)),
      texts(appends.map(({ stream }) => stream.aggregate)),
      texts(appends.map(({ stream }) => stream.id)),
      numbers(appends.map(({ expectedVersion }) => expectedVersion)),
      numbers(appends.map(({ events }) => events.length)),
      numbers(appends.map(({ recordedAt }) => recordedAt)),
      appends.map(({ metadata }) => metadata).join("\n"),
      appends.map(({ command }) => command?.key ?? null),
      appends.map(({ command }) => command?.fingerprint ?? null),
      numbers(appends.map(({ events }) => (first += events.length) - events.length)),
      numbers(appends.flatMap(({ events }, index) => events.map(() => index + 1))),
      texts(events.map(({ id }) => id)),
      texts(events.map(({ name }) => name)),
      numbers(events.map(({ schemaVersion }) => schemaVersion)),
      numbers(events.map(({ occurredAt }) => occurredAt)),
      events.map(({ payload }) => payload).join("\n")
    ]
    return Effect.map(call<[ReadonlyArray<Int> | null]>(sql.unsafe(appendStatement, parameters)), ([outcomes]) =>
      appends.map((_, index) =>
        outcomes === null ? "blocked" : outcomes[index]! < 0 ? "written" : Number(outcomes[index])
      )
    )
  }

  return {
    run: <Row extends ReadonlyArray<unknown>>(statement: Statement<object>) => statement.valuesUnprepared as Rows<Row>,
    begin: "BEGIN ISOLATION LEVEL READ COMMITTED",
    configure: ({ abandonAfter, lockTimeout }) => sql`
      SELECT set_config('idle_in_transaction_session_timeout', ${millis(abandonAfter)}, true),
        set_config('lock_timeout', coalesce(${lockTimeout === undefined ? null : millis(lockTimeout)}, current_setting('lock_timeout')), true)`,
    now: sql`(extract(epoch FROM clock_timestamp()) * 1000)::bigint`,
    hasTable: (name) => sql`SELECT 1 WHERE to_regclass(${name}) IS NOT NULL`,
    given,
    lookUp: (given, table, condition) =>
      sql`${given}, LATERAL (SELECT * FROM ${table} e WHERE ${condition} OFFSET 0) e`,
    // Statistics know nothing of a new generation, and a join planned on them would scan it once for each key.
    among: (table, generation, ids) => sql`ctid = ANY (ARRAY(
      SELECT found.ctid FROM ${given(idColumns(ids))}, LATERAL (
        SELECT ctid FROM ${table}
        WHERE generation = ${generation} AND tenant = given.tenant AND row_key = given.row_key OFFSET 0
      ) found))`,

    append,
    lanes: 2,
    number: numberOnce.pipe(
      Effect.repeat({ while: ([moved]) => Number(moved) === numberingBatch }),
      Effect.map(([, head]) => Number(head))
    ),
    head: Effect.map(call<[Int]>(sql`SELECT ${names("head")}()`), ([head]) => Number(head)),
    log: ({ after, until }) => sql`(
        SELECT found.*, l.position + found.version - l.first_version AS position FROM ${log} l, LATERAL (
          SELECT * FROM ${events}
          WHERE stream_id = l.stream_id AND aggregate = l.aggregate AND tenant = l.tenant
            AND version >= l.first_version + greatest(0, ${after}::bigint + 1 - l.position)
            AND version < l.first_version + least(l.size, ${until}::bigint + 1 - l.position)
          OFFSET 0
        ) found
        WHERE l.position <= ${until}
          AND l.position >= (SELECT coalesce(max(position), 0) FROM ${log} WHERE position <= ${after + 1})
      ) e`,
    nextPosition: (after) => sql`SELECT coalesce(
      (SELECT ${after + 1}::bigint FROM (SELECT * FROM ${log} WHERE position <= ${after + 1} ORDER BY position DESC LIMIT 1) l
        WHERE position + size > ${after + 1}),
      (SELECT min(position) FROM ${log} WHERE position > ${after}))`,
    positionOf: (stream, version, floor) => {
      const holdsIt = sql`${ofStream(sql, stream)} AND ${version} BETWEEN first_version AND first_version + size - 1`
      return sql`
        SELECT greatest(${floor}, (
          SELECT position + ${version} - first_version FROM ${log}
          WHERE ${holdsIt} AND position >= (SELECT coalesce(max(position), 0) FROM ${log} WHERE position <= ${floor})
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
  }
})

export const postgres: Vendor = { migrations, make }
