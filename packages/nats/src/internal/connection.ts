/** The publisher's connection, which is opened when it is needed, and again after a loss. */
import { connect, type NatsConnection, type NodeConnectionOptions } from "@nats-io/transport-node"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { PublishError } from "eventfold/Errors"
import { explainConnecting } from "./errors.ts"

/** The client waits up to two seconds for the socket to take what is unsent, and then destroys it. */
export const close = (connection: NatsConnection): Effect.Effect<void> => Effect.promise(() => connection.close())

/** Gives the effect that gets an open connection. Concurrent callers share one attempt. */
export const makeConnected = Effect.fnUntraced(function* (
  options: NodeConnectionOptions
): Effect.fn.Return<Effect.Effect<NatsConnection, PublishError>, never, Scope.Scope> {
  // Trying again is left to the next publish: the client's own retries would hold messages back.
  const settings = { timeout: 5000, ...options, reconnect: false, waitOnFirstConnect: false, noAsyncTraces: true }
  let current: NatsConnection | undefined
  let opening: Promise<NatsConnection> | undefined
  let hasEnded = false

  // The client cannot cancel an attempt. Shutdown does not wait for one, so a late success has to close itself.
  const open = async (): Promise<NatsConnection> => {
    current = await connect(settings)
    if (hasEnded) await current.close()
    return current
  }
  yield* Effect.addFinalizer(() => {
    hasEnded = true
    return current === undefined ? Effect.void : close(current)
  })

  return Effect.tryPromise({
    try: async () =>
      current?.isClosed() === false ? current : (opening ??= open().finally(() => (opening = undefined))),
    catch: (error) => new PublishError({ ...explainConnecting(error), acknowledged: 0 })
  })
})
