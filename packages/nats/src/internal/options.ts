/** From NATS URLs to the client's options. The client itself reads only a URL's host and port. */
import type { NodeConnectionOptions } from "@nats-io/transport-node"
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { InvalidSetting } from "eventfold/Errors"
import * as Settings from "eventfold/Settings"
import type { Options } from "../NatsPublisher.ts"

const parseUrls = (text: string): Array<URL | null> => text.split(",").map((url) => URL.parse(url.trim()))

const isUsable = (url: URL | null): boolean =>
  url !== null &&
  /^(nats|tls):$/.test(url.protocol) &&
  url.hostname !== "" &&
  /^\/?$/.test(url.pathname + url.search + url.hash) &&
  Result.isSuccess(Result.try(() => decodeURIComponent(url.href)))

const urlKind: Settings.Kind<string> = {
  schema: Schema.String.check(Schema.makeFilter((text) => parseUrls(text).every(isUsable))),
  expected: "a URL such as nats://localhost:4222, with no path or parameters, and any password percent-encoded"
}

const fromUrls = Effect.fnUntraced(function* ({
  connection,
  natsUrl
}: Options): Effect.fn.Return<NodeConnectionOptions, InvalidSetting> {
  const setting = natsUrl === undefined ? "EVENTFOLD_NATS_URL" : "natsUrl"
  const text = yield* Settings.read("natsUrl", urlKind, natsUrl, "")
  if (text === "")
    return yield* new InvalidSetting({ setting, problem: `it is not set. Set it to ${urlKind.expected}` })
  const urls = parseUrls(text).filter((url) => url !== null)
  const logins = urls
    .map(({ password, username }) => ({ user: decodeURIComponent(username), pass: decodeURIComponent(password) }))
    .filter(({ pass, user }) => user !== "" || pass !== "")
  const [login, ...others] = Arr.dedupe(logins)
  if (others.length > 0)
    return yield* new InvalidSetting({
      setting,
      problem: "its URLs have different credentials, and all share one login"
    })
  return {
    ...(login && (login.pass === "" ? { token: login.user } : login)),
    ...connection,
    servers: urls.map(({ host, protocol }) => `${protocol}//${host}`)
  }
})

/** The client has one TLS setting for all servers. So if any server's URL asks for TLS, all of them must have it. */
export const connectionOptions = Effect.fnUntraced(function* (
  options: Options
): Effect.fn.Return<NodeConnectionOptions, InvalidSetting> {
  const { connection, natsUrl } = options
  const given = connection?.servers !== undefined && natsUrl === undefined ? connection : yield* fromUrls(options)
  if (!Arr.ensure(given.servers!).some((server) => /^\s*tls:\/\//i.test(server))) return given
  if (given.tls === null)
    return yield* new InvalidSetting({ setting: "connection", problem: "tls: null contradicts a tls:// URL" })
  return { ...given, tls: given.tls || {} }
})
