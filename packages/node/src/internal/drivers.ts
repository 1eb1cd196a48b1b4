/** From a database URL to a driver, which is loaded only when a URL asks for it. */
import * as Cause from "effect/Cause"
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import type { SqlClient } from "effect/sql/SqlClient"
import { isSqlError, type SqlError } from "effect/sql/SqlError"
import { describeError, InvalidSetting, StorageError } from "eventfold/Errors"
import * as MemoryStorage from "eventfold/MemoryStorage"
import * as Settings from "eventfold/Settings"
import * as SqlStorage from "eventfold/sql/SqlStorage"
import type * as Storage from "eventfold/Storage"
import { existsSync } from "node:fs"
import { resolve } from "node:path"
import type { ConnectionOptions, Options } from "../NodeStorage.ts"

type Client = Layer.Layer<SqlClient, InvalidSetting | StorageError>

/**
 * What a client is for, which decides how a SQLite file is opened.
 * - `create`: a missing file is made.
 * - `use`: a missing file is an error.
 * - `look`: as `use`, and the file's journal mode stays as it is.
 * - `preview`: as `look`, but a missing file is taken for an empty database.
 */
export type Purpose = "create" | "use" | "look" | "preview"

const variable = "EVENTFOLD_DATABASE_URL"

/** Imports an optional peer. */
export const load = <Module>(
  name: string,
  setting: string,
  module: () => Promise<Module>
): Effect.Effect<Module, InvalidSetting> =>
  Effect.tryPromise({
    try: module,
    catch: (error) =>
      new InvalidSetting({
        setting,
        problem:
          Object(error).code === "ERR_MODULE_NOT_FOUND"
            ? `${name} is not installed. Run: npm install ${name}@4.2`
            : `${name} did not load: ${describeError(error)}`
      })
  })

const failing = (failure: Effect.Effect<never, InvalidSetting | StorageError>): Client => Layer.unwrap(failure)

const poolSize = (options: ConnectionOptions): Effect.Effect<number, InvalidSetting> =>
  Settings.read("poolSize", Settings.count(1), options.poolSize, 10)

const postgres = Effect.fnUntraced(function* (
  url: string,
  setting: string,
  options: ConnectionOptions
): Effect.fn.Return<Client, InvalidSetting> {
  const { PgClient } = yield* load("@effect/sql-pg", setting, () => import("@effect/sql-pg"))
  const config = {
    url: Redacted.make(url),
    maxConnections: yield* poolSize(options),
    prepare: !(yield* Settings.read("pooler", Settings.flag, options.pooler, false))
  }
  // The driver connects later, so this is about the URL. Its own error would quote that, password and all.
  const problem = "the PostgreSQL driver refuses it. Check its parameters, and percent-encode the password"
  return Layer.catchTag(PgClient.layer(config), "SqlError", () =>
    failing(Effect.fail(new InvalidSetting({ setting, problem })))
  )
})

const mysql = Effect.fnUntraced(function* (
  url: string,
  setting: string,
  options: ConnectionOptions
): Effect.fn.Return<Client, InvalidSetting> {
  const problem = "expected mysql://user@host/database. Check its parameters, and percent-encode the password"
  const parsed = URL.parse(url)
  if (parsed === null || parsed.pathname.length < 2) return yield* new InvalidSetting({ setting, problem })
  if ([...parsed.searchParams.keys()].some((name) => name !== "ssl" && /ssl|tls/i.test(name))) {
    const problem =
      "mysql2 would ignore its TLS parameters, and connect in the clear. Remove them; for TLS, write ?ssl={}"
    return yield* new InvalidSetting({ setting, problem })
  }
  const { MysqlClient } = yield* load("@effect/sql-mysql2", setting, () => import("@effect/sql-mysql2"))
  const client = MysqlClient.layer({ url: Redacted.make(url), maxConnections: yield* poolSize(options) })
  // This driver connects at once, and throws at a parameter that it cannot use.
  return Layer.catchCause(client, (cause) => {
    const error = Cause.squash(cause)
    const failure = isSqlError(error) ? cannotConnect(error) : new InvalidSetting({ setting, problem })
    return failing(Cause.hasInterruptsOnly(cause) ? Effect.interrupt : Effect.fail(failure))
  })
})

