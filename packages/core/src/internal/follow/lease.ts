/** Keeps two workers from doing the same work. */
import * as Clock from "effect/Clock"
import * as SecureRandom from "effect/crypto/SecureRandom"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberHandle from "effect/FiberHandle"
import * as Option from "effect/Option"
import type { Definition } from "../../CheckpointStore.ts"
import { describeError, type StorageError } from "../../Errors.ts"
import type * as Follower from "../../Follower.ts"
import { type Lock, StallClock } from "../../Lock.ts"
import { CurrentShare } from "../../Storage.ts"
import type { Stores } from "../context/stores.ts"
import { traitsOf } from "../model/followerTraits.ts"
import { type Activity, CurrentActivity, makeActivity, nowOn } from "../shared/activity.ts"
import { listen, quietly } from "../shared/wakeUps.ts"

/** Each version and edition has its own, so that an old and a new deployment run side by side. */
export const leaseName = (name: string, { edition = 1, version }: Pick<Definition, "version" | "edition">): string =>
  edition === 1 ? `${name}@${version}` : `${name}@${version}.${edition}`

export const ownerName = (worker: string): string =>
  `${describeError(worker).slice(0, 100)}/${SecureRandom.randomHexUnsafe(4)}`

export interface Holder {
  readonly lock: Lock["Service"]
  readonly owner: string
}

/**
 * Ends when a renewal has taken so long that the lease is about to run out. A transaction of the work's own may be what
 * holds the renewal up, as on SQLite, so it is left to finish.
 */
const renewalOverdue = (activity: Activity, leaseMillis: number): Effect.Effect<void> =>
  Effect.repeat(Effect.sleep(leaseMillis / 2), { while: () => activity.transactions > 0 }).pipe(
    Effect.provideService(Clock.Clock, activity.clock)
  )

/** Renews a lease, and ends once it is lost. A worker that has made no progress for a lease's length lets it run out. */
const keep = Effect.fnUntraced(function* (
  follower: Follower.Any,
  acquire: Effect.Effect<boolean, StorageError>,
  renewals: FiberHandle.FiberHandle,
  activity: Activity,
  leaseMillis: number
) {
  const pause = Effect.sleep(leaseMillis / 3)
  let isStalled = false
  yield* pause
  while (true) {
    const wasStalled = isStalled
    isStalled = nowOn(activity.clock) > activity.accountedUntil + leaseMillis
    if (isStalled && !wasStalled)
      yield* Effect.logWarning(`Follower "${follower.name}" makes no progress, and gives up its lease`)
    // A read model may be in a long statement that has to finish. Its checkpoint keeps it from doing any harm.
    if (isStalled && !traitsOf(follower).isReadModel) return
    // The lease counts from the start of a renewal, and so does the pause.
    const paused = yield* Effect.forkChild(pause)
    if (!isStalled) {
      const renewal = yield* FiberHandle.run(renewals, acquire)
      if (!(yield* Effect.raceFirst(Fiber.join(renewal), Effect.as(renewalOverdue(activity, leaseMillis), false))))
        return
    }
    yield* Fiber.join(paused)
  }
})

/**
 * Waits for the follower's lease, running `standBy` each time that another has it, and holds it while `work` runs.
 * Gives none if the lease was lost, which interrupts the work.
 */
export const withLease = <A, E, R, E2>(
  { settings, storage }: Stores,
  { lock, owner }: Holder,
  follower: Follower.Any,
  standBy: Effect.Effect<void, E2>,
  work: Effect.Effect<A, E, R>
): Effect.Effect<Option.Option<A>, E | E2 | StorageError, R> => {
  const lease = leaseName(follower.name, follower)
  const acquire = quietly(lock.acquire(lease, owner, settings.leaseDuration))
  const take = Effect.gen(function* () {
    const wakeUp = yield* listen(storage, "leases", settings.pollInterval)
    while (!(yield* acquire)) yield* Effect.andThen(standBy, wakeUp)
  }).pipe(Effect.scoped)
  const hold = Effect.gen(function* () {
    // A renewal that hangs takes a while to cancel. The work stops first.
    const [renewals, activity] = [yield* FiberHandle.make(), makeActivity(yield* StallClock)]
    const lost = keep(follower, acquire, renewals, activity, Duration.toMillis(settings.leaseDuration))
    return yield* Effect.raceFirst(
      work.pipe(
        Effect.provideService(CurrentActivity, activity),
        Effect.provideService(CurrentShare, "followers"),
        Effect.asSome
      ),
      Effect.as(lost, Option.none<A>())
    )
  }).pipe(Effect.scoped)
  // A lease that cannot be given back runs out by itself.
  const release = lock
    .release(lease, owner)
    .pipe(Effect.andThen(storage.notify("leases")), Effect.interruptible, Effect.timeout("2 seconds"), Effect.ignore)

  return Effect.ensuring(Effect.andThen(take, hold), release)
}
