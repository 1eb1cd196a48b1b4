/** `mysql:` and `mariadb:`. A parameter that is not about TLS is an option of `mysql2`. */
import type { MysqlClient } from "@effect/sql-mysql2"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import { isSqlError, type SqlError } from "effect/sql/SqlError"
import { describeError, InvalidSetting, StorageError } from "eventfold/Errors"
import { connect, isIP, type Socket } from "node:net"
import { setTimeout } from "node:timers/promises"
import type { ConnectionOptions } from "../../NodeStorage.ts"
import { type Client, keepAliveMillis, load, parseServerUrl, poolSize } from "./driver.ts"
import { mysqlTls, type Tls, tlsParameters } from "./mysqlTls.ts"

/** `mysql2` skips these as parameters, and would connect somewhere else than they say. */
const addressParameters = ["host", "port", "user", "password", "database", "socket"]

/**
 * `mysql2` does not tell TLS the host if that is an IP address, and Node then checks the certificate against
 * "localhost". The only other place where Node looks for the host is the socket's `_host`.
 */
const connectByAddress = (host: string, port: number): Socket =>
  Object.assign(connect({ host, port, noDelay: true, keepAlive: true, keepAliveInitialDelay: keepAliveMillis }), {
    _host: host
  })

/** The driver takes no options beside a `url`, so this takes the URL apart. It throws at a bad percent-escape. */
const configOf = (url: URL, ssl: Tls | undefined, maxConnections: number): MysqlClient.MysqlClientConfig => {
  const host = decodeURIComponent(url.hostname).replace(/^\[|\]$/g, "")
  const port = Number(url.port || 3306)
  const parameters = new URLSearchParams([...url.searchParams].filter(([name]) => !tlsParameters.includes(name)))
  if (!parameters.has("keepAliveInitialDelay")) parameters.set("keepAliveInitialDelay", `${keepAliveMillis}`)
  const isByAddress = isIP(host) !== 0 && !parameters.has("socketPath")
  return {
    host,
    port,
    database: decodeURIComponent(url.pathname.slice(1)),
    username: decodeURIComponent(url.username),
    password: Redacted.make(decodeURIComponent(url.password)),
    maxConnections,
    poolConfig: {
      uri: `mysql://?${parameters}`,
      // The types of `mysql2` allow no `undefined` where those of Node do.
      ...(ssl && { ssl: ssl as object }),
      ...(ssl && isByAddress && { stream: () => connectByAddress(host, port) })
    }
  }
}

const cannotConnect = ({ reason }: SqlError): StorageError => {
  const { code, message, sqlState } = Predicate.isObject(reason.cause) ? reason.cause : {}
  const isRefusal =
    reason._tag !== "ConnectionError" && (sqlState !== undefined || code === "PUBLIC_KEY_RETRIEVAL_NOT_ALLOWED")
  return new StorageError({
    reason: isRefusal ? "Failed" : "Unavailable",
    problem: `cannot connect to MySQL: ${describeError(message || code)}`
  })
}

/** The driver's first query cannot be interrupted, so if its reply never comes, the fiber that waits is left behind. */
const withDeadline = <A, E, R>(connecting: Effect.Effect<A, E, R>): Effect.Effect<A, E | StorageError, R> =>
  Effect.flatMap(Effect.forkDetach(connecting), (fiber) =>
    Effect.raceFirst(
      Fiber.join(fiber),
      Effect.andThen(
        Effect.promise((signal) => setTimeout(15_000, undefined, { signal })),
        new StorageError({ reason: "Unavailable", problem: "cannot connect to MySQL: no answer in 15 seconds" })
      )
    )
  )

export const mysql = Effect.fnUntraced(function* (
  text: string,
  setting: string,
  options: ConnectionOptions
): Effect.fn.Return<Client, InvalidSetting> {
  const malformed = new InvalidSetting({
    setting,
    problem: "expected mysql://user@host/database. Check its parameters, and percent-encode the password"
  })
  const url = parseServerUrl(text)
  if (url === undefined || url.pathname.length < 2) return yield* malformed
  const skipped = addressParameters.find((name) => url.searchParams.has(name))
  if (skipped !== undefined) {
    const problem = `mysql2 would ignore the parameter ${skipped}. Write mysql://user:password@host:port/database, or socketPath for a socket`
    return yield* new InvalidSetting({ setting, problem })
  }
  const [tls, maxConnections] = [yield* mysqlTls(url, setting), yield* poolSize(options)]
  const config = yield* Effect.try({ try: () => configOf(url, tls, maxConnections), catch: () => malformed })

  const driver = yield* load("@effect/sql-mysql2", setting, () => import("@effect/sql-mysql2"))
  // This driver connects at once, and throws at a parameter that it cannot use.
  const connecting = Effect.catchCause(Layer.build(driver.MysqlClient.layer(config)), (cause) => {
    if (Cause.hasInterruptsOnly(cause)) return Effect.interrupt
    const error = Cause.squash(cause)
    return Effect.fail(isSqlError(error) ? cannotConnect(error) : malformed)
  })
  return Layer.effectContext(withDeadline(connecting))
})
