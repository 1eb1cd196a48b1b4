/** What the work under a lease is doing, by which the lease tells slow work from work that has stalled. */
import type * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { StallClock } from "./realTime.ts"

export interface Activity {
  readonly clock: Clock.Clock
  /** Until this time the work is accounted for: it made progress then, or is in a wait that may last so long. */
  accountedUntil: number
  /** The transactions in which the application's code is running. */
  transactions: number
}

/** In milliseconds. Setting the system's date does not move it. */
export const nowOn = (clock: Clock.Clock): number => Number(clock.monotonicTimeNanosUnsafe()) / 1e6

export const makeActivity = (clock: Clock.Clock): Activity => ({ clock, accountedUntil: nowOn(clock), transactions: 0 })

/** Outside any lease, nobody reads it. */
export const CurrentActivity = Context.Reference<Activity>("eventfold/CurrentActivity", {
  defaultValue: () => makeActivity(StallClock.defaultValue())
})

export const madeProgress: Effect.Effect<void> = Effect.map(
  CurrentActivity,
  (activity) => void (activity.accountedUntil = nowOn(activity.clock))
)

/** Counts an effect as progress for as long as it runs, up to `duration`. Afterwards an enclosing one counts again. */
export const asProgress =
  (duration: Duration.Duration = Duration.infinity) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    Effect.flatMap(CurrentActivity, (activity) => {
      const before = activity.accountedUntil
      activity.accountedUntil = nowOn(activity.clock) + Duration.toMillis(duration)
      return Effect.ensuring(
        effect,
        Effect.sync(() => (activity.accountedUntil = Math.max(before, nowOn(activity.clock))))
      )
    })

export const whileInTransaction = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.acquireUseRelease(
    Effect.map(CurrentActivity, (activity) => (activity.transactions++, activity)),
    () => effect,
    (activity) => Effect.sync(() => activity.transactions--)
  )
