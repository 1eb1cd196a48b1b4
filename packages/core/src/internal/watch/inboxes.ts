/** Hands the new events of an aggregate to the subscribers of its streams. No subscriber is waited for. */
import * as Effect from "effect/Effect"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { type StreamId, streamKey } from "../../Envelope.ts"
import type { StorageError } from "../../Errors.ts"
import type { StoredEvent } from "../../EventStore.ts"
import type { Stores } from "../context/stores.ts"
import { type Background, sharedBackground } from "./background.ts"
import { openNewEvents } from "./newEvents.ts"

/** What has come since the last time. `"unknown"` stands for more than an inbox holds, or for any change at all. */
export type Arrivals = ReadonlyArray<StoredEvent> | "unknown"

export interface Inbox {
  /** Waits until something has come, and empties the inbox. */
  readonly take: Effect.Effect<Arrivals, StorageError>
}

/** What an inbox holds at most, in characters. Each event counts for its text, and `overhead` more. */
const [capacity, overhead] = [256 * 1024, 256]

interface Contents {
  arrivals: Array<StoredEvent> | "unknown"
  size: number
  /** Has an element while there are arrivals. */
  readonly signal: Queue.Queue<void, StorageError>
}

const add = (contents: Contents, event: StoredEvent | "unknown"): void => {
  if (contents.arrivals === "unknown") return
  if (contents.arrivals.length === 0) Queue.offerUnsafe(contents.signal, undefined)
  contents.size += event === "unknown" ? 0 : event.payload.length + event.metadata.length + overhead
  if (event === "unknown" || contents.size > capacity) contents.arrivals = "unknown"
  else contents.arrivals.push(event)
}

const empty = (contents: Contents): Arrivals => {
  const { arrivals } = contents
  Object.assign(contents, { arrivals: [], size: 0 })
  return arrivals
}

interface Sorter extends Background<StorageError> {
  /** By the key of their stream. */
  readonly inboxes: Map<string, Set<Contents>>
}

const startSorter = Effect.fnUntraced(function* (
  stores: Pick<Stores, "events" | "storage">,
  aggregate: string
): Effect.fn.Return<Sorter, StorageError, Scope.Scope> {
  const inboxes: Sorter["inboxes"] = new Map()
  const { follow } = yield* openNewEvents(stores)
  const run = follow({
    onPage: (read) =>
      Effect.map(read({ aggregates: [aggregate] }), (page) => {
        for (const event of page.events)
          inboxes.get(streamKey(event.stream))?.forEach((contents) => add(contents, event))
        return page
      }),
    onJump: () =>
      Effect.sync(() => {
        for (const ofStream of inboxes.values()) for (const contents of ofStream) add(contents, "unknown")
      })
  })
  return { inboxes, run }
})

const joinSorter = sharedBackground<Pick<Stores, "events" | "storage">, string, Sorter, StorageError, never>(
  startSorter
)

/** An inbox for each event of the stream that is committed from now on. It may also get some from just before. */
export const openInbox = Effect.fnUntraced(function* (
  stores: Pick<Stores, "events" | "storage">,
  stream: StreamId
): Effect.fn.Return<Inbox, StorageError, Scope.Scope> {
  const contents: Contents = { arrivals: [], size: 0, signal: yield* Queue.sliding<void, StorageError>(1) }
  const { inboxes } = yield* joinSorter(stores, stream.aggregate, contents.signal)
  const key = streamKey(stream)
  yield* Effect.acquireRelease(
    Effect.sync(() => inboxes.set(key, (inboxes.get(key) ?? new Set()).add(contents))),
    () =>
      Effect.sync(() => {
        const ofStream = inboxes.get(key)!
        ofStream.delete(contents)
        if (ofStream.size === 0) inboxes.delete(key)
      })
  )
  return { take: Effect.map(Queue.take(contents.signal), () => empty(contents)) }
})