const cannotConnect = ({ reason }: SqlError): StorageError => {
  const { code, message, sqlState } = Object(reason.cause)
  const isRefusal =
    reason._tag !== "ConnectionError" && (sqlState !== undefined || code === "PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED")
  return new StorageError({
    reason: isRefusal ? "Failed" : "Unavailable",
    problem: `cannot connect to MySQL: ${describeError(message || code)}`
  })
}

const sqlite = Effect.fnUntraced(function* (
  rest: string,
  setting: string,
  purpose: Purpose
): Effect.fn.Return<Client, InvalidSetting> {
  const filename = rest.replace(/^\/\//, "")
  // SQLite takes an empty name for a file that it deletes at the end.
  if (filename === "" || filename.includes("?")) {
    return yield* new InvalidSetting({ setting, problem: "expected a path with no parameters, as in sqlite:events.db" })
  }
  const { SqliteClient } = yield* load("@effect/sql-sqlite-node", setting, () => import("@effect/sql-sqlite-node"))
  const isMissing = purpose !== "create" && filename !== ":memory:" && !existsSync(filename)
  if (isMissing && purpose !== "preview") {
    const problem = `there is no file ${JSON.stringify(resolve(filename))}. Check the path, or create it with "eventfold migrate"`
    return failing(Effect.fail(new StorageError({ reason: "Incompatible", problem })))
  }
  const config = {
    filename: isMissing ? ":memory:" : filename,
    disableWAL: purpose === "look" || purpose === "preview"
  }
  return Layer.catchTag(SqliteClient.layer(config), "SqlError", ({ reason }) => {
    const problem = `cannot open ${JSON.stringify(filename)}: ${describeError(reason.cause)}`
    return failing(Effect.fail(new StorageError({ reason: "Unavailable", problem })))
  })
})

/** The client that the URL names, or `undefined` for `memory:`. No error quotes the URL. */
const clientFor = Effect.fnUntraced(function* (
  options: ConnectionOptions,
  purpose: Purpose
): Effect.fn.Return<Client | undefined, InvalidSetting> {
  const setting = options.url === undefined ? variable : "url"
  const fromVariable = Effect.map(
    Effect.orElseSucceed(Config.String(variable), () => ""),
    (text) => text.trim()
  )
  const given = options.url ?? ((yield* fromVariable) || (options.defaultUrl ?? ""))
  const url = (Redacted.isRedacted(given) ? Redacted.value(given) : given).trim()
  const [, scheme = "", rest = ""] = /^([a-z]+):(.*)$/is.exec(url) ?? []

  switch (scheme.toLowerCase()) {
    case "postgres":
    case "postgresql":
      return yield* postgres(url, setting, options)
    case "mysql":
    case "mariadb":
      return yield* mysql(url, setting, options)
    case "sqlite":
      return yield* sqlite(rest, setting, purpose)
    case "memory":
      if (rest === "" || rest === "//") return undefined
  }
  const expected = "postgres://user@host/database, mysql://user@host/database, sqlite:path or memory:"
  return yield* new InvalidSetting({
    setting,
    problem: url === "" ? `it is not set. Set it to ${expected}` : `expected ${expected}`
  })
})

/** The storage that the URL names. */
export const storageLayer = (
  options: Options,
  purpose: Purpose
): Layer.Layer<Storage.Services, InvalidSetting | StorageError> =>
  Layer.unwrap(
    Effect.map(clientFor(options, purpose), (client) =>
      client === undefined ? MemoryStorage.layerWith(options) : Layer.provideMerge(SqlStorage.layer(options), client)
    )
  )

/** The client that the URL names. It refuses `memory:`. */
export const clientLayer = (options: ConnectionOptions, purpose: Purpose): Client => {
  const problem = "this needs a SQL database, and memory: is none"
  const refusal = failing(Effect.suspend(() => Effect.fail(new InvalidSetting({ setting: variable, problem }))))
  return Layer.unwrap(Effect.map(clientFor(options, purpose), (client) => client ?? refusal))
}
