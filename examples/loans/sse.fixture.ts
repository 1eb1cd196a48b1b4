import { Effect } from "effect"
import { Sse } from "effect/encoding"
import { once } from "node:events"
import { get, type IncomingMessage } from "node:http"

/** Opens a stream of server-sent events, which is closed with the scope. */
export const listenTo = Effect.fnUntraced(function* (url: string, token: string, headers: Record<string, string> = {}) {
  const request = yield* Effect.acquireRelease(
    Effect.sync(() => get(url, { headers: { authorization: `Bearer ${token}`, ...headers } })),
    (request) => Effect.sync(() => request.destroy())
  )
  const [response] = (yield* Effect.promise(() => once(request, "response"))) as [IncomingMessage]
  const closed = new Promise((resolve) => response.on("error", () => {}).on("close", resolve))
  const events: Array<{ id: string; data: unknown }> = []
  let text = ""
  const parser = Sse.makeParser((event) => {
    if (event._tag === "Event") events.push({ id: event.id!, data: JSON.parse(event.data) })
  })
  response.setEncoding("utf8").on("data", (chunk: string) => {
    text += chunk
    parser.feed(chunk)
  })
  return {
    response,
    headers: response.headers,
    events: Effect.sync(() => events),
    text: Effect.sync(() => text),
    isEndedCleanly: Effect.promise(() => closed.then(() => response.complete))
  }
})
