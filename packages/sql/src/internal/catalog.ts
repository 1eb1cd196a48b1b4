/** The `Catalog`. */
import * as Effect from "effect/Effect"
import type { Catalog } from "eventfold/EventStore"
import type { Database } from "./database.ts"

export const makeCatalog = ({ dialect, execute, names, select, sql }: Database): Catalog => ({
  read: (subject) =>
    select<[string]>(sql`SELECT entry FROM ${names("catalog")} WHERE subject = ${subject} ORDER BY entry_index`).pipe(
      Effect.map((rows) => rows.map(([entry]) => entry))
    ),
  add: (subject, index, entry) =>
    execute(sql`
      INSERT INTO ${names("catalog")} (subject, entry_index, entry) VALUES (${subject}, ${index}, ${entry})
      ${dialect.onConflict("subject, entry_index", [])}`).pipe(Effect.asVoid)
})
