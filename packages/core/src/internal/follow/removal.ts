/** Forgets a follower. The first step takes it out of use, and a removal that is cut off after that can be run again. */
import * as Effect from "effect/Effect"
import type { Checkpoint } from "../../CheckpointStore.ts"
import { marksOf } from "../../Commit.ts"
import { NotAllowed, type StorageError } from "../../Errors.ts"
import { Lock } from "../../Lock.ts"
import type { Stores } from "../context/stores.ts"
import { traitsOf } from "../model/followerTraits.ts"
import { isInline } from "../model/storedDefinition.ts"
import { dropRows, sharedRowsOf } from "../views/marks.ts"
import { now } from "./attempts.ts"
import { exclusively, retire } from "./checkpoints.ts"
import { presenceAt, workerOf } from "./presence.ts"

const refuseIfRunning = Effect.fnUntraced(function* (checkpoint: Checkpoint) {
  const worker = workerOf(yield* presenceAt(yield* Lock, checkpoint))
  if (worker === null) return
  return yield* new NotAllowed({
    operation: `Removing "${checkpoint.name}"`,
    problem: `while "${worker}" runs it. Stop that worker first, or wait for its lease to run out if it has crashed`
  })
})

/** The catalog's list with one entry for each time that a follower of this name was removed. */
const removalsSubject = (name: string): string => `removals/${name}`

/** Lets a worker whose checkpoint is gone tell a removal from a database that has gone back in time. */
export const countRemovals = ({ events }: Stores, name: string): Effect.Effect<number, StorageError> =>
  Effect.map(events.catalog.read(removalsSubject(name)), (entries) => entries.length)

const isRetired = ({ role }: Checkpoint): boolean => role === "retired"

/**
 * Drops every checkpoint of a name, with its rows and failures, and gives their number. A worker that takes the lease
 * just after the check finds its checkpoint gone, and does not make a subscriber's or a relay's anew.
 */
export const remove = Effect.fnUntraced(function* (
  stores: Stores,
  name: string
): Effect.fn.Return<number, NotAllowed | StorageError, Lock> {
  const takeOutOfUse = Effect.fnUntraced(function* (all: ReadonlyArray<Checkpoint>) {
    for (const checkpoint of all) yield* refuseIfRunning(checkpoint)
    yield* retire(stores, all)
    const entry = JSON.stringify({ removedAt: yield* now })
    if (all.length > 0)
      yield* stores.events.catalog.add(removalsSubject(name), yield* countRemovals(stores, name), entry)
    return all
  })
  const retired = yield* exclusively(stores, name, takeOutOfUse)
  for (const { definition, id } of retired)
    yield* traitsOf(definition).hasGenerations ? dropRows(stores.views, id) : stores.views.drop(marksOf(id))
  if (retired.some(({ definition }) => isInline(definition))) yield* stores.views.drop(sharedRowsOf(name))

  // A new follower may have taken the name meanwhile, and what belongs to that one stays.
  const forget = Effect.fnUntraced(function* (all: ReadonlyArray<Checkpoint>) {
    const isInUse = all.some((checkpoint) => traitsOf(checkpoint.definition).recordsFailures && !isRetired(checkpoint))
    if (!isInUse) yield* stores.failures.remove(name)
    for (const { id } of all.filter(isRetired)) {
      if (retired.some((checkpoint) => checkpoint.id === id)) yield* stores.checkpoints.remove(id)
    }
  })
  yield* exclusively(stores, name, forget)
  return retired.length
})
