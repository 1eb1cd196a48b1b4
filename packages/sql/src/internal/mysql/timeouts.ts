/** A session's time limits. The pool is the application's, so they are always changed back. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Dialect } from "../dialect.ts"
import type { Guard } from "./guard.ts"
import type { Wire } from "./wire.ts"

const [idle, lockWait] = ["wait_timeout", "innodb_lock_wait_timeout"]

/** The server closes a connection that is silent for `idleSeconds`, which rolls its transaction back. */
export const limit = (idleSeconds: number, lockSeconds: number | undefined): string =>
  `SET @eventfold_${idle} = @@${idle}, @eventfold_${lockWait} = @@${lockWait},
    ${idle} = ${idleSeconds}, ${lockWait} = ${lockSeconds ?? `@@${lockWait}`}`

export const restore = `SET ${[idle, lockWait]
  .map((name) => `${name} = CAST(coalesce(@eventfold_${name}, @@${name}) AS UNSIGNED), @eventfold_${name} = NULL`)
  .join(", ")}`

/** How long a process that stops in the middle of `commit` keeps its locks. */
export const silenceSeconds = 30

export const makeConfigure = (
  sql: SqlClient,
  { run }: Wire,
  guard: Effect.Effect<Guard | undefined>,
  shortestWait: number
): Dialect["configure"] =>
  Effect.fnUntraced(function* ({ abandonAfter, lockTimeout }) {
    const lockSeconds = lockTimeout && Math.max(shortestWait, Math.floor(Duration.toSeconds(lockTimeout)))
    ;(yield* guard)!.epilogue = restore
    yield* run(sql.literal(limit(Math.ceil(Duration.toSeconds(abandonAfter)), lockSeconds)))
  })
