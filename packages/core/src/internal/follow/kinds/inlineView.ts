/** A view that commits write. A commit that does not write it leaves a mark, and whoever needs the view next repairs it. */
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import * as Semaphore from "effect/Semaphore"
import type { Checkpoint, Generation } from "../../../CheckpointStore.ts"
import { describeError } from "../../../Errors.ts"
import type * as Follower from "../../../Follower.ts"
import type { Storage } from "../../../Storage.ts"
import type * as View from "../../../View.ts"
import { ambiguity } from "../../catalog/sources.ts"
import { outsideTransaction, type Stores } from "../../context/stores.ts"
import { metTenant } from "../../context/tenant.ts"
import { ofVersion, plan } from "../../model/checkpointPlan.ts"
import { isInline, mismatch, sourcesOf } from "../../model/storedDefinition.ts"
import { backOff, pausesOf } from "../../shared/backOff.ts"
import { byStallClock } from "../../shared/realTime.ts"
import { addMark, storeMarks } from "../../views/marks.ts"
import { repair, type Repaired } from "../../views/repair.ts"
import type { FoldError } from "../../views/skipped.ts"
import { advanceTo } from "../batches.ts"
import { carryOut, exclusively } from "../checkpoints.ts"
import { finishGeneration } from "../generations.ts"
import type { BatchError, Inline, Policy, Run } from "../policy.ts"
import { silent } from "../runner.ts"

/** In one process, the callers who find a view behind take turns, so that the first one's work serves the others. */
const turnsOf = memoize((_storage: Storage["Service"]) => new Map<string, Semaphore.Semaphore>())

const inTurn = <A, E, R>({ storage }: Stores, name: string, work: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> => {
  const turns = turnsOf(storage)
  if (!turns.has(name)) turns.set(name, Semaphore.makeUnsafe(1))
  // A transaction may not wait for a turn, since whoever has it may be waiting for the transaction.
  return Effect.flatMap(storage.inTransaction, (isOpen) => (isOpen ? work : turns.get(name)!.withPermit(work)))
}

/** One attempt at a repair. It waits for no transaction. */
export const tryRepair = (stores: Stores, view: View.Any, live: Generation): Effect.Effect<Repaired, FoldError> =>
  inTurn(stores, view.name, repair(stores, view, live))

/** Replaces a generation that is lost, or helps whoever has begun to. */
export const replaceLost = Effect.fnUntraced(function* <R>(
  stores: Stores,
  policy: Policy<R>,
  lost: Generation
): Effect.fn.Return<void, Follower.RunError, R> {
  const { follower } = policy
  const begin = (all: ReadonlyArray<Checkpoint>) => {
    const isNeeded = ofVersion(follower, all).every(({ id }) => id === lost.id) && all.some(({ id }) => id === lost.id)
    const warning = `Inline view "${follower.name}" lacks events that cannot simply be added to it, so it is built anew`
    return isNeeded
      ? Effect.andThen(Effect.logWarning(warning), carryOut(stores, follower.name, plan(follower, all, "rebuild")))
      : Effect.void
  }
  yield* outsideTransaction(stores.storage, `Rebuilding "${follower.name}", which lacks events,`)
  const rebuild = Effect.andThen(exclusively(stores, follower.name, begin), finishGeneration(stores, policy, silent))
  yield* inTurn(stores, `${follower.name} rebuild`, rebuild)
})

/** Returns once the generation has every event that was committed before, or has been replaced. */
export const makeCurrent = Effect.fnUntraced(function* <R>(
  stores: Stores,
  view: View.Any,
  policy: Policy<R>,
  live: Generation
): Effect.fn.Return<void, Follower.RunError, R> {
  let pause: Effect.Effect<void> | undefined
  while (true) {
    const outcome = yield* tryRepair(stores, view, live)
    if (outcome === "lost") return yield* replaceLost(stores, policy, live)
    if (outcome !== "busy") return
    // Its isolation may hide for ever what has come in between.
    yield* outsideTransaction(stores.storage, `Waiting for another repair of "${view.name}"`)
    pause ??= yield* byStallClock(pausesOf(backOff("5 millis", "250 millis")))
    yield* byStallClock(pause)
  }
})

/**
 * Completes a generation that is about to go live, while writers wait. Their last appends have no positions yet, and
 * cannot get them inside this transaction, so it marks those for a repair.
 */
export const markUnnumbered = Effect.fnUntraced(function* <R>(run: Run<R>): Effect.fn.Return<void, BatchError, R> {
  const { events } = run.stores
  if (!isInline(run.checkpoint.definition)) return
  yield* advanceTo(run, yield* events.head)
  const { definition, id, position } = run.checkpoint
  const ranges = yield* events.appendedAfter(position, sourcesOf(definition))
  const rows = ranges.map(({ after, stream, until }) => addMark(id, { stream, after, until, knewView: true }))
  yield* storeMarks(events, rows)
})

export const inlineView = <R>(view: View.Any, policy: () => Policy<R>): Inline<R> => ({
  whyNot: ({ tenancy }) => {
    if (view.tenancy === true && tenancy !== true) return "their tenancy differs"
    return view.tenancy === false && tenancy === true ? metTenant : undefined
  },

  setUp: Effect.fnUntraced(function* (stores, inlineFor) {
    const { name } = view
    const findLive = Effect.map(stores.checkpoints.list(name), (all) => {
      const planned = plan(view, all, { inlineFor })
      return planned._tag === "Use" && planned.checkpoint.role === "live" ? planned.checkpoint : undefined
    })
    let live = yield* findLive
    // Someone else may replace the generation, before it is live, by one that commits would not write.
    for (; live === undefined; live = yield* findLive) {
      yield* outsideTransaction(stores.storage, `Building "${name}" for Repository.make`)
      yield* exclusively(stores, name, (all) => carryOut(stores, name, plan(view, all, { inlineFor })))
      yield* finishGeneration(stores, policy(), silent)
    }
    const problem = yield* ambiguity(stores.events, live.definition.foreign ?? [], [])
    if (problem !== undefined) return yield* mismatch(view, "Ambiguous", problem)
    if ((yield* stores.storage.inTransaction) || plan(view, [live], "start")._tag === "Refuse") return

    // Other code may have appended without the view, as before a release is rolled back.
    const generation = live
    yield* Effect.flatMap(tryRepair(stores, view, generation), (outcome) =>
      outcome === "lost" ? replaceLost(stores, policy(), generation) : Effect.void
    ).pipe(
      Effect.catch((error) => Effect.logWarning(`Inline view "${name}" could not be repaired. ${describeError(error)}`))
    )
  }),

  // Each read repairs it first.
  isComplete: () => Effect.succeed(true)
})
