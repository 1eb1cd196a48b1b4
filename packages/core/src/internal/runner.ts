/** Drives a follower along the log, a batch at a time. */
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import type { Checkpoint } from "../CheckpointStore.ts"
import type * as Follower from "../Follower.ts"
import type * as Projection from "../Projection.ts"
import type { Progress } from "../Projector.ts"
import { advance, type Cursor, recordError } from "./batches.ts"
import { change, isMoved, open } from "./checkpoints.ts"
import { promote } from "./generations.ts"
import { reset } from "./handlers.ts"
import * as metrics from "./metrics.ts"
import type { Stores } from "./stores.ts"
import { quietly } from "./wake.ts"

export type Report = (progress: Progress) => Effect.Effect<void>

export const silent: Report = () => Effect.void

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
    if (follower.kind === "projection" && cursor.checkpoint.role === "building") yield* startOver(cursor, follower)
    if (cursor.checkpoint.position < head) yield* advance(cursor, head)
    else if (cursor.checkpoint.error !== null) yield* recordError(cursor, null)
    const { position, role } = cursor.checkpoint
    if (position >= head && role === "building" && follower.kind === "view") yield* promote(cursor, follower)
    yield* Metric.update(Metric.withAttributes(metrics.lag, { follower: follower.name }), Math.max(0, head - position))
  },
  (effect, cursor) => Effect.tapError(effect, (error) => (isMoved(error) ? Effect.void : recordError(cursor, error)))
)

/**
 * Steps up to the present head. The checkpoint comes from `find`, at the start and whenever someone else has moved it; when that
 * finds none, the work is over.
 */
export const drive = Effect.fnUntraced(function* <R>(
  stores: Stores,
  follower: Follower.Any<R>,
  find: Effect.Effect<Checkpoint | undefined, Follower.RunError, R>,
  report: Report,
  maxSteps = Infinity
): Effect.fn.Return<Progress, Follower.RunError, R> {
  let checkpoint = yield* quietly(find)
  const head = yield* quietly(stores.events.head)
  let ahead: Cursor<R>["ahead"]
  while (checkpoint !== undefined) {
    const cursor: Cursor<R> = { stores, follower, checkpoint, ahead, readsAhead: maxSteps > 1 }
    const moved = yield* Effect.catchIf(Effect.as(stepFrom(cursor, head), false), isMoved, () => Effect.succeed(true))
    checkpoint = moved ? yield* find : cursor.checkpoint
    ahead = moved ? undefined : cursor.ahead
    if (moved) continue
    const progress = { position: cursor.checkpoint.position, head: Math.max(head, cursor.checkpoint.position) }
    yield* report(progress)
    if (--maxSteps === 0 || progress.position >= head) return progress
  }
  return { position: head, head }
})

export const catchUp = <R>(stores: Stores, follower: Follower.Any<R>, report: Report, maxSteps?: number): Run<R> =>
  drive(stores, follower, open(stores, follower), report, maxSteps)
