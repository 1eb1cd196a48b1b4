/** Gives committed appends their positions, by moving them from the table `pending` to the table `log`. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Fragment } from "effect/sql/Statement"
import type { Mark } from "eventfold/EventStore"
import { type Int, type Names, ofGivenStream } from "../../dialect/fragments.ts"
import { type HeadRow, makeMarks, toHead } from "../../dialect/marks.ts"
import type { Numbering } from "../../dialect/numbering.ts"
import type { Syntax } from "../../dialect/syntax.ts"
import { logText } from "./logText.ts"
import type { MysqlSessions } from "./sessions.ts"
import { tuples, type Wire } from "./wire.ts"

type Pending = [seq: Int, firstVersion: Int, size: Int, tenant: string, aggregate: string, streamId: string]

/** The most appends that one round moves. With the longest ids, they fit in a packet. */
const numberingBatch = 5000
/** A round also ends with the append that brings it to so many events. */
const numberingEvents = 50_000

export const makeNumbering = (
  sql: SqlClient,
  prefix: string,
  names: Names,
  { given, now }: Syntax,
  { run, runAll }: Wire,
  { commit }: MysqlSessions
): Numbering => {
  const [log, pending] = [names("log"), names("pending")]
  const marks = makeMarks(sql, prefix, logText(prefix))

  /**
   * One statement, and so one snapshot: the head as a row with `seq` 0, and the appends up to `goal` that are to follow
   * it. There is no head if the database has gone back in time.
   */
  const backlog = (known: Mark, goal: number) =>
    run<Pending>(sql`
      (SELECT 0 AS seq, head, lost_until, stamp, NULL, NULL FROM (${marks.head}) AS marked WHERE ${marks.isIntact(known)})
      UNION ALL
      (SELECT seq, first_version, size, tenant, aggregate, stream_id FROM ${pending}
        WHERE seq <= ${goal} ORDER BY seq LIMIT ${numberingBatch})`).pipe(
      Effect.map((rows) => {
        const [first, ...appends] = rows.toSorted(([a], [b]) => Number(a) - Number(b))
        if (first === undefined || Number(first[0]) > 0) return undefined
        return { head: toHead([first[1], first[3], first[2]]), appends }
      })
    )

  /**
   * If anyone has numbered since the backlog was read, the position after `head` is taken and this does nothing. So no
   * lock is held between round trips. Nor does it if another server has taken over, which lacks the head or one of the
   * appends. Rows are deleted each by its key, since a scan would wait for open appends.
   */
  const move = (head: Mark, backlog: ReadonlyArray<Pending>) => {
    const offsets: Array<number> = []
    let count = 0
    for (const [, , size] of backlog) {
      offsets.push(count)
      if ((count += Number(size)) >= numberingEvents) break
    }
    const appends = backlog.slice(0, offsets.length)
    const source = given([
      ["seq", "bigint", appends.map(([seq]) => Number(seq))],
      ["previous", "bigint", offsets.map((offset) => head.position + offset)],
      ["first_version", "bigint", appends.map((row) => Number(row[1]))],
      ["size", "bigint", appends.map((row) => Number(row[2]))],
      ["tenant", "text", appends.map((row) => row[3])],
      ["aggregate", "text", appends.map((row) => row[4])],
      ["stream_id", "text", appends.map((row) => row[5])]
    ])
    const statements = [
      sql`
        SELECT count(*) = ${appends.length} AND ${marks.holds(head)} INTO @eventfold_is_current
        FROM ${source} STRAIGHT_JOIN ${pending} e FORCE INDEX (PRIMARY)
          ON e.seq = given.seq AND ${ofGivenStream(sql)} AND e.first_version = given.first_version AND e.size = given.size`,
      sql`
        INSERT INTO ${log} (position, tenant, aggregate, stream_id, version, numbered_at)
        SELECT previous + n, tenant, aggregate, stream_id, first_version + n - 1, ${now} FROM ${source},
          json_table(concat('[0', repeat(',0', given.size - 1), ']'), '$[*]' COLUMNS (n FOR ORDINALITY)) AS counter
        WHERE @eventfold_is_current`,
      sql`
        DELETE ${pending} FROM ${given([["seq", "bigint", appends.map(([seq]) => Number(seq))]])}
        STRAIGHT_JOIN ${pending} FORCE INDEX (PRIMARY) ON ${pending}.seq = given.seq
        WHERE @eventfold_is_current`
    ]
    return Effect.catchIf(
      commit([() => statements], "as usual"),
      ({ reason }) => reason._tag === "UniqueViolation" || reason._tag === "DeadlockError",
      () => Effect.void
    )
  }

  return {
    marks,
    number: Effect.fnUntraced(function* (known) {
      /** The last append that this call has to see numbered, by whomever. */
      let goal = Number.MAX_SAFE_INTEGER
      while (true) {
        const found = yield* backlog(known, goal)
        if (found === undefined || found.appends.length === 0) return found?.head
        if (found.appends.length < numberingBatch) goal = Number(found.appends.at(-1)![0])
        yield* move(found.head, found.appends)
      }
    }),
    head: Effect.map(run<HeadRow>(marks.head), ([row]) => toHead(row!)),
    takePositions: (positions) =>
      run(sql`
        INSERT INTO ${log} (position, tenant, aggregate, stream_id, version)
        VALUES ${tuples(positions.map((position) => [position, "", "", "", 1]))}`),
    runAt: <Row extends ReadonlyArray<unknown>>(mark: Mark, select: Fragment) =>
      Effect.map(runAll<Row>([select, sql`SELECT ${marks.holds(mark)}`]), ([rows, holds]) =>
        Number(holds![0]![0]) === 1 ? rows : undefined
      )
  }
}
