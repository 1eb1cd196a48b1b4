/** Refuses an application's own client that would be less secure than its URL, or libpq's variables, ask. */
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type { SqlClient } from "effect/sql/SqlClient"
import { InvalidSetting } from "eventfold/Errors"

/** The driver runs only where this global exists. The package is compiled without Node's types. */
declare const process: { readonly env: Readonly<Record<string, string | undefined>> }

/** What `PgClient` adds to `SqlClient`. The driver is an optional peer, so it is not imported. */
export interface Configured {
  readonly config?: {
    readonly url?: Redacted.Redacted | undefined
    readonly host?: string | undefined
    readonly path?: string | undefined
    readonly ssl?: boolean | object | undefined
  }
}

export const urlOf = ({ config }: Configured): URL =>
  new URL(config?.url === undefined ? "postgres://" : Redacted.value(config.url))

/** A parameter, its variable, and the values with which it demands something. The driver reads only `sslmode`. */
type Demand = readonly [parameter: string, variable: string | undefined, demands: RegExp]

const anyValue = /./

/** The driver can do none of these. */
const impossible: ReadonlyArray<Demand> = [
  ["channel_binding", "PGCHANNELBINDING", /^require$/],
  ["gssencmode", "PGGSSENCMODE", /^require$/],
  ["require_auth", "PGREQUIREAUTH", anyValue],
  ["requirepeer", "PGREQUIREPEER", anyValue]
]

const forTls: ReadonlyArray<Demand> = [
  ["sslmode", "PGSSLMODE", /^(?!disable$|allow$|prefer$)./],
  ["ssl", undefined, /^(?!false$|0$|disable$|allow$|prefer$)./],
  ["requiressl", "PGREQUIRESSL", /^1/],
  ["sslnegotiation", "PGSSLNEGOTIATION", /^direct$/],
  ["sslrootcert", "PGSSLROOTCERT", /^system$/]
]

/** Only the option `ssl` can give these to the driver. */
const forTlsOptions: ReadonlyArray<Demand> = [
  ["sslrootcert", "PGSSLROOTCERT", /^(?!system$)./],
  ["sslcert", "PGSSLCERT", anyValue],
  ["sslcrl", "PGSSLCRL", anyValue],
  ["sslcrldir", "PGSSLCRLDIR", anyValue],
  ["ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", /^TLSv1\.3$/]
]

/** An application's own `ConfigProvider` must not hide a variable that asks for security. */
const readVariable = (variable: string): Effect.Effect<string> =>
  Effect.map(
    Effect.orElseSucceed(Config.String(variable), () => ""),
    (text) => (text || process.env[variable] || "").trim()
  )

const refuse = (problem: string): InvalidSetting =>
  new InvalidSetting({ setting: "SqlClient", problem: `on PostgreSQL, ${problem}` })

/** It reads only the client's configuration, so that the refusal comes before a password is sent. */
export const checkEncryption = Effect.fnUntraced(function* ({
  config = {}
}: SqlClient & Configured): Effect.fn.Return<void, InvalidSetting> {
  const { hostname, searchParams } = urlOf({ config })

  /** The name of the first parameter or variable that makes one of these demands. */
  const firstOf = Effect.fnUntraced(function* (all: ReadonlyArray<Demand>, readsVariables: boolean) {
    for (const [parameter, variable, demands] of all) {
      const given = [...searchParams].filter(([name]) => name.toLowerCase() === parameter)
      const demanding = given.find(([, value]) => demands.test(value))
      if (demanding !== undefined) return `the URL's ${demanding[0]}`
      if (given.length > 0 || variable === undefined || !readsVariables) continue
      if (demands.test(yield* readVariable(variable))) return variable
    }
    return undefined
  })

  const unmet = yield* firstOf(impossible, true)
  if (unmet !== undefined) {
    return yield* refuse(`the driver cannot do what ${unmet} asks. Remove it, and use sslmode=verify-full`)
  }

  // As in libpq, a Unix socket needs no TLS.
  const host = config.host ?? searchParams.getAll("host").at(-1) ?? hostname
  const isSocket = config.path !== undefined || /^(\/|%2f)/i.test(host)
  if (isSocket || typeof config.ssl === "object") return

  const mode = searchParams.getAll("sslmode").at(-1)
  const isEncrypted = config.ssl ?? /^(require|verify-)/.test(mode ?? "")
  // What the application says itself comes before the environment.
  const readsVariables = config.ssl === undefined && mode === undefined
  const wish = isEncrypted ? undefined : yield* firstOf(forTls, readsVariables)
  if (wish !== undefined) {
    return yield* refuse(
      `${wish} asks for TLS, but this client would do without. Give it the option ssl, or use NodeStorage.layerClient`
    )
  }

  const isTurnedOff = config.ssl === false || (config.ssl === undefined && mode === "disable")
  const ignored = isTurnedOff ? undefined : yield* firstOf(forTlsOptions, true)
  if (ignored !== undefined) {
    return yield* refuse(
      `the driver ignores ${ignored}. Put it into the client's option ssl, or use NodeStorage.layerClient`
    )
  }
})
