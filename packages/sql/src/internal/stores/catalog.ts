/** The `Catalog`. */
import * as Effect from "effect/Effect"
import type { StorageError } from "eventfold/Errors"
import type { Catalog } from "eventfold/EventStore"
import { entryToPutBack } from "#core/catalog/putBack"
import type { Database } from "../session/database.ts"
import { shareLookups } from "../session/sharing.ts"

interface RestorableCatalog {
  readonly catalog: Catalog
  /** Puts back the entries that this process has read, and so relies on, but that a rewind has taken away. */
  readonly restore: Effect.Effect<void, StorageError>
}

export const makeCatalog = (database: Database): RestorableCatalog => {
  const { execute, inTransaction, names, select, sql, syntax } = database
  const seen = new Map<string, ReadonlyArray<string>>()

  const rowsOfAll = (subjects: ReadonlyArray<string>) =>
    select<[subject: string, entry: string]>(sql`
      SELECT subject, entry FROM ${names("catalog")} WHERE ${sql.in("subject", subjects)} ORDER BY subject, entry_index`)
  const rowsOf = shareLookups(database, rowsOfAll, ([subject]) => subject)
  const stored: Catalog["read"] = (subject) => Effect.map(rowsOf(subject), (rows) => rows.map(([, entry]) => entry))

  const add: Catalog["add"] = (subject, index, entry) =>
    execute(sql`
      INSERT INTO ${names("catalog")} (subject, entry_index, entry) VALUES (${subject}, ${index}, ${entry})
      ${syntax.onConflict("subject, entry_index", [])}`).pipe(Effect.asVoid)

  /** `left` is what remains of `entries`. Gives the subject's entries after that. */
  const putBack = Effect.fnUntraced(function* (
    subject: string,
    entries: ReadonlyArray<string>,
    left: ReadonlyArray<string>
  ) {
    const again = entries.flatMap((entry) => entryToPutBack(subject, entry) ?? [])
    // If someone has added another entry since, the lost ones may contradict it.
    const fits = left.every((entry, index) => entry === entries[index] || entry === again[index])
    if (!fits || left.length >= again.length) return left
    for (let index = left.length; index < again.length; index++) yield* add(subject, index, again[index]!)
    return yield* stored(subject)
  })

  /** A list only grows. One that has shrunk shows a rewind, even if that has lost no position which this process knows. */
  const read: Catalog["read"] = Effect.fnUntraced(function* (subject) {
    const before = seen.get(subject) ?? []
    const found = yield* stored(subject)
    if (yield* inTransaction) return found
    const hasShrunk = found.length < before.length
    const entries = hasShrunk ? yield* putBack(subject, before, found) : found
    if (hasShrunk || entries.length >= (seen.get(subject)?.length ?? 1)) seen.set(subject, entries)
    return entries
  })

  const restore = Effect.suspend(() => Effect.forEach([...seen.keys()], read, { discard: true }))

  const subjects = Effect.suspend(() => select<[string]>(sql`SELECT DISTINCT subject FROM ${names("catalog")}`)).pipe(
    Effect.map((rows) => rows.flat())
  )

  return { catalog: { subjects, read, add }, restore }
}
