/**
 * The one way to write events. A commit is stored whole if every version in it still holds, and otherwise not at all.
 * Applications use `Repository` and `Boundary`; a storage implements `EventStore.commit`.
 */
import type { Generation } from "./CheckpointStore.ts"
import { type StreamId, streamKey } from "./Envelope.ts"
import { DuplicateEventId, type VersionConflict } from "./Errors.ts"
import type { NewEvent, StoredEvent } from "./EventStore.ts"
import type { SubjectId } from "./KeyStore.ts"
import type { RowId } from "./ViewStore.ts"

/** Holds while the stream ends at this version. */
export interface StreamVersion {
  readonly stream: StreamId
  readonly expectedVersion: number
  /** If the event at that version has another id than this, as after a restore, it does not hold. */
  readonly follows?: string | undefined
  /** Nor does it if that event was recorded at another time, since a lost event's id may have been stored again. */
  readonly followsRecordedAt?: number | undefined
}

/** One command's events for one stream. */
export interface Append extends StreamVersion {
  /** At least one. */
  readonly events: ReadonlyArray<NewEvent>
  /** JSON text on one line. */
  readonly metadata: string
  readonly recordedAt: number
  /** The command's idempotency key. If the stream has committed it before, that is a `VersionConflict`. */
  readonly command?: { readonly key: string; readonly fingerprint: string | null } | undefined
}

/** Holds while the row has this stamp. A row that is not stored has the stamp 0. */
export interface RowVersion extends RowId {
  readonly generation: string
  readonly expectedStamp: number
}

/** A new value for a row of an inline view. */
export interface RowWrite extends RowVersion {
  /** A whole number below 2^53 that no other content of the row ever has. The stamp 0 deletes the row. */
  readonly stamp: number
  readonly fullKey: string | null
  readonly value: string | null
  /** The indexes in which the row's stored entries are deleted. */
  readonly clearedIndexes: ReadonlyArray<string>
  /** Distinct entries to add after that. The row has no stored entry left in their indexes. */
  readonly entries: ReadonlyArray<readonly [index: string, value: string]>
}

/** Holds until `EventStore.raiseEpochs` is called for the aggregate. */
export interface Epoch {
  readonly aggregate: string
  readonly epoch: number
}

/**
 * A key that has encrypted some of a commit's values. It holds while the subject's entry in the storage's own `KeyStore`
 * begins with `start`, which is no secret. So a replica that never got the key does not take the events. The entry that
 * describes the store itself can be checked in the same way.
 */
export interface KeyVersion {
  readonly subject: SubjectId
  readonly start: string
}

/**
 * An append that does not write an inline follower leaves a mark for it. Marks are stored as the rows of this
 * generation, which no checkpoint has.
 */
export const marksOf = (generation: string): string => `${generation} marks`

/** The tenant of a mark which says that the follower has to be rebuilt. The other marks have the tenant `""`. */
export const lostTenant = "lost"

/** What a commit assumes of a live generation of an inline follower. */
export interface FollowerState {
  readonly name: string
  readonly generation: string
  /**
   * - `"current"` holds while the generation has no marks.
   * - `"lost"` holds while it has a mark of `lostTenant`.
   * - `"behind"` always holds. The commit adds a mark.
   *
   * Outside transactions, a commit that says `"behind"` does not run at the same time as another that says `"behind"` or
   * `"current"` of the same `name`. So whichever comes second in the log has seen the first.
   */
  readonly state: "current" | "behind" | "lost"
}

/** Appends, writes of inline rows, and the versions of what was only read. */
export interface Commit {
  /**
   * Their events have distinct ids. Several appends to one stream are in order, have distinct idempotency keys, and
   * each follows the one before.
   */
  readonly appends: ReadonlyArray<Append>
  /** Distinct streams that it does not append to. */
  readonly streamsRead: ReadonlyArray<StreamVersion>
  /** Distinct rows. */
  readonly rows: ReadonlyArray<RowWrite>
  /** Distinct rows that it does not write. */
  readonly rowsRead: ReadonlyArray<RowVersion>
  readonly epochs: ReadonlyArray<Epoch>
  readonly followers: ReadonlyArray<FollowerState>
  /** Empty unless the `KeyStore` says `isCheckedByCommits`. They need no lock, since an erasure raises the epochs. */
  readonly keys: ReadonlyArray<KeyVersion>
  /**
   * True if it writes nothing, and only asks whether its versions hold at one moment. It then locks nothing. Any other
   * commit keeps others from changing its streams, rows and epochs, also those that it only read, until its transaction
   * ends. Of two commits that share a stream or a row, the one that saw the other's write comes later in the log.
   */
  readonly onlyChecks: boolean
}

