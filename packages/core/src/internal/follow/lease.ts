/** Keeps two workers from doing the same work. */
import * as Clock from "effect/Clock"
import * as SecureRandom from "effect/crypto/SecureRandom"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Checkpoint, Definition } from "../../CheckpointStore.ts"
import { describeError, type StorageError } from "../../Errors.ts"
import type * as Follower from "../../Follower.ts"
import type { Lock } from "../../Lock.ts"
import { CurrentFollower, CurrentShare } from "../../Storage.ts"
import type { Stores } from "../context/stores.ts"
import { traitsOf } from "../model/followerTraits.ts"
import { countOf, partitionOf, type Share, sharesOf, whole } from "../model/partitions.ts"
import { type Activity, CurrentActivity, makeActivity, nowOn } from "../shared/activity.ts"
import { acquire, everyThirdOf, isFree, type Lease, makeRenewal, release, renewalTimeout } from "../shared/lease.ts"
import { StallClock } from "../shared/realTime.ts"
import { listen, quietly } from "../shared/wakeUps.ts"
import { firstComeFirstServed, type Placement } from "./placement.ts"

/** Each version and edition has its own, so that an old and a new deployment run side by side. */
export const leaseName = (
  name: string,
  { edition = 1, version }: Pick<Definition, "version" | "edition">,
  { count, index }: Share = whole
): string => `${name}@${version}${edition === 1 ? "" : `.${edition}`}${count === 1 ? "" : `/${index + 1}of${count}`}`

/** Who holds the lease of each of a checkpoint's partitions. */
export const ownersOf = (
  lock: Lock["Service"],
  checkpoint: Pick<Checkpoint, "name" | "definition" | "split">
): Effect.Effect<ReadonlyArray<string | null>, StorageError> => {
  const ownerOf = (share: Share) => lock.owner(leaseName(checkpoint.name, checkpoint.definition, share))
  const owners = Effect.forEach(sharesOf(checkpoint), ownerOf, { concurrency: "unbounded" })
  return Effect.map(owners, (all) => all.map((owner) => owner ?? null))
}

export const ownerName = (worker: string): string =>
  `${describeError(worker).slice(0, 100)}/${SecureRandom.randomHexUnsafe(4)}`

export interface Holder {
  readonly lock: Lock["Service"]
  readonly owner: string
  /** The partition that it wants. Absent if the follower has none. */
  readonly share?: Share
  readonly placement?: Placement
}

/** Gives the effect that renews a lease, and ends once it is lost. A worker that makes no progress lets it run out. */
const makeKeeper = Effect.fnUntraced(function* (lease: Lease, follower: Follower.Any, activity: Activity) {
  // A transaction of the work's own may be what holds a renewal up, as on SQLite, so it is left to finish.
  const overdue = Effect.repeat(Effect.sleep(renewalTimeout(lease)), { while: () => activity.transactions > 0 })
  const renew = yield* makeRenewal(acquire(lease), Effect.provideService(overdue, Clock.Clock, activity.clock))
  let isStalled = false
  const turn = Effect.gen(function* () {
    const wasStalled = isStalled
    isStalled = nowOn(activity.clock) > activity.accountedUntil + Duration.toMillis(lease.duration)
    if (!isStalled) return yield* renew
    if (!wasStalled) yield* Effect.logWarning(`Follower "${follower.name}" makes no progress, and gives up its lease`)
    // A read model may be in a long statement that has to finish. Its checkpoint keeps it from doing any harm.
    return traitsOf(follower).isReadModel
  })
  return everyThirdOf(lease, turn)
})

/**
 * Whether someone still works on a partition from before their number changed. A read model's checkpoint undoes such
 * work, but a subscriber would handle two events of one key at once.
 */
const hasFormerWorker = Effect.fnUntraced(
  function* ({ checkpoints }: Stores, lock: Lock["Service"], follower: Follower.Any, { count }: Share) {
    if (traitsOf(follower).isReadModel) return false
    const [checkpoint] = yield* checkpoints.list(follower.name)
    // With another number, this worker will find that its partition is gone.
    if (checkpoint?.split === undefined || countOf(checkpoint) !== count) return false
    const former = checkpoint.split.former.filter(
      (cursor) => cursor.position >= checkpoint.position && partitionOf(cursor).count !== count
    )
    const owners = yield* Effect.forEach(
      former,
      (cursor) => lock.owner(leaseName(follower.name, follower, partitionOf(cursor))),
      { concurrency: "unbounded" }
    )
    return owners.some((owner) => owner !== undefined)
  },
  (asking) => quietly(asking)
)

/**
 * Waits for the follower's lease, running `standBy` each time that another has it, and holds it while `work` runs.
 * Gives none if the lease was lost, which interrupts the work.
 */
export const withLease = <A, E, R, E2>(
  stores: Stores,
  holder: Holder,
  follower: Follower.Any,
  standBy: Effect.Effect<void, E2>,
  work: Effect.Effect<A, E, R>
): Effect.Effect<Option.Option<A>, E | E2 | StorageError, R> => {
  const { settings, storage } = stores
  const { lock, owner, placement = firstComeFirstServed, share = whole } = holder
  const lease = { lock, owner, name: leaseName(follower.name, follower, share), duration: settings.leaseDuration }
  const take = Effect.gen(function* () {
    const wakeUp = yield* listen(storage, "leases", settings.pollInterval)
    // Standing by only reads.
    const waitUntilFree = Effect.repeat(standBy.pipe(Effect.andThen(wakeUp), Effect.andThen(isFree(lease))), {
      until: (free) => free
    })
    while (yield* hasFormerWorker(stores, lock, follower, share)) yield* Effect.andThen(standBy, wakeUp)
    while (!((yield* placement.mayTake(lease)) && (yield* acquire(lease)))) yield* waitUntilFree
  }).pipe(Effect.scoped, Effect.raceFirst(placement.whileWaiting(lease)))
  const hold = Effect.gen(function* () {
    const activity = makeActivity(yield* StallClock)
    const lost = Effect.raceFirst(yield* makeKeeper(lease, follower, activity), placement.untilAskedFor(lease))
    return yield* Effect.raceFirst(
      work.pipe(
        Effect.provideService(CurrentActivity, activity),
        Effect.provideService(CurrentShare, "followers"),
        Effect.provideService(CurrentFollower, follower.name),
        Effect.asSome
      ),
      Effect.as(lost, Option.none<A>())
    )
  }).pipe(Effect.scoped)
  return Effect.ensuring(Effect.andThen(take, hold), release(lease, storage.notify("leases")))
}
