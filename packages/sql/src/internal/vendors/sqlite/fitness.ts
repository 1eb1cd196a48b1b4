/** Refuses a SQLite, or a file, whose settings would break a guarantee. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { InvalidSetting, type StorageError } from "eventfold/Errors"
import type { Int, Rows } from "../../dialect/fragments.ts"
import { checkDriver } from "../drivers.ts"
import { toStorageError } from "./errors.ts"

/** `file` is empty for a database in memory. */
type Settings = [version: string, encoding: string, journalMode: string, synchronous: Int, file: string]

/** The level of `synchronous` from which a commit is on disk before it is acknowledged. */
const full = 2

const unfit = ([version, encoding, journalMode, , file]: Settings): string | undefined => {
  if (version.localeCompare("3.44", "en", { numeric: true }) < 0) {
    return `the version must be 3.44 or later, and is ${version}`
  }
  if (encoding !== "UTF-8") return `the file's encoding must be UTF-8, since ${encoding} puts keys in another order`
  if (journalMode === "off") return "journal_mode must not be OFF, which cannot roll back"
  return journalMode === "memory" && file !== ""
    ? "journal_mode must not be MEMORY, since a crash could then corrupt the file"
    : undefined
}

export const checkDatabase = Effect.fnUntraced(function* (
  sql: SqlClient
): Effect.fn.Return<void, InvalidSetting | StorageError> {
  yield* checkDriver(sql, "sqlite-node")
  const statement = sql`
    SELECT sqlite_version(), encoding, journal_mode, synchronous, file
    FROM pragma_encoding, pragma_journal_mode, pragma_synchronous, pragma_database_list WHERE name = 'main'`
  const settings = (yield* Effect.mapError(statement.valuesUnprepared as Rows<Settings>, toStorageError))[0]!
  const problem = unfit(settings)
  if (problem !== undefined)
    return yield* new InvalidSetting({ setting: "SqlClient", problem: `on SQLite, ${problem}` })
  const [, , , synchronous, file] = settings
  if (file !== "" && synchronous < full) {
    yield* Effect.logWarning(
      `With synchronous = ${synchronous}, a crash of the machine can lose acknowledged events. Set it to FULL`
    )
  }
})
