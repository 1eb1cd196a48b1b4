/** How SQLite finds the rows of views. */
import type { SqlClient } from "effect/sql/SqlClient"
import { idColumns } from "../../dialect/fragments.ts"
import type { Syntax } from "../../dialect/syntax.ts"
import { sameRow, type Views } from "../../dialect/views.ts"

export const makeViews = (sql: SqlClient, { given }: Syntax): Views => ({
  among: (_table, generation, ids) =>
    sql`generation = ${generation} AND (tenant, row_key) IN (SELECT * FROM ${given(idColumns(ids))})`,

  // SQLite never changes the order of a cross join.
  joinByKey: (table, name, outer) => sql`CROSS JOIN ${table} ${sql.literal(`${name} ON ${sameRow(name, outer)}`)}`
})
