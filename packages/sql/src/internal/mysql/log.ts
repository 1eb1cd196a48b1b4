/** Gives committed appends their positions, and reads by them. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { type Dialect, type Int, type Names, ofStream } from "../dialect.ts"
import type { Sessions } from "./sessions.ts"
import type { Wire } from "./wire.ts"

type Pending = [seq: Int, firstVersion: Int, size: Int, tenant: string, aggregate: string, streamId: string]

/** The most appends that one round moves. With the longest ids, they fit in a packet. */
const numberingBatch = 5000
/** A round also ends with the append that brings it to so many events. */
const numberingEvents = 50_000

export const makeLog = (
  sql: SqlClient,
  names: Names,
  { given, run }: Wire,
  { commit }: Sessions
): Pick<Dialect, "number" | "head" | "log" | "maybeLost" | "nextPosition" | "positionOf" | "appendedAfter"> => {
  const [events, log, pending] = [names("events"), names("log"), names("pending")]

  /** One statement, and so one snapshot: the head as a row with `seq` 0, and the appends that are to follow it. */
  const backlog = run<Pending>(sql`
    (SELECT 0 AS seq, coalesce(max(position), 0), 0, NULL, NULL, NULL FROM ${log})
    UNION ALL
    (SELECT seq, first_version, size, tenant, aggregate, stream_id FROM ${pending} ORDER BY seq LIMIT ${numberingBatch})`).pipe(
    Effect.map((rows) => {
      const [head, ...appends] = rows.toSorted(([a], [b]) => Number(a) - Number(b))
      return { head: Number(head![1]), appends }
    })
  )

  /**
   * If anyone has numbered since the backlog was read, the position after `head` is taken and this fails. So no lock is
   * held between round trips. Rows are deleted each by its key, since a scan would wait for open appends.
   */
  const move = (head: number, backlog: ReadonlyArray<Pending>) => {
    const offsets: Array<number> = []
    let count = 0
    for (const [, , size] of backlog) {
      offsets.push(count)
      if ((count += Number(size)) >= numberingEvents) break
    }
    const appends = backlog.slice(0, offsets.length)
    const source = given([
      ["previous", "bigint", offsets.map((offset) => head + offset)],
      ["first_version", "bigint", appends.map((row) => Number(row[1]))],
      ["size", "bigint", appends.map((row) => Number(row[2]))],
      ["tenant", "text", appends.map((row) => row[3])],
      ["aggregate", "text", appends.map((row) => row[4])],
      ["stream_id", "text", appends.map((row) => row[5])]
    ])
    const statements = [
      sql`
        INSERT INTO ${log} (position, tenant, aggregate, stream_id, version)
        SELECT previous + n, tenant, aggregate, stream_id, first_version + n - 1 FROM ${source},
          json_table(concat('[0', repeat(',0', given.size - 1), ']'), '$[*]' COLUMNS (n FOR ORDINALITY)) AS counter`,
      sql`
        DELETE ${pending} FROM ${given([["seq", "bigint", appends.map(([seq]) => Number(seq))]])}
        STRAIGHT_JOIN ${pending} FORCE INDEX (PRIMARY) ON ${pending}.seq = given.seq`
    ]
    return commit([() => statements], "as usual").pipe(
      Effect.as({ head: head + count, last: Number(appends.at(-1)![0]) }),
      Effect.catchIf(
        ({ reason }) => reason._tag === "UniqueViolation" || reason._tag === "DeadlockError",
        () => Effect.undefined
      )
    )
  }

  return {
    number: Effect.gen(function* () {
      /** The last append that this call has to see numbered, by whomever. */
      let goal = Infinity
      while (true) {
        const { appends, head } = yield* backlog
        if (appends.length === 0 || Number(appends[0]![0]) > goal) return head
        if (appends.length < numberingBatch) goal = Math.min(goal, Number(appends.at(-1)![0]))
        const moved = yield* move(head, appends)
        if (moved !== undefined && moved.last >= goal) return moved.head
      }
    }),
    head: Effect.map(run<[Int | null]>(sql`SELECT max(position) FROM ${log}`), ([row]) => Number(row![0])),
    log: ({ after, until }) => sql`(
        SELECT l.position, found.*, found.version IS NULL AS hints_at_loss
        FROM ${log} l LEFT JOIN ${events} found FORCE INDEX (PRIMARY)
          ON found.stream_id = l.stream_id AND found.aggregate = l.aggregate AND found.tenant = l.tenant
            AND found.version = l.version
        WHERE l.position > ${after} AND l.position <= ${until}
      ) e`,
    maybeLost: ({ after, until }) => sql`(SELECT * FROM ${log} WHERE position > ${after} AND position <= ${until})`,
    nextPosition: (after) => sql`SELECT min(position) FROM ${log} WHERE position > ${after}`,
    positionOf: (stream, version, floor) => sql`
      SELECT coalesce((
        SELECT position FROM ${log} WHERE ${ofStream(sql, stream)} AND version = ${version} AND position > ${floor}
        ORDER BY position DESC LIMIT 1), ${floor})
      FROM ${events}
      WHERE ${ofStream(sql, stream)} AND version = ${version} AND NOT EXISTS (
        SELECT 1 FROM ${pending}
        WHERE ${ofStream(sql, stream)} AND ${version} BETWEEN first_version AND first_version + size - 1)`,
    appendedAfter: (position, aggregates) => sql`
      SELECT tenant, aggregate, stream_id, first, last FROM (
        SELECT 0 AS part, position AS place, tenant, aggregate, stream_id, version AS first, version AS last
        FROM ${log} WHERE position > ${position}
        UNION ALL
        SELECT 1, seq, tenant, aggregate, stream_id, first_version, first_version + size - 1 FROM ${pending}
      ) tail WHERE aggregate IN ${sql.in(aggregates)} ORDER BY part, place`
  }
}
