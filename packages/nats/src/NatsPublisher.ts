/** A `Publisher` on NATS JetStream. The streams that take its subjects are yours to create. */
import type { NodeConnectionOptions } from "@nats-io/transport-node"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { InvalidSetting } from "eventfold/Errors"
import type { Message } from "eventfold/Message"
import { Publisher } from "eventfold/Publisher"
import { close, makeConnected } from "./internal/connection.ts"
import { connectionOptions } from "./internal/options.ts"
import { sendAll } from "./internal/send.ts"
import { makeStore } from "./internal/store.ts"

/** Options of `layer`. */
export interface Options {
  /**
   * `nats://[user:password@]host[:port]` or `tls://…`; several are separated by commas. If one says `tls://`, all must have
   * TLS. Variable: `EVENTFOLD_NATS_URL`.
   */
  readonly natsUrl?: string | undefined
  /** The client's own options, such as credentials or `tls: { caFile }`. With `servers` in them, no URL is needed. */
  readonly connection?: NodeConnectionOptions | undefined
}

/** It connects when it first publishes, and again after a loss, so the application starts even if the broker is down. */
export const layer = (options: Options = {}): Layer.Layer<Publisher, InvalidSetting> =>
  Layer.effect(
    Publisher,
    Effect.gen(function* () {
      const connected = yield* makeConnected(yield* connectionOptions(options))
      return {
        publish: Effect.fnUntraced(function* (messages) {
          const connection = yield* connected
          const error = yield* Effect.promise((signal) => sendAll(makeStore(connection, signal), messages, signal))
          // A connection can die silently, so the next attempt gets a new one.
          if (error?.reason === "Unavailable") yield* close(connection)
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
