/** Writes inline followers in the transaction of an append. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import type * as Aggregate from "../../Aggregate.ts"
import { InvalidDefinition, StorageError } from "../../Errors.ts"
import { type Append, type EventStore, type StoredEvent, storedEventsOf } from "../../EventStore.ts"
import type * as Follower from "../../Follower.ts"
import type { WriteError } from "../../Repository.ts"
import { type Storage, Unshared } from "../../Storage.ts"
import { type Stores, stores as allStores } from "../context/stores.ts"
import { policyToRun } from "../follow/kinds/index.ts"
import type { Inline } from "../follow/policy.ts"
import { select } from "../model/checkpointPlan.ts"
import { isWrittenBy } from "../model/storedDefinition.ts"
import { backOff } from "../shared/backOff.ts"

type Write<E, R> = (append: Append) => Effect.Effect<"appended" | "repeated", E | WriteError, R>

interface InlineFollower {
  readonly follower: Follower.Any
  readonly inline: Inline<unknown>
}

/** Another transaction has the stream. The append waits for it outside its own, so that it holds no connection. */
class Blocked extends Data.TaggedError("Blocked") {}

const check = Effect.fnUntraced(function* (
  stores: Stores,
  aggregate: Aggregate.Any,
  listed: Follower.Any,
  isRepeated: boolean
) {
  const refusal = (why: string): InvalidDefinition =>
    new InvalidDefinition({
      definition: `${listed.kind} "${listed.name}"`,
      problem: `it cannot be inline for aggregate "${aggregate.name}": ${why}`
    })
  const { follower, inline } = yield* policyToRun(stores, listed)
  if (inline === undefined) return yield* refusal("only views and projections can")
  if (isRepeated) return yield* refusal("it is listed twice")
  if (follower.aggregateNames?.includes(aggregate.name) === false)
    return yield* refusal("that is not among its aggregates")
  const why = inline.whyNot(aggregate)
  return why === undefined ? { follower, inline } : yield* refusal(why)
})

const writeOne = Effect.fnUntraced(function* (
  stores: Stores,
  { follower, inline }: InlineFollower,
  events: ReadonlyArray<StoredEvent>
) {
  // The lock keeps a rebuild from finishing between this read and the commit.
  const current = select(follower, yield* stores.checkpoints.lock(follower.name, "shared"))
  const isOurs = current?.role === "live" && isWrittenBy(events[0]!.stream.aggregate, follower, current.definition)
  yield* inline.write(stores, isOurs ? current : undefined, events)
})

const prepare = Effect.fnUntraced(function* (aggregate: Aggregate.Any, listed: ReadonlyArray<Follower.ReadModel>) {
  const stores = yield* allStores
  const { events, storage } = stores
  const followers = yield* Effect.forEach(listed, (follower, index) =>
    check(stores, aggregate, follower, listed.findIndex(({ name }) => name === follower.name) < index)
  )
  for (const { inline } of followers) yield* inline.setUp(stores, aggregate.name)

  /** `earlier` tells whether a transaction of the same append may have committed before its connection was lost. */
  const appendAndWrite = Effect.fnUntraced(function* (
    append: Append,
    isOwn: boolean,
    earlier: { mayHaveCommitted: boolean }
  ) {
    // A refused append wrote nothing. Rolling its savepoint back could undo a sibling fiber's statement.
    const outcome = yield* Effect.provideService(events.append(append), Unshared, isOwn).pipe(
      Effect.catchTag(["VersionConflict", "DuplicateEventId"], Effect.succeed),
      Effect.mapError((error) => (isOwn && error.reason === "Busy" ? new Blocked() : error))
    )
    if (outcome !== "appended") return outcome === "repeated" && earlier.mayHaveCommitted ? "appended" : outcome
    const stored = storedEventsOf(append)
    for (const follower of followers) yield* writeOne(stores, follower, stored)
    earlier.mayHaveCommitted = true
    return outcome
  })

  return Effect.fnUntraced(function* (append: Append) {
    const isOwn = !(yield* storage.inTransaction)
    const attempt = storage.transaction(appendAndWrite(append, isOwn, { mayHaveCommitted: false }))
    // The events' ids make it safe to send the whole transaction again, but only one that was opened here.
    const outcome = yield* isOwn ? Effect.retry(Effect.retry(attempt, whileBlocked), afterLostConnection) : attempt
    return typeof outcome === "string" ? outcome : yield* outcome
  })
})

const whileBlocked = {
  while: (error: unknown): boolean => error instanceof Blocked,
  schedule: backOff("2 millis", "250 millis")
}

const afterLostConnection = {
  while: (error: unknown): boolean => error instanceof StorageError && error.reason === "Unavailable",
  schedule: backOff("50 millis", "1 second"),
  times: 3
}

/** The store's `append`, extended to write these followers. Makes them ready first. */
export const withInline = <F extends Follower.ReadModel>(
  aggregate: Aggregate.Any,
  followers: ReadonlyArray<F>,
  store: EventStore["Service"]
): Effect.Effect<
  Write<Follower.InlineError<F>, Follower.Services<F>>,
  Follower.InlineSetupError<F>,
  Storage | EventStore | Follower.InlineServices<F>
> =>
  // The conditional types say for each kind of follower what `prepare` does for any.
  (followers.length === 0 ? Effect.succeed(store.append) : prepare(aggregate, followers)) as Effect.Effect<never>
