/**
 * Commits a view's batch in one or two round trips, where the store has `advance`. The rows are read and folded outside
 * any transaction. They are then stored with the checkpoint, unless that or one of them has changed meanwhile.
 */
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import * as Semaphore from "effect/Semaphore"
import type { Checkpoint } from "../../CheckpointStore.ts"
import type { StorageError } from "../../Errors.ts"
import type { Storage } from "../../Storage.ts"
import type * as View from "../../View.ts"
import type { FoldedBatch, IndexedRow, LargeRow, Row, ViewStore } from "../../ViewStore.ts"
import type { Stores } from "../context/stores.ts"
import { cursorsOf, dueAfter } from "../model/partitions.ts"
import { isInline } from "../model/storedDefinition.ts"
import { rowKey, sizeOfRow } from "../views/rows.ts"
import { foldBatch, type WantedRow } from "../views/writes.ts"
import { change, Moved } from "./checkpoints.ts"
import type { Batch, Delivery, OwnBatch, Run } from "./policy.ts"

type Advance = NonNullable<ViewStore["Service"]["advance"]>

/** The rows that are read travel back to the store with those that are written, so this is for small ones. */
const maxBytes = 4 * 1024 * 1024

/** These statements are outside the followers' share of the pool, which is for transactions, so they have a limit of their own. */
const placesOf = memoize((_storage: Storage["Service"]) => Semaphore.makeUnsafe(4))

const inTurn = <A, E>({ storage }: Stores, statement: Effect.Effect<A, E>): Effect.Effect<A, E> =>
  placesOf(storage).withPermit(statement)

/** The rows that were stored with a checkpoint. The next batch often has events for the same ones. */
const storedWith = new WeakMap<Checkpoint, ReadonlyArray<Row>>()

/** Larger rows are kept only if that batch follows at once. */
const maxKeptBytes = 256 * 1024

interface Attempt {
  readonly view: View.Any
  readonly batch: OwnBatch
  /** Whether a row is taken to be absent if its first event in the batch is the first of a stream. */
  readonly expectsNewRows: boolean
}

const isFirstOfStream = ({ version }: Batch[number]): boolean => version === 1

/**
 * Folds a whole batch in memory. It fails with `Moved` if the rows are too large. A row that is kept, or is expected to be
 * absent, is not read. If it is otherwise after all, the store refuses the batch.
 */
const foldAside = Effect.fnUntraced(function* <R>(
  { checkpoint, stores }: Run<R>,
  { batch, expectsNewRows, view }: Attempt
) {
  const before = new Map<string, string | null>()
  const rows: Array<FoldedBatch["rows"][number]> = []
  let bytes = 0

  const noteRead = (row: Row | LargeRow): void => {
    bytes += "bytes" in row ? Infinity : (row.value?.length ?? 0)
    if ("value" in row) before.set(rowKey(row), row.value)
  }
  const getOrMeasure = Effect.fnUntraced(function* (id: string, wanted: ReadonlyArray<WantedRow>, eachAtMost: number) {
    const kept = new Map(storedWith.get(checkpoint)?.map((row) => [rowKey(row), row]))
    const [found, unknown] = [Array<Row | LargeRow>(), Array<WantedRow>()]
    for (const each of wanted) {
      const row = kept.get(rowKey(each))
      if (row !== undefined) found.push(row)
      else if (!expectsNewRows || !isFirstOfStream(batch[each.places[0]!]!)) unknown.push(each)
    }
    const all =
      unknown.length === 0
        ? found
        : found.concat(yield* inTurn(stores, stores.views.getOrMeasure(id, unknown, eachAtMost)))
    all.forEach(noteRead)
    return all
  })
  const put = (_generation: string, folded: ReadonlyArray<IndexedRow>): Effect.Effect<void, Moved> => {
    for (const row of folded) {
      bytes += sizeOfRow(row)
      rows.push(Object.assign(row, { before: before.get(rowKey(row)) ?? null }))
    }
    return bytes > maxBytes ? Effect.fail(new Moved()) : Effect.void
  }

  const views = { get: stores.views.get, getOrMeasure, put }
  const count = yield* foldBatch({ events: stores.events, views }, view, checkpoint, batch, dueAfter(checkpoint))
  return count === batch.length ? { rows, bytes } : yield* new Moved()
})

const commitAside = Effect.fnUntraced(function* <R>(
  run: Run<R>,
  advance: Advance,
  attempt: Attempt,
  position: number
): Effect.fn.Return<Checkpoint, Moved | StorageError> {
  const { checkpoint, stores } = run
  // The rows may have been out of date, so only a transaction can tell whether the fold really fails.
  const { bytes, rows } = yield* Effect.catchTag(foldAside(run, attempt), "FollowerFailed", () =>
    Effect.fail(new Moved())
  )
  // Each view has its own copy of the events. Those of many views would fill the memory while they wait for the store.
  attempt.batch.length = 0
  const compareAndSet = (expected: Checkpoint, next: Checkpoint) =>
    inTurn(stores, advance({ generation: checkpoint.id, rows, expected, next }))
  const checkpoints = { ...stores.checkpoints, compareAndSet }
  const moved = yield* change({ ...stores, checkpoints }, checkpoint, { position })
  if (bytes <= maxKeptBytes || run.ahead !== undefined) storedWith.set(moved, rows)
  return moved
})

const hasOneCursor = ({ split }: Checkpoint): boolean => split === undefined || cursorsOf(split).length === 1

/** After a batch that could not be committed this way, the run starts again, and so many batches take a transaction. */
const carefulBatches = 16

/** `careful` is the delivery that uses a transaction. */
export const optimistically = <R>(view: View.Any, careful: Delivery<R>): Delivery<R> => {
  let carefulLeft = 0
  /** In most views a stream's first event begins a row. That is expected until it has once been wrong. */
  let streamsBeginRows = true
  const commit: Delivery<R>["commit"] = Effect.fnUntraced(function* (run, batch, position) {
    const { storage, views } = run.stores
    const isSuited = carefulLeft === 0 && hasOneCursor(run.checkpoint) && !isInline(run.checkpoint.definition)
    if (views.advance === undefined || !isSuited || (yield* storage.inTransaction)) {
      yield* careful.commit(run, batch, position)
      carefulLeft = Math.max(0, carefulLeft - 1)
      return
    }
    const expectsNewRows = streamsBeginRows && batch.some(isFirstOfStream)
    const learn = Effect.sync(() => (expectsNewRows ? (streamsBeginRows = false) : (carefulLeft = carefulBatches)))
    run.checkpoint = yield* commitAside(run, views.advance, { view, batch, expectsNewRows }, position).pipe(
      Effect.tapError(() => learn)
    )
  })
  return { ...careful, commit }
}
