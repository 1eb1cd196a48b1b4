/** The TLS that a MySQL URL asks for: in the options of MySQL's own client, or in `mysql2`'s `ssl`. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { InvalidSetting } from "eventfold/Errors"
import type { SecureContextOptions } from "node:tls"
import { checkUsable, type Given, readPem, refuse } from "./certificates.ts"

export const tlsParameters = ["ssl", "ssl-mode", "ssl-ca", "ssl-cert", "ssl-key"]

/** Other clients' ways to ask for security, such as `useSSL`, `sslaccept` and `verifyServerCertificate`. */
const isForeign = (name: string): boolean => !tlsParameters.includes(name) && /ssl|tls|cert|encrypt|^secur/i.test(name)

export interface Tls extends SecureContextOptions {
  readonly rejectUnauthorized?: boolean
  readonly verifyIdentity?: boolean
}

const advice =
  "For TLS write ssl-mode=VERIFY_IDENTITY, or ?ssl={} which means the same, and add ssl-ca=/path/ca.pem for a private CA"

/** `mysql2` checks the host's name only when it is told to. */
const fromJson = Effect.fnUntraced(function* (ssl: Given): Effect.fn.Return<Tls | undefined, InvalidSetting> {
  const malformed = refuse(ssl, `must be true, false or a JSON object. ${advice}`)
  const value: unknown = yield* Effect.try({ try: () => JSON.parse(ssl.value), catch: () => malformed })
  if (value === false) return undefined
  if (value === true) return { verifyIdentity: true }
  return Predicate.isObject(value) ? { verifyIdentity: true, ...value } : yield* malformed
})

const fromMode = (mode: Given, hasCa: boolean): Effect.Effect<Tls | undefined, InvalidSetting> => {
  switch (mode.value.toUpperCase()) {
    case "DISABLED":
      return Effect.undefined
    case "REQUIRED":
      return Effect.succeed({ rejectUnauthorized: hasCa, verifyIdentity: false })
    case "VERIFY_CA":
      // Anyone can get a certificate from a public CA, so without a CA of the user's the name is always checked.
      return Effect.succeed({ verifyIdentity: !hasCa })
    case "VERIFY_IDENTITY":
      return Effect.succeed({ verifyIdentity: true })
    default:
      return Effect.fail(refuse(mode, "must be DISABLED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"))
  }
}

export const mysqlTls = Effect.fnUntraced(function* (
  { searchParams }: URL,
  setting: string
): Effect.fn.Return<Tls | undefined, InvalidSetting> {
  const foreign = [...searchParams.keys()].find(isForeign)
  if (foreign !== undefined) {
    return yield* new InvalidSetting({ setting, problem: `mysql2 would ignore the parameter ${foreign}. ${advice}` })
  }
  const [ssl, mode, ca, cert, key] = tlsParameters.map((name): Given | undefined => {
    const value = searchParams.get(name)
    return value === null ? undefined : { setting, name, value }
  })
  if (new Set([...searchParams.getAll("ssl"), ...searchParams.getAll("ssl-mode")]).size > 1) {
    return yield* new InvalidSetting({ setting, problem: "give only one ssl or ssl-mode" })
  }

  // Naming a file is enough to ask for TLS.
  let tls: Tls | undefined = (ca ?? cert ?? key) && { verifyIdentity: true }
  if (ssl !== undefined) tls = yield* fromJson(ssl)
  if (mode !== undefined) tls = yield* fromMode(mode, ca !== undefined)
  if (tls === undefined) return undefined

  const options: Tls = {
    ...tls,
    ca: (yield* readPem(ca)) ?? tls.ca,
    cert: (yield* readPem(cert)) ?? tls.cert,
    key: (yield* readPem(key)) ?? tls.key
  }
  yield* checkUsable(options, setting)
  return options
})
