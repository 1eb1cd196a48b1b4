/**
 * What a repository remembers of the streams that it ran commands on. It keeps their stored text and no states, so
 * folding it gives just what a load would, and nothing that a caller holds is shared with it.
 */
import { type StreamId, streamKey } from "../Envelope.ts"
import type { StoredEvent } from "../EventStore.ts"
import type { Snapshot } from "../SnapshotStore.ts"

/** The committed start of a stream, from which its state at some version follows. */
export interface Trail {
  readonly snapshot: Snapshot | undefined
  /** From the snapshot's own event, or else from the first. */
  readonly events: ReadonlyArray<StoredEvent>
}

export interface Recent {
  readonly get: (stream: StreamId) => Trail | undefined
  /** Remembers a trail in place of the stream's last, or with `undefined` forgets that. */
  readonly set: (stream: StreamId, trail: Trail | undefined) => void
}

/** Roughly what the objects around each text take. */
const overhead = 250

const weigh = ({ events, snapshot }: Trail): number =>
  events.reduce(
    (bytes, { metadata, payload }) => bytes + overhead + payload.length + metadata.length,
    overhead + (snapshot?.state.length ?? 0)
  )

/** When it is full, the streams that were written longest ago go first. None may take more than a sixteenth. */
export const makeRecent = (maxBytes: number): Recent => {
  const entries = new Map<string, { readonly trail: Trail; readonly bytes: number }>()
  let total = 0

  const forget = (key: string): void => {
    total -= entries.get(key)?.bytes ?? 0
    entries.delete(key)
  }

  return {
    get: (stream) => entries.get(streamKey(stream))?.trail,
    set: (stream, trail) => {
      const key = streamKey(stream)
      forget(key)
      const bytes = trail === undefined ? Infinity : weigh(trail)
      if (trail === undefined || bytes > maxBytes / 16) return
      entries.set(key, { trail, bytes })
      total += bytes
      if (total <= maxBytes) return
      // A Map finds its first entry slowly after many deletions, so room is made for many at once.
      for (const oldest of entries.keys()) {
        if (total <= 0.9 * maxBytes) break
        forget(oldest)
      }
    }
  }
}
