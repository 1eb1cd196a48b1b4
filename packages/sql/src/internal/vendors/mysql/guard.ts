/**
 * After a deadlock MySQL has rolled the whole transaction back, but the driver goes on, and each later statement would
 * commit alone. So once the library takes part in a transaction, every statement in it passes this guard, the caller's
 * own too. The driver makes a `Connection` for each use of a pooled one, so the guard ends with the transaction.
 */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import type { Connection } from "effect/sql/SqlConnection"
import { DeadlockError, isSqlError, SqlError, UnknownError } from "effect/sql/SqlError"
import * as Stream from "effect/Stream"
import { isNoSuchSavepoint, toStorageError } from "./errors.ts"

export interface Guard {
  /** Known of the transactions that the library began, and of no other. */
  readonly isReadCommitted: boolean
  /** Runs writes that belong together. Unless they all succeed, the transaction can only be rolled back. */
  readonly together: <A>(writes: Effect.Effect<A, SqlError>) => Effect.Effect<A, SqlError>
}

const methods = ["execute", "executeRaw", "executeUnprepared", "executeValues", "executeValuesUnprepared"] as const

/** Fails outside a transaction, where a savepoint is gone at once. */
const probe = "SAVEPOINT eventfold; RELEASE SAVEPOINT eventfold"

const quotesAndComments = /(['"])(?:\\.|[^\\])*?\1|`[^`]*`|\/\*.*?\*\/|(?:--\s|#)[^\n]*/gs
const commitsImplicitly =
  /(?:^|;)\s*(TRUNCATE|ALTER|RENAME|LOCK|ANALYZE|OPTIMIZE|REPAIR|FLUSH|GRANT|REVOKE|BEGIN|START|(?:CREATE|DROP)(?!\s+TEMPORARY))\b/i

const failure = (message: string): SqlError => new SqlError({ reason: new UnknownError({ message, cause: undefined }) })

/** A new error, because the driver's has the statement with its values. */
const abortedBy = (cause: Cause.Cause<SqlError> | undefined): SqlError => {
  const error = cause && Cause.squash(cause)
  return isSqlError(error) && toStorageError(error).reason === "Deadlock"
    ? new SqlError({
        reason: new DeadlockError({ message: "The transaction was aborted by a deadlock", cause: undefined })
      })
    : failure("The transaction was aborted by an earlier statement")
}

const install = (connection: Connection, justBegun: boolean): Guard => {
  const { executeStream, executeUnprepared } = connection
  const control = (statement: string) => executeUnprepared.call(connection, statement, [], undefined)
  const turn = Semaphore.makeUnsafe(1)
  /** Set from a statement's failure until the server has said whether the transaction survived it. */
  let doubt: { readonly cause?: Cause.Cause<SqlError> } | undefined = justBegun ? undefined : {}
  let aborted: SqlError | undefined
  let isHalfWritten = false

  const noteFailure = (cause: Cause.Cause<SqlError>) => Effect.sync(() => (doubt = { cause }))

  const ensureOpen = Effect.suspend(() => {
    if (aborted !== undefined) return Effect.fail(aborted)
    if (doubt === undefined) return Effect.void
    const { cause } = doubt
    return Effect.mapBoth(control(probe), {
      onSuccess: () => (doubt = undefined),
      onFailure: (error) => (aborted = isNoSuchSavepoint(error) ? abortedBy(cause) : error)
    })
  })

  const pass = (text: string, send: Effect.Effect<unknown, SqlError>): Effect.Effect<unknown, SqlError> => {
    if (text === "ROLLBACK") return send
    if (text === "COMMIT") {
      const ready = isHalfWritten ? Effect.fail(failure("The transaction ended during an append")) : ensureOpen
      const rollBack = Effect.ignore(control("ROLLBACK"))
      return Effect.andThen(
        Effect.tapError(ready, () => rollBack),
        send
      )
    }
    // A savepoint that still exists is older than whatever aborted the transaction, so going back to it mends that.
    if (text.startsWith("ROLLBACK TO SAVEPOINT ")) {
      return Effect.match(send, {
        onSuccess: () => ((aborted = doubt = undefined), []),
        onFailure: () => ((aborted ??= abortedBy(doubt?.cause)), [])
      })
    }
    const verb = commitsImplicitly.exec(text.replace(quotesAndComments, " "))?.[1]
    if (verb !== undefined) {
      return Effect.fail(failure(`On MySQL, ${verb} would commit the open transaction. To empty a table, use DELETE`))
    }
    const guarded = Effect.andThen(ensureOpen, Effect.onError(send, noteFailure))
    return text.startsWith("RELEASE SAVEPOINT ")
      ? Effect.catchIf(
          guarded,
          (error) => error === aborted,
          () => Effect.succeed([])
        )
      : guarded
  }

  for (const method of methods) {
    const send = connection[method].bind(connection) as (...all: Array<unknown>) => Effect.Effect<unknown, SqlError>
    Object.assign(connection, {
      [method]: (text: string, ...rest: Array<unknown>) =>
        turn.withPermit(Effect.suspend(() => pass(text, send(text, ...rest))))
    })
  }
  Object.assign(connection, {
    executeStream: (...all: Parameters<typeof executeStream>) =>
      Stream.unwrap(
        Effect.as(turn.withPermit(ensureOpen), Stream.onError(executeStream.apply(connection, all), noteFailure))
      )
  })

  const guard: Guard = {
    isReadCommitted: justBegun,
    together: (writes) =>
      Effect.acquireUseRelease(
        Effect.sync(() => (isHalfWritten = true)),
        () => writes,
        (_, exit) =>
          Effect.sync(() => {
            isHalfWritten = false
            if (exit._tag === "Failure") aborted ??= abortedBy(exit.cause)
          })
      )
  }
  return guard
}

const guards = new WeakMap<Connection, Guard>()

/** The guard of the transaction on this connection. One that was not `justBegun` may have been rolled back already. */
export const guardOf = (connection: Connection, justBegun = false): Guard => {
  if (!guards.has(connection)) guards.set(connection, install(connection, justBegun))
  return guards.get(connection)!
}
