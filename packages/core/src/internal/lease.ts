/** Keeps two workers from doing the same work. */
import * as SecureRandom from "effect/crypto/SecureRandom"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Definition } from "../CheckpointStore.ts"
import { describeError, type StorageError } from "../Errors.ts"
import type * as Follower from "../Follower.ts"
import type { Lock } from "../Lock.ts"
import type { Stores } from "./stores.ts"
import { listen, quietly } from "./wake.ts"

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
  const renew = Effect.repeat(Effect.delay(acquire, Duration.toMillis(settings.leaseDuration) / 3), {
    while: (held) => held
  })
  // A lease that cannot be given back runs out by itself.
  const release = lock
    .release(lease, owner)
    .pipe(Effect.andThen(storage.notify("leases")), Effect.interruptible, Effect.timeout("2 seconds"), Effect.ignore)

  return Effect.ensuring(
    Effect.andThen(take, Effect.raceFirst(Effect.asSome(work), Effect.as(renew, Option.none<A>()))),
    release
  )
}
