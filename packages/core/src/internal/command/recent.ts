/**
 * What a repository remembers of the streams that it ran commands on. It keeps their stored text and no states, so
 * folding it gives just what a load would, and nothing that a caller holds is shared with it.
 */
import { type StreamId, streamKey } from "../../Envelope.ts"
import type { StoredEvent } from "../../EventStore.ts"
import type { Snapshot } from "../../SnapshotStore.ts"
import { sizeOfEvents } from "../model/sizes.ts"

/** The committed start of a stream, from which its state at some version follows. */
export interface Trail {
  readonly snapshot: Snapshot | undefined
  /** From the snapshot's own event, or else from the first. */
  readonly events: ReadonlyArray<StoredEvent>
  /** Roughly the memory that it takes. */
  readonly bytes: number
}

export interface Recent {
  readonly get: (stream: StreamId) => Trail | undefined
  /** Remembers a trail in place of the stream's last, or with `undefined` forgets that. */
  readonly set: (stream: StreamId, trail: Trail | undefined) => void
}

/** Roughly what the objects around a trail take. */
const overhead = 250

export const extend = ({ bytes, events, snapshot }: Trail, more: ReadonlyArray<StoredEvent>): Trail => ({
  snapshot,
  events: events.concat(more),
  bytes: bytes + sizeOfEvents(more)
})

export const trailOf = (snapshot: Snapshot | undefined, events: ReadonlyArray<StoredEvent>): Trail =>
  extend({ snapshot, events: [], bytes: overhead + (snapshot?.state.length ?? 0) }, events)

/** When it is full, the streams that were written longest ago go first. None may take more than a sixteenth. */
export const makeRecent = (maxBytes: number): Recent => {
  const entries = new Map<string, Trail>()
  let total = 0

  const forget = (key: string): void => {
    total -= entries.get(key)?.bytes ?? 0
    entries.delete(key)
  }

  return {
    get: (stream) => entries.get(streamKey(stream)),
    set: (stream, trail) => {
      const key = streamKey(stream)
      forget(key)
      if (trail === undefined || trail.bytes > maxBytes / 16) return
      entries.set(key, trail)
      total += trail.bytes
      if (total <= maxBytes) return
      // A Map finds its first entry slowly after many deletions, so room is made for many at once.
      for (const oldest of entries.keys()) {
        if (total <= 0.9 * maxBytes) break
        forget(oldest)
      }
    }
  }
}
