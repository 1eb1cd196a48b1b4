/** How MySQL finds and deletes the rows of views without locking the gaps between them. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Fragment } from "effect/sql/Statement"
import { type Column, idColumns, type Names } from "../../dialect/fragments.ts"
import { sameRow, type Views } from "../../dialect/views.ts"
import type { MysqlSessions } from "./sessions.ts"
import { split, tuples, type Wire } from "./wire.ts"

export const makeViews = (sql: SqlClient, names: Names, wire: Wire, sessions: MysqlSessions): Views => {
  const { given, run } = wire
  const entries = names("view_entries")
  const mayHaveSnapshot = Effect.map(sessions.guard, (guard) => guard?.isReadCommitted === false)

  /** A table's rows, found by lookups in its primary key. A scan would wait for rows that others have written. */
  const found = (table: Fragment, generation: string, key: ReadonlyArray<Column>) => sql`
    ${given(key)} STRAIGHT_JOIN ${table} FORCE INDEX (PRIMARY)
    ON generation = ${generation} AND ${sql.and(key.map(([name]) => sql`${table}.${sql(name)} = given.${sql(name)}`))}`

  const remove = (table: Fragment, generation: string, key: ReadonlyArray<Column>) =>
    run(sql`DELETE ${table} FROM ${found(table, generation, key)}`)

  return {
    among: (_table, generation, ids) =>
      sql`generation = ${generation} AND (tenant, row_key) IN (${tuples(ids.map(({ key, tenant }) => [tenant, key]))})`,

    joinByKey: (table, name, outer) =>
      sql`STRAIGHT_JOIN ${table} ${sql.literal(`${name} FORCE INDEX (PRIMARY) ON ${sameRow(name, outer)}`)}`,

    // On fresh statistics, MariaDB would read all of a view's entries by the primary key, and sort them.
    hints: { byKey: sql`FORCE INDEX (PRIMARY)`, inOrder: sql`FORCE INDEX (in_order)` },

    // A batch has just moved its checkpoint, so a snapshot has all the entries. Deleting each by its whole key locks no gap.
    remove: Effect.fnUntraced(function* (table, generation, ids) {
      if (table === "view_rows" || !(yield* mayHaveSnapshot))
        return yield* remove(names(table), generation, idColumns(ids))
      const columns = ["tenant", "row_key", "index_name", "entry"]
      const stored = yield* run<Array<string>>(sql`
        SELECT ${sql.csv(columns.map((name) => sql`${entries}.${sql(name)}`))}
        FROM ${found(entries, generation, idColumns(ids))}`)
      for (const part of split(stored, (row) => row.join().length))
        yield* remove(
          entries,
          generation,
          columns.map((name, index) => [name, "text", part.map((row) => row[index]!)])
        )
    })
  }
}
