import { MysqlClient } from "@effect/sql-mysql2"
import { PgClient } from "@effect/sql-pg"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Context, Effect, Layer, Redacted } from "effect"
import { SqlClient } from "effect/sql"
import { randomBytes } from "node:crypto"
import { mkdtempSync, rmSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"

/** The URL of a server for the tests. Without one its tests are skipped, which CI does not accept. */
export const server = (variable: string) => {
  const url = process.env[variable] || undefined
  if (url === undefined && process.env["EVENTFOLD_TEST_REQUIRE_SERVERS"]) throw new Error(`${variable} is not set`)
  return url
}

export const postgresUrl = server("EVENTFOLD_TEST_POSTGRES")

/** A PgBouncer in transaction mode that passes every database on to the server at `postgresUrl`. */
export const pgBouncerUrl = postgresUrl && server("EVENTFOLD_TEST_PGBOUNCER")

/** A MySQL or MariaDB server. */
export const mysqlUrl = server("EVENTFOLD_TEST_MYSQL")

export const throughPgBouncer = (url: string) =>
  Object.assign(new URL(pgBouncerUrl!), { pathname: new URL(url).pathname }).href

export const scratchFolder = Effect.acquireRelease(
  Effect.sync(() => mkdtempSync(join(tmpdir(), "eventfold-test-"))),
  (folder) => Effect.sync(() => rmSync(folder, { recursive: true, force: true }))
)

/** The URL of an empty SQLite database, which is deleted afterwards. */
export const scratchSqlite = Effect.map(scratchFolder, (folder) => `sqlite:${folder}/events.db`)

export const postgres = (url: string, config: PgClient.PgPoolConfig = {}) =>
  PgClient.layer({ url: Redacted.make(url), ...config })

export const mysql = (url: string, config: MysqlClient.MysqlClientConfig = {}) =>
  MysqlClient.layer({ url: Redacted.make(url), ...config })

/** A URL as the arguments of `mariadb` and `mariadb-dump`. */
export const mysqlArguments = (url: string) => {
  const { hostname, password, pathname, port, username } = new URL(url)
  const secret = `--password=${decodeURIComponent(password)}`
  return [`--host=${hostname}`, `--port=${port || 3306}`, `--user=${username}`, secret, pathname.slice(1)]
}

/** Runs one statement on a connection of its own. */
export const query = (url: string, statement: string) => {
  const client: Layer.Layer<SqlClient.SqlClient, unknown> = url.startsWith("postgres")
    ? postgres(url, { maxConnections: 1 })
    : mysql(url)
  return SqlClient.SqlClient.use((sql) => sql.unsafe(statement).valuesUnprepared).pipe(
    Effect.provide(client, { local: true }),
    Effect.orDie
  )
}

const scratchName = () => `eventfold_test_${randomBytes(6).toString("hex")}`

/** The URL of an empty database, which is dropped afterwards. */
export const scratchDatabase = (options = "") =>
  Effect.gen(function* () {
    const name = scratchName()
    yield* Effect.acquireRelease(query(postgresUrl!, `CREATE DATABASE ${name} ${options}`), () =>
      query(postgresUrl!, `DROP DATABASE ${name} WITH (FORCE)`)
    )
    return Object.assign(new URL(postgresUrl!), { pathname: name }).href
  })

/** A client whose tables go into an empty schema, which is dropped afterwards. It is quicker to make than a database. */
export const postgresScratch = (config: PgClient.PgPoolConfig = {}) =>
  Effect.gen(function* () {
    const name = scratchName()
    yield* Effect.acquireRelease(query(postgresUrl!, `CREATE SCHEMA ${name}`), () =>
      query(postgresUrl!, `DROP SCHEMA ${name} CASCADE`)
    )
    return postgres(postgresUrl!, { ...config, startupParameters: { search_path: name, ...config.startupParameters } })
  }).pipe(Layer.unwrap)

/** The URL of an empty MySQL database, which is dropped afterwards. */
export const scratchMysql = Effect.gen(function* () {
  const name = scratchName()
  yield* Effect.acquireRelease(query(mysqlUrl!, `CREATE DATABASE ${name}`), () =>
    query(mysqlUrl!, `DROP DATABASE ${name}`)
  )
  return Object.assign(new URL(mysqlUrl!), { pathname: name }).href
})

export const mysqlScratch = (config: MysqlClient.MysqlClientConfig = {}) =>
  Layer.unwrap(Effect.map(scratchMysql, (url) => mysql(url, config)))

/** A client on an empty MySQL database, each of whose connections has run this statement. */
export const mysqlAfter = (statement: string, { connections = 4, parameters = "" } = {}) =>
  Layer.unwrap(Effect.map(scratchMysql, (url) => mysql(url + parameters, { maxConnections: connections }))).pipe(
    Layer.tap((services) => {
      const prepare = Effect.flatMap(Context.get(services, SqlClient.SqlClient).reserve, (connection) =>
        connection.executeUnprepared(statement, [], undefined)
      )
      return Effect.scoped(Effect.replicateEffect(prepare, connections))
    })
  )

export const sqliteScratch = (config: Partial<SqliteClient.SqliteClientConfig> = {}) =>
  Layer.unwrap(
    Effect.map(scratchFolder, (folder) => SqliteClient.layer({ filename: join(folder, "test.sqlite"), ...config }))
  )

/** The database servers, for tests that run on each. */
export const servers = [
  { name: "PostgreSQL", available: postgresUrl !== undefined, scratch: scratchDatabase() },
  { name: "MySQL", available: mysqlUrl !== undefined, scratch: scratchMysql }
] as const

/** Ends every other connection to this database. */
export const terminateOthers = (url: string) =>
  url.startsWith("postgres")
    ? query(
        url,
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
      )
    : Effect.flatMap(
        query(url, "SELECT id FROM information_schema.processlist WHERE db = database() AND id <> connection_id()"),
        // One may have ended by itself.
        Effect.forEach(([id]) => Effect.exit(query(url, `KILL ${id}`)))
      )
