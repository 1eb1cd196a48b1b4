/** Refuses a server or a session whose settings would break a guarantee or a limit. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { InvalidSetting, type StorageError } from "eventfold/Errors"
import type { Rows } from "../../dialect/fragments.ts"
import { checkDriver } from "../drivers.ts"
import { tablesOf } from "../tableNames.ts"
import { checkEncryption, type Configured, urlOf } from "./encryption.ts"
import { toStorageError } from "./errors.ts"
import { migrations } from "./schema.ts"

const settingNames = [
  "server_version_num",
  "server_version",
  "server_encoding",
  "client_encoding",
  "array_nulls",
  "synchronous_commit",
  "fsync",
  "search_path"
] as const

type Session = Record<(typeof settingNames)[number], string> & {
  readonly role: string
  /** Where new tables go. */
  readonly schema: string | null
  /** Where `search_path` finds the library's tables. */
  readonly home: string | null
  /** The unlogged tables in `schema`. */
  readonly unlogged: ReadonlyArray<string>
}

const readSession = (sql: SqlClient, prefix: string): Effect.Effect<Session, StorageError> => {
  const statement = sql`
    SELECT row_to_json(session)::text FROM (
      SELECT ${sql.csv(settingNames.map((name) => `current_setting('${name}') AS ${name}`))},
        current_user AS role, current_schema() AS schema,
        (SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
          WHERE relname = ${`${prefix}migrations`} AND pg_table_is_visible(c.oid)) AS home,
        ARRAY(SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
          WHERE nspname = current_schema() AND relkind = 'r' AND relpersistence = 'u') AS unlogged
    ) session`
  return (statement.valuesUnprepared as Rows<[string]>).pipe(
    Effect.map((rows): Session => JSON.parse(rows[0]![0])),
    Effect.mapError(toStorageError)
  )
}

const unfitSetting = (session: Session): string | undefined => {
  if (Number(session.server_version_num) < 130_000) {
    return `server_version must be 13 or later, and is ${session.server_version}`
  }
  // SQL_ASCII converts nothing, so it gives back the UTF-8 that it was given.
  if (session.server_encoding !== "UTF8" && session.server_encoding !== "SQL_ASCII") {
    return `server_encoding must be UTF8, since ${session.server_encoding} cannot hold every text. Use a database that was created with ENCODING 'UTF8'`
  }
  if (session.client_encoding !== "UTF8") return `client_encoding must be UTF8, and is ${session.client_encoding}`
  if (session.array_nulls !== "on") return "array_nulls must be on"
  return session.synchronous_commit === "off"
    ? "synchronous_commit must not be off, since a crash would then lose acknowledged events. For this application alone: ALTER ROLE <user> SET synchronous_commit = on"
    : undefined
}

/** The tables are made as logged ones, but a restore or an ALTER can change that. */
const unfitTable = ({ unlogged }: Session, prefix: string): string | undefined => {
  const table = tablesOf(migrations(prefix)).find((name) => unlogged.includes(name))
  return table && `${table} must not be UNLOGGED, since a crash would empty it. Run: ALTER TABLE ${table} SET LOGGED`
}

/** The names in a `search_path`, as PostgreSQL reads them. */
const schemasIn = (path: string): Array<string> =>
  Array.from(path.matchAll(/"((?:[^"]|"")*)"|[^\s,]+/g), ([bare, quoted]) =>
    quoted === undefined ? bare.replace(/[A-Z]/g, (letter) => letter.toLowerCase()) : quoted.replaceAll('""', '"')
  )

/** PostgreSQL silently passes over a schema that is missing or lacks the tables, into one that may be another's. */
const unfitPath = ({ home, role, schema, search_path }: Session, prefix: string): string | undefined => {
  // The role's own schema is meant to be optional. Some providers spell `$user` with a backslash.
  const names = schemasIn(search_path).map((name) => (name.endsWith("$user") ? undefined : name))
  const first = names[0] === undefined && schema === role ? role : names.find((name) => name !== undefined)
  if (schema !== first || schema.startsWith("pg_")) {
    return `search_path must begin with a schema that exists and that this user may use, and is: ${search_path}`
  }
  if (home === null || home === schema) return undefined
  return (
    `search_path begins with "${schema}", but leads to the tables "${prefix}*" in "${home}". To go on with those, put ` +
    `"${home}" first. For new tables in "${schema}", run "eventfold migrate" once with only that schema in search_path`
  )
}

/**
 * Other clients take a schema from these parameters, and this driver ignores them. To obey them would move an
 * application away from the events that it has stored so far, to new and empty tables.
 */
const unmetSchema = ({ schema }: Session, { searchParams }: URL): string | undefined => {
  const unmet = [...searchParams].find(
    ([name, value]) => ["schema", "currentSchema", "search_path"].includes(name) && value !== schema
  )
  if (unmet === undefined) return undefined
  const [name, value] = unmet
  return (
    `the driver ignores the URL's ${name}=${value}, and would use the schema "${schema}". To go on with that one, remove ` +
    `the parameter. For tables in "${value}", write options=-c%20search_path%3D${encodeURIComponent(value)} in its place`
  )
}

export const checkServer = Effect.fnUntraced(function* (
  sql: SqlClient & Configured,
  prefix: string
): Effect.fn.Return<void, InvalidSetting | StorageError> {
  yield* checkDriver(sql, "pg")
  yield* checkEncryption(sql)
  const session = yield* readSession(sql, prefix)
  const problem =
    unfitSetting(session) ??
    unfitPath(session, prefix) ??
    unmetSchema(session, urlOf(sql)) ??
    unfitTable(session, prefix)
  if (problem !== undefined) {
    return yield* new InvalidSetting({ setting: "SqlClient", problem: `on PostgreSQL, ${problem}` })
  }
  if (session.fsync === "off") {
    yield* Effect.logWarning(
      "With fsync = off, a crash of the database's machine can lose acknowledged events. Set it to on"
    )
  }
})
