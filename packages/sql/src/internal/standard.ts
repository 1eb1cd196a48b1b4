/** The parts of a dialect that PostgreSQL and SQLite spell alike. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { type Dialect, ofGivenStream, streamColumns } from "./dialect.ts"

export const standard = (
  sql: SqlClient,
  { given, lookUp, run }: Pick<Dialect, "given" | "lookUp" | "run">
): Pick<Dialect, "split" | "inRanges" | "rows" | "onConflict" | "returning" | "count" | "beyond"> => ({
  split: (items) => (items.length === 0 ? [] : [items]),
  inRanges: (columns, events, ranges) => {
    const bounds = given([
      ...streamColumns(ranges.map(({ stream }) => stream)),
      ["low", "bigint", ranges.map(({ after }) => after)],
      ["high", "bigint", ranges.map(({ until }) => until)]
    ])
    const wanted = sql`${ofGivenStream(sql)} AND e.version > given.low AND e.version <= given.high`
    return sql`SELECT ${columns}, n FROM ${lookUp(bounds, events, wanted, "PRIMARY")}`
  },
  rows: (first, columns) => sql`SELECT ${first}, given.* FROM ${given(columns)} WHERE true`,
  onConflict: (key, columns, condition) =>
    columns.length === 0
      ? sql`ON CONFLICT (${sql.literal(key)}) DO NOTHING`
      : sql`
    ON CONFLICT (${sql.literal(key)}) DO UPDATE SET ${sql.csv(columns.map((column) => `${column} = excluded.${column}`))}
    ${condition === undefined ? sql`` : sql`WHERE ${condition((column) => sql.literal(`excluded.${column}`))}`}`,
  returning: (statement, columns) => run(sql`${statement} RETURNING ${columns}`),
  count: (statement) => Effect.map(run(sql`${statement} RETURNING 1`), (rows) => rows.length),
  beyond: (columns, operator) =>
    sql`(${sql.csv(columns.map(([name]) => name))}) ${sql.literal(operator)} ${sql.in(columns.map(([, value]) => value))}`
})
