/** Keeps one follower running: takes its lease, follows the log, and starts over after a failure. */
import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as Random from "effect/Random"
import { describeError } from "../Errors.ts"
import type * as Follower from "../Follower.ts"
import type { Lock } from "../Lock.ts"
import type { Progress, State } from "../Projector.ts"
import { open } from "./checkpoints.ts"
import * as metrics from "./metrics.ts"
import { catchUp } from "./runner.ts"
import type { Stores } from "./stores.ts"
import { listen, quietly } from "./wake.ts"

/** Each version has its own, so that an old and a new deployment run side by side. */
export const leaseName = (name: string, version: number): string => `${name}@${version}`

const backOff = (failures: number): Effect.Effect<void> =>
  Effect.flatMap(Random.nextBetween(0.5, 1), (jitter) => Effect.sleep(jitter * Math.min(10_000, 50 * 2 ** failures)))

export const supervise = <R>(
  stores: Stores,
  lock: Lock["Service"],
  owner: string,
  follower: Follower.Any<R>,
  setState: (state: State) => Effect.Effect<void>
): Effect.Effect<never, never, R> => {
  const { settings, storage } = stores
  const lease = leaseName(follower.name, follower.version)
  const acquire = quietly(lock.acquire(lease, owner, settings.leaseDuration))
  let failures = 0
  let lastError: string | undefined

  /** Only a committed step ends a run of failures. Standing by does not, or two workers would take turns at full speed. */
  const onProgress = ({ head, position }: Progress) =>
    Effect.suspend(() => {
      failures = 0
      lastError = undefined
      return setState({ status: position < head ? "catching-up" : "live" })
    })

  // A lease that cannot be given back runs out by itself.
  const release = lock
    .release(lease, owner)
    .pipe(Effect.andThen(storage.notify("leases")), Effect.interruptible, Effect.timeout("2 seconds"), Effect.ignore)

  const standBy = Effect.gen(function* () {
    const wakeUp = yield* listen(storage, "leases", settings.pollInterval)
    while (!(yield* acquire)) yield* Effect.andThen(setState({ status: "standing-by" }), wakeUp)
  }).pipe(Effect.scoped)

  /** Ends when another worker has taken the lease. */
  const renew = Effect.repeat(Effect.delay(acquire, Duration.toMillis(settings.leaseDuration) / 3), {
    while: (held) => held
  })

  const follow = Effect.gen(function* () {
    const wakeUp = yield* listen(storage, "events", settings.pollInterval)
    if (failures === 0) yield* setState({ status: "catching-up" })
    while (true) {
      yield* catchUp(stores, follower, onProgress)
      yield* wakeUp
    }
  }).pipe(Effect.scoped)

  const recover = Effect.fnUntraced(function* (cause: Cause.Cause<unknown>) {
    const error = describeError(Cause.squash(cause))
    if (error !== lastError)
      yield* Effect.logError(`Follower "${follower.name}" stopped, and will retry. ${error}`, cause)
    lastError = error
    yield* Metric.update(Metric.withAttributes(metrics.failures, { follower: follower.name }), 1)
    yield* setState({ status: "failing", error })
    yield* backOff(++failures)
  })

  // A failing worker gives up its lease, in case another has the code that can go on.
  return quietly(open(stores, follower)).pipe(
    Effect.andThen(Effect.ensuring(Effect.andThen(standBy, Effect.raceFirst(follow, renew)), release)),
    Effect.catchCause(recover),
    Effect.forever
  )
}
