/** On SQLite an event has its position from the start, so numbering only reads the head. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Statement } from "effect/sql/Statement"
import type { Mark } from "eventfold/EventStore"
import { type HeadRow, makeMarks, start, type StoredHead, toHead } from "../../dialect/marks.ts"
import type { Numbering } from "../../dialect/numbering.ts"
import { logText } from "./logText.ts"
import { run, selectNumber } from "./sessions.ts"

export const makeNumbering = (sql: SqlClient, prefix: string): Numbering => {
  const marks = makeMarks(sql, prefix, logText(prefix))
  // A transaction sees its own events, which may yet be rolled back. So there the head is the last one seen outside.
  let numbered: StoredHead = { ...start, lostUntil: 0 }

  return {
    marks,
    number: (known) =>
      Effect.map(
        run<HeadRow>(sql`${marks.head} WHERE ${marks.isIntact(known)}`),
        ([row]) => row && (numbered = toHead(row))
      ),
    head: Effect.sync(() => numbered),
    // There is one file, so a mark that it has afterwards was there during the statement too.
    runAt: <Row extends ReadonlyArray<unknown>>(mark: Mark, select: Statement<object>) =>
      Effect.flatMap(run<Row>(select), (rows) =>
        Effect.map(selectNumber(sql`SELECT ${marks.holds(mark)}`), (holds) => (holds ? rows : undefined))
      )
  }
}
