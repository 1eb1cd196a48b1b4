import * as DateTime from "effect/DateTime"
import type { Header } from "../Envelope.ts"
import type { StoredEvent } from "../EventStore.ts"
import { parseJson } from "./json.ts"
import { young } from "./young.ts"

/** The header of a stored event. */
export const headerOf = (stored: StoredEvent): Header => {
  const recordedAt = DateTime.makeUnsafe(stored.recordedAt)
  return young({
    id: stored.id,
    stream: { ...stored.stream },
    version: stored.version,
    recordedAt,
    occurredAt: stored.occurredAt === null ? recordedAt : DateTime.makeUnsafe(stored.occurredAt),
    metadata: stored.metadata === "{}" ? {} : parseJson(stored.metadata)
  })
}
