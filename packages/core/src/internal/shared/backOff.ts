/** How long to wait before trying again. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"

/** Delays that double from `first` up to `longest`. Each varies a little, so that rivals do not try again in step. */
export const backOff = (first: Duration.Input, longest: Duration.Input): Schedule.Schedule<Duration.Duration> =>
  Schedule.jittered(Schedule.min([Schedule.exponential(first), Schedule.spaced(longest)]))

/** For a loop that is more than a retry. Gives an effect that sleeps for the schedule's next delay each time it runs. */
export const pausesOf = (schedule: Schedule.Schedule<unknown>): Effect.Effect<Effect.Effect<void>> =>
  Effect.map(Schedule.toStepWithSleep(schedule), (step) => Effect.ignore(Effect.suspend(() => step(undefined))))
