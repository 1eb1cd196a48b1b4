/** Gives libpq's parameters and variables for security the meaning that they have in libpq, or refuses them. */
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import type { InvalidSetting } from "eventfold/Errors"
import { existsSync } from "node:fs"
import { join } from "node:path"
import { type ConnectionOptions, getCACertificates, type SecureVersion } from "node:tls"
import { checkUsable, type Given, readPem, refuse } from "./certificates.ts"

/** Each parameter, with the variable that libpq reads if the URL lacks it. */
const variables = {
  sslmode: "PGSSLMODE",
  ssl: undefined,
  requiressl: "PGREQUIRESSL",
  sslnegotiation: "PGSSLNEGOTIATION",
  sslrootcert: "PGSSLROOTCERT",
  sslcrl: "PGSSLCRL",
  sslcrldir: "PGSSLCRLDIR",
  sslcert: "PGSSLCERT",
  sslkey: "PGSSLKEY",
  sslpassword: undefined,
  sslcertmode: "PGSSLCERTMODE",
  sslsni: "PGSSLSNI",
  ssl_min_protocol_version: "PGSSLMINPROTOCOLVERSION",
  ssl_max_protocol_version: "PGSSLMAXPROTOCOLVERSION",
  channel_binding: "PGCHANNELBINDING",
  require_auth: "PGREQUIREAUTH",
  requirepeer: "PGREQUIREPEER",
  gssencmode: "PGGSSENCMODE",
  service: "PGSERVICE"
} as const

type Name = keyof typeof variables
type Parameters = { [name in Name]?: Given }

export const tlsParameters = Object.keys(variables) as ReadonlyArray<Name>

/** An application's own `ConfigProvider` must not hide a variable that asks for security. */
const readVariable = (variable: string): Effect.Effect<string> =>
  Effect.map(
    Effect.orElseSucceed(Config.String(variable), () => ""),
    (text) => (text || process.env[variable] || "").trim()
  )

const gather = Effect.fnUntraced(function* (url: URL, setting: string): Effect.fn.Return<Parameters, InvalidSetting> {
  const parameters: Parameters = {}
  for (const name of tlsParameters) {
    const [value, ...others] = new Set(url.searchParams.getAll(name))
    const variable = variables[name]
    if (value !== undefined) {
      parameters[name] = { setting, name, value }
      if (others.length > 0) return yield* refuse(parameters[name], "is given twice, with different values")
    } else if (variable !== undefined) {
      // These two variables are only other ways to give a mode.
      if ((name === "requiressl" || name === "service") && parameters.sslmode !== undefined) continue
      const value = yield* readVariable(variable)
      if (value !== "") parameters[name] = { setting: variable, name, value }
    }
  }
  return parameters
})

const useVerifyFull = "To make sure of the server, remove it and write sslmode=verify-full"

/** What the driver cannot do. Each parameter is refused, unless it has one of the values that demand nothing. */
const unsupported: ReadonlyArray<readonly [name: Name, harmless: ReadonlyArray<string>, advice: string]> = [
  ["channel_binding", ["disable", "prefer"], useVerifyFull],
  ["require_auth", [], useVerifyFull],
  ["gssencmode", ["disable", "prefer"], useVerifyFull],
  ["requirepeer", [], "Remove it"],
  ["sslcertmode", ["allow"], "Remove it"],
  ["sslcrldir", [], "Name one file with sslcrl"],
  ["service", [], "Write the service's settings into the URL, sslmode among them"]
]

/** From the weakest to the strictest. */
const modes = ["disable", "prefer", "require", "verify-ca", "verify-full"] as const
type Mode = (typeof modes)[number]

const sslModes: Record<string, Mode> = {
  ...Object.fromEntries(modes.map((mode) => [mode, mode])),
  allow: "prefer",
  "no-verify": "require"
}

/** The parameters that ask for a mode, and what their values mean. `no-verify` and `ssl` are from other clients. */
const modeSpellings: ReadonlyArray<readonly [name: Name, meanings: Record<string, Mode | undefined>]> = [
  ["sslmode", sslModes],
  ["ssl", { true: "require", false: "disable", 1: "require", 0: "disable", ...sslModes }],
  ["requiressl", { 1: "require", 0: "prefer" }],
  ["sslnegotiation", { direct: "require", postgres: undefined }]
]

