/**
 * The statements that queries send, and commands beside their commits, for a database that has a cheaper way than the shared SQL.
 * Most serve several callers at once. In their rows, `n` is the place of what was asked for in the list.
 */
import type * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import type { StreamId } from "eventfold/Envelope"
import type { Range } from "eventfold/EventStore"
import type { Entry, SubjectId } from "eventfold/KeyStore"
import type { Snapshot } from "eventfold/SnapshotStore"
import type { Condition, ListedRow, Paging, RowId } from "eventfold/ViewStore"
import type { Int, Rows } from "./fragments.ts"

export type EventRow = readonly [
  /** The version or the position, whichever the page is ordered by. */
  place: Int,
  /** Only of an event whose texts were left out. */
  bytes: Int | null,
  payload: string | null,
  metadata: string | null,
  id: string,
  name: string,
  schemaVersion: Int,
  recordedAt: Int,
  occurredAt: Int | null,
  /** In the log, the version. In a shared read, `n`. */
  detail?: Int,
  tenant?: string,
  aggregate?: string,
  streamId?: string | null
]

export interface WantedCommand {
  readonly stream: StreamId
  readonly key: string
}

export type CommandRow = readonly [n: Int, firstVersion: Int, events: Int, fingerprint: string | null]

export interface WantedSnapshot {
  readonly stream: StreamId
  readonly shape: string
  readonly until: number
}

/** Where a failure would spoil the transaction, it comes as a row that has only a `problem`. */
export type SnapshotRow = readonly [n: Int, version: Int, seal: string, state: string, problem?: string | null]

export interface SnapshotSave {
  readonly stream: StreamId
  readonly snapshot: Snapshot
  readonly keep: number
}

export type KeyRow = readonly [n: Int, value: string | null]

export interface WantedRow extends RowId {
  readonly generation: string
}

export type ViewRow = readonly [n: Int, fullKey: string | null, value: string | null, stamp: Int]

export type MeasuredRow = readonly [...ViewRow, bytesIfLarge: Int | null]

/** A page of a query that has one condition at most. */
export interface WantedPage {
  readonly generation: string
  readonly tenant: string
  readonly condition: Condition | undefined
  readonly paging: Paging
  /** A row that is larger than this comes without its texts. */
  readonly maxRowBytes: number
}

export interface Shortcuts {
  /** As many events as each range has versions, in order. It leaves out the texts of an event above `maxBytes`. */
  readonly readStreams?: (
    ranges: ReadonlyArray<Range & { readonly stream: StreamId }>,
    maxBytes: number
  ) => Rows<EventRow>
  readonly findCommands?: (wanted: ReadonlyArray<WantedCommand>) => Rows<CommandRow>
  readonly latestSnapshots?: (wanted: ReadonlyArray<WantedSnapshot>) => Rows<SnapshotRow>
  /** Does what `SnapshotStore.save` does for each, in order. */
  readonly saveSnapshots?: (saves: ReadonlyArray<SnapshotSave>) => Effect.Effect<unknown, SqlError>
  /** It leaves out the subjects that have no entry. */
  readonly getKeys?: (subjects: ReadonlyArray<SubjectId>) => Rows<KeyRow>
  /**
   * Does what `KeyStore.create` does, in the order of the list, and gives the number of entries that it has stored. With
   * `skipsFlush`, its transaction does not wait for the disk.
   */
  readonly createKeys?: (entries: ReadonlyArray<Entry>, skipsFlush: boolean) => Rows<readonly [stored: number]>
  readonly getRows?: (wanted: ReadonlyArray<WantedRow>) => Rows<ViewRow>
  /** It leaves out the texts of a row above `maxBytes`. */
  readonly getOrMeasureRows?: (generation: string, ids: ReadonlyArray<RowId>, maxBytes: number) => Rows<MeasuredRow>
  /** Does what `ViewStore.getIfCurrent` does. */
  readonly getCurrentValues?: (
    generation: string,
    ids: ReadonlyArray<RowId>
  ) => Effect.Effect<ReadonlyArray<string | null> | undefined, SqlError>
  /** Gives each page, or `undefined` if its generation is not current. It may leave out the texts of any large row. */
  readonly listCurrentPages?: (
    wanted: ReadonlyArray<WantedPage>
  ) => Effect.Effect<ReadonlyArray<ReadonlyArray<ListedRow> | undefined>, SqlError>
}
