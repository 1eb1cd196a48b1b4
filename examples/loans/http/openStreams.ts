/** Responses that would never end by themselves. Whatever ends one, the client reconnects and resumes. */
import { NodeHttpServerRequest } from "@effect/platform-node"
import { Context, DateTime, Effect, Latch, Layer, Stream } from "effect"
import { HttpEffect, HttpServerRequest, HttpServerResponse } from "effect/http"
import { Caller } from "./api.ts"

const headers = {
  "cache-control": "no-store",
  // A stopping server would wait for a connection that is kept for another request.
  connection: "close",
  // Asks nginx to pass each event on at once.
  "x-accel-buffering": "no"
}

/** How long a stopping server waits for a client that does not read. */
const patienceMillis = 1000

export class OpenStreams extends Context.Service<OpenStreams>()("loans/OpenStreams", {
  make: Effect.gen(function* () {
    const stopping = yield* Latch.make()
    const responses = new Set<ReturnType<typeof NodeHttpServerRequest.toServerResponse>>()

    /** The stream as a response's body. It ends when it fails, the caller's token expires, or the server stops. */
    const respondWith = Effect.fnUntraced(function* <A, E>(stream: Stream.Stream<A, E>) {
      const response = NodeHttpServerRequest.toServerResponse(yield* HttpServerRequest.HttpServerRequest)
      const expiry = Effect.sleep(DateTime.distance(yield* DateTime.now, (yield* Caller).expiresAt))
      yield* HttpEffect.appendPreResponseHandler((_, sent) =>
        Effect.succeed(HttpServerResponse.setHeaders(sent, headers))
      )
      const open = Effect.sync(() => {
        responses.add(response.once("close", () => responses.delete(response)))
        // Node would hold the status back until the first event, which may be long in coming.
        if ("flushHeaders" in response) response.flushHeaders()
      })
      return stream.pipe(
        // The details of a failure are for the log. The client gets a status when it reconnects.
        Stream.catchCause((cause) => Stream.drain(Stream.fromEffect(Effect.logWarning(cause)))),
        Stream.interruptWhen(Effect.raceFirst(stopping.await, expiry)),
        Stream.onStart(open)
      )
    })

    const endAll = Effect.map(stopping.open, () => {
      setTimeout(() => responses.forEach((response) => response.destroy()), patienceMillis).unref()
    })
    return { respondWith, endAll }
  })
}) {
  static readonly layer = Layer.effect(this, this.make)
}
