/** A client, its syntax and its transactions, joined for the stores. */
import { inRealTime } from "#core/shared/realTime"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { InvalidSetting, StorageError } from "eventfold/Errors"
import { isUnavailable, type ToStorageError } from "../dialect/errors.ts"
import type { Names } from "../dialect/fragments.ts"
import type { Dialect, Queries, Vendor } from "../dialect/vendor.ts"
import { makePool } from "./pool/pool.ts"
import { reconnecting } from "./retries.ts"
import { makeTransactions, type Timeouts, type Transactions } from "./transactions.ts"

/** What every SQL store is made from. A store is given the other parts of the dialect only if it uses them. */
export interface Database extends Queries, Transactions {
  /** Equal for stores on the same client and tables. */
  readonly id: string
  /** For work that belongs to no caller: no transaction, no tracing, real time. */
  readonly background: Context.Context<never>
  /** See `Sessions`. */
  readonly lanes: number
  readonly toStorageError: ToStorageError
  /** See `Storage`. */
  readonly checkWritable: Effect.Effect<void, StorageError>
}

/** The prefix is checked to be an identifier that needs no quoting. */
export const makeDatabase = Effect.fnUntraced(function* (
  client: SqlClient,
  vendor: Vendor,
  prefix: string,
  timeouts: Timeouts
): Effect.fn.Return<
  { readonly database: Database; readonly dialect: Dialect },
  InvalidSetting | StorageError,
  Scope.Scope
> {
  const driver = vendor.driver && (yield* vendor.driver(client))
  const pool = driver && (yield* makePool(client, driver, prefix, timeouts.replyTimeout))
  const sql = pool?.sql ?? client
  const names: Names = (name) => sql.literal(`${prefix}${name}`)
  const dialect = yield* reconnecting(
    vendor.make(sql, prefix, names, timeouts.leaseDuration),
    isUnavailable,
    timeouts.replyTimeout
  )
  const { sessions, syntax } = dialect
  const { toStorageError } = vendor
  const transactions = makeTransactions(sql, pool, sessions, toStorageError, timeouts)
  const database: Database = {
    ...transactions,
    background: yield* Effect.context<never>().pipe(transactions.detach, Effect.withTracerEnabled(false), inRealTime),
    id: `${sql.transactionService.key}/${prefix}`,
    sql,
    names,
    syntax,
    lanes: sessions.lanes,
    toStorageError,
    select: (statement) => transactions.read(sessions.run(statement)),
    execute: (statement) => transactions.write(sessions.run(statement)),
    // Whoever checks may lack the right to write, which says nothing of the server.
    checkWritable: Effect.catch(transactions.write(pool?.tryWriting ?? Effect.void), (error) =>
      isUnavailable(error) ? Effect.fail(error) : Effect.void
    )
  }
  return { database, dialect }
})
