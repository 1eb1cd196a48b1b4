/**
 * Decides which of a view's watched rows have to be read. The log tells which rows an event concerns, and the checkpoints
 * tell when a worker may have folded it. So a row is _unsettled_ from its event until a read that began after its
 * cursor had passed that event, and meanwhile it is _due_ for a read whenever that cursor moves.
 */
import type * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Queue from "effect/Queue"
import type { ReadError } from "../../View.ts"
import type { RowId } from "../../ViewStore.ts"
import { rowKey } from "../views/rows.ts"
import type { Progress } from "./progress.ts"

/** Holds the latest text of a row, or `null` for an absent one, until its consumer takes it. */
export type Watcher = Queue.Queue<string | null, ReadError>

export interface WatchedRow {
  readonly id: RowId
  /** Those who have been given `text`. */
  readonly watchers: Set<Watcher>
  /** Those who wait for their first value, which must come from a read that begins after they have joined. */
  readonly newcomers: Set<Watcher>
  text: string | null
  /** No event above this position is known to concern it. */
  lastEvent: number
}

export interface WatchedRows {
  readonly add: (id: RowId, watcher: Watcher) => WatchedRow
  readonly remove: (row: WatchedRow, watcher: Watcher) => void
  readonly progress: () => Progress
  readonly noteProgress: (progress: Progress) => void
  /** An event concerns this row, which may well have no watcher. */
  readonly noteEvent: (id: RowId, position: number) => void
  /** Each event up to here has been noted. */
  readonly notePosition: (position: number) => void
  /** Any row may have changed, or may yet be changed by an event up to the position that was noted last. */
  readonly unsettleAll: () => void
  /** Waits until rows are due. */
  readonly awaitDue: Effect.Effect<void>
  /** The rows that have been due for longest. The caller reads them next, or makes them due again. */
  readonly takeDue: (limit: number) => Array<WatchedRow>
  readonly makeDue: (row: WatchedRow) => void
}

/** `position` is how far the log has been looked at. */
export const makeWatchedRows = (position: number, progress: Progress): WatchedRows => {
  const rows = new Map<string, WatchedRow>()
  const [unsettled, due] = [new Set<WatchedRow>(), new Set<WatchedRow>()]
  const hasDue = Latch.makeUnsafe()

  const makeDue = (row: WatchedRow): void => {
    due.add(row)
    hasDue.openUnsafe()
  }

  const unsettle = (row: WatchedRow, lastEvent: number): void => {
    row.lastEvent = lastEvent
    unsettled.add(row)
  }

  const unsettleAll = (): void => {
    for (const row of rows.values()) {
      unsettle(row, position)
      makeDue(row)
    }
  }

  const create = (id: RowId): WatchedRow => {
    const row: WatchedRow = { id, watchers: new Set(), newcomers: new Set(), text: null, lastEvent: 0 }
    rows.set(rowKey(id), row)
    // Nobody was looking out for this row, so any event so far may concern it.
    unsettle(row, position)
    return row
  }

  return {
    add: (id, watcher) => {
      const row = rows.get(rowKey(id)) ?? create(id)
      row.newcomers.add(watcher)
      makeDue(row)
      return row
    },
    remove: (row, watcher) => {
      row.watchers.delete(watcher)
      row.newcomers.delete(watcher)
      if (row.watchers.size + row.newcomers.size > 0) return
      rows.delete(rowKey(row.id))
      unsettled.delete(row)
      due.delete(row)
    },
    progress: () => progress,
    noteProgress: (next) => {
      const before = progress
      progress = next
      // A new generation may be behind the one that it replaces. After a failover, so may the same one.
      if (next.generation !== before.generation || next.slowest < before.slowest) return unsettleAll()
      for (const row of unsettled) if (next.reachedBy(row.id) !== before.reachedBy(row.id)) makeDue(row)
    },
    noteEvent: (id, eventPosition) => {
      const row = rows.get(rowKey(id))
      if (row === undefined) return
      unsettle(row, eventPosition)
      if (eventPosition <= progress.reachedBy(id)) makeDue(row)
    },
    notePosition: (next) => {
      position = next
    },
    unsettleAll,
    awaitDue: hasDue.await,
    takeDue: (limit) => {
      const taken: Array<WatchedRow> = []
      for (const row of due) {
        if (taken.length === limit) break
        taken.push(row)
        due.delete(row)
        if (row.lastEvent <= progress.reachedBy(row.id)) unsettled.delete(row)
      }
      if (due.size === 0) hasDue.closeUnsafe()
      return taken
    },
    makeDue
  }
}
