/** Moves a checkpoint by one batch. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Metric from "effect/Metric"
import type { Checkpoint } from "../CheckpointStore.ts"
import type { Positioned } from "../Envelope.ts"
import { FollowerFailed, type FollowerMismatch, type StorageError, type UnreadableEvent } from "../Errors.ts"
import type * as Event from "../Event.ts"
import type { Range } from "../EventStore.ts"
import type * as Follower from "../Follower.ts"
import type { Relay } from "../Relay.ts"
import type { Subscriber } from "../Subscriber.ts"
import { watchAttempts } from "./attempts.ts"
import { ambiguity } from "./catalog/sources.ts"
import { change, Moved } from "./checkpoints.ts"
import { isReadModel, mismatch } from "./definition.ts"
import { handleBatch } from "./handlers.ts"
import { type Decoded, readBatch } from "./history.ts"
import { linkTo } from "./metadata.ts"
import * as metrics from "./metrics.ts"
import { publish } from "./relays.ts"
import type { Stores } from "./stores.ts"
import { deliver } from "./subscribers.ts"
import { foldBatch } from "./viewWrites.ts"

type Page = Decoded<Event.Tagged>
type Batch = ReadonlyArray<Positioned<Event.Tagged>>

export type BatchError = FollowerFailed | FollowerMismatch | UnreadableEvent | StorageError | Moved

/** A follower at its checkpoint, which each committed batch replaces. */
export interface Cursor<R> {
  readonly stores: Stores
  readonly follower: Follower.Any<R>
  checkpoint: Checkpoint
  /** The positions to read next. Slow handlers get through few in one turn, and the rest would be read in vain. */
  size: number
  /** Whether to read the next page while this one is handled. */
  readonly readsAhead: boolean
  ahead: { readonly range: Range; readonly page: Fiber.Fiber<Page, StorageError> } | undefined
}

/** The most links that tracing back ends keep by default. */
const maxLinks = 128

/**
 * Handles a batch that reaches up to `position`, or the start of it. The checkpoint moves first: that locks it, and
 * keeps a worker with a stale one from running any handler.
 */
const handleAndMove = Effect.fnUntraced(function* <R>(
  { checkpoint, stores }: Cursor<R>,
  follower: Follower.ReadModel<R>,
  batch: Batch,
  position: number
) {
  const moved = yield* change(stores, checkpoint, { position })
  const handled = yield* follower.kind === "view"
    ? foldBatch(stores, follower, checkpoint, batch)
    : handleBatch(follower, batch, stores.settings.handlerTimeout)
  const rest = batch[handled]
  return rest === undefined ? moved : yield* change(stores, moved, { position: rest.position - 1 })
})

/** Inline writers wait for the rows that a batch has locked, so there it backs off rather than wait for one of theirs. */
const inTransaction = <A, R>({ checkpoint, follower, stores }: Cursor<R>, body: Effect.Effect<A, BatchError, R>) => {
  const sharesRows = checkpoint.role === "live" && checkpoint.definition.inline.length > 0
  const options = {
    abandonAfter: stores.settings.leaseDuration,
    lockTimeout: sharesRows ? Duration.millis(20) : undefined
  }
  return Effect.catchTag(
    stores.storage.transaction(body, options),
    "StorageError",
    (error): Effect.Effect<never, BatchError> => {
      if (sharesRows && error.reason === "Busy") return Effect.delay(Effect.fail(new Moved()), "250 millis")
      // A projection's own statements can make the commit fail, as a deferred constraint does.
      const isOwn = follower.kind === "projection" && error.reason === "Failed"
      return Effect.fail(isOwn ? new FollowerFailed({ follower: follower.name, cause: error }) : error)
    }
  )
}

/**
 * Effects on the world cannot be rolled back, so for them the checkpoint moves last, past whatever is done by the time
 * the work ends, fails or is interrupted.
 */
const deliverAndMove = <R>(cursor: Cursor<R>, follower: Subscriber<R> | Relay<R>, batch: Batch, position: number) => {
  const { stores } = cursor
  let done = 0
  const onDone = (count: number): void => void (done = count)
  // The batch came from this follower's own decoder, and whoever runs a relay provides its publisher.
  const work =
    follower.kind === "subscriber"
      ? Effect.flatMap(watchAttempts(cursor), (attempts) => deliver(stores, follower, batch as never, onDone, attempts))
      : publish(stores, follower, batch as never, onDone)
  return Effect.onExit(work as Effect.Effect<void, BatchError, R>, () =>
    done === 0
      ? Effect.void
      : Effect.map(
          change(stores, cursor.checkpoint, { position: (batch[done]?.position ?? position + 1) - 1 }),
          (moved) => void (cursor.checkpoint = moved)
        )
  )
}

