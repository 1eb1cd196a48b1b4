/** From a database URL to a driver, which is loaded only when a URL asks for it. */
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { InvalidSetting, StorageError } from "eventfold/Errors"
import { KeyStore } from "eventfold/KeyStore"
import * as MemoryStorage from "eventfold/MemoryStorage"
import * as SqlStorage from "eventfold/sql/SqlStorage"
import * as Storage from "eventfold/Storage"
import type { ConnectionOptions, Options } from "../../NodeStorage.ts"
import { nativeDecryption } from "../nativeDecryption.ts"
import { type Client, failing, type Purpose } from "./driver.ts"
import { mysql } from "./mysql.ts"
import { postgres } from "./postgres.ts"
import { sqlite } from "./sqlite.ts"

const variable = "EVENTFOLD_DATABASE_URL"

/** A URL, which is empty if none was given, and the name of the setting that gave it. */
interface Source {
  readonly url: string
  readonly setting: string
}

const readUrl = Effect.fnUntraced(function* (
  name: string,
  variable: string,
  option: ConnectionOptions["url"],
  fallback = ""
): Effect.fn.Return<Source> {
  const given = option ?? ((yield* Effect.orElseSucceed(Config.String(variable), () => "")).trim() || fallback)
  const url = (Redacted.isRedacted(given) ? Redacted.value(given) : given).trim()
  return { url, setting: option === undefined ? variable : name }
})

const eventsSource = (options: ConnectionOptions) => readUrl("url", variable, options.url, options.defaultUrl)

/** The client that the URL names, or `undefined` for `memory:`. No error quotes the URL. */
const clientFor = Effect.fnUntraced(function* (
  { setting, url }: Source,
  options: ConnectionOptions,
  purpose: Purpose
): Effect.fn.Return<Client | undefined, InvalidSetting | StorageError> {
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

const sqlClientFor = (source: Source, options: ConnectionOptions, purpose: Purpose): Client => {
  const problem = "this needs a SQL database, and memory: is none"
  return Layer.unwrap(
    Effect.map(
      clientFor(source, options, purpose),
      (client) => client ?? failing(new InvalidSetting({ setting: source.setting, problem }))
    )
  )
}

/** The client that the URL names. It refuses `memory:`. */
export const clientLayer = (options: ConnectionOptions, purpose: Purpose): Client =>
  Layer.unwrap(Effect.map(eventsSource(options), (source) => sqlClientFor(source, options, purpose)))

/** The client of the keys' own database, if they have one. */
export const keysClient = Effect.fnUntraced(function* (
  options: Options,
  purpose: Purpose
): Effect.fn.Return<Client | undefined> {
  const source = yield* readUrl("keysUrl", "EVENTFOLD_KEYS_URL", options.keysUrl)
  const isApart = source.url !== "" && source.url !== (yield* eventsSource(options)).url
  return isApart ? sqlClientFor(source, options, purpose) : undefined
})

/** The `KeyStore` of a database. Its errors say that they are not about the database of the events. */
const keyStoreOn = (client: Client, options: Options): Layer.Layer<KeyStore, InvalidSetting | StorageError> =>
  Storage.only(KeyStore, Layer.provide(SqlStorage.layer(options), client)).pipe(
    Layer.catchTag("StorageError", ({ problem, reason }) =>
      Layer.effect(KeyStore, new StorageError({ reason, problem: `in the database of the keys: ${problem}` }))
    )
  )

/** A storage, with native decryption, and with the `KeyStore` of the keys' own database if they have one. */
export const withKeys = <A, E>(
  storage: Layer.Layer<A, E>,
  options: Options,
  purpose: Purpose
): Layer.Layer<A, E | InvalidSetting | StorageError> =>
  Layer.unwrap(
    Effect.map(keysClient(options, purpose), (client) =>
      client === undefined ? storage : Layer.provideMerge(keyStoreOn(client, options), storage)
    )
  ).pipe(Layer.provideMerge(nativeDecryption))

/** The storage that the URLs name. */
export const storageLayer = (
  options: Options,
  purpose: Purpose
): Layer.Layer<Storage.Services, InvalidSetting | StorageError> => {
  const storage = Effect.flatMap(eventsSource(options), (source) => clientFor(source, options, purpose)).pipe(
    Effect.map((client) =>
      client === undefined ? MemoryStorage.layerWith(options) : Layer.provideMerge(SqlStorage.layer(options), client)
    )
  )
  return withKeys(Layer.unwrap(storage), options, purpose)
}
