import * as DateTime from "effect/DateTime"
import type { Envelope, Header } from "../Envelope.ts"
import type { StoredEvent } from "../EventStore.ts"
import { parseJson } from "./json.ts"
import { young } from "./young.ts"

const fieldsOf = (stored: StoredEvent): Header => {
  const recordedAt = DateTime.makeUnsafe(stored.recordedAt)
  return {
    id: stored.id,
    stream: { ...stored.stream },
    version: stored.version,
    recordedAt,
    occurredAt: stored.occurredAt === null ? recordedAt : DateTime.makeUnsafe(stored.occurredAt),
    metadata: stored.metadata === "{}" ? {} : parseJson(stored.metadata)
  }
}

/** The header of a stored event. */
export const headerOf = (stored: StoredEvent): Header => young(fieldsOf(stored))

/** A stored event's header around its decoded value. It is a copy already, as `young` would make it. */
export const envelopeOf = <Ev>(stored: StoredEvent, event: Ev): Envelope<Ev> => ({ ...fieldsOf(stored), event })
