/** Finds the tables' format, and brings it up to this release's. */
import * as Effect from "effect/Effect"
import * as Migrator from "effect/sql/Migrator"
import { SqlClient } from "effect/sql/SqlClient"
import { isSqlError } from "effect/sql/SqlError"
import { StorageError } from "eventfold/Errors"
import type { Int } from "./dialect/fragments.ts"
import type { Vendor } from "./dialect/vendor.ts"
import type { Database } from "./session/database.ts"

const migrationName = "eventfold"

/** The number of migrations that have run. It takes no lock, so a start waits for no backup and needs no rights. */
export const storedFormat = Effect.fnUntraced(function* ({ syntax, names, select, sql }: Database, prefix: string) {
  if ((yield* select(syntax.hasTable(`${prefix}migrations`))).length === 0) return 0
  const [row] = yield* select<[Int | null]>(sql`SELECT max(migration_id) FROM ${names("migrations")}`)
  return Number(row![0])
})

/** A client whose transactions are the library's, so that a migration leaves no locks behind if its host vanishes. */
const clientOf = ({ sql, transaction }: Database): SqlClient => {
  // The migrator passes a `StorageError` on like any other.
  const withTransaction = transaction as unknown as SqlClient["withTransaction"]
  const client: SqlClient = Object.assign(sql.bind(undefined), sql, {
    withTransaction,
    withoutTransforms: () => client
  })
  return client
}

const runMigrations = (database: Database, migrations: ReturnType<Vendor["migrations"]>, prefix: string) =>
  Migrator.make({})({
    table: `${prefix}migrations`,
    loader: Effect.succeed(
      migrations.map((statements, index) => [
        index + 1,
        migrationName,
        Effect.succeed(Effect.forEach(statements, (statement) => database.sql.unsafe(statement).unprepared))
      ])
    )
  }).pipe(
    Effect.provideService(SqlClient, clientOf(database)),
    Effect.mapError((error) => {
      if (error instanceof StorageError) return error
      const cause = isSqlError(error) ? error : error.cause
      return isSqlError(cause)
        ? database.toStorageError(cause)
        : new StorageError({ reason: "Failed", problem: error.message })
    }),
    // Running processes lock the tables in any order.
    Effect.retry({ while: ({ reason }) => reason === "Deadlock", times: 20 })
  )

const record = (prefix: string, index: number): string =>
  `INSERT INTO ${prefix}migrations (migration_id, name) VALUES (${index + 1}, '${migrationName}')`

/** Where DDL commits by itself, a migration is recorded last. Whoever comes after a crash runs all of it again. */
const repeatableSteps = ({ migrations, repeatable }: Vendor, prefix: string, from: number): Array<string> | undefined =>
  repeatable && [
    repeatable.create(prefix),
    ...migrations(prefix)
      .map((statements, index) => [...statements, repeatable.record(record(prefix, index))])
      .slice(from)
      .flat()
  ]

const upgrade = Effect.fnUntraced(function* (database: Database, vendor: Vendor, prefix: string, migrate: boolean) {
  const migrations = vendor.migrations(prefix)
  const known = migrations.length
  let stored = yield* storedFormat(database, prefix)
  if (stored < known && migrate) {
    const steps = repeatableSteps(vendor, prefix, stored)
    if (steps === undefined) yield* runMigrations(database, migrations, prefix)
    // A step fails if another process makes its change between its look and its own try. Its next look sees that.
    else
      for (const step of steps)
        yield* Effect.retry(database.execute(database.sql.unsafe(step)), {
          while: ({ reason }) => reason === "Failed",
          times: 1
        })
    stored = yield* storedFormat(database, prefix)
  }
  if (stored === known) return yield* vendor.finish?.(database) ?? Effect.void
  const problem =
    stored > known
      ? `the tables "${prefix}*" have format ${stored}, from a newer eventfold than this one, which knows ${known}. Upgrade it`
      : stored === 0
        ? `there are no tables "${prefix}*". Check the database's URL and the table prefix. If the database is new, run "eventfold migrate"`
        : `the tables "${prefix}*" have format ${stored}, and this release needs ${known}. Run "eventfold migrate"`
  return yield* new StorageError({ reason: "Incompatible", problem })
})

/** Makes sure that the tables are those of this release, creating or upgrading them if `migrate` allows. */
export const ensureFormat: typeof upgrade = (database, vendor, prefix, migrate) => {
  const work = upgrade(database, vendor, prefix, migrate)
  // DDL that commits by itself would commit the caller's transaction too.
  return vendor.repeatable === undefined ? work : database.detach(work)
}

/** The migrations after format `from` as a script, which also records that they ran. */
export const script = (vendor: Vendor, prefix: string, from: number): string => {
  const create = `CREATE TABLE IF NOT EXISTS ${prefix}migrations (
  migration_id integer NOT NULL PRIMARY KEY,
  created_at timestamp with time zone NOT NULL DEFAULT current_timestamp,
  name text NOT NULL
)`
  const steps = vendor.migrations(prefix).map((statements, index) => [record(prefix, index), ...statements])
  const all = repeatableSteps(vendor, prefix, from) ?? ["BEGIN", create, ...steps.slice(from).flat(), "COMMIT"]
  return all.map((statement) => `${statement};\n`).join("\n")
}
