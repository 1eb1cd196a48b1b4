/** `@effect/sql-pg`. It has no public way to close one connection, so this reaches into it. */
import type { PgClient } from "@effect/sql-pg/PgClient"
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"
import { connectWith, type Driver, type Socket } from "../../dialect/driver.ts"
import { isReadOnly } from "./errors.ts"

interface Session {
  readonly processId: number
  readonly session: { readonly socket: Socket }
  readonly fatal: (error: SqlError) => void
}

/** A reserved connection is a view of its session. */
const sessionOf = (connection: Connection): Session => {
  const { connection: session } = connection as Connection & { connection: Session & { base?: Session } }
  return session.base ?? session
}

/** Listening keeps one connection of the pool. `prepare: false` is the sign of a pooler, which cannot carry LISTEN. */
export const canListen = ({ config, poolStats }: PgClient): Effect.Effect<boolean> =>
  Effect.map(poolStats, ({ max }) => max > 2 && config.prepare !== false)

export const isPgClient = (sql: SqlClient): sql is SqlClient & PgClient => sql.driver === "pg"

/** A session that waits for its client is idle, or is stuck in sending or receiving. */
const busySessions = `
  SELECT pg_backend_pid() AS own, pid, query FROM pg_stat_activity
  WHERE datname = current_database() AND usename = session_user AND wait_event_type IS DISTINCT FROM 'Client'
    AND pid <> pg_backend_pid() AND (state = 'disabled' OR query_start < now() - interval '100 ms')`

/** A role that the session has assumed may not see what its login's sessions do. This lasts until the batch ends. */
const asLogin = "SELECT set_config('role', 'none', true)"

const stillRunning: Driver["stillRunning"] = (over, statements) =>
  Effect.map(over.executeBatch!([asLogin, busySessions].map((text) => [text, []])), ([, rows]) =>
    statements.filter(({ connection, texts }) =>
      rows!.some(({ own, pid, query }) =>
        // A pooler makes up the ids that it gives to its clients. There the statement is known by the start of its text.
        own === sessionOf(over).processId
          ? pid === sessionOf(connection).processId
          : texts.some((text) => text.startsWith(String(query)))
      )
    )
  )

export const driverOf = Effect.fnUntraced(function* (sql: SqlClient): Effect.fn.Return<Driver | undefined> {
  if (!isPgClient(sql)) return undefined
  return {
    poolSize: (yield* sql.poolStats).max - ((yield* canListen(sql)) ? 1 : 0),
    hasIdleConnection: Effect.map(sql.poolStats, ({ idle, pending }) => idle > pending),
    socketOf: (connection) => sessionOf(connection).session.socket,
    isReadOnly,
    drop: (connection, error) => sessionOf(connection).fatal(error),
    connect: connectWith(
      // With the `catch`, a bundler lets the package be absent.
      () => import("@effect/sql-pg/PgClient").catch((error) => Promise.reject(error)),
      { ...sql.config, minConnections: 0, maxConnections: 1 }
    ),
    stillRunning
  }
})
