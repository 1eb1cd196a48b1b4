import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import { describeError, StorageError } from "eventfold/Errors"
import { pause } from "./time.ts"

const backOff = (failures: number): Effect.Effect<void> =>
  Effect.flatMap(Random.nextBetween(0.5, 1), (jitter) => pause(jitter * Math.min(5000, 50 * 2 ** failures)))

/** Waits out a failure of the storage, for as long as `goOn` holds. Not for use in a transaction. */
export const persistently = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  goOn: () => boolean = () => true,
  failures = 0
): Effect.Effect<A, E, R> =>
  Effect.catch(effect, (error) =>
    error instanceof StorageError && goOn()
      ? Effect.logWarning(`The workflow engine will try again. ${error.message}`).pipe(
          Effect.andThen(backOff(failures)),
          Effect.andThen(persistently(effect, goOn, failures + 1))
        )
      : Effect.fail(error)
  )

/** Keeps a background loop running, whatever goes wrong. Its statements make no spans. */
export const supervised = <E, R>(what: string, loop: Effect.Effect<unknown, E, R>): Effect.Effect<never, never, R> =>
  loop.pipe(
    Effect.catchCause((cause) =>
      Effect.andThen(
        Effect.logError(`${what} failed, and will retry. ${describeError(Cause.squash(cause))}`),
        backOff(4)
      )
    ),
    Effect.forever,
    Effect.withTracerEnabled(false)
  )
