/** Pauses and resumes a follower. Each of its checkpoints records the pause, and the plan hands it on to new ones. */
import * as Effect from "effect/Effect"
import type { Checkpoint } from "../../CheckpointStore.ts"
import { InvalidInput, NotAllowed } from "../../Errors.ts"
import type * as Follower from "../../Follower.ts"
import type { Stores } from "../context/stores.ts"
import { pausedSince } from "../model/checkpointPlan.ts"
import { badId, refuse } from "../model/limits.ts"
import { isInline } from "../model/storedDefinition.ts"
import { exclusively, setPause } from "./checkpoints.ts"
import { policyToRun } from "./kinds/index.ts"
import { opener } from "./opening.ts"

const inUse = (all: ReadonlyArray<Checkpoint>): Array<Checkpoint> => all.filter(({ role }) => role !== "retired")

const nameOf = (follower: Follower.Any | string) => {
  const name = typeof follower === "string" ? follower : follower?.name
  return Effect.as(refuse(badId("follower's name", name)), name)
}

const unknownName = (name: string): InvalidInput =>
  new InvalidInput({ input: "follower", problem: `none with the name ${JSON.stringify(name)} has ever started` })

/** Appends cannot leave an inline follower out, so a follower is never both inline and paused. */
const whyNotPausable = (name: string, all: ReadonlyArray<Checkpoint>): NotAllowed | undefined => {
  const refusal = (problem: string) => new NotAllowed({ operation: `Pausing "${name}"`, problem })
  if (name.startsWith("eventfold.")) return refusal("since it belongs to the workflow engine")
  const inline = all.find(({ definition }) => isInline(definition))
  if (inline === undefined) return undefined
  const { version } = inline.definition
  return all.some(({ definition }) => definition.version > version && !isInline(definition))
    ? refusal(`while version ${version} of it is inline. Prune that version first`)
    : refusal("since it is inline, so appends write it")
}

/** Gives a follower that has never started its checkpoint, so that it can be paused ahead of its first deployment. */
const register = Effect.fnUntraced(function* (stores: Stores, follower: Follower.Any) {
  if (inUse(yield* stores.checkpoints.list(follower.name)).length > 0) return
  const opening = Effect.flatMap(policyToRun(stores, follower), opener(stores))
  yield* Effect.catchTag(opening, "FollowerPaused", () => Effect.void)
})

/** The lock waits for a batch that is being committed, so no read model changes once this has returned. */
export const pause = Effect.fnUntraced(function* (stores: Stores, follower: Follower.Any | string) {
  const name = yield* nameOf(follower)
  if (typeof follower !== "string") yield* register(stores, follower)
  const pauseAll = Effect.fnUntraced(function* (all: ReadonlyArray<Checkpoint>) {
    yield* refuse(all.length === 0 ? unknownName(name) : whyNotPausable(name, all))
    if (pausedSince(all) !== undefined) return false
    for (const checkpoint of all) yield* setPause(stores, checkpoint, true)
    return true
  })
  return yield* exclusively(stores, name, (all) => pauseAll(inUse(all)))
})

export const resume = Effect.fnUntraced(function* (stores: Stores, follower: Follower.Any | string) {
  const name = yield* nameOf(follower)
  const stored = inUse(yield* stores.checkpoints.list(name))
  if (stored.length === 0 && typeof follower === "string") return yield* unknownName(name)
  // A follower that runs is not made to wait for the lock.
  if (pausedSince(stored) === undefined) return false
  const resumeAll = Effect.fnUntraced(function* (all: ReadonlyArray<Checkpoint>) {
    if (pausedSince(all) === undefined) return false
    for (const checkpoint of all) yield* setPause(stores, checkpoint, false)
    return true
  })
  return yield* exclusively(stores, name, (all) => resumeAll(inUse(all)))
})
