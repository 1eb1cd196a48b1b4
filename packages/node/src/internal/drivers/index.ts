/** From a database URL to a driver, which is loaded only when a URL asks for it. */
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { InvalidSetting, type StorageError } from "eventfold/Errors"
import * as MemoryStorage from "eventfold/MemoryStorage"
import * as SqlStorage from "eventfold/sql/SqlStorage"
import type * as Storage from "eventfold/Storage"
import type { ConnectionOptions, Options } from "../../NodeStorage.ts"
import { type Client, failing } from "./driver.ts"
import { mysql } from "./mysql.ts"
import { postgres } from "./postgres.ts"
import { type Purpose, sqlite } from "./sqlite.ts"

const variable = "EVENTFOLD_DATABASE_URL"

/** The client that the URL names, or `undefined` for `memory:`. No error quotes the URL. */
const clientFor = Effect.fnUntraced(function* (
  options: ConnectionOptions,
  purpose: Purpose
): Effect.fn.Return<Client | undefined, InvalidSetting | StorageError> {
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
  return Layer.unwrap(
    Effect.map(
      clientFor(options, purpose),
      (client) => client ?? failing(new InvalidSetting({ setting: variable, problem }))
    )
  )
}
