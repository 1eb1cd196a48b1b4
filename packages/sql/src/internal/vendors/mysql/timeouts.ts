/** A session's time limits. The pool is the application's, so they are always changed back. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Begin } from "../../dialect/sessions.ts"

export const readCommitted = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"

const [idle, lockWait] = ["wait_timeout", "innodb_lock_wait_timeout"]

/** The server closes a connection that is silent for `idleSeconds`, which rolls its transaction back. */
export const limit = (idleSeconds: number, lockSeconds: number | undefined): string =>
  `SET @eventfold_${idle} = @@${idle}, @eventfold_${lockWait} = @@${lockWait},
    ${idle} = ${idleSeconds}, ${lockWait} = ${lockSeconds ?? `@@${lockWait}`}`

export const restore = `SET ${[idle, lockWait]
  .map((name) => `${name} = CAST(coalesce(@eventfold_${name}, @@${name}) AS UNSIGNED), @eventfold_${name} = NULL`)
  .join(", ")}`

export const makeConfigure = (shortestWait: number): Begin =>
  Effect.fnUntraced(function* (connection, { abandonAfter, lockTimeout }) {
    // Taken now, this goes around the guard, which lets nothing through after a transaction was aborted.
    const { executeUnprepared } = connection
    const send = (text: string) => executeUnprepared.call(connection, text, [], undefined)
    const lockSeconds = lockTimeout && Math.max(shortestWait, Math.floor(Duration.toSeconds(lockTimeout)))
    const limits = limit(Math.ceil(Duration.toSeconds(abandonAfter)), lockSeconds)
    yield* Effect.addFinalizer(() => Effect.ignore(send(restore)))
    yield* send(`${limits}; ${readCommitted}; BEGIN`)
  })
