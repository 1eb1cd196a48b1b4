/** Moves a checkpoint by one batch. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Metric from "effect/Metric"
import { FollowerFailed, type FollowerMismatch, type StorageError, type UnreadableEvent } from "../../Errors.ts"
import type * as Event from "../../Event.ts"
import type { Range } from "../../EventStore.ts"
import { ambiguity } from "../catalog/sources.ts"
import { linkTo } from "../context/metadata.ts"
import * as metrics from "../context/metrics.ts"
import { readBatch } from "../log/pages.ts"
import { traitsOf } from "../model/followerTraits.ts"
import { countOf, dueAfter, withKeySamples } from "../model/partitions.ts"
import { isInline, mismatch, sourcesOf } from "../model/storedDefinition.ts"
import { logOf, settleIfDue } from "./acts.ts"
import { noteStart } from "./attempts.ts"
import { change } from "./checkpoints.ts"
import type { Batch, BatchError, OwnBatch, Run } from "./policy.ts"
import { decoderAt } from "./renames.ts"

/** The log up to `position`, and why the next event cannot be handled, if it cannot. */
interface DuePage {
  readonly envelopes: OwnBatch
  readonly position: number
  readonly unreadable?: UnreadableEvent | FollowerFailed | undefined
}

/** The most links that tracing back ends keep by default. */
const maxLinks = 128

const commit = Effect.fnUntraced(function* <R>(
  run: Run<R>,
  batch: OwnBatch,
  positions: ReadonlyArray<number>,
  position: number
) {
  const { delivery, follower } = run.policy
  const { storage } = run.stores
  if (position === run.checkpoint.position) return

  if (batch.length === 0) {
    run.checkpoint = yield* change(run.stores, run.checkpoint, { position })
  } else {
    if (traitsOf(follower).runsHandlers) yield* noteStart(run)
    yield* Effect.withSpan(delivery.commit(run, batch, position), "eventfold.batch", {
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
  const count = positions.findLastIndex((each) => each <= run.checkpoint.position) + 1
  yield* Metric.update(Metric.withAttributes(metrics.batches, attributes), 1)
  yield* Metric.update(Metric.withAttributes(metrics.handled, attributes), count)
  yield* storage.afterCommit(storage.notify("checkpoints"))
})

/** Every attempt reads its own envelopes, since a failed one may have changed them. */
const read = Effect.fnUntraced(function* <R>(run: Run<R>, until: number) {
  const { ahead, checkpoint, policy, stores } = run
  const decoder = yield* decoderAt(stores, policy.follower, checkpoint)
  const source = { ...stores, events: logOf(run) }
  const readLog = (range: Range) =>
    readBatch<Event.Tagged>(source, decoder, sourcesOf(checkpoint.definition), range, run.size)

  const isAhead = ahead?.range.after === checkpoint.position && ahead.range.until === until
  const page = yield* isAhead ? Fiber.join(ahead.page) : readLog({ after: checkpoint.position, until })
  const range = { after: page.position, until }
  run.ahead =
    run.readsAhead && range.after < until && page.unreadable === undefined
      ? { range, page: yield* Effect.forkChild(readLog(range), { startImmediately: true }) }
      : undefined
  return page
})

/**
 * Leaves out the events of other partitions' keys. If a key cannot be had, the page ends before its event. A view has
 * several keys for an event, so it makes this choice itself, row by row.
 */
const keepDue = <R>(run: Run<R>, page: DuePage): DuePage => {
  const { follower, keyOf } = run.policy
  const isDue = dueAfter(run.checkpoint)
  if (keyOf === undefined || (isDue === undefined && countOf(run.checkpoint) === 1)) return page
  const envelopes: OwnBatch = []
  const keys: Array<readonly [position: number, key: string]> = []
  let end: Omit<DuePage, "envelopes"> = page
  for (const envelope of page.envelopes) {
    const { position } = envelope
    try {
      const key = keyOf(envelope)
      keys.push([position, key])
      if (isDue?.(key, position) ?? true) envelopes.push(envelope)
    } catch (cause) {
      end = { position: position - 1, unreadable: new FollowerFailed({ follower: follower.name, position, cause }) }
      break
    }
  }
  run.checkpoint = withKeySamples(run.checkpoint, keys)
  return { ...end, envelopes }
}

/** An inline follower takes only its foreign events from any aggregate. */
export const refuseAmbiguous = <R>(
  { checkpoint: { definition }, policy: { follower }, stores }: Run<R>,
  batch: Batch
): Effect.Effect<void, FollowerMismatch | StorageError> => {
  const names = isInline(definition) ? (definition.foreign ?? []) : follower.fromAnyAggregate
  return Effect.flatMap(ambiguity(stores.events, names, batch), (problem) =>
    problem === undefined ? Effect.void : Effect.fail(mismatch(follower, "Ambiguous", problem))
  )
}

/** Commits one batch of the events up to `until`. When an event fails, everything before it is committed first. */
export const advance = Effect.fnUntraced(function* <R>(
  run: Run<R>,
  until: number
): Effect.fn.Return<void, BatchError, R> {
  const page = yield* read(run, until)
  if (yield* settleIfDue(run, until)) return yield* advance(run, until)
  const { envelopes, position, unreadable } = keepDue(run, page)
  yield* refuseAmbiguous(run, envelopes)
  const positions = envelopes.map(({ position }) => position)
  const from = run.checkpoint.position
  const outcome = yield* Effect.result(commit(run, envelopes, positions, position))
  if (outcome._tag === "Success") {
    const reached = run.checkpoint.position
    run.size = Math.min(run.stores.settings.batchSize, 2 * (reached < position ? reached - from : run.size))
    if (unreadable !== undefined && reached === position) return yield* unreadable
    return
  }

  const { failure } = outcome
  if (failure._tag !== "FollowerFailed") return yield* failure
  // A batch that is part of a larger transaction cannot be undone by itself.
  const wasRolledBack =
    run.policy.delivery.checkpointMoves === "with the batch" && !(yield* run.stores.storage.inTransaction)
  // The repair of an inline view may fail on an event beyond the batch.
  if (!wasRolledBack || (failure.position ?? 0) > position) return yield* failure
  const distinct = [...new Set(positions)]
  const culprit = failure.position ?? (distinct.length === 1 ? distinct[0] : undefined)
  if (culprit === undefined) {
    // The batch failed as a whole, so its halves are tried in turn until one event is left.
    yield* advanceTo(run, distinct[distinct.length >> 1]! - 1)
    return yield* advanceTo(run, position)
  }
  yield* advanceTo(run, culprit - 1)
  return yield* new FollowerFailed({ follower: failure.follower, position: culprit, cause: failure.cause })
})

export const advanceTo = <R>(run: Run<R>, until: number): Effect.Effect<void, BatchError, R> =>
  Effect.whileLoop({ while: () => run.checkpoint.position < until, body: () => advance(run, until), step: () => {} })
