import * as DateTime from "effect/DateTime"
import type { Envelope, Header } from "../../Envelope.ts"
import type { StoredEvent } from "../../EventStore.ts"
import { parseJson } from "./json.ts"

/** Longer metadata is worth sharing. */
const shortMetadata = 256

let lastLong = { text: "", entries: {} }

/** Each event of an append has the same metadata, and there may be 100,000. Their entries share their strings. */
const parseMetadata = (text: string): Header["metadata"] => {
  if (text.length <= shortMetadata) return text === "{}" ? {} : parseJson(text)
  if (text !== lastLong.text) lastLong = { text, entries: parseJson(text) }
  return { ...lastLong.entries }
}

/** The header of a stored event. */
export const headerOf = (stored: StoredEvent): Header => {
  const recordedAt = DateTime.makeUnsafe(stored.recordedAt)
  return {
    id: stored.id,
    stream: { ...stored.stream },
    version: stored.version,
    recordedAt,
    occurredAt: stored.occurredAt === null ? recordedAt : DateTime.makeUnsafe(stored.occurredAt),
    metadata: parseMetadata(stored.metadata)
  }
}

/** A stored event's header around its decoded value. */
export const envelopeOf = <Ev>(stored: StoredEvent, event: Ev): Envelope<Ev> =>
  Object.assign(headerOf(stored), { event })
