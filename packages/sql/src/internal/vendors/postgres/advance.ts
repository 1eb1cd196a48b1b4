/** Stores a view's batch and moves its checkpoint, by one call of a function. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Rows } from "../../dialect/fragments.ts"
import type { Dialect } from "../../dialect/vendor.ts"
import { arrayOf, arrayOrNull } from "./arrays.ts"
import { joinJson, makeCaller } from "./functions.ts"

export const makeAdvanceView = (sql: SqlClient, prefix: string): NonNullable<Dialect["advanceView"]> => {
  const call = makeCaller(sql, `${prefix}advance_view`, "one value")
  return ({ expected, generation, next, rows }, mark) => {
    const entries = rows.flatMap(({ entries = [], key, tenant }) =>
      entries.map(([index, value]) => ({ tenant, key, index, value }))
    )
    const hasIndexes = rows.some(({ entries }) => entries !== undefined)
    const ofEntries = (field: keyof (typeof entries)[number]) =>
      hasIndexes ? arrayOf(entries.map((entry) => entry[field])) : null
    const statement = call([
      expected.id,
      expected.revision,
      expected.position,
      mark?.position ?? null,
      mark?.stamp ?? null,
      next.revision,
      next.position,
      next.movedAt,
      next.error,
      next.failingSince,
      generation,
      arrayOf(rows.map(({ tenant }) => tenant)),
      arrayOf(rows.map(({ key }) => key)),
      arrayOrNull(rows.map(({ fullKey }) => fullKey)),
      joinJson(rows.map(({ before }) => before)),
      joinJson(rows.map(({ value }) => value)),
      ofEntries("tenant"),
      ofEntries("key"),
      ofEntries("index"),
      ofEntries("value")
    ])
    return Effect.map(statement.values as Rows<[boolean]>, ([row]) => row![0])
  }
}
