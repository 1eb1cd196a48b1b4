/** Writes inline followers in the transaction of an append. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as Aggregate from "../Aggregate.ts"
import { InvalidDefinition, StorageError } from "../Errors.ts"
import { type Append, type EventStore, type StoredEvent, storedEventsOf } from "../EventStore.ts"
import type * as Follower from "../Follower.ts"
import type { WriteError } from "../Repository.ts"
import { type Storage, Unshared } from "../Storage.ts"
import { identify } from "./catalog/editions.ts"
import { select } from "./checkpoints.ts"
import { matches, mismatch } from "./definition.ts"
import { handle, unpositioned } from "./handlers.ts"
import { decodeWanted } from "./history.ts"
import { refuse } from "./limits.ts"
import { ensureInline } from "./rebuild.ts"
import { type Stores, stores as allStores } from "./stores.ts"
import { metTenant } from "./tenant.ts"
import { foldStream } from "./viewWrites.ts"

type Write<E, R> = (append: Append) => Effect.Effect<"appended" | "repeated", E | WriteError, R>

const whyNotInline = (aggregate: Aggregate.Any, follower: Follower.ReadModel, twice: boolean): string | undefined => {
  if (twice) return "it is listed twice"
  if (follower.aggregateNames?.includes(aggregate.name) === false) return "that is not among its aggregates"
  const foreign = follower.decoder.names?.filter((name) => !aggregate.codec.names.includes(name))
  if (follower.kind === "projection") {
    if (aggregate.tenancy === true && !follower.tenancy) return metTenant
    return foreign !== undefined && foreign.length === follower.decoder.names?.length
      ? "it handles none of its events"
      : undefined
  }
  if ((follower.tenancy === true) !== (aggregate.tenancy === true)) return "their tenancy differs"
  return foreign?.[0] === undefined ? undefined : `"${foreign[0]}" is not one of its events`
}

const writeOne = Effect.fnUntraced(function* (
  stores: Stores,
  follower: Follower.ReadModel,
  events: ReadonlyArray<StoredEvent>
) {
  const { stream, version } = events.at(-1)!
  // The lock keeps a rebuild from finishing between this read and the commit.
  const checkpoint = select(follower, yield* stores.checkpoints.lock(follower.name, "shared"))
  const isOurs =
    checkpoint?.role === "live" &&
    matches(follower, checkpoint.definition) &&
    checkpoint.definition.inline.includes(stream.aggregate)
  // A view's row knows its stream version, so the code that has taken it over fills the gap. A projection's does not.
  if (follower.kind === "view")
    return isOurs ? yield* foldStream(stores, follower, checkpoint, stream, version, events) : undefined
  if (!isOurs) return yield* mismatch(follower, "Outdated", "other code has taken over this inline projection")
  yield* handle(follower, (yield* decodeWanted(follower.decoder, events)).map(unpositioned))
})

const prepare = Effect.fnUntraced(function* (aggregate: Aggregate.Any, listed: ReadonlyArray<Follower.ReadModel>) {
  const stores = yield* allStores
  const followers = yield* Effect.forEach(listed, (follower) => identify(stores, follower))
  const { events, storage } = stores
  for (const [index, follower] of followers.entries()) {
    const why = whyNotInline(aggregate, follower, followers.findIndex(({ name }) => name === follower.name) < index)
    const definition = `${follower.kind} "${follower.name}"`
    yield* refuse(
      why === undefined
        ? undefined
        : new InvalidDefinition({
            definition,
            problem: `it cannot be inline for aggregate "${aggregate.name}": ${why}`
          })
    )
  }
  for (const follower of followers) yield* ensureInline(stores, follower, aggregate.name)

  return Effect.fnUntraced(function* (append: Append) {
    const isOwn = !(yield* storage.inTransaction)
    let mayHaveCommitted = false
    const attempt = Effect.gen(function* () {
      // A refused append wrote nothing. Rolling its savepoint back could undo a sibling fiber's statement.
      const outcome = yield* Effect.catchTag(
        Effect.provideService(events.append(append), Unshared, isOwn),
        ["VersionConflict", "DuplicateEventId"],
        Effect.succeed
      )
      if (outcome !== "appended") return outcome === "repeated" && mayHaveCommitted ? "appended" : outcome
      const stored = storedEventsOf(append)
      for (const follower of followers) yield* writeOne(stores, follower, stored)
      mayHaveCommitted = true
      return outcome
    }).pipe((body) => storage.transaction(body))
    // The events' ids make it safe to send the whole transaction again, but only one that was opened here.
    const outcome = yield* isOwn ? Effect.retry(attempt, afterLostConnection) : attempt
    return typeof outcome === "string" ? outcome : yield* outcome
  })
})

const afterLostConnection = {
  while: (error: unknown): boolean => error instanceof StorageError && error.reason === "Unavailable",
  schedule: Schedule.exponential("50 millis"),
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
