/** Opens the library's own transactions on a server, with limits that free their locks if this process vanishes. */
import { inRealTime } from "#core/shared/realTime"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import { BeginTransaction } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"
import type { TransactionOptions } from "eventfold/Storage"
import type { Begin } from "../../dialect/sessions.ts"
import type { Pool } from "./pool.ts"
import type { Shares } from "./shares.ts"

/** Like `SqlClient.withTransaction`, for a fiber that is in no transaction. */
export type Open = <A, E, R>(
  body: Effect.Effect<A, E, R>,
  options: TransactionOptions | undefined
) => Effect.Effect<A, E | SqlError, R>

/** The transaction in whose body this fiber, or an ancestor, was detached. */
const Enclosing = Context.Reference<{ isOpen: boolean }>("eventfold/sql/Enclosing", {
  defaultValue: () => ({ isOpen: false })
})

const shareOf = (options: TransactionOptions | undefined): keyof Shares =>
  options === undefined ? "application" : (options.share ?? "followers")

export const makeOpen = (
  { reserveFor, sql }: Pool,
  begin: Begin,
  leaseDuration: Duration.Duration,
  replyTimeout: Duration.Duration
): Open => {
  const { transactionService } = sql
  // An ordinary pause of the process must not end a command, however short the leases are.
  const byDefault: TransactionOptions = { abandonAfter: Duration.max(leaseDuration, Duration.seconds(1)) }

  /**
   * The client's own BEGIN can be neither watched nor batched, since it shows its connection only afterwards. So the
   * client is given a reserved one as the level above the outermost, and begins, commits and rolls back on that. The
   * level must be gone again before the client runs what was left for after the commit.
   */
  const transactOn = <A, E, R>(
    connection: Connection,
    start: Effect.Effect<unknown, SqlError>,
    body: Effect.Effect<A, E, R>
  ) => {
    const { executeUnprepared } = connection
    const leaveLevel = Effect.withFiberSucceed((fiber) =>
      fiber.setContext(Context.omit(transactionService)(fiber.context))
    )
    // The next statement is the client's BEGIN.
    Object.assign(connection, {
      executeUnprepared: () => {
        Object.assign(connection, { executeUnprepared })
        return Effect.andThen(leaveLevel, start)
      }
    })
    return sql
      .withTransaction(body)
      .pipe(
        Effect.provideService(transactionService, [connection, -1]),
        Effect.provideService(BeginTransaction, "BEGIN")
      )
  }

  /** While the process is alive, its pings keep a slow body from counting as abandoned. */
  const withPings = <A, E, R>(body: Effect.Effect<A, E, R>, { abandonAfter }: TransactionOptions) => {
    const pause = Math.min(Duration.toMillis(abandonAfter) / 3, Duration.toMillis(replyTimeout))
    const ping = Effect.delay(Effect.uninterruptible(Effect.ignore(sql`SELECT 1`)), pause)
    return Effect.acquireUseRelease(Effect.forkChild(inRealTime(Effect.forever(ping))), () => body, Fiber.interrupt)
  }

  const open = Effect.fnUntraced(function* <A, E, R>(
    parent: Scope.Scope,
    body: Effect.Effect<A, E, R>,
    options: TransactionOptions | undefined
  ) {
    const [limits, scope, self] = [options ?? byDefault, yield* Scope.fork(parent), { isOpen: true }]
    yield* Scope.addFinalizer(
      scope,
      Effect.sync(() => (self.isOpen = false))
    )
    // An enclosing transaction may be waiting for this one, which must therefore not queue behind it.
    const reserve = reserveFor((yield* Enclosing).isOpen ? undefined : shareOf(options))
    const connection = yield* Scope.provide(reserve, scope)
    const start = Scope.provide(begin(connection, limits), scope)
    // What else runs after the commit may need the connection.
    const release = sql.afterCommit(Scope.close(scope, Exit.void))
    const work = Effect.provideService(Effect.andThen(release, withPings(body, limits)), Enclosing, self)
    return yield* transactOn(connection, start, work)
  })

  return (body, options) => Effect.scopedWith((parent) => open(parent, body, options))
}
