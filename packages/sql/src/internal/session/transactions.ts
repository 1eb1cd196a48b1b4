/** How statements meet transactions: joining the caller's, opening one, and what is safe to run again. */
import { inRealTime } from "#core/shared/realTime"
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import { TracerEnabled } from "effect/References"
import { BeginTransaction, type SqlClient, type TransactionConnection } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import { isSqlError, type SqlError } from "effect/sql/SqlError"
import { StorageError } from "eventfold/Errors"
import { type Storage, type TransactionOptions, Unshared } from "eventfold/Storage"
import { isUnavailable, type ToStorageError } from "../dialect/errors.ts"
import type { Sessions } from "../dialect/sessions.ts"
import { makeOpen, type Open } from "./pool/opening.ts"
import type { Pool } from "./pool/pool.ts"
import { makePause, reconnecting } from "./retries.ts"

type Level = TransactionConnection.Service
type Run = <A>(statements: Effect.Effect<A, SqlError>) => Effect.Effect<A, StorageError>

export interface Transactions extends Pick<
  Storage["Service"],
  "transaction" | "inTransaction" | "detach" | "afterCommit"
> {
  /** Within a transaction it is not interrupted, since cancelling a statement aborts the transaction. */
  readonly read: Run
  /** Outside a transaction, both run again after a lost connection or a deadlock; so a write must be idempotent. */
  readonly write: Run
  /** A write that no sibling fiber's savepoint can undo. */
  readonly writeInTurn: Run
}

/** Notes a deadlock in the library's statements, so that the transaction reruns even if its body catches the error. */
const Attempt = Context.Reference<{ deadlock?: StorageError }>("eventfold/sql/Attempt", { defaultValue: () => ({}) })

const deadlockReruns = 20

const noRows = (): Effect.Effect<[]> => Effect.succeed([])

/** The settings that limit waits. */
export interface Timeouts {
  readonly leaseDuration: Duration.Duration
  readonly replyTimeout: Duration.Duration
}

