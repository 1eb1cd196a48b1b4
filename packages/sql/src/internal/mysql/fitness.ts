/** Refuses a server whose settings would break a guarantee or a limit. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { InvalidSetting, type StorageError } from "eventfold/Errors"
import { toStorageError } from "../errors.ts"
import type { Wire } from "./wire.ts"

const unfit = (variables: ReadonlyMap<string, string>): string | undefined => {
  if (variables.get("autocommit") !== "ON") return "autocommit must be ON"
  if ((variables.get("transaction_isolation") ?? variables.get("tx_isolation")) === "READ-UNCOMMITTED")
    return "the default isolation level must not be READ UNCOMMITTED"
  return Number(variables.get("max_allowed_packet")) < 2 ** 24 ? "max_allowed_packet must be 16M or more" : undefined
}

/** What the dialect has to know of a server. */
export interface Server {
  readonly isMariaDb: boolean
}

export const checkServer = Effect.fnUntraced(function* (
  sql: SqlClient,
  { run }: Wire
): Effect.fn.Return<Server, InvalidSetting | StorageError> {
  const show = sql`SHOW VARIABLES WHERE variable_name IN
    ('version', 'autocommit', 'max_allowed_packet', 'transaction_isolation', 'tx_isolation')`
  const variables = new Map(yield* Effect.mapError(run<[string, string]>(show), toStorageError))
  const problem = unfit(variables)
  if (problem !== undefined) return yield* new InvalidSetting({ setting: "SqlClient", problem: `on MySQL, ${problem}` })
  return { isMariaDb: variables.get("version")!.includes("MariaDB") }
})
