/** Creates and changes checkpoints. */
import * as Context from "effect/Context"
import * as SecureRandom from "effect/crypto/SecureRandom"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { Checkpoint, Definition, Generation, HistoryState } from "../../CheckpointStore.ts"
import type { FollowerMismatch, FollowerPaused, StorageError } from "../../Errors.ts"
import { CurrentShare } from "../../Storage.ts"
import { lastAct } from "../catalog/lastAct.ts"
import { readRenames } from "../catalog/renames.ts"
import type { Stores } from "../context/stores.ts"
import { actsDone, needsRebuild } from "../history/standing.ts"
import { type Plan, whyPaused } from "../model/checkpointPlan.ts"
import { traitsOf } from "../model/followerTraits.ts"
import { refuse } from "../model/limits.ts"
import { furthestOf } from "../model/partitions.ts"
import { isInline, sourcesOf } from "../model/storedDefinition.ts"
import { nowOn } from "../shared/activity.ts"
import { backOff } from "../shared/backOff.ts"
import { StallClock } from "../shared/realTime.ts"
import { now, progressAt } from "./attempts.ts"
import { isMoved, Moved } from "./moved.ts"
import { writeCursor, writeGeneration, writeUnsplit } from "./partitionRows.ts"

export { isMoved, Moved }

/** The present try of `exclusively`. */
const Try = Context.Reference<{ readonly lockWait: Duration.Duration; hasHeldOffWriters: boolean }>(
  "eventfold/Exclusively",
  {
    defaultValue: () => ({ lockWait: Duration.millis(200), hasHeldOffWriters: false })
  }
)

/** When this process last let the writers of a storage go on, after holding them off. */
const releasedAt = new WeakMap<Stores["storage"], number>()

/** In milliseconds. A writer that was held off needs a few round trips before it can commit. */
const writersTurn = 150

/** Keeps rebuilds that follow each other closely from starving the writers. */
export const afterWritersTurn = ({ storage }: Stores): Effect.Effect<void> =>
  Effect.flatMap(StallClock, (clock) => {
    const left = (releasedAt.get(storage) ?? -Infinity) + writersTurn - nowOn(clock)
    return left > 0 ? clock.sleep(Duration.millis(Math.min(left, writersTurn))) : Effect.void
  })

const movedIfBusy = (error: StorageError): Moved | StorageError => (error.reason === "Busy" ? new Moved() : error)

/**
 * Waits for the open commits that these checkpoints would get events from, if they are inline. Later commits wait until
 * the transaction ends, and then look at the checkpoints again. Call it in `exclusively`.
 */
export const holdOffWriters = (
  { events }: Stores,
  generations: ReadonlyArray<Pick<Generation, "definition">>
): Effect.Effect<void, Moved | StorageError> => {
  const sources = generations.flatMap(({ definition }) => (isInline(definition) ? [sourcesOf(definition)] : []))
  if (sources.length === 0) return Effect.void
  const aggregates = sources.includes(undefined) ? undefined : [...new Set(sources.flatMap((names) => names!))]
  return Effect.flatMap(Try, (present) => {
    present.hasHeldOffWriters = true
    return Effect.mapError(events.raiseEpochs(aggregates, present.lockWait), movedIfBusy)
  })
}

const isLive = ({ role }: Pick<Generation, "role">): boolean => role === "live"

const replace = (
  stores: Stores,
  from: Checkpoint,
  to: Checkpoint,
  write = writeCursor
): Effect.Effect<Checkpoint, Moved | StorageError> =>
  Effect.flatMap(write(stores, from, { ...to, revision: from.revision + 1 }), (written) =>
    written === undefined ? new Moved() : Effect.succeed(written)
  )

/** Compare-and-set. Fails with `Moved`, which rolls back the transaction around it. */
export const change = Effect.fnUntraced(function* (
  stores: Stores,
  from: Checkpoint,
  changes: Partial<Pick<Checkpoint, "position" | "role" | "definition">>
): Effect.fn.Return<Checkpoint, Moved | StorageError> {
  const next = { ...from, ...changes, ...progressAt(yield* now) }
  if (changes.role === undefined && changes.definition === undefined) return yield* replace(stores, from, next)

  yield* holdOffWriters(stores, [from, next].filter(isLive))
  const isRetiredOrRewound = changes.role === "retired" || changes.position !== undefined
  return yield* replace(stores, from, next, isRetiredOrRewound ? writeUnsplit : writeGeneration)
})

/**
 * Pauses a checkpoint or resumes it, which ends every run that has read it. Call it in `exclusively`. A pause keeps the
 * last error for the operator to see. A resume counts as progress, so that health does not take the pause for a stall.
 */
export const setPause = Effect.fnUntraced(function* (stores: Stores, from: Checkpoint, isPaused: boolean) {
  const [{ pausedAt: _, ...running }, time] = [from, yield* now]
  const next = isPaused ? { ...running, pausedAt: time } : { ...running, ...progressAt(time) }
  yield* replace(stores, from, next, writeGeneration)
})

/** Tells the runs that have read a checkpoint that the catalog has this many renames. Call it in `exclusively`. */
export const noteRenames = (
  stores: Stores,
  from: Checkpoint,
  renames: number
): Effect.Effect<Checkpoint, Moved | StorageError> =>
  replace(stores, from, { ...from, definition: { ...from.definition, renames } }, writeGeneration)

