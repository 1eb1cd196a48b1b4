/** Shows other processes who is busy with a follower, also at times when nobody holds its lease. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Checkpoint } from "../../CheckpointStore.ts"
import type { StorageError } from "../../Errors.ts"
import type * as Follower from "../../Follower.ts"
import { Lock } from "../../Lock.ts"
import type { Stores } from "../context/stores.ts"
import { traitsOf } from "../model/followerTraits.ts"
import { slowestShare } from "../model/partitions.ts"
import { acquire, everyThirdOf, release } from "../shared/lease.ts"
import { quietly } from "../shared/wakeUps.ts"
import { type Holder, leaseName, ownerName, ownersOf } from "./lease.ts"

/** Who is busy with one version of a follower. Only the follower's own lease keeps others out. */
export interface Presence {
  /** The worker that holds the follower's lease, or that of its slowest partition. */
  readonly owner: string | null
  /** The worker of each partition. */
  readonly owners: ReadonlyArray<string | null>
  /** A worker that has failed, has given up the lease, and will try again. */
  readonly retrying: string | null
  /** A long run of a projection by hand, which takes no lease. */
  readonly byHand: string | null
}

export const workerOf = ({ byHand, owners, retrying }: Presence): string | null =>
  owners.find((owner) => owner !== null) ?? retrying ?? byHand

type Activity = Exclude<keyof Presence, "owner" | "owners">

const markOf = (lease: string, activity: Activity): string => `${lease}/${activity}`

export const presenceAt = Effect.fnUntraced(function* (
  lock: Lock["Service"],
  checkpoint: Pick<Checkpoint, "name" | "definition" | "split">
): Effect.fn.Return<Presence, StorageError> {
  const lease = leaseName(checkpoint.name, checkpoint.definition)
  const owners = yield* ownersOf(lock, checkpoint)
  return {
    owner: owners[slowestShare(checkpoint).index]!,
    owners,
    retrying: (yield* lock.owner(markOf(lease, "retrying"))) ?? null,
    byHand: (yield* lock.owner(markOf(lease, "byHand"))) ?? null
  }
})

/** Shows an activity until it is interrupted. If someone else shows the same one, that serves as well. */
export const showPresence = (
  { settings: { leaseDuration } }: Stores,
  holder: Holder,
  follower: Follower.Any,
  activity: Activity
): Effect.Effect<never> => {
  const mark = { ...holder, name: markOf(leaseName(follower.name, follower), activity), duration: leaseDuration }
  const show = Effect.as(Effect.ignore(acquire(mark)), true)
  return Effect.andThen(show, everyThirdOf(mark, show)).pipe(
    Effect.ensuring(release(mark)),
    Effect.andThen(Effect.never),
    quietly
  )
}

/** Shows a projection's run by hand, once it has taken a while. A view has no slow handlers, so its checkpoint shows enough. */
export const whileRunByHand = Effect.fnUntraced(function* <A, E, R>(
  stores: Stores,
  follower: Follower.Any,
  run: Effect.Effect<A, E, R>
): Effect.fn.Return<A, E, R | Lock> {
  if (!traitsOf(follower).runsHandlers) return yield* run
  const show = showPresence(stores, { lock: yield* Lock, owner: ownerName("by-hand") }, follower, "byHand")
  return yield* Effect.raceFirst(run, Effect.delay(show, Duration.toMillis(stores.settings.leaseDuration) / 3))
})
