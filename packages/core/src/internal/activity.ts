/** What the work under a lease is doing, by which the lease tells slow work from work that has stalled. */
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"

export interface Activity {
  /** Until this time the work is accounted for: it made progress then, or is in a wait that may last so long. */
  accountedUntil: number
  /** The transactions in which the application's code is running. */
  transactions: number
}

/** Real time, since a leap of a test's clock stalls nothing. */
export const realNow = (): number => performance.now()

export const makeActivity = (): Activity => ({ accountedUntil: realNow(), transactions: 0 })

/** Outside any lease, nobody reads it. */
export const CurrentActivity = Context.Reference<Activity>("eventfold/CurrentActivity", { defaultValue: makeActivity })

export const madeProgress: Effect.Effect<void> = Effect.map(
  CurrentActivity,
  (activity) => void (activity.accountedUntil = realNow())
)

/** Counts an effect as progress for as long as it runs, up to `duration`. Afterwards an enclosing one counts again. */
export const asProgress =
  (duration: Duration.Duration = Duration.infinity) =>
  <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    Effect.flatMap(CurrentActivity, (activity) => {
      const before = activity.accountedUntil
      activity.accountedUntil = realNow() + Duration.toMillis(duration)
      return Effect.ensuring(
        effect,
        Effect.sync(() => (activity.accountedUntil = Math.max(before, realNow())))
      )
    })

export const whileInTransaction = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.acquireUseRelease(
    Effect.map(CurrentActivity, (activity) => (activity.transactions++, activity)),
    () => effect,
    (activity) => Effect.sync(() => activity.transactions--)
  )
