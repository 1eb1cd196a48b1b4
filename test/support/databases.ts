import { MysqlClient } from "@effect/sql-mysql2"
import { PgClient } from "@effect/sql-pg"
import { SqliteClient } from "@effect/sql-sqlite-node"
import { Effect, Layer, Redacted } from "effect"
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

/** Runs one statement on a connection of its own. */
export const query = (url: string, statement: string) =>
  SqlClient.SqlClient.use((sql) => sql.unsafe(statement).valuesUnprepared).pipe(
    Effect.provide(url.startsWith("postgres") ? postgres(url, { maxConnections: 1 }) : mysql(url), { local: true }),
    Effect.orDie
  )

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

export const sqliteScratch = (config: Partial<SqliteClient.SqliteClientConfig> = {}) =>
  Layer.unwrap(
    Effect.map(scratchFolder, (folder) => SqliteClient.layer({ filename: join(folder, "test.sqlite"), ...config }))
  )
