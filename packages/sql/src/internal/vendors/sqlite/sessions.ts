/** How statements run on SQLite. The driver's own transactions need no settings. */
import * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import type { Statement } from "effect/sql/Statement"
import type { Int, Rows } from "../../dialect/fragments.ts"
import type { Sessions } from "../../dialect/sessions.ts"

/** Up to this, a result is so little work that the turns which Effect gives by itself come often enough. */
const fewRows = 100

/** The driver is synchronous, so a long read would keep timers and requests waiting from page to page. */
export const run = <Row extends ReadonlyArray<unknown>>(statement: Statement<object>): Rows<Row> =>
  Effect.flatMap(statement.values as Rows<Row>, (rows) =>
    rows.length > fewRows ? Effect.as(Effect.yieldNow, rows) : Effect.succeed(rows)
  )

export const selectNumber = (statement: Statement<object>): Effect.Effect<number, SqlError> =>
  Effect.map(run<[Int | null]>(statement), (rows) => Number(rows[0]![0]))

export const sessions: Sessions = { run, begin: undefined, configure: undefined, lanes: 1, channel: undefined }
