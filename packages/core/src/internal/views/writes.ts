/** Folds events into a view's stored rows. It holds one row's value at a time, and a bounded amount of text. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import * as Bytes from "../../Bytes.ts"
import type { Generation } from "../../CheckpointStore.ts"
import { describeStream, type Envelope, type Positioned, type StreamId } from "../../Envelope.ts"
import { FollowerFailed, type StorageError, type UnreadableEvent } from "../../Errors.ts"
import type * as Event from "../../Event.ts"
import { readAll, type StoredEvent } from "../../EventStore.ts"
import type * as View from "../../View.ts"
import type { IndexedRow, Row, RowId } from "../../ViewStore.ts"
import { cachedContents, type Contents } from "../catalog/contents.ts"
import type { Stores } from "../context/stores.ts"
import { decodeWanted } from "../log/decode.ts"
import { limits } from "../model/limits.ts"
import { isInline, mismatch } from "../model/storedDefinition.ts"
import { storedKey } from "../model/storedKey.ts"
import { entriesOf, failed, finishFolding, foldEvent, invalid, sizeOfRow, startFolding } from "./rows.ts"

type Batch = ReadonlyArray<Positioned<Event.Tagged>>

/** The size of the rows that are read, or written, together once they are too large to go all at once. */
const partBytes = 8 * 1024 * 1024

/** The size of the rows after which a batch ends as soon as it can, so that its transaction stays short. */
const batchBytes = 128 * 1024 * 1024

/** A row that a batch has events for. */
interface Target extends RowId {
  /** At first the fold's own key. `loadTargets` puts the stored key in its place. */
  key: string
  fullKey: string | null
  /** The places of its events in the batch. */
  readonly places: Array<number>
  stored: Row | undefined
  /** The size of the stored row, if that is large and has yet to be read. Otherwise 0. */
  unreadBytes: number
}

/** By tenant, and then by key. */
type Targets = Map<string, Map<string, Target>>

const addTo = (targets: Targets, target: Target): Target => {
  if (!targets.has(target.tenant)) targets.set(target.tenant, new Map())
  targets.get(target.tenant)!.set(target.key, target)
  return target
}

const hasIndexes = (view: View.Any): boolean => Object.keys(view.indexes).length > 0

/** Runs code that may throw, as the application's functions and those of `viewRows` do. */
const attempt = <A>(view: View.Any, work: () => A): Effect.Effect<A, FollowerFailed> =>
  Effect.try({ try: work, catch: (error) => (error instanceof FollowerFailed ? error : failed(view, error)) })

/** The row of an event. An inline view's has to be that of the event's own stream. */
const rowOf = (view: View.Any, { definition }: Generation, envelope: Envelope<Event.Tagged>): RowId | undefined => {
  const row = view.rowOf(envelope)
  const { aggregate, id } = envelope.stream
  if (row === undefined || !isInline(definition)) return row
  if (!definition.inline.includes(aggregate)) return undefined
  if (row.key !== id) throw invalid(view, "it is inline, so its key must be stream.id")
  return row
}

/**
 * In a view with tenancy, nobody could read a row that is made from an event of no tenant. Such events are passed only
 * for an aggregate whose tenancy has changed, where they are history that an operator has let go.
 */
const refuseUnreadableRows = Effect.fnUntraced(function* ({ events }: Stores, view: View.Any, envelopes: Batch) {
  const strays = view.tenancy === true ? envelopes.filter(({ stream }) => stream.tenant === "") : []
  if (strays.length === 0) return
  const isExcused = (contents: Contents, { stream }: Envelope<unknown>): boolean =>
    contents.get(stream.aggregate)?.tenancy === "both"
  const contents = yield* cachedContents(events, (known) => strays.every((stray) => isExcused(known, stray)))
  const stray = strays.find((each) => !isExcused(contents, each))
  if (stray === undefined) return
  const problem = `it has tenancy: true, so no tenant could read what it makes of aggregate "${stray.stream.aggregate}", which has no tenants. Fold those events in a view with tenancy: "shared"`
  return yield* failed(view, invalid(view, problem), stray.position)
})

/** The rows of a batch, in the order of their first events. */
const groupByRow = (view: View.Any, generation: Generation, batch: Batch, byId: Targets): Array<Target> => {
  const targets: Array<Target> = []
  let place = 0
  try {
    for (; place < batch.length; place++) {
      const row = rowOf(view, generation, batch[place]!)
      if (row === undefined) continue
      const { key, tenant } = row
      const known = byId.get(tenant)?.get(key)
      if (known !== undefined) known.places.push(place)
      else targets.push(addTo(byId, { tenant, key, fullKey: null, places: [place], stored: undefined, unreadBytes: 0 }))
    }
  } catch (error) {
    throw failed(view, error, batch[place]!.position)
  }
  return targets
}

/** Finds the rows of a batch, and reads in one statement all of them that are small. */
const loadTargets = Effect.fnUntraced(function* (
  { views }: Stores,
  view: View.Any,
  generation: Generation,
  batch: Batch
) {
  const byId: Targets = new Map()
  const targets = yield* attempt(view, () => groupByRow(view, generation, batch, byId))
  const keys = yield* Effect.forEach(targets, ({ key }) => storedKey(key))
  targets.forEach((target, index) => {
    if (target.key === keys[index]) return
    target.fullKey = JSON.stringify(target.key)
    target.key = keys[index]!
    addTo(byId, target)
  })

  const targetOf = ({ key, tenant }: RowId): Target => byId.get(tenant)!.get(key)!
  const share = Math.floor(limits.viewPageBytes / Math.max(1, targets.length))
  for (const found of yield* views.getOrMeasure(generation.id, targets, share)) {
    if ("bytes" in found) targetOf(found).unreadBytes = found.bytes
    else targetOf(found).stored = found
  }
  return { targets, targetOf }
})

