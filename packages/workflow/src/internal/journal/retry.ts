import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { describeError, StorageError } from "eventfold/Errors"
import { backOff, pausesOf } from "#core/shared/backOff"
import { inRealTime } from "#core/shared/realTime"
import { quietly } from "#core/shared/wakeUps"
import { pause } from "./time.ts"

const pauses = pausesOf(backOff("50 millis", "5 seconds"))

/** Waits out a failure of the storage, for as long as `goOn` holds. Not for use in a transaction. */
export const persistently = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  goOn: () => boolean = () => true
): Effect.Effect<A, E, R> => {
  const attempt = (nextPause?: Effect.Effect<void>): Effect.Effect<A, E, R> =>
    Effect.catch(effect, (error) =>
      error instanceof StorageError && goOn()
        ? Effect.gen(function* () {
            yield* Effect.logWarning(`The workflow engine will try again. ${error.message}`)
            const wait = nextPause ?? (yield* inRealTime(pauses))
            return yield* Effect.andThen(inRealTime(wait), attempt(wait))
          })
        : Effect.fail(error)
    )
  return attempt()
}

/** Keeps a background loop running, whatever goes wrong. Its statements make no spans. */
export const supervised = <E, R>(what: string, loop: Effect.Effect<unknown, E, R>): Effect.Effect<never, never, R> =>
  loop.pipe(
    Effect.catchCause((cause) =>
      Effect.andThen(
        Effect.logError(`${what} failed, and will retry. ${describeError(Cause.squash(cause))}`),
        pause("600 millis")
      )
    ),
    Effect.forever,
    quietly
  )
