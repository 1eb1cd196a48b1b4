/** A database lives in real time, so waits for it ignore a test's clock. */
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"

export const inRealTime = Effect.provideService(Clock.Clock, Clock.Clock.defaultValue())

/** Sleeps for a jittered time that doubles with each attempt, from `first` up to `longest` milliseconds. */
export const backOff = (attempt: number, first: number, longest: number): Effect.Effect<void> =>
  Effect.flatMap(Random.nextBetween(0.5, 1.5), (jitter) =>
    inRealTime(Effect.sleep(jitter * Math.min(longest, first * 2 ** attempt)))
  )

/** With their back-off, these take about a second, if each fails at once. */
const reconnects = 6

/** Runs an effect again after the errors that `isPassing`. Tries that fail slowly end after three `replyTimeout`s. */
export const reconnecting = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  isPassing: (error: E) => boolean,
  replyTimeout: Duration.Duration
): Effect.Effect<A, E, R> => {
  const attempt = (failures: number, deadline: number | undefined): Effect.Effect<A, E, R> =>
    Effect.catchIf(effect, isPassing, (error) => {
      const now = performance.now()
      if (failures === reconnects || now > (deadline ?? now)) return Effect.fail(error)
      const next = attempt(failures + 1, deadline ?? now + 3 * Duration.toMillis(replyTimeout))
      return Effect.andThen(backOff(failures, 20, 1000), next)
    })
  return attempt(0, undefined)
}
