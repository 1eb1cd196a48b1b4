/** A transaction's time limits. Local settings end with the transaction, so they are safe behind a pooler. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Connection } from "effect/sql/SqlConnection"
import * as Stream from "effect/Stream"
import type { Begin } from "../../dialect/sessions.ts"

export const millis = (duration: Duration.Duration): string => String(Math.ceil(Duration.toMillis(duration)))

export const begin = "BEGIN ISOLATION LEVEL READ COMMITTED"

/** The server ends a session that is silent for so long, which rolls its transaction back. Zero is no limit. */
const limitSilence = (duration: Duration.Duration): string =>
  `SET LOCAL idle_in_transaction_session_timeout = ${millis(duration)}`

/** The driver sends nothing else, and so no ping, until the application has read a stream to its end. */
const liftLimitForStreams = (connection: Connection, limit: Duration.Duration): void => {
  const { executeStream } = connection
  const setLimit = (duration: Duration.Duration) => connection.executeValuesUnprepared(limitSilence(duration), [])
  const lifted = Effect.acquireRelease(
    Effect.suspend(() => setLimit(Duration.zero)),
    () => Effect.ignore(setLimit(limit))
  )
  Object.assign(connection, {
    executeStream: (...all: Parameters<typeof executeStream>) =>
      Stream.unwrap(Effect.as(lifted, executeStream.apply(connection, all)))
  })
}

export const configure: Begin = (connection, { abandonAfter, lockTimeout }) => {
  liftLimitForStreams(connection, abandonAfter)
  const statements = [begin, limitSilence(abandonAfter)]
  if (lockTimeout !== undefined) statements.push(`SET LOCAL lock_timeout = ${millis(lockTimeout)}`)
  // The pool is one of `@effect/sql-pg`, whose connections have batches.
  return connection.executeBatch!(statements.map((text) => [text, []]))
}
