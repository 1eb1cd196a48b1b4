/** Work that changes a session's settings. The pool is the application's, so they are always changed back. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import type { Dialect } from "../dialect.ts"
import { type Guard, guardOf } from "./guard.ts"
import type { Wire } from "./wire.ts"

export const readCommitted = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED"

const [idle, lockWait] = ["wait_timeout", "innodb_lock_wait_timeout"]

/** The server closes a connection that is silent for `idleSeconds`, which rolls its transaction back. */
const limit = (idleSeconds: number, lockSeconds: number | undefined): string =>
  `SET @eventfold_${idle} = @@${idle}, @eventfold_${lockWait} = @@${lockWait},
    ${idle} = ${idleSeconds}, ${lockWait} = ${lockSeconds ?? `@@${lockWait}`}`

const restore = `SET ${[idle, lockWait]
  .map((name) => `${name} = CAST(coalesce(@eventfold_${name}, @@${name}) AS UNSIGNED), @eventfold_${name} = NULL`)
  .join(", ")}`

/** How long a process that stops in the middle of `commit` keeps its locks. */
const silenceSeconds = 30

export interface Sessions {
  /** The guard of the open transaction, if there is one. */
  readonly guard: Effect.Effect<Guard | undefined>
  readonly configure: Dialect["configure"]
  /** Whether a statement can decline to wait for a lock. On MySQL it waits for a second at least. */
  readonly canDecline: boolean
  /** Commits messages of statements as one transaction, which waits for locks as briefly as it can, or as usual. */
  readonly commit: (
    messages: ReadonlyArray<() => ReadonlyArray<Fragment>>,
    waits: "briefly" | "as usual"
  ) => Effect.Effect<void, SqlError>
  /** Selects twice: what is committed, and then what open transactions have written too. */
  readonly peek: <Row extends ReadonlyArray<unknown>>(
    select: Fragment
  ) => Effect.Effect<ReadonlyArray<ReadonlyArray<Row>>, SqlError>
}

export const makeSessions = (sql: SqlClient, { run, runAll }: Wire, isMariaDb: boolean): Sessions => {
  const shortestWait = isMariaDb ? 0 : 1

  const guard = Effect.map(Effect.serviceOption(sql.transactionService), (level) =>
    level._tag === "Some" ? guardOf(level.value[0]) : undefined
  )

  /** Statements that stop half-way leave their transaction open and their settings changed. */
  const onOneConnection = <A>(statements: Effect.Effect<A, SqlError>) =>
    Effect.scoped(
      Effect.flatMap(sql.reserve, (connection) =>
        Effect.provideService(
          Effect.onError(statements, () => Effect.ignore(runAll(["ROLLBACK", restore]))),
          sql.transactionService,
          [connection, 0]
        )
      )
    )

  return {
    guard,
    canDecline: isMariaDb,
    configure: Effect.fnUntraced(function* ({ abandonAfter, lockTimeout }) {
      const lockSeconds = lockTimeout && Math.max(shortestWait, Math.floor(Duration.toSeconds(lockTimeout)))
      ;(yield* guard)!.epilogue = restore
      yield* run(sql.literal(limit(Math.ceil(Duration.toSeconds(abandonAfter)), lockSeconds)))
    }),
    commit: (messages, waits) => {
      const begin = [limit(silenceSeconds, waits === "briefly" ? shortestWait : undefined), readCommitted, "BEGIN"]
      const send = (message: () => ReadonlyArray<Fragment>, index: number) =>
        runAll([
          ...(index === 0 ? begin : []),
          ...message(),
          ...(index === messages.length - 1 ? ["COMMIT", restore] : [])
        ])
      return onOneConnection(Effect.forEach(messages, send, { discard: true }))
    },
    peek: (select) =>
      onOneConnection(runAll([select, "SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", "BEGIN", select, "COMMIT"]))
  }
}
