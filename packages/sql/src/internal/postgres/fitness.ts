/** Refuses a server or a session whose settings would break a guarantee or a limit. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { InvalidSetting, type StorageError } from "eventfold/Errors"
import { toStorageError } from "../errors.ts"

export const checkServer = Effect.fnUntraced(function* (
  sql: SqlClient,
  _prefix: string
): Effect.fn.Return<void, InvalidSetting | StorageError> {
  const [row] = yield* Effect.mapError(sql`SHOW server_encoding`.valuesUnprepared, toStorageError)
  if (row![0] === "UTF8") return
  return yield* new InvalidSetting({
    setting: "SqlClient",
    problem: `on PostgreSQL, server_encoding must be UTF8, and is ${row![0]}`
  })
})