export const makeTransactions = (
  sql: SqlClient,
  pool: Pool | undefined,
  sessions: Sessions,
  toStorageError: ToStorageError,
  timeouts: Timeouts
): Transactions => {
  const { leaseDuration, replyTimeout } = timeouts
  const open: Open =
    pool === undefined || sessions.configure === undefined
      ? (body) => sql.withTransaction(body)
      : makeOpen(pool, sessions.configure, leaseDuration, replyTimeout)

  const isDeadlock = (reason: Cause.Reason<unknown>): boolean => {
    const error = Cause.squash(Cause.fromReasons([reason]))
    const known = isSqlError(error) ? toStorageError(error) : error
    return known instanceof StorageError && known.reason === "Deadlock"
  }

  /** Failures of BEGIN, COMMIT and savepoints, some of which the client raises as defects. */
  const controlFailure = (cause: Cause.Cause<unknown>): Effect.Effect<never, StorageError> => {
    const error = Cause.squash(cause)
    return isSqlError(error) ? Effect.fail(toStorageError(error)) : Effect.failCause(cause as Cause.Cause<never>) // no other `E`
  }

  const isOpen = (context: Context.Context<never>): boolean =>
    Context.getOrUndefined(context, sql.transactionService) !== undefined

  const adopt = (context: Context.Context<never>, justBegun: boolean): void => {
    const [connection] = Context.getUnsafe(context, sql.transactionService)
    pool?.watch(connection)
    sessions.adopt?.(connection, justBegun)
  }

  const joined = <A, E>(effect: Effect.Effect<A, E | StorageError>): Effect.Effect<A, E | StorageError> =>
    Effect.tapError(effect, (error) =>
      Effect.map(Attempt, (attempt) => {
        if (error instanceof StorageError && error.reason === "Deadlock") attempt.deadlock = error
      })
    )

  const resilient: Run = (statements) =>
    reconnecting(
      Effect.mapError(statements, toStorageError),
      ({ reason }) => reason === "Unavailable" || reason === "Deadlock",
      replyTimeout
    )

  /** For each connection, the deepest savepoint that has written. Only a deeper one than a reader's can be a sibling. */
  const deepestWrite = new WeakMap<object, number>()

  const runner =
    (inside: <A>(statements: Effect.Effect<A, SqlError>, level: Level) => Effect.Effect<A, StorageError>): Run =>
    (statements) =>
      Effect.withFiber((fiber) => {
        const level = Context.getOrUndefined(fiber.context, sql.transactionService)
        if (level === undefined) return resilient(statements)
        adopt(fiber.context, false)
        return joined(inside(statements, level))
      })

  const writer = (run: Run): Run =>
    runner((statements, [connection, depth]) => {
      deepestWrite.set(connection, Math.max(depth, deepestWrite.get(connection) ?? 0))
      return run(statements)
    })

  /** What a sibling's open savepoint has written may yet be rolled back, so a read that could see it waits its turn. */
  const read = runner((statements, [connection, depth]) => {
    const isSafe = (): boolean => (deepestWrite.get(connection) ?? 0) <= depth
    if (!isSafe()) return inTurn(statements)
    return Effect.flatMap(Effect.uninterruptible(Effect.mapError(statements, toStorageError)), (rows) =>
      isSafe() ? Effect.succeed(rows) : inTurn(statements)
    )
  })

  /** The client's transaction or savepoint. A failure of the body comes out as it went in, whatever the rollback does. */
  const enclose = <A, E, R>(
    body: Effect.Effect<A, E, R>,
    transact: SqlClient["withTransaction"] = sql.withTransaction
  ): Effect.Effect<A, E | StorageError, R> =>
    Effect.suspend(() => {
      let failure: Cause.Cause<E> | undefined
      return transact(Effect.onError(body, (cause) => Effect.sync(() => (failure = cause)))).pipe(
        Effect.catchCause((cause): Effect.Effect<never, E | StorageError> =>
          failure ? Effect.failCause(failure) : controlFailure(cause)
        )
      )
    })

  /**
   * The client runs sibling savepoints one at a time, so a savepoint is the way to wait for theirs. This one is neither sent
   * nor traced: the client makes it on a connection that drops its statements, and the body gets the real one back.
   */
  const takeTurn: SqlClient["withTransaction"] = (body) =>
    Effect.withFiber((fiber) => {
      const level = Context.getUnsafe(fiber.context, sql.transactionService)
      const mute: Connection = Object.assign(Object.create(level[0]), { execute: noRows, executeUnprepared: noRows })
      return body.pipe(
        Effect.provideService(sql.transactionService, level),
        Effect.withTracerEnabled(fiber.getRef(TracerEnabled)),
        sql.withTransaction,
        Effect.withTracerEnabled(false),
        Effect.provideService(sql.transactionService, [mute, level[1]])
      )
    })

  /**
   * Runs statements while no sibling has a savepoint open. Nothing is rolled back, which would undo siblings' plain
   * statements: a failure leaves the transaction aborted instead. For the same reason an interrupted write gets a moment
   * to finish before it is cancelled.
   */
  const inTurn: Run = (statements) =>
    Effect.uninterruptibleMask((restore) => {
      const body = Effect.gen(function* () {
        const fiber = yield* Effect.forkChild(Effect.mapError(statements, toStorageError), { startImmediately: true })
        if (Exit.isFailure(yield* Effect.exit(restore(Fiber.await(fiber))))) {
          yield* inRealTime(Effect.timeoutOption(Fiber.await(fiber), "1 second"))
          yield* Fiber.interrupt(fiber)
        }
        return yield* Fiber.await(fiber)
      })
      return Effect.flatten(enclose(body, takeTurn))
    })

  const outermost = Effect.fnUntraced(function* <A, E, R>(
    body: Effect.Effect<A, E, R>,
    options: TransactionOptions | undefined
  ): Effect.fn.Return<A, E | StorageError, R> {
    const begin = yield* BeginTransaction
    let pause: Effect.Effect<void> | undefined
    for (let reruns = 0; ; reruns++) {
      const attempt: { began?: true; deadlock?: StorageError } = {}
      const work = Effect.withFiberSucceed((fiber) => {
        adopt(fiber.context, true)
        attempt.began = true
      }).pipe(
        Effect.andThen(body),
        Effect.tap(() => (attempt.deadlock === undefined ? Effect.void : Effect.fail(attempt.deadlock))),
        Effect.provideService(Attempt, attempt),
        Effect.provideService(BeginTransaction, begin)
      )
      const neverBegan = (error: unknown): boolean => attempt.began === undefined && isUnavailable(error)
      const exit = yield* reconnecting(
        enclose(work, (all) => open(all, options)),
        neverBegan,
        replyTimeout
      ).pipe(Effect.provideService(BeginTransaction, sessions.begin), Effect.exit)
      if (Exit.isSuccess(exit)) return exit.value
      const deadlocked = attempt.deadlock !== undefined || exit.cause.reasons.some(isDeadlock)
      if (!deadlocked || reruns === deadlockReruns) return yield* exit
      pause ??= yield* makePause("20 millis", "1 second")
      yield* pause
    }
  })

  const [write, writeInOwnTurn] = [writer(Effect.mapError(toStorageError)), writer(inTurn)]

  return {
    read,
    write,
    writeInTurn: (statements) => Unshared.use((isUnshared) => (isUnshared ? write : writeInOwnTurn)(statements)),
    transaction: (body, options) =>
      Effect.withFiber((fiber) => {
        if (!isOpen(fiber.context)) return outermost(body, options)
        adopt(fiber.context, false)
        return enclose(body)
      }),
    inTransaction: Effect.withFiberSucceed((fiber) => isOpen(fiber.context)),
    detach: <A, E, R>(effect: Effect.Effect<A, E, R>) =>
      Effect.updateContext(
        effect,
        (context: Context.Context<R>) => Context.omit(sql.transactionService)(context) as Context.Context<R>
      ),
    afterCommit: sql.afterCommit
  }
}
