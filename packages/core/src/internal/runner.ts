/** Drives a follower along the log, a batch at a time. */
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as Option from "effect/Option"
import type { Checkpoint } from "../CheckpointStore.ts"
import type * as Follower from "../Follower.ts"
import { Lock } from "../Lock.ts"
import type * as Projection from "../Projection.ts"
import type { Progress } from "../Projector.ts"
import { noteFailure, noteProgress, noteStart } from "./attempts.ts"
import { advance, type Cursor, refuseAmbiguous } from "./batches.ts"
import { identify } from "./catalog/editions.ts"
import { change, isMoved, opener } from "./checkpoints.ts"
import { isReadModel } from "./definition.ts"
import { promote } from "./generations.ts"
import { reset } from "./handlers.ts"
import { ownerName, withLease } from "./lease.ts"
import * as metrics from "./metrics.ts"
import { whileRunByHand } from "./presence.ts"
import { holds, isRewound, tiedTo } from "./rewinds.ts"
import type { Stores } from "./stores.ts"
import { quietly } from "./wake.ts"

export type OnProgress = (progress: Progress) => Effect.Effect<void>

export const silent: OnProgress = () => Effect.void

export type Run<R> = Effect.Effect<Progress, Follower.RunError, R>

/** The rewind has been committed already, so a crash here cannot leave an emptied read model behind a checkpoint. */
const startOver = Effect.fnUntraced(function* <R>(cursor: Cursor<R>, projection: Projection.Any<unknown, R>) {
  const { settings, storage } = cursor.stores
  const body = Effect.tap(change(cursor.stores, cursor.checkpoint, { role: "live" }), reset(projection))
  cursor.checkpoint = yield* storage.transaction(body, { abandonAfter: settings.leaseDuration })
  yield* storage.notify("checkpoints")
})

/** One batch towards `head`. A generation that arrives there goes live. */
const stepFrom = Effect.fnUntraced(
  function* <R>(cursor: Cursor<R>, head: number) {
    const { follower } = cursor
    yield* refuseAmbiguous(cursor, [])
    if (follower.kind === "projection" && cursor.checkpoint.role === "building") yield* startOver(cursor, follower)
    if (cursor.checkpoint.position < head) yield* advance(cursor, head)
    else if (cursor.checkpoint.error !== null) yield* noteProgress(cursor)
    const { position, role } = cursor.checkpoint
    if (position >= head && role === "building" && follower.kind === "view") yield* promote(cursor, follower)
    yield* Metric.update(Metric.withAttributes(metrics.lag, { follower: follower.name }), Math.max(0, head - position))
  },
  (effect, cursor) => Effect.tapError(effect, (error) => (isMoved(error) ? Effect.void : noteFailure(cursor, error)))
)

/**
 * Steps up to the present head. The checkpoint comes from `find`, at the start and whenever someone else has moved it;
 * when that finds none, the work is over. If the database goes back in time, it starts again with the new head.
 */
export const drive = Effect.fnUntraced(function* <R>(
  stores: Stores,
  follower: Follower.Any<R>,
  find: Effect.Effect<Checkpoint | undefined, Follower.RunError, R>,
  onProgress: OnProgress,
  maxSteps = Infinity
): Effect.fn.Return<Progress, Follower.RunError, R> {
  // The head comes first. If its mark still holds when a batch commits, so does all that was found after it.
  let mark = yield* quietly(stores.events.markedHead)
  while (true) {
    const head = mark.position
    const checkpoint = yield* quietly(find)
    if (checkpoint === undefined) return { position: head, head }

    const cursor: Cursor<R> = {
      stores: tiedTo(stores, mark),
      follower: yield* identify(stores, follower),
      checkpoint,
      size: stores.settings.batchSize,
      readsAhead: maxSteps > 1,
      ahead: undefined
    }
    if (follower.kind !== "view" && checkpoint.position < head) yield* noteStart(cursor)
    let step = yield* Effect.result(stepFrom(cursor, head))
    for (; step._tag === "Success"; step = yield* Effect.result(stepFrom(cursor, head))) {
      const progress = { position: cursor.checkpoint.position, head: Math.max(head, cursor.checkpoint.position) }
      yield* onProgress(progress)
      if (--maxSteps === 0 || progress.position >= head) return progress
    }

    const { failure } = step
    if (!isMoved(failure) && !isRewound(failure)) return yield* Effect.fail(failure)
    if (!(yield* holds(stores.events, mark))) mark = yield* stores.events.markedHead
    // One connection has led to a server that lags. Whoever runs the follower backs off.
    else if (!isMoved(failure)) return yield* failure
  }
})

export const catchUp = <R>(stores: Stores, follower: Follower.Any<R>, onProgress: OnProgress): Run<R> =>
  drive(stores, follower, opener(stores, follower), onProgress)

/**
 * A run by hand. Nothing keeps two runs of a subscriber or a relay from both acting on an event, so they take the lease;
 * if a worker has it, they wait for that worker to reach the head.
 */
export const byHand = Effect.fnUntraced(function* <R>(
  stores: Stores,
  follower: Follower.Any<R>,
  onProgress: OnProgress,
  maxSteps?: number
) {
  const open = opener(stores, follower)
  const run = drive(stores, follower, open, onProgress, maxSteps)
  if (isReadModel(follower)) return yield* whileRunByHand(stores, follower, run)
  const holder = { lock: yield* Lock, owner: ownerName("by-hand") }
  const head = yield* stores.events.head
  const standBy = Effect.flatMap(open, ({ position }) =>
    position >= head || maxSteps !== undefined
      ? Effect.fail({ _tag: "Overtaken", position, head: Math.max(head, position) } as const)
      : Effect.void
  )
  return yield* withLease(stores, holder, follower, standBy, run).pipe(
    Effect.repeat({ until: Option.isSome }),
    Effect.map((done) => Option.getOrThrow(done)),
    Effect.catchTag("Overtaken", ({ head, position }) => Effect.succeed<Progress>({ position, head }))
  )
})
