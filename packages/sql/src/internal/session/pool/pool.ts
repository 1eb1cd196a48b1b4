/** The application's pool of connections, as the library uses it: no wait is endless, and no work takes all of it. */
import { inRealTime } from "#core/shared/realTime"
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Acquirer, Borrower, Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"
import * as Statement from "effect/sql/Statement"
import type { Driver } from "../../dialect/driver.ts"
import { makeShares, type Shares } from "./shares.ts"
import { makeWatchdog } from "./watchdog.ts"

export interface Pool {
  /** The application's client, but with the watchdog on each statement and on each connection that it reserves. */
  readonly sql: SqlClient
  /** Puts the watchdog on a transaction that the application began. */
  readonly watch: (connection: Connection) => Connection
  /** Reserves a connection for a transaction, once its share has room; or at once, without a share. */
  readonly reserveFor: (share: keyof Shares | undefined) => Acquirer
  /** Fails on a server that is read-only, and changes nothing. */
  readonly tryWriting: Effect.Effect<unknown, SqlError>
}

/** How a client's statements reach its connections. Each statement carries this, though its type does not say so. */
interface Route {
  readonly acquirer: Acquirer
  readonly borrower: Borrower | undefined
  readonly compiler: Statement.Compiler
  readonly spanAttributes: ReadonlyArray<readonly [string, unknown]>
}

/** What a client's `batch` calls. The module has it, though its types leave it out. */
const { executeBatch } = Statement as unknown as {
  readonly executeBatch: (
    statements: ReadonlyArray<unknown>,
    acquirer: Acquirer,
    borrower: Borrower,
    spanAttributes: Route["spanAttributes"]
  ) => ReturnType<SqlClient["batch"]>
}

/** Storages on one client share its pool. */
const sharesByClient = new WeakMap<object, Shares>()

/** An idle connection beyond this many is found out by the statement that meets it. */
const maxSweep = 100

export const makePool = Effect.fnUntraced(function* (
  client: SqlClient,
  driver: Driver,
  prefix: string,
  replyTimeout: Duration.Duration
): Effect.fn.Return<Pool, never, Scope.Scope> {
  const { transactionService } = client
  const inBackground = <A, E>(effect: Effect.Effect<A, E>): Effect.Effect<A, E> =>
    effect.pipe(
      Effect.updateContext((context: Context.Context<never>) => Context.omit(transactionService)(context)),
      Effect.withTracerEnabled(false),
      inRealTime
    )
  const { hasDropped, watch, whileAcquiring, wrap } = yield* makeWatchdog(client, driver, replyTimeout, inBackground)

  const { acquirer, borrower, compiler, spanAttributes } = client`` as unknown as Route
  const borrow: Borrower = borrower ?? ((use) => Effect.scoped(Effect.flatMap(acquirer, use)))
  // Watching a wait for a connection takes a fiber, which a statement that need not wait is spared.
  const { hasIdleConnection = Effect.succeed(false) } = driver
  const borrowWatched: Borrower = (use) =>
    Effect.withFiber((fiber) =>
      Context.getOrUndefined(fiber.context, transactionService) === undefined
        ? Effect.flatMap(hasIdleConnection, (isFree) =>
            isFree
              ? borrow((connection) => use(wrap(connection)))
              : whileAcquiring((acquired) => borrow((connection) => (acquired(), use(wrap(connection)))))
          )
        : borrow((connection) => use(watch(connection)))
    )
  const reserveAfter = (gate: Effect.Effect<void, never, Scope.Scope>): Acquirer =>
    whileAcquiring(() => Effect.map(Effect.andThen(gate, client.reserve), watch))

  const statements = Statement.make(acquirer, compiler, spanAttributes, undefined, borrowWatched)
  const sql: SqlClient = Object.assign(
    statements,
    { ...client, ...statements },
    {
      batch: (all: ReadonlyArray<unknown>) => executeBatch(all, acquirer, borrowWatched, spanAttributes),
      reserve: reserveAfter(Effect.void),
      withoutTransforms: () => sql
    }
  )

  const noChange = `DELETE FROM ${prefix}leases WHERE name = ''`

  // What befell one connection has likely befallen the idle ones. Found one by one, each would cost another timeout.
  const tryOne = Effect.scoped(Effect.flatMap(sql.reserve, (each) => each.executeUnprepared(noChange, [], undefined)))
  const sweep = Effect.replicateEffect(Effect.ignore(tryOne), Math.min(maxSweep, driver.poolSize), {
    concurrency: "unbounded"
  })
  // The sweep's own drops start no other, or a server that stays read-only would be swept for ever.
  const afterEachDrop = Effect.all([hasDropped.await, sweep, hasDropped.close, Effect.sleep("1 second")])
  yield* Effect.forkScoped(inBackground(Effect.forever(afterEachDrop)))

  const shares = sharesByClient.get(transactionService) ?? makeShares(driver.poolSize)
  sharesByClient.set(transactionService, shares)

  return {
    sql,
    watch,
    reserveFor: (share) => reserveAfter(share === undefined ? Effect.void : shares[share]),
    tryWriting: sql.unsafe(noChange).unprepared
  }
})
