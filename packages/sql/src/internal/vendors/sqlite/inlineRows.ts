/** Writes the rows of commits, with their index entries. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import * as Bytes from "eventfold/Bytes"
import type { RowWrite } from "eventfold/Commit"
import { run } from "./sessions.ts"

type Values = ReadonlyArray<string | number | null>

/** The characters that one statement is given. A commit's rows together can be longer than any string. */
const charactersAtOnce = 8 * 1024 * 1024

const sizeOf = (values: Values): number =>
  values.reduce<number>((size, value) => size + (typeof value === "string" ? value.length : 0), 32)

const keyOf = ({ generation, key, tenant }: RowWrite): Values => [generation, tenant, key]

function* entriesOf(rows: ReadonlyArray<RowWrite>): Generator<Values> {
  for (const row of rows) for (const entry of row.entries) yield [...keyOf(row), ...entry]
}

export const makeWriteRows = (
  sql: SqlClient,
  p: string
): ((rows: ReadonlyArray<RowWrite>) => Effect.Effect<void, SqlError>) => {
  const given = (columns: number): string =>
    `SELECT ${Array.from({ length: columns }, (_, index) => `value ->> ${index}`).join()} FROM json_each(?)`
  const key = "generation, tenant, row_key"
  const deleteRows = `DELETE FROM ${p}view_rows WHERE (${key}) IN (${given(3)})`
  const deleteEntries = `DELETE FROM ${p}view_entries WHERE (${key}) IN (${given(3)})`
  const clearIndexes = `DELETE FROM ${p}view_entries WHERE (${key}, index_name) IN (${given(4)})`
  const insertEntries = `INSERT OR IGNORE INTO ${p}view_entries (${key}, index_name, entry) ${given(5)}`
  const upsertRows = `
    INSERT INTO ${p}view_rows (${key}, full_key, stamp, value) ${given(6)} WHERE true
    ON CONFLICT DO UPDATE SET full_key = excluded.full_key, stamp = excluded.stamp, value = excluded.value`

  return Effect.fnUntraced(function* (rows) {
    const deleted = rows.filter(({ stamp }) => stamp === 0).map(keyOf)
    const kept = rows.filter(({ stamp }) => stamp !== 0)
    const writes: ReadonlyArray<readonly [statement: string, Iterable<Values>]> = [
      [deleteRows, deleted],
      [deleteEntries, deleted],
      [upsertRows, kept.map((row) => [...keyOf(row), row.fullKey, row.stamp, row.value])],
      [clearIndexes, kept.flatMap((row) => row.clearedIndexes.map((index) => [...keyOf(row), index]))],
      [insertEntries, entriesOf(kept)]
    ]
    for (const [statement, values] of writes)
      for (const part of Bytes.split(values, charactersAtOnce, sizeOf))
        yield* run(sql.unsafe(statement, [JSON.stringify(part)]))
  })
}
