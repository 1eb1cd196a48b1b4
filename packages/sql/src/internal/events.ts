import * as Effect from "effect/Effect"
import type { Fragment } from "effect/sql/Statement"
import type { StreamId } from "eventfold/Envelope"
import {
  type Append,
  type EventStore,
  explainRefusal,
  type Filter,
  type LoggedEvent,
  pageBytes,
  type StoredEvent
} from "eventfold/EventStore"
import type { Database } from "./database.ts"
import { type Int, ofStream } from "./dialect.ts"

type EventRow = readonly [
  /** The version or the position, whichever the page is ordered by. */
  place: Int,
  bytes: Int,
  payload: string | null,
  metadata: string | null,
  id: string,
  name: string,
  schemaVersion: Int,
  recordedAt: Int,
  occurredAt: Int | null,
  version?: Int,
  tenant?: string,
  aggregate?: string,
  streamId?: string
]

const toEvent = (row: EventRow, stream: StreamId, version: Int): StoredEvent => ({
  stream,
  version: Number(version),
  payload: row[2]!,
  metadata: row[3]!,
  id: row[4],
  name: row[5],
  schemaVersion: Number(row[6]),
  recordedAt: Number(row[7]),
  occurredAt: row[8] === null ? null : Number(row[8])
})

const toLoggedEvent = (row: EventRow): LoggedEvent =>
  Object.assign(toEvent(row, { tenant: row[10]!, aggregate: row[11]!, id: row[12]! }, row[9]!), {
    position: Number(row[0])
  })

export const makeEventStore = (database: Database): EventStore["Service"] => {
  const { dialect, names, read, select, sql } = database
  const events = names("events")
  const size = sql`octet_length(payload) + octet_length(metadata)`

  const columns = (maxBytes: number): Fragment => sql`${size},
    CASE WHEN ${size} <= ${maxBytes} THEN payload END, CASE WHEN ${size} <= ${maxBytes} THEN metadata END,
    id, name, schema_version, recorded_at, occurred_at`

  /**
   * Reads a page that is bounded in bytes. The first statement leaves out the text of any event above its share of the
   * page, and is usually all it takes. Otherwise it has told the sizes, and a second reads as many events as fit.
   */
  const readPage = Effect.fnUntraced(function* (
    until: number,
    limit: number,
    statement: (columns: Fragment, until: number) => Parameters<typeof select>[0]
  ) {
    const rows = yield* select<EventRow>(statement(columns(Math.floor(pageBytes / limit)), until))
    if (rows.every((row) => row[2] !== null)) return { rows, cut: false }
    let bytes = 0
    const last = rows.find((row) => (bytes += Number(row[1])) >= pageBytes) ?? rows.at(-1)!
    return { rows: yield* select<EventRow>(statement(columns(2 ** 30), Number(last[0]))), cut: last !== rows.at(-1) }
  })

  const conditions = ({ aggregates, names, tenant }: Filter): Fragment =>
    sql.and([
      ...(names === undefined ? [] : [sql.in("name", names)]),
      ...(aggregates === undefined ? [] : [sql.in("aggregate", aggregates)]),
      ...(tenant === undefined ? [] : [sql`tenant = ${tenant}`])
    ])

  const eventsWithIds = Effect.fnUntraced(function* ({ events: all, stream: { tenant } }: Append) {
    const ids = dialect.given([["id", "text", all.map(({ id }) => id)]])
    const column = (name: string) =>
      sql`(SELECT ${sql.literal(name)} FROM ${events} WHERE id = given.id AND tenant = ${tenant})`
    const rows = yield* select<[string, string, string, Int]>(sql`
      SELECT id, ${column("aggregate")}, ${column("stream_id")}, ${column("version")}
      FROM ${ids} WHERE ${column("version")} IS NOT NULL`)
    return rows.map(([id, aggregate, streamId, version]) => ({
      id,
      stream: { tenant, aggregate, id: streamId },
      version: Number(version)
    }))
  })

  return {
    storage: database.id,

    append: Effect.fnUntraced(function* (append) {
      let sent = 0
      const actual = yield* database.writeInTurn(Effect.suspend(() => (sent++, dialect.append(append))))
      if (actual === undefined) return "appended"
      const refusal = explainRefusal(append, actual, yield* eventsWithIds(append))
      if (refusal !== "repeated") return yield* refusal
      // If it was sent twice here, the first one arrived and only its reply was lost.
      return sent > 1 ? "appended" : "repeated"
    }),

    readStream: (stream, { after, until }, limit) =>
      readPage(
        Math.min(until, after + limit),
        limit,
        (columns, until) => sql`
          SELECT version, ${columns} FROM ${events}
          WHERE ${ofStream(sql, stream)} AND version > ${after} AND version <= ${until} ORDER BY version`
      ).pipe(
        Effect.map(({ cut, rows }) => ({
          events: rows.map((row) => toEvent(row, stream, row[0])),
          more: cut || (rows.length === limit && after + limit < until)
        }))
      ),

    findCommand: (stream, key) =>
      select<[Int, Int, string | null]>(sql`
        SELECT version, command_size, command_fingerprint FROM ${events}
        WHERE command_key = ${key} AND ${ofStream(sql, stream)}`).pipe(
        Effect.map(
          ([row]) =>
            row && { after: Number(row[0]) - 1, until: Number(row[0]) - 1 + Number(row[1]), fingerprint: row[2] }
        )
      ),

    head: Effect.flatMap(database.inTransaction, (open) =>
      open ? read(dialect.head) : database.write(dialect.number)
    ),

    readLog: Effect.fnUntraced(function* ({ after, until }, limit, filter) {
      const end = Math.max(after, Math.min(until, after + limit))
      const { cut, rows } = yield* readPage(
        end,
        limit,
        (columns, until) => sql`
          SELECT position, ${columns}, version, tenant, aggregate, stream_id FROM ${dialect.log({ after, until })}
          WHERE ${conditions(filter)} ORDER BY position`
      )
      if (rows.length > 0 || end >= until)
        return { events: rows.map(toLoggedEvent), position: cut ? Number(rows.at(-1)![0]) : end }
      // Positions have a gap where an operator raised them, as after a restore. It is crossed in one step.
      const [next] = yield* select<[Int | null]>(dialect.nextPosition(end))
      return { events: [], position: Math.max(end, Math.min(until, Number(next![0] ?? Infinity) - 1)) }
    }),

    positionOf: (stream, version, floor) =>
      Effect.map(select<[Int]>(dialect.positionOf(stream, version, floor)), ([row]) => row && Number(row[0])),

    appendedAfter: (position, aggregates) =>
      Effect.map(select<[string, string, string, Int, Int]>(dialect.appendedAfter(position, aggregates)), (rows) =>
        rows.map(([tenant, aggregate, id, first, last]) => ({
          stream: { tenant, aggregate, id },
          after: Number(first) - 1,
          until: Number(last)
        }))
      )
  }
}
