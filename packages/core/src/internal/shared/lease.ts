/** Takes, renews and gives back a lease on the `Lock`. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberHandle from "effect/FiberHandle"
import { memoize } from "effect/Function"
import type * as Scope from "effect/Scope"
import type { StorageError } from "../../Errors.ts"
import type { Lock } from "../../Lock.ts"
import { type Bell, makeBell, quietly } from "./wakeUps.ts"

export interface Lease {
  readonly lock: Lock["Service"]
  readonly name: string
  readonly owner: string
  readonly duration: Duration.Duration
}

/** Takes the lease or extends it, and says whether it did. */
export const acquire = ({ duration, lock, name, owner }: Lease): Effect.Effect<boolean, StorageError> =>
  quietly(lock.acquire(name, owner, duration))

/** Whether `acquire` would succeed now. */
export const isFree = ({ lock, name, owner }: Lease): Effect.Effect<boolean, StorageError> =>
  Effect.map(quietly(lock.owner(name)), (holder) => (holder ?? owner) === owner)

/** A lease that cannot be given back runs out by itself, so this neither fails nor waits long. */
export const release = (
  { lock, name, owner }: Lease,
  afterwards: Effect.Effect<void> = Effect.void
): Effect.Effect<void> =>
  lock
    .release(name, owner)
    .pipe(Effect.andThen(afterwards), Effect.interruptible, Effect.timeout("2 seconds"), Effect.ignore)

/** If a renewal takes this long, the lease is about to run out. */
export const renewalTimeout = ({ duration }: Lease): Duration.Duration => Duration.divideUnsafe(duration, 2)

/**
 * Gives an effect that runs `renew`, and answers false as soon as `overdue` ends. A renewal that hangs takes a while to
 * cancel, and the work under the lease must stop before that. So it runs in a fiber that the scope cancels later.
 */
export const makeRenewal = <E>(
  renew: Effect.Effect<boolean, E>,
  overdue: Effect.Effect<void>
): Effect.Effect<Effect.Effect<boolean, E>, never, Scope.Scope> =>
  Effect.map(FiberHandle.make(), (handle) =>
    Effect.flatMap(FiberHandle.run(handle, renew), (fiber) =>
      Effect.raceFirst(Fiber.join(fiber), Effect.as(overdue, false))
    )
  )

/** For each lock, a bell for each length of lease. */
const bellsOf = memoize((_lock: Lock["Service"]) => new Map<number, Bell>())

/**
 * Runs `turn` after each third of the lease's length, until it answers false. A turn's own time counts to the next pause.
 * A process's leases take their turns together, so that one statement can renew them all. The first pause may therefore
 * be shorter.
 */
export const everyThirdOf = Effect.fnUntraced(function* <E, R>(
  { duration, lock }: Lease,
  turn: Effect.Effect<boolean, E, R>
): Effect.fn.Return<void, E, R> {
  const [bells, length] = [bellsOf(lock), Duration.toMillis(duration)]
  if (!bells.has(length)) bells.set(length, makeBell())
  const pause = bells.get(length)!.listen(Duration.divideUnsafe(duration, 3))
  yield* pause
  while (true) {
    const paused = yield* Effect.forkChild(pause)
    if (!(yield* turn)) return
    yield* Fiber.join(paused)
  }
})