/** A URL that names a certificate asks for TLS. A variable that does may be meant for another server. */
const defaultMode = ({ sslcert, sslrootcert }: Parameters): Mode => {
  const files = [sslrootcert, sslcert].filter((file) => file?.value)
  if (files.length === 0) return "disable"
  return files.every((file) => file?.setting.startsWith("PG")) ? "prefer" : "require"
}

/** The strictest mode that is asked for. */
const modeOf = Effect.fnUntraced(function* (parameters: Parameters): Effect.fn.Return<Mode, InvalidSetting> {
  const asked: Array<Mode | undefined> = []
  for (const [name, meanings] of modeSpellings) {
    const given = parameters[name]
    if (given === undefined) continue
    if (!Object.hasOwn(meanings, given.value)) {
      return yield* refuse(given, `must be one of ${Object.keys(meanings).join(", ")}`)
    }
    asked.push(meanings[given.value])
  }
  const strictest = modes.findLast((mode) => asked.includes(mode))
  const { sslmode, sslrootcert } = parameters
  if (sslrootcert?.value !== "system") return strictest ?? defaultMode(parameters)
  if (sslmode === undefined || strictest === "verify-full") return "verify-full"
  return yield* refuse(sslrootcert, "is system, which is safe only with sslmode=verify-full")
})

/** The file that is named, or else the one that libpq looks for by default, if it exists. */
const fileOr = (given: Given | undefined, name: string, setting: string): Given | undefined => {
  if (given?.value) return given
  const home = process.env["HOME"]
  const value = home && join(home, ".postgresql", name)
  return value && existsSync(value) ? { setting, name: value, value } : undefined
}

/** How the server's certificate is checked. */
const verification = Effect.fnUntraced(function* (
  mode: Mode,
  { sslcrl, sslrootcert }: Parameters,
  setting: string
): Effect.fn.Return<ConnectionOptions, InvalidSetting> {
  const isSystem = sslrootcert?.value === "system"
  const ca = isSystem
    ? [...getCACertificates("default"), ...getCACertificates("system")]
    : yield* readPem(fileOr(sslrootcert, "root.crt", setting))
  if (ca === undefined && (mode === "prefer" || mode === "require")) return { rejectUnauthorized: false }
  // Anyone can get a certificate from a public CA, so without a CA of the user's the name is always checked.
  const checksName = mode === "verify-full" || ca === undefined
  return {
    ca,
    crl: yield* readPem(fileOr(sslcrl, "root.crl", setting)),
    rejectUnauthorized: true,
    ...(checksName ? {} : { checkServerIdentity: () => undefined })
  }
})

export interface Tls {
  readonly options: ConnectionOptions
  /** Whether a server that does not take TLS may be used in the clear. */
  readonly isOptional: boolean
}

/** The TLS that the URL and the environment ask for, if any. As in libpq, a Unix socket has none. */
export const postgresTls = Effect.fnUntraced(function* (
  url: URL,
  setting: string,
  isSocket: boolean
): Effect.fn.Return<Tls | undefined, InvalidSetting> {
  const parameters = yield* gather(url, setting)
  for (const [name, harmless, advice] of unsupported) {
    const given = parameters[name]
    if (given?.value && !harmless.includes(given.value)) {
      return yield* refuse(given, `asks for something that the PostgreSQL driver cannot do. ${advice}`)
    }
  }
  const mode = yield* modeOf(parameters)
  if (mode === "disable" || isSocket) return undefined

  const cert = yield* readPem(fileOr(parameters.sslcert, "postgresql.crt", setting))
  const options: ConnectionOptions = {
    ...(yield* verification(mode, parameters, setting)),
    cert,
    key: yield* readPem(cert === undefined ? undefined : fileOr(parameters.sslkey, "postgresql.key", setting)),
    passphrase: parameters.sslpassword?.value,
    // Node refuses any other text.
    minVersion: (parameters.ssl_min_protocol_version?.value || undefined) as SecureVersion | undefined,
    maxVersion: (parameters.ssl_max_protocol_version?.value || undefined) as SecureVersion | undefined,
    ...(parameters.sslsni?.value === "0" ? { servername: undefined } : {})
  }
  yield* checkUsable(options, setting)
  return { options, isOptional: mode === "prefer" }
})
