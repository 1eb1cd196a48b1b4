/** Estimates how much memory things take. A character counts as one byte. */
import type { StoredEvent } from "../../EventStore.ts"

/** Roughly what the objects around an event's texts take. */
const eventOverhead = 250

export const sizeOfEvent = ({ id, metadata, payload }: StoredEvent): number =>
  eventOverhead + id.length + payload.length + metadata.length

export const sizeOfEvents = (events: ReadonlyArray<StoredEvent>): number =>
  events.reduce((sum, event) => sum + sizeOfEvent(event), 0)

export interface Estimate {
  /** Usually somewhat less than the length of its JSON text. */
  readonly bytes: number
  /** How many parts were looked at, which is what the estimate cost. */
  readonly parts: number
}

/**
 * For a value that has not been encoded. It stops once it is past `maxBytes`, so it also ends for a value that contains
 * itself.
 */
export const estimateSize = (value: unknown, maxBytes: number): Estimate => {
  const pending = [value]
  let [bytes, parts] = [0, 1]
  while (pending.length > 0 && bytes + parts <= maxBytes) {
    const next = pending.pop()
    if (typeof next === "string") bytes += next.length
    else if (ArrayBuffer.isView(next)) bytes += next.byteLength
    else if (typeof next === "object" && next !== null) {
      const isCollection = Array.isArray(next) || next instanceof Map || next instanceof Set
      for (const part of isCollection ? next : Object.values(next)) {
        pending.push(part)
        parts++
      }
    }
  }
  return { bytes: bytes + parts, parts }
}
