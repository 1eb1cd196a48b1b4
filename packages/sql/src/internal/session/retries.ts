/** Trying again. A database lives in real time, so the pauses ignore a test's clock, while the work itself does not. */
import { backOff, pausesOf } from "#core/shared/backOff"
import { inRealTime } from "#core/shared/realTime"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"

/** Gives an effect that sleeps, in real time, for longer each time it runs. */
export const makePause = (first: Duration.Input, longest: Duration.Input): Effect.Effect<Effect.Effect<void>> =>
  Effect.map(inRealTime(pausesOf(backOff(first, longest))), inRealTime)

/** With their back-off, these take about a second, if each fails at once. */
const reconnects = 6

/** Runs an effect again after each error that `isTransient`. Tries that fail slowly end after three `replyTimeout`s. */
export const reconnecting = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  isTransient: (error: E) => boolean,
  replyTimeout: Duration.Duration
): Effect.Effect<A, E, R> =>
  Effect.catchIf(effect, isTransient, () =>
    Effect.flatMap(makePause("20 millis", "1 second"), (pause) => {
      const deadline = performance.now() + 3 * Duration.toMillis(replyTimeout)
      const again = (tries: number): Effect.Effect<A, E, R> =>
        Effect.catchIf(Effect.andThen(pause, effect), isTransient, (error) =>
          tries < reconnects && performance.now() <= deadline ? again(tries + 1) : Effect.fail(error)
        )
      return again(1)
    })
  )
