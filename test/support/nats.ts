import { jetstream, jetstreamManager, type StreamConfig } from "@nats-io/jetstream"
import { connect } from "@nats-io/transport-node"
import { Effect } from "effect"
import { randomBytes } from "node:crypto"
import { server } from "./databases.ts"

export const natsUrl = server("EVENTFOLD_TEST_NATS")

/** A plain client, which reconnects by itself. */
export const natsClient = Effect.fnUntraced(function* (url: string) {
  const connection = yield* Effect.acquireRelease(
    Effect.tryPromise(() => connect({ servers: url, maxReconnectAttempts: -1, reconnectTimeWait: 50 })),
    (connection) => Effect.promise(() => connection.close())
  )
  // The two packages' types come from different releases of their common core.
  const shared = connection as unknown as Parameters<typeof jetstream>[0]
  return { client: jetstream(shared), manager: yield* Effect.tryPromise(() => jetstreamManager(shared)) }
})

/** A stream for the subjects under its own name, which is deleted afterwards. */
export const scratchStream = Effect.fnUntraced(function* (url: string, config: Partial<StreamConfig> = {}) {
  const { client, manager } = yield* natsClient(url)
  const name = `eventfold_test_${randomBytes(6).toString("hex")}`
  yield* Effect.acquireRelease(
    Effect.promise(() => manager.streams.add({ name, subjects: [`${name}.>`], ...config })),
    () => Effect.ignore(Effect.tryPromise(() => manager.streams.delete(name)))
  )
  const count = Effect.tryPromise(async () => (await manager.streams.info(name)).state.messages)
  const messages = Effect.flatMap(count, (length) =>
    Effect.forEach(
      Array(length).keys(),
      (index) => Effect.promise(async () => (await manager.streams.getMessage(name, { seq: index + 1 }))!),
      { concurrency: 50 }
    )
  )
  return {
    name,
    client,
    count,
    messages,
    update: (config: Partial<StreamConfig>) => Effect.promise(() => manager.streams.update(name, config))
  }
})
