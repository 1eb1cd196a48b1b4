import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import type { Envelope, Positioned, StreamId } from "../Envelope.ts"
import type { StorageError, UnreadableEvent } from "../Errors.ts"
import type { Decoder } from "../EventCodec.ts"
import type { EventStore, LoggedEvent, Range, StoredEvent } from "../EventStore.ts"
import { limits } from "./limits.ts"

export const lastVersion = Number.MAX_SAFE_INTEGER

/** A range of one stream, a page to each chunk. */
export const storedEvents = (
  store: EventStore["Service"],
  stream: StreamId,
  { after, until }: Range
): Stream.Stream<StoredEvent, StorageError> =>
  Stream.paginate(after, (after) =>
    Effect.map(store.readStream(stream, { after, until }, limits.pageRows), ({ events, more }) => [
      events,
      more ? Option.some(events.at(-1)!.version) : Option.none()
    ])
  )

/** Decodes those of the events that the decoder asks for. */
export const decodeWanted = <Ev>(
  decoder: Decoder<Ev>,
  events: ReadonlyArray<StoredEvent>
): Effect.Effect<Array<Envelope<Ev>>, UnreadableEvent> =>
  Effect.fromResult(Result.all(events.filter(({ name }) => decoder.names?.includes(name) ?? true).map(decoder.decode)))

/** Decodes a page of the log as far as it can be read. */
export const decodePage = <Ev>(
  decoder: Decoder<Ev>,
  page: { readonly events: ReadonlyArray<LoggedEvent>; readonly position: number }
): { readonly envelopes: Array<Positioned<Ev>>; readonly position: number; readonly unreadable?: UnreadableEvent } => {
  const envelopes: Array<Positioned<Ev>> = []
  for (const stored of page.events) {
    const decoded = decoder.decode(stored)
    if (decoded._tag === "Failure") return { envelopes, position: stored.position - 1, unreadable: decoded.failure }
    envelopes.push(Object.assign(decoded.success, { position: stored.position }))
  }
  return { envelopes, position: page.position }
}
