/** How PostgreSQL finds the rows of views. */
import type { SqlClient } from "effect/sql/SqlClient"
import { idColumns } from "../../dialect/fragments.ts"
import type { Syntax } from "../../dialect/syntax.ts"
import { sameRow, type Views } from "../../dialect/views.ts"

export const makeViews = (sql: SqlClient, { given }: Syntax): Views => ({
  // Statistics know nothing of a new generation, and a join planned on them would scan it once for each key.
  among: (table, generation, ids) => sql`ctid = ANY (ARRAY(
      SELECT found.ctid FROM ${given(idColumns(ids))}, LATERAL (
        SELECT ctid FROM ${table}
        WHERE generation = ${generation} AND tenant = given.tenant AND row_key = given.row_key OFFSET 0
      ) found))`,

  joinByKey: (table, name, outer) => sql`CROSS JOIN LATERAL (
    SELECT * FROM ${table} found WHERE ${sql.literal(sameRow("found", outer))} OFFSET 0) ${sql.literal(name)}`
})
