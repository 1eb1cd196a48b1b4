/** `postgres:` and `postgresql:`. The driver skips any parameter that it does not know, so each is dealt with here. */
import type { PgClient } from "@effect/sql-pg"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import type { SqlError } from "effect/sql/SqlError"
import { describeError, InvalidSetting, StorageError } from "eventfold/Errors"
import * as Settings from "eventfold/Settings"
import type { ConnectionOptions } from "../../NodeStorage.ts"
import { codeOf } from "../errorCode.ts"
import { type Client, failing, keepAliveMillis, load, parseServerUrl, poolSize } from "./driver.ts"
import { postgresTls, tlsParameters } from "./postgresTls.ts"

const readByDriver = ["host", "port", "user", "password", "dbname", "application_name", "options", "connect_timeout"]

/** These tune another client, or are a provider's label. None changes where the data goes, or how safely. */
const harmless = [
  "client_encoding",
  "fallback_application_name",
  "keepalives",
  "keepalives_count",
  "keepalives_idle",
  "keepalives_interval",
  "load_balance_hosts",
  "sslcompression",
  "tcp_user_timeout",
  "connection_limit",
  "pool_timeout",
  "socket_timeout",
  "statement_cache_size",
  "uselibpqcompat",
  "supa",
  "workaround"
]

/** `SqlStorage` checks `schema`, for any client. */
const known = new Set([...readByDriver, ...tlsParameters, ...harmless, "pgbouncer", "schema", "target_session_attrs"])

const hostOf = (url: URL): string => url.searchParams.getAll("host").at(-1) ?? url.hostname

/** Describes the first thing in the URL that the driver would ignore or cannot do. */
const whyUnsupported = (url: URL): string | undefined => {
  const unknown = [...url.searchParams.keys()].find((name) => !known.has(name))
  if (unknown !== undefined) {
    return `the parameter ${unknown} would be ignored. Remove it, or write a setting of the server as options=-c%20name%3Dvalue`
  }
  if (hostOf(url).includes(",")) return "the PostgreSQL driver takes one host. Give a name that leads to the primary"
  const target = url.searchParams.get("target_session_attrs") ?? "any"
  return ["any", "read-write", "primary"].includes(target)
    ? undefined
    : "target_session_attrs must be any, read-write or primary, since the storage needs the primary"
}

const cannotConnect = ({ reason }: SqlError): StorageError =>
  new StorageError({
    reason: reason._tag === "ConnectionError" ? "Unavailable" : "Failed",
    problem: `cannot connect to PostgreSQL: ${describeError(reason.cause)}`
  })

/** The server has no TLS, or its `pg_hba.conf` does not let this user in over it. */
const declinesTls = ({ reason }: SqlError): boolean =>
  reason.message === "PgConnection: Server refused TLS" || codeOf(reason.cause) === "28000"

export const postgres = Effect.fnUntraced(function* (
  text: string,
  setting: string,
  options: ConnectionOptions
): Effect.fn.Return<Client, InvalidSetting | StorageError> {
  // The driver's own error would quote the URL, password and all.
  const malformed = new InvalidSetting({
    setting,
    problem: "the PostgreSQL driver refuses it. Give one host, check the parameters, and percent-encode the password"
  })
  const url = parseServerUrl(text)
  if (url === undefined) return yield* malformed
  const problem = whyUnsupported(url)
  if (problem !== undefined) return yield* new InvalidSetting({ setting, problem })

  const tls = yield* postgresTls(url, setting, /^(\/|%2f)/i.test(hostOf(url)))
  // From here on the option `ssl` alone decides.
  for (const name of ["sslmode", "ssl", "requiressl"]) url.searchParams.delete(name)
  const isPooled = url.searchParams.get("pgbouncer") === "true"
  const config: PgClient.PgPoolConfig = {
    url: Redacted.make(url.href),
    ssl: tls?.options ?? false,
    keepAlive: keepAliveMillis,
    maxConnections: yield* poolSize(options),
    prepare: !(yield* Settings.read("pooler", Settings.flag, options.pooler, isPooled))
  }

  const driver = yield* load("@effect/sql-pg", setting, () => import("@effect/sql-pg"))
  // The driver cannot take options for TLS and also fall back to no TLS, so one trial connection at start decides.
  const isUnencrypted =
    tls?.isOptional === true &&
    (yield* Effect.scoped(driver.PgConnection.make(config)).pipe(
      Effect.as(false),
      Effect.catch((error) => (declinesTls(error) ? Effect.succeed(true) : Effect.fail(cannotConnect(error))))
    ))
  // The pool connects later, so an error here is about the URL.
  const client = driver.PgClient.layer(isUnencrypted ? { ...config, ssl: false } : config)
  return Layer.catchTag(client, "SqlError", () => failing(malformed))
})