/** Folds into a row those of its events that come before the place `end`. Gives nothing if it has them all already. */
const foldTarget = (view: View.Any, { places, stored }: Target, batch: Batch, end: number) => {
  // An append may have written the first of them into an inline row.
  const storedVersion = stored?.streamVersion ?? 0
  const folding = startFolding(view, stored)
  let lastPlace: number | undefined
  for (const place of places) {
    if (place >= end || batch[place]!.version <= storedVersion) continue
    foldEvent(view, folding, batch[place]!)
    lastPlace = place
  }
  return lastPlace === undefined ? undefined : { lastPlace, encoded: finishFolding(view, folding) }
}

/**
 * Folds the start of a batch, or all of it, and gives the number of events that it has folded. It goes row by row, so if
 * several events fail, it may not be the first that is reported. Small rows take one read and one write.
 */
export const foldBatch = Effect.fnUntraced(function* (
  stores: Stores,
  view: View.Any,
  generation: Generation,
  batch: Batch
): Effect.fn.Return<number, FollowerFailed | StorageError> {
  yield* refuseUnreadableRows(stores, view, batch)
  const { targetOf, targets } = yield* loadTargets(stores, view, generation, batch)
  const [keepsVersions, isIndexed] = [isInline(generation.definition), hasIndexes(view)]
  const unreadBytes = (target: Target): number => target.unreadBytes

  const firstLeftOut = targets[Bytes.take(targets, batchBytes, unreadBytes).length]
  let end = firstLeftOut?.places[0] ?? batch.length
  /** The batch cannot end before this place, since some row has the event before it. */
  let earliestEnd = 0
  let waiting: Array<IndexedRow> = []
  let [waitingBytes, writtenBytes] = [0, 0]

  for (const part of Bytes.split(targets, partBytes, unreadBytes)) {
    const unread = part.filter(({ places, unreadBytes }) => unreadBytes > 0 && places[0]! < end)
    if (unread.length > 0)
      for (const row of yield* stores.views.get({ generation: generation.id }, unread)) targetOf(row).stored = row

    for (const target of part) {
      if (target.places[0]! >= end) break
      const folded = yield* attempt(view, () => foldTarget(view, target, batch, end))
      target.stored = undefined
      if (folded === undefined) continue
      const { encoded, lastPlace } = folded
      const row: IndexedRow = {
        tenant: target.tenant,
        key: target.key,
        fullKey: target.fullKey,
        value: encoded?.text ?? null,
        streamVersion: keepsVersions ? batch[lastPlace]!.version : 0,
        entries: isIndexed ? yield* entriesOf(view, encoded) : undefined
      }
      earliestEnd = Math.max(earliestEnd, lastPlace + 1)
      waiting.push(row)
      waitingBytes += sizeOfRow(row)
      if (waitingBytes < partBytes) continue

      yield* stores.views.put(generation.id, waiting)
      writtenBytes += waitingBytes
      waiting = []
      waitingBytes = 0
      if (writtenBytes >= batchBytes) end = earliestEnd
    }
  }
  if (waiting.length > 0) yield* stores.views.put(generation.id, waiting)
  return end
})

/**
 * Brings a stream's row in an inline view up to version `until`. `fresh` are the last events of that range, which this
 * transaction has just appended; any others that the row lacks are read from the stream.
 */
export const foldStream = Effect.fnUntraced(function* (
  stores: Stores,
  view: View.Any,
  generation: Generation,
  stream: StreamId,
  until: number,
  fresh: ReadonlyArray<StoredEvent>
): Effect.fn.Return<void, FollowerFailed | UnreadableEvent | StorageError> {
  const id = { tenant: stream.tenant, key: yield* storedKey(stream.id) }
  // Until a stream's first events are committed, nobody else can fold them.
  const isNew = until === fresh.length
  const [stored] = isNew ? [] : yield* stores.views.get({ generation: generation.id }, [id])
  const gap = { after: stored?.streamVersion ?? 0, until: until - fresh.length }
  if (fresh.length > 0 && gap.after > gap.until) {
    const problem = `its row of ${describeStream(stream)} has events that the stream has since lost. Put them back, or rebuild it`
    return yield* failed(view, mismatch(view, "Rewound", problem))
  }
  if (gap.after >= until) return

  const folding = yield* attempt(view, () => startFolding(view, stored))
  const fold = (events: ReadonlyArray<StoredEvent>) =>
    Effect.flatMap(decodeWanted(view.decoder, events), (envelopes) =>
      attempt(view, () => {
        for (const envelope of envelopes) if (rowOf(view, generation, envelope)) foldEvent(view, folding, envelope)
      })
    )
  if (gap.after < gap.until) yield* Stream.runForEachArray(readAll(stores.events, stream, gap), fold)
  yield* fold(fresh)

  const encoded = yield* attempt(view, () => finishFolding(view, folding))
  const row: IndexedRow = {
    ...id,
    fullKey: id.key === stream.id ? null : JSON.stringify(stream.id),
    value: encoded?.text ?? null,
    streamVersion: until,
    entries: hasIndexes(view) ? yield* entriesOf(view, encoded) : undefined,
    isNew
  }
  yield* stores.views.put(generation.id, [row])
})
