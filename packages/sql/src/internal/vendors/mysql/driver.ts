/** `@effect/sql-mysql2`. It has no public way to close one connection, so this reaches for that of `mysql2`. */
import type { MysqlClient, MysqlClientConfig } from "@effect/sql-mysql2/MysqlClient"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import { connectWith, type Driver, type Socket } from "../../dialect/driver.ts"
import { isReadOnly } from "./errors.ts"

interface Session {
  readonly threadId: number
  readonly stream: Socket & { readonly destroy: (error?: Error) => void }
  readonly _pool: SessionPool | null
  destroy: () => void
  /** Says goodbye to the server when the pool ends. */
  _realEnd: (done: (error: unknown) => void) => void
}

interface SessionPool {
  readonly _allConnections: { readonly toArray: () => ReadonlyArray<Session> }
  readonly on: (event: "connection", listener: (session: Session) => void) => void
}

/** The driver runs only where timers are Node's. The package is compiled without Node's types. */
declare const setTimeout: (run: () => void, millis: number) => { readonly unref: () => void }

const sessionOf = (connection: Connection): Session => (connection as Connection & { conn: Session }).conn

/** `mysql2` waits for the server to close a socket, so a silent one would keep the process from ending. */
const limitClosing = (session: Session): void => {
  const { _realEnd, destroy } = session
  const closeSoon = () => setTimeout(() => session.stream.destroy(), 1000).unref()
  session.destroy = () => (closeSoon(), destroy.call(session))
  // The goodbye queues behind any statement that was interrupted, and whose reply may never come.
  session._realEnd = (done) => (closeSoon(), _realEnd.call(session, done))
}

const adopted = new WeakSet<SessionPool>()

/** One connection leads to its whole pool. */
const adopt = (connection: Connection): void => {
  const pool = sessionOf(connection)._pool
  if (pool === null || adopted.has(pool)) return
  adopted.add(pool)
  pool._allConnections.toArray().forEach(limitClosing)
  pool.on("connection", limitClosing)
}

const isMysqlClient = (sql: SqlClient): sql is SqlClient & MysqlClient => sql.driver === "mysql2"

/** To `mysql2`, 10 is the default and 0 is no limit. With a URL, the driver ignores `poolConfig`. */
const poolSizeOf = ({ maxConnections, poolConfig, url }: MysqlClientConfig): number => {
  const otherwise =
    url === undefined
      ? poolConfig?.connectionLimit
      : URL.parse(Redacted.value(url))?.searchParams.get("connectionLimit")
  return Number(maxConnections ?? otherwise ?? 10) || Infinity
}

/** Every user sees their own sessions. One in these states is stuck in sending or receiving. */
const busySessions = `
  SELECT connection_id(), id, time FROM information_schema.processlist
  WHERE db = database() AND id <> connection_id() AND command IN ('Query', 'Execute', 'Prepare')
    AND coalesce(state, '') NOT IN ('Writing to net', 'Reading from net', 'Sending to client', 'Receiving from client')`

const stillRunning: Driver["stillRunning"] = (over, statements) =>
  Effect.map(over.executeValuesUnprepared(busySessions, []), (rows) =>
    statements.filter(({ connection }) =>
      rows.some(([ownId, id, seconds]) =>
        // A pooler makes up the ids that it gives to its clients. There any slow statement may be the one.
        Number(ownId) === sessionOf(over).threadId ? Number(id) === sessionOf(connection).threadId : Number(seconds) > 1
      )
    )
  )

const makeDriver = ({ config }: MysqlClient): Driver => ({
  poolSize: poolSizeOf(config),
  socketOf: (connection) => sessionOf(connection).stream,
  adopt,
  isReadOnly,
  drop: (connection, { message }) => {
    const session = sessionOf(connection)
    // This only takes it out of the pool and says goodbye. The error on its socket is what fails the statements.
    session.destroy()
    session.stream.destroy(new Error(message))
  },
  connect: connectWith(
    // With the `catch`, a bundler lets the package be absent.
    () => import("@effect/sql-mysql2/MysqlClient").catch((error) => Promise.reject(error)),
    { ...config, maxConnections: 1 }
  ),
  stillRunning
})

export const driverOf = (sql: SqlClient): Effect.Effect<Driver | undefined> =>
  Effect.succeed(isMysqlClient(sql) ? makeDriver(sql) : undefined)
