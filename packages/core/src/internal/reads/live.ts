/** Finds the generation of a view that a read is to see. It waits for a first build, and repairs an inline view. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { CheckpointStore, type Generation } from "../../CheckpointStore.ts"
import { describeError, type StorageError, ViewUnavailable } from "../../Errors.ts"
import { EventStore } from "../../EventStore.ts"
import type * as Follower from "../../Follower.ts"
import { Storage } from "../../Storage.ts"
import type * as View from "../../View.ts"
import { type Source, ViewStore } from "../../ViewStore.ts"
import { findEdition } from "../catalog/editions.ts"
import { type Stores, stores } from "../context/stores.ts"
import { makeCurrent, replaceLost, tryRepair } from "../follow/kinds/inlineView.ts"
import { viewPolicy } from "../follow/kinds/view.ts"
import { select } from "../model/checkpointPlan.ts"
import { hasLayout, isInline, matches } from "../model/storedDefinition.ts"
import { StallClock } from "../shared/realTime.ts"
import { listen } from "../shared/wakeUps.ts"
import { hasMarks, isLost } from "../views/marks.ts"
import type { FoldError } from "../views/skipped.ts"

export interface Read<A> {
  readonly from: (store: ViewStore["Service"], source: Source) => Effect.Effect<A, StorageError | ViewUnavailable>
  readonly isEmpty: (result: A) => boolean
  /** The same result from a generation that is behind, for a read that can do without a repair. */
  readonly ahead?: (stores: Stores, view: View.Any, generation: Generation) => Effect.Effect<A, FoldError>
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

const readBehind = Effect.fnUntraced(
  function* <A>(view: View.Any, live: Generation, { ahead, from }: Read<A>) {
    const own = yield* stores
    if (!matches(view, live.definition)) {
      const problem = "it lacks events, and this code lists other events than it was built from, so cannot repair it"
      return yield* new ViewUnavailable({ view: view.name, problem })
    }
    if (ahead === undefined) yield* makeCurrent(own, view, viewPolicy<never>(view), live)
    else if ((yield* repairIfPossible(own, view, live)) === "behind") return yield* ahead(own, view, live)
    return yield* from(own.views, { generation: live.id })
  },
  (read, view) => Effect.mapError(read, unavailableUnlessRepaired(view))
)

/** Reads this code's live generation, if it has one. Finding nothing is an answer only if that is laid out as expected. */
const readIfLive = Effect.fnUntraced(function* <A>(definition: View.Any, read: Read<A>) {
  const view = yield* findEdition(yield* EventStore, definition)
  const { edition, name, version } = view
  const views = yield* ViewStore
  const attempt = read.from(views, { name, version, edition })
  const first = yield* attempt
  if (!read.isEmpty(first)) return Option.some(first)

  const checkpoints = yield* CheckpointStore
  const findLive = Effect.map(checkpoints.list(name), (all) => select(view, all))
  for (let live = yield* findLive; live?.role === "live";) {
    if (!hasLayout(view, live.definition))
      return yield* new ViewUnavailable({
        view: name,
        problem: "its indexes or tenancy have changed. Raise its version"
      })
    // It may have gone live after the first read.
    if (!isInline(live.definition)) return Option.some(yield* attempt)

    // This read names the generation, since new marks would hide it again. So a rebuild may have dropped it meanwhile.
    const { id } = live
    const result = yield* (yield* hasMarks(views, id))
      ? readBehind(view, live, read)
      : read.from(views, { generation: id })
    live = yield* findLive
    if (live?.id === id) return Option.some(result)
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

export const readLive = Effect.fnUntraced(function* <A>(view: View.Any, read: Read<A>) {
  const first = yield* readIfLive(view, read)
  const found = Option.isSome(first) ? first : yield* waitBriefly(readIfLive(view, read))
  if (Option.isSome(found)) return found.value
  const problem = `version ${view.version} has not been built yet with this fold. List it in Projector.layer or as inline, or call Projector.catchUp`
  return yield* new ViewUnavailable({ view: view.name, problem })
})
