/** A client, its dialect and its transactions, joined for the stores. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Statement } from "effect/sql/Statement"
import type { InvalidSetting, StorageError } from "eventfold/Errors"
import { isUnavailable } from "../dialect/errors.ts"
import type { Dialect, Names, Vendor } from "../dialect/fragments.ts"
import { makePool } from "./pool/pool.ts"
import { inRealTime, reconnecting } from "./time.ts"
import { makeTransactions, type Timeouts, type Transactions } from "./transactions.ts"

type Query = <Row extends ReadonlyArray<unknown> = []>(
  statement: Statement<object>
) => Effect.Effect<ReadonlyArray<Row>, StorageError>

/** What every SQL store is made from. */
export interface Database extends Transactions {
  /** Equal for stores on the same client and tables. */
  readonly id: string
  /** For work that belongs to no caller: no transaction, no tracing, real time. */
  readonly background: Context.Context<never>
  readonly sql: SqlClient
  readonly names: Names
  readonly dialect: Dialect
  readonly select: Query
  /** Runs a statement that writes, and does no harm if it runs twice. */
  readonly execute: Query
  /** See `Storage`. */
  readonly checkWritable: Effect.Effect<void, StorageError>
}

/** The prefix is checked to be an identifier that needs no quoting. */
export const makeDatabase = Effect.fnUntraced(function* (
  client: SqlClient,
  vendor: Vendor,
  prefix: string,
  timeouts: Timeouts
): Effect.fn.Return<Database, InvalidSetting | StorageError, Scope.Scope> {
  const pool = yield* makePool(client, prefix, timeouts.replyTimeout)
  const sql = pool?.sql ?? client
  const names: Names = (name) => sql.literal(`${prefix}${name}`)
  const dialect = yield* reconnecting(
    vendor.make(sql, prefix, names, timeouts.leaseDuration),
    isUnavailable,
    timeouts.replyTimeout
  )
  const transactions = makeTransactions(sql, pool, dialect, timeouts)
  return {
    ...transactions,
    background: yield* Effect.context<never>().pipe(transactions.detach, Effect.withTracerEnabled(false), inRealTime),
    id: `${sql.transactionService.key}/${prefix}`,
    sql,
    names,
    dialect,
    select: (statement) => transactions.read(dialect.run(statement)),
    execute: (statement) => transactions.write(dialect.run(statement)),
    // Whoever checks may lack the right to write, which says nothing of the server.
    checkWritable: Effect.catch(transactions.write(pool?.tryWriting ?? Effect.void), (error) =>
      isUnavailable(error) ? Effect.fail(error) : Effect.void
    )
  }
})
