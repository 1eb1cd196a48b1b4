/** Finds the generation of a view that a read is to see. It waits for a first build, and repairs an inline view. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import * as Option from "effect/Option"
import { CheckpointStore, type Generation } from "../../CheckpointStore.ts"
import { describeError, type StorageError, ViewUnavailable } from "../../Errors.ts"
import { EventStore } from "../../EventStore.ts"
import type * as Follower from "../../Follower.ts"
import { Storage } from "../../Storage.ts"
import type * as View from "../../View.ts"
import { ViewStore } from "../../ViewStore.ts"
import { findEdition } from "../catalog/editions.ts"
import { type Stores, stores } from "../context/stores.ts"
import { makeCurrent, replaceLost, tryRepair } from "../follow/kinds/inlineView.ts"
import { viewPolicy } from "../follow/kinds/view.ts"
import { select } from "../model/checkpointPlan.ts"
import { hasLayout, matches } from "../model/storedDefinition.ts"
import { StallClock } from "../shared/realTime.ts"
import { listen } from "../shared/wakeUps.ts"
import { hasMarks, isLost } from "../views/marks.ts"
import type { FoldError } from "../views/skipped.ts"
import { currentReader, plainReader, type Reader, type ReadError } from "./reader.ts"

export interface Read<A> {
  readonly from: (reader: Reader) => Effect.Effect<A, ReadError>
  readonly isEmpty: (result: A) => boolean
  /** The same result from a generation that is behind, or none if only a repair can give it. */
  readonly ahead: (
    stores: Stores,
    view: View.Any,
    generation: Generation
  ) => Effect.Effect<Option.Option<A>, ReadError | FoldError>
}

/** How long a read waits for a view's first catch-up at most, and how often it looks meanwhile. */
const [longestWait, betweenLooks] = [Duration.seconds(2), Duration.millis(100)]

/** Says whether the generation's rows can be read as they are now. If it has had to be replaced, neither way can. */
const repairIfPossible = Effect.fnUntraced(function* (
  stores: Stores,
  view: View.Any,
  live: Generation
): Effect.fn.Return<"repaired" | "behind" | "replaced", Follower.RunError> {
  const isOpen = yield* stores.storage.inTransaction
  const lookOnly = Effect.map(isLost(stores.views, live.id), (isLost) => (isLost ? "lost" : "busy"))
  const outcome = yield* isOpen ? lookOnly : tryRepair(stores, view, live)
  if (outcome === "lost")
    return yield* Effect.as(replaceLost(stores, viewPolicy<never>(view), live), "replaced" as const)
  return outcome === "busy" ? "behind" : "repaired"
})

/** Whatever keeps a view from being repaired, but for a failure of the storage, makes it unavailable. */
export const unavailableUnlessRepaired =
  ({ name }: View.Any) =>
  (error: Follower.RunError | ViewUnavailable): ViewUnavailable | StorageError =>
    error._tag === "StorageError" || error._tag === "ViewUnavailable"
      ? error
      : new ViewUnavailable({ view: name, problem: `it lacks events, and cannot be repaired. ${describeError(error)}` })

const readBehind = Effect.fnUntraced(function* <A>(view: View.Any, live: Generation, read: Read<A>) {
  if (!matches(view, live.definition)) {
    const problem = "it lacks events, and this code lists other events than it was built from, so cannot repair it"
    return yield* new ViewUnavailable({ view: view.name, problem })
  }
  const orUnavailable = Effect.mapError(unavailableUnlessRepaired(view))
  const own = yield* orUnavailable(stores)
  if ((yield* orUnavailable(repairIfPossible(own, view, live))) === "behind") {
    const found = yield* Effect.catchTag(read.ahead(own, view, live), ["FollowerFailed", "UnreadableEvent"], (error) =>
      orUnavailable(Effect.fail(error))
    )
    if (Option.isSome(found)) return found.value
    yield* orUnavailable(makeCurrent(own, view, viewPolicy<never>(view), live))
  }
  return yield* read.from(plainReader(own.views, live.id))
})

