/** A database lives in real time, so waits for it ignore a test's clock. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"

export const inRealTime = Effect.provideService(Clock.Clock, Clock.Clock.defaultValue())

/** Sleeps for a jittered time that doubles with each attempt, from `first` up to `longest` milliseconds. */
export const backOff = (attempt: number, first: number, longest: number): Effect.Effect<void> =>
  Effect.flatMap(Random.nextBetween(0.5, 1.5), (jitter) =>
    inRealTime(Effect.sleep(jitter * Math.min(longest, first * 2 ** attempt)))
  )