/** A commit that has no parts yet. */
export const empty: Commit = {
  appends: [],
  streamsRead: [],
  rows: [],
  rowsRead: [],
  epochs: [],
  followers: [],
  keys: [],
  onlyChecks: false
}

/**
 * What became of a commit, unless a stream's version or an event's id failed it. Only `"committed"` has written
 * anything. Where several reasons apply, ids come first, then streams, then this list's order.
 */
export type Outcome =
  | "committed"
  /** All its events were stored before, with the same ids at the same versions. */
  | "repeated"
  /** One of its `epochs`, `followers` or `keys` does not hold. */
  | "epoch changed"
  | "row changed"
  /** It was told not to wait, and another transaction has kept one of its parts for some 25 ms. */
  | "blocked"

/** All that a store can say of a commit. A `VersionConflict` means that its stream is known to have moved. */
export type Answer = Outcome | VersionConflict | DuplicateEventId

/** A live generation of an inline follower. */
export interface InlineGeneration extends Generation {
  /** The number of its marks, counted up to `manyMarks`. */
  readonly marks: number
  /** Whether one of them is of `lostTenant`. */
  readonly isLost: boolean
}

/** A view with this many marks is not in use, so it is given up as lost and gets no more of them. */
export const manyMarks = 10_000

/** What a writer has to know before it commits to an aggregate. */
export interface Surroundings extends Epoch {
  /** Those of every aggregate, read no earlier than the epoch. */
  readonly followers: ReadonlyArray<InlineGeneration>
}

/** Tells a row apart from every other row of every view. It has one NUL more than a `streamKey`, so it never equals one. */
export const rowKey = (generation: string, { key, tenant }: RowId): string => `\0${generation}\0${tenant}\0${key}`

/** For stores: the version at which each of a commit's streams has to end. A stream's later appends follow its first. */
export const streamVersionsOf = ({ appends, streamsRead }: Commit): ReadonlyArray<StreamVersion> => {
  if (appends.length < 2) return streamsRead.length === 0 ? appends : [...appends, ...streamsRead]
  const byStream = Map.groupBy(appends, ({ stream }) => streamKey(stream))
  return [...Array.from(byStream.values(), ([first]) => first!), ...streamsRead]
}

/** For stores: what it means that some of a commit's event ids are taken, given the stored events that have them. */
export const explainTakenIds = (
  { appends }: Commit,
  taken: ReadonlyArray<Pick<StoredEvent, "id" | "stream" | "version">>
): "repeated" | DuplicateEventId => {
  const wanted = new Map(
    appends.flatMap(({ events, expectedVersion, stream }) =>
      events.map(({ id }, index) => [`${stream.tenant}\0${id}`, { stream, version: expectedVersion + index + 1 }])
    )
  )
  const placeOf = ({ id, stream }: (typeof taken)[number]) => wanted.get(`${stream.tenant}\0${id}`)!
  const misplaced = taken.find(
    (old) => streamKey(old.stream) !== streamKey(placeOf(old).stream) || old.version !== placeOf(old).version
  )
  if (misplaced === undefined && taken.length === wanted.size) return "repeated"
  const culprit = misplaced ?? taken[0]!
  return new DuplicateEventId({ stream: placeOf(culprit).stream, id: culprit.id })
}

/** The events of an append, as reads give them once it is stored. */
export const storedEventsOf = ({
  events,
  expectedVersion,
  metadata,
  recordedAt,
  stream
}: Append): Array<StoredEvent> => {
  const ownStream = { ...stream }
  return events.map(({ id, name, occurredAt, payload, schemaVersion }, index) => ({
    id,
    name,
    schemaVersion,
    payload,
    occurredAt,
    stream: ownStream,
    version: expectedVersion + index + 1,
    metadata,
    recordedAt
  }))
}