/** Reads the generation that was current when this process last looked. Each read checks that again, in its own statement. */
const lastCurrent = memoize((_views: ViewStore["Service"]) => new WeakMap<View.Any, Reader>())

const unlessNotCurrent = <A, R>(read: Effect.Effect<A, ReadError, R>) =>
  Effect.catchTag(Effect.asSome(read), "NotCurrent", () => Effect.succeedNone)

/** Looks up this code's live generation, if it has one, and reads it. */
const readIfLive = Effect.fnUntraced(function* <A>(definition: View.Any, read: Read<A>) {
  const view = yield* findEdition(yield* EventStore, definition)
  const [views, checkpoints] = [yield* ViewStore, yield* CheckpointStore]
  const findLive = Effect.map(checkpoints.list(view.name), (all) => select(view, all))
  for (let live = yield* findLive; live?.role === "live";) {
    const [{ id }, fits] = [live, hasLayout(view, live.definition)]
    const reader = currentReader(views, id)
    const current = yield* unlessNotCurrent(read.from(reader))
    // Rows with another layout may lack the index or the tenant that is asked for, so finding nothing is no answer.
    if (!fits && !Option.exists(current, (result) => !read.isEmpty(result))) {
      const problem = "its indexes or tenancy have changed. Raise its version"
      return yield* new ViewUnavailable({ view: view.name, problem })
    }
    if (Option.isSome(current)) {
      if (fits) lastCurrent(views).set(view, reader)
      return current
    }

    // This read ignores marks, since new ones could hide the rows for ever. So a rebuild may have dropped them meanwhile.
    const isBehind = yield* hasMarks(views, id)
    const found = yield* unlessNotCurrent(isBehind ? readBehind(view, live, read) : read.from(plainReader(views, id)))
    live = yield* findLive
    if (live?.id === id && Option.isSome(found)) return found
  }
  return Option.none<A>()
})

/** A worker may be about to catch up. Inside a transaction there is no waiting, which could hold that worker up. */
const waitBriefly = Effect.fnUntraced(function* <A, E, R>(attempt: Effect.Effect<Option.Option<A>, E, R>) {
  const storage = yield* Storage
  if (yield* storage.inTransaction) return Option.none<A>()
  const patience = Duration.min(storage.settings.waitTimeout, longestWait)
  const wakeUp = yield* listen(storage, "checkpoints", betweenLooks)
  const looking = Effect.repeat(Effect.andThen(wakeUp, attempt), { until: Option.isSome })
  // Nobody advances a test's clock for a read, so real time ends the wait too.
  const timeUp = Effect.raceFirst(Effect.sleep(patience), (yield* StallClock).sleep(patience))
  const found = yield* attempt
  return Option.isSome(found) ? found : yield* Effect.raceFirst(looking, Effect.as(timeUp, Option.none<A>()))
}, Effect.scoped)

const lookUpAndRead = Effect.fnUntraced(function* <A>(view: View.Any, read: Read<A>) {
  const first = yield* readIfLive(view, read)
  const found = Option.isSome(first) ? first : yield* waitBriefly(readIfLive(view, read))
  if (Option.isSome(found)) return found.value
  const problem = `version ${view.version} has not been built yet with this fold. List it in Projector.layer or as inline, or call Projector.catchUp`
  return yield* new ViewUnavailable({ view: view.name, problem })
})

/** It takes only the read's own statement, unless the view's generation has changed or is behind. */
export const readLive = Effect.fnUntraced(function* <A>(definition: View.Any, read: Read<A>) {
  const view = yield* findEdition(yield* EventStore, definition)
  const readers = lastCurrent(yield* ViewStore)
  const reader = readers.get(view)
  if (reader === undefined) return yield* lookUpAndRead(definition, read)
  return yield* Effect.catchTag(read.from(reader), "NotCurrent", () => {
    readers.delete(view)
    return lookUpAndRead(definition, read)
  })
})