/** Stores how a read model stands to the acts, which ends every run that has read its checkpoint. Call it in `exclusively`. */
export const recordHistory = (
  stores: Stores,
  from: Checkpoint,
  history: HistoryState
): Effect.Effect<Checkpoint, Moved | StorageError> =>
  replace(stores, from, { ...from, definition: { ...from.definition, history } }, writeGeneration)

export const refuseIfPaused = (checkpoint: Checkpoint | undefined): Effect.Effect<void, FollowerPaused> =>
  refuse(checkpoint && whyPaused(checkpoint))

/** Takes checkpoints out of use. Their rows are dropped afterwards, which can take long. */
export const retire = (stores: Stores, all: ReadonlyArray<Checkpoint>): Effect.Effect<void, Moved | StorageError> =>
  Effect.forEach(all, (checkpoint) => change(stores, checkpoint, { role: "retired" }), { discard: true })

/** The definition of a checkpoint that starts from nothing. It reads history as it is now, so it is in line with every act. */
const afresh = Effect.fnUntraced(function* ({ events, views }: Stores, planned: Definition, before?: Checkpoint) {
  // A process may remember fewer renames from an earlier checkpoint of this id.
  const renames = (yield* readRenames(events)).length
  const definition = renames === 0 ? planned : { ...planned, renames }
  const { hasGenerations, isReadModel } = traitsOf(definition)
  const acts = isReadModel ? yield* lastAct(views) : 0
  if (acts === 0) return definition
  if (hasGenerations || isInline(definition)) return { ...definition, history: { acts } }
  const reset = {
    acts: before ? actsDone(before) : 0,
    position: before && needsRebuild(before) ? furthestOf(before) : 0
  }
  return { ...definition, history: { acts, reset } }
})

const create = Effect.fnUntraced(function* (
  stores: Stores,
  { definition, name, pausedAt, role }: Omit<Generation, "id">,
  position: number
): Effect.fn.Return<Checkpoint, Moved | StorageError> {
  const { checkpoints, failures } = stores
  const { hasGenerations, recordsFailures } = traitsOf(definition)
  // Generations are never named alike, so that dropping an old one can never touch a new one.
  const id = hasGenerations ? `${name}@${definition.version}#${SecureRandom.randomHexUnsafe(4)}` : name
  // A removal that was cut off leaves a retired checkpoint, or failures that would pass for the new follower's.
  if (!hasGenerations) yield* checkpoints.remove(id)
  if (recordsFailures) yield* failures.remove(name)
  const generation = {
    id,
    name,
    role,
    definition: yield* afresh(stores, definition),
    ...(pausedAt !== undefined && { pausedAt })
  }
  const checkpoint = { ...generation, position, revision: 0, ...progressAt(yield* now) }
  yield* holdOffWriters(stores, [checkpoint].filter(isLive))
  yield* checkpoints.create(checkpoint)
  return checkpoint
})

/** Stores what a plan asks for. Call it in `exclusively`. A checkpoint that is created starts at `position`. */
export const carryOut = (
  stores: Stores,
  name: string,
  plan: Plan,
  position = 0
): Effect.Effect<Checkpoint, FollowerMismatch | FollowerPaused | StorageError | Moved> => {
  switch (plan._tag) {
    case "Use":
      return Effect.succeed(plan.checkpoint)
    case "Create":
      return Effect.andThen(retire(stores, plan.replaces), create(stores, { ...plan, name }, position))
    case "Widen": {
      const { history, renames } = plan.checkpoint.definition
      return change(stores, plan.checkpoint, {
        definition: { ...plan.definition, ...(history && { history }), ...(renames && { renames }) }
      })
    }
    case "Rewind":
      return Effect.flatMap(afresh(stores, plan.definition, plan.checkpoint), (definition) =>
        change(stores, plan.checkpoint, { definition, role: plan.role, position: 0 })
      )
    case "Refuse":
      return Effect.fail(plan.error)
  }
}

/**
 * Runs `body` in a transaction that has the follower's checkpoints to itself, so that no change of them can fail. It
 * waits for as long as inline writers are in the way of a change.
 */
export const exclusively = Effect.fnUntraced(function* <A, E, R>(
  { checkpoints, settings, storage }: Stores,
  name: string,
  body: (all: ReadonlyArray<Checkpoint>) => Effect.Effect<A, E | Moved, R>
): Effect.fn.Return<A, Exclude<E, Moved> | StorageError, R> {
  // Inline writers queue behind each try, so a try is short at first, and the pause after it is twice as long.
  const nextWait = yield* Schedule.toStep(backOff("200 millis", "10 seconds"))
  // An operator's pause does not queue behind the followers.
  const share = (yield* CurrentShare) ?? "application"
  while (true) {
    const [, wait] = yield* Effect.orDie(nextWait(0, undefined))
    const present = { lockWait: wait, hasHeldOffWriters: false }
    const locked = Effect.flatMap(Effect.mapError(checkpoints.lock(name, wait), movedIfBusy), body)
    const attempt = storage.transaction(Effect.provideService(locked, Try, present), {
      share,
      abandonAfter: settings.leaseDuration
    })
    const outcome = yield* Effect.catchIf(Effect.asSome(attempt), isMoved, () => Effect.succeedNone)
    if (present.hasHeldOffWriters) releasedAt.set(storage, nowOn(yield* StallClock))
    if (outcome._tag === "Some") return yield* Effect.as(storage.notify("checkpoints"), outcome.value)
    if (Duration.toSeconds(wait) > 1)
      yield* Effect.logWarning(`Follower "${name}" is waiting for open transactions that append its events`)
    yield* Effect.sleep(Duration.times(wait, 2))
  }
})
