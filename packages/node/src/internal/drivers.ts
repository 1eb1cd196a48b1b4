/** From a database URL to a driver, which is loaded only when a URL asks for it. */
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import type { SqlClient } from "effect/sql/SqlClient"
import { describeError, InvalidSetting, StorageError } from "eventfold/Errors"
import * as Settings from "eventfold/Settings"
import type { ConnectionOptions } from "../NodeStorage.ts"

export type Client = Layer.Layer<SqlClient, InvalidSetting | StorageError>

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

const postgres = Effect.fnUntraced(function* (
  url: string,
  setting: string,
  options: ConnectionOptions
): Effect.fn.Return<Client, InvalidSetting> {
  const { PgClient } = yield* load("@effect/sql-pg", setting, () => import("@effect/sql-pg"))
  const config = {
    url: Redacted.make(url),
    maxConnections: yield* Settings.read("poolSize", Settings.count(1), options.poolSize, 10),
    prepare: !(yield* Settings.read("pooler", Settings.flag, options.pooler, false))
  }
  // The driver connects later, so this is about the URL. Its own error would quote that, password and all.
  const problem = "the PostgreSQL driver refuses it. Check its parameters, and percent-encode the password"
  return Layer.catchTag(
    PgClient.layer(config),
    "SqlError",
    () => Layer.unwrap(Effect.fail(new InvalidSetting({ setting, problem }))) as Client
  )
})

const sqlite = Effect.fnUntraced(function* (rest: string, setting: string): Effect.fn.Return<Client, InvalidSetting> {
  const filename = rest.replace(/^\/\//, "")
  // SQLite takes an empty name for a file that it deletes at the end.
  if (filename === "" || filename.includes("?")) {
    return yield* new InvalidSetting({ setting, problem: "expected a path with no parameters, as in sqlite:events.db" })
  }
  const { SqliteClient } = yield* load("@effect/sql-sqlite-node", setting, () => import("@effect/sql-sqlite-node"))
  return Layer.catchTag(SqliteClient.layer({ filename }), "SqlError", ({ reason }) => {
    const problem = `cannot open ${JSON.stringify(filename)}: ${describeError(reason.cause)}`
    return Layer.unwrap(Effect.fail(new StorageError({ reason: "Unavailable", problem }))) as Client
  })
})

/** The client that the URL names, or `undefined` for `memory:`. No error quotes the URL. */
export const clientFor = Effect.fnUntraced(function* (
  options: ConnectionOptions
): Effect.fn.Return<Client | undefined, InvalidSetting> {
  const setting = options.url === undefined ? variable : "url"
  const given = options.url ?? (yield* Effect.orElseSucceed(Config.String(variable), () => options.defaultUrl ?? ""))
  const url = (Redacted.isRedacted(given) ? Redacted.value(given) : given).trim()
  const [, scheme = "", rest = ""] = /^([a-z]+):(.*)$/is.exec(url) ?? []

  switch (scheme.toLowerCase()) {
    case "postgres":
    case "postgresql":
      return yield* postgres(url, setting, options)
    case "sqlite":
      return yield* sqlite(rest, setting)
    case "memory":
      if (rest === "" || rest === "//") return undefined
  }
  const expected = "postgres://user@host/database, sqlite:path or memory:"
  return yield* new InvalidSetting({
    setting,
    problem: url === "" ? `it is not set. Set it to ${expected}` : `expected ${expected}`
  })
})