const commit = Effect.fnUntraced(function* <R>(cursor: Cursor<R>, batch: Batch, position: number) {
  const { follower, stores } = cursor
  const { storage } = stores
  if (position === cursor.checkpoint.position) return

  const keep = Effect.map((moved: Checkpoint) => void (cursor.checkpoint = moved))
  if (batch.length === 0) {
    yield* keep(change(stores, cursor.checkpoint, { position }))
  } else {
    const work: Effect.Effect<void, BatchError, R> = isReadModel(follower)
      ? keep(inTransaction(cursor, handleAndMove(cursor, follower, batch, position)))
      : deliverAndMove(cursor, follower, batch, position)
    yield* Effect.withSpan(work, "eventfold.batch", {
      attributes: {
        "eventfold.follower": follower.name,
        "eventfold.events": batch.length,
        "eventfold.position": position
      },
      // Whoever runs a follower by hand has no part in its events.
      root: true,
      links: batch.slice(0, maxLinks).flatMap(({ metadata }) => linkTo(metadata)),
      captureStackTrace: false
    })
  }
  const attributes = { follower: follower.name }
  const count = batch.findLastIndex((envelope) => envelope.position <= cursor.checkpoint.position) + 1
  yield* Metric.update(Metric.withAttributes(metrics.batches, attributes), 1)
  yield* Metric.update(Metric.withAttributes(metrics.handled, attributes), count)
  yield* storage.afterCommit(storage.notify("checkpoints"))
})

/** Every attempt reads its own envelopes, since a failed one may have changed them. */
const read = Effect.fnUntraced(function* <R>(cursor: Cursor<R>, until: number) {
  const { ahead, checkpoint, follower, stores } = cursor
  const { inline } = checkpoint.definition
  const aggregates = inline.length > 0 ? inline : follower.aggregateNames
  const readLog = (range: Range) =>
    readBatch<Event.Tagged>(stores.events, follower.decoder, aggregates, range, cursor.size)

  const isAhead = ahead?.range.after === checkpoint.position && ahead.range.until === until
  const page = yield* isAhead ? Fiber.join(ahead.page) : readLog({ after: checkpoint.position, until })
  const range = { after: page.position, until }
  cursor.ahead =
    cursor.readsAhead && range.after < until && page.unreadable === undefined
      ? { range, page: yield* Effect.forkChild(readLog(range), { startImmediately: true }) }
      : undefined
  return page
})

/** An inline follower needs no such check, since it reads only the aggregates that it is inline for. */
export const refuseAmbiguous = <R>(
  { checkpoint, follower, stores }: Cursor<R>,
  batch: Batch
): Effect.Effect<void, FollowerMismatch | StorageError> =>
  checkpoint.definition.inline.length > 0
    ? Effect.void
    : Effect.flatMap(ambiguity(stores.events, follower.fromAnyAggregate, batch), (problem) =>
        problem === undefined ? Effect.void : Effect.fail(mismatch(follower, "Ambiguous", problem))
      )

/** Commits one batch of the events up to `until`. When an event fails, everything before it is committed first. */
export const advance = Effect.fnUntraced(function* <R>(
  cursor: Cursor<R>,
  until: number
): Effect.fn.Return<void, BatchError, R> {
  const { envelopes, position, unreadable } = yield* read(cursor, until)
  yield* refuseAmbiguous(cursor, envelopes)
  const positions = envelopes.map(({ position }) => position)
  const from = cursor.checkpoint.position
  const outcome = yield* Effect.result(commit(cursor, envelopes, position))
  if (outcome._tag === "Success") {
    const reached = cursor.checkpoint.position
    cursor.size = Math.min(cursor.stores.settings.batchSize, 2 * (reached < position ? reached - from : cursor.size))
    if (unreadable !== undefined && reached === position) return yield* unreadable
    return
  }

  const { failure } = outcome
  if (!isReadModel(cursor.follower)) return yield* failure
  // A batch that is part of a larger transaction cannot be undone by itself.
  if (failure._tag !== "FollowerFailed" || (yield* cursor.stores.storage.inTransaction)) return yield* failure
  const culprit = failure.position ?? (positions.length === 1 ? positions[0] : undefined)
  if (culprit === undefined) {
    // The batch failed as a whole, so its halves are tried in turn until one event is left.
    yield* advanceTo(cursor, positions[positions.length >> 1]! - 1)
    return yield* advanceTo(cursor, position)
  }
  yield* advanceTo(cursor, culprit - 1)
  return yield* new FollowerFailed({ follower: failure.follower, position: culprit, cause: failure.cause })
})

export const advanceTo = <R>(cursor: Cursor<R>, until: number): Effect.Effect<void, BatchError, R> =>
  Effect.whileLoop({
    while: () => cursor.checkpoint.position < until,
    body: () => advance(cursor, until),
    step: () => {}
  })
