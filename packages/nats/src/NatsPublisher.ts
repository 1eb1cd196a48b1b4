/** A `Publisher` on NATS JetStream. The streams that take its subjects are yours to create. */
import { jetstream } from "@nats-io/jetstream"
import { connect, type NatsConnection, type NodeConnectionOptions } from "@nats-io/transport-node"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import { describeError, InvalidSetting, PublishError } from "eventfold/Errors"
import type { Message } from "eventfold/Message"
import { Publisher } from "eventfold/Publisher"
import * as Settings from "eventfold/Settings"
import { sendAll } from "./internal/send.ts"

/** Options of `layer`. */
export interface Options {
  /** `nats://[user:password@]host[:port]` or `tls://…`; several are parted by commas. Variable: `EVENTFOLD_NATS_URL`. */
  readonly natsUrl?: string | undefined
  /** The client's own options, such as credentials. With `servers` in them, no URL is needed. */
  readonly connection?: NodeConnectionOptions | undefined
}

const parseUrls = (text: string): Array<URL | null> => text.split(",").map((url) => URL.parse(url.trim()))

const isUsable = (url: URL | null): boolean =>
  url !== null &&
  /^(nats|tls):$/.test(url.protocol) &&
  url.hostname !== "" &&
  Result.isSuccess(Result.try(() => decodeURIComponent(url.href)))

const urlKind: Settings.Kind<string> = {
  schema: Schema.String.check(Schema.makeFilter((text) => parseUrls(text).every(isUsable))),
  expected: "a URL such as nats://localhost:4222"
}

/** The client takes no credentials from a URL, so they are moved into its options. */
const connectionOptions = Effect.fnUntraced(function* ({
  connection,
  natsUrl
}: Options): Effect.fn.Return<NodeConnectionOptions, InvalidSetting> {
  if (connection?.servers !== undefined && natsUrl === undefined) return connection
  const text = yield* Settings.read("natsUrl", urlKind, natsUrl, "")
  if (text === "")
    return yield* new InvalidSetting({
      setting: "EVENTFOLD_NATS_URL",
      problem: `it is not set. Set it to ${urlKind.expected}`
    })
  const urls = parseUrls(text).filter((url) => url !== null)
  const [user, pass] = [urls[0]!.username, urls[0]!.password].map(decodeURIComponent)
  return {
    ...(pass ? { user: user!, pass } : user ? { token: user } : {}),
    ...(urls[0]!.protocol === "tls:" ? { tls: {} } : {}),
    ...connection,
    servers: urls.map(({ host }) => host)
  }
})

/** It connects when it first publishes, and again after a loss, so a broker that is down stops no start. */
export const layer = (options: Options = {}): Layer.Layer<Publisher, InvalidSetting> =>
  Layer.effect(
    Publisher,
    Effect.gen(function* () {
      // Reconnecting is left to the next publish: the client's own would hold messages back until they time out.
      const settings = { timeout: 5000, ...(yield* connectionOptions(options)), reconnect: false, noAsyncTraces: true }
      const connecting = yield* Semaphore.make(1)
      let connection: NatsConnection | undefined
      const close = Effect.promise(async () => connection?.close())
      yield* Effect.addFinalizer(() => close)

      const connected = Effect.tryPromise({
        try: async () => (connection?.isClosed() === false ? connection : (connection = await connect(settings))),
        catch: (error) =>
          new PublishError({
            reason: "Unavailable",
            acknowledged: 0,
            problem: `cannot connect to NATS. ${describeError(error)}`
          })
      }).pipe(Effect.uninterruptible, connecting.withPermit)

      return {
        publish: Effect.fnUntraced(function* (messages) {
          // Each package has its own release of their common core, whose types differ in parts that are not used here.
          const client = jetstream((yield* connected) as unknown as Parameters<typeof jetstream>[0])
          const error = yield* Effect.promise((signal) => sendAll(client, messages, signal))
          // A connection can die without a sign, so the next attempt gets a new one.
          if (error?.reason === "Unavailable") yield* close
          if (error !== undefined) return yield* error
        })
      }
    })
  )

/** The part of a received NATS message that `Message.decoder` reads. */
export const received = (message: {
  readonly headers?: Iterable<[string, ReadonlyArray<string>]> | undefined
  readonly string: () => string
}): Pick<Message, "headers" | "body"> => ({
  headers: Object.fromEntries(Array.from(message.headers ?? [], ([name, values]) => [name, values[0] ?? ""])),
  body: message.string()
})
