/** Databases and brokers live in real time, so waits for them ignore a test's clock. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"

export const inRealTime = Effect.provideService(Clock.Clock, Clock.Clock.defaultValue())

/**
 * The clock by which a worker judges that its work has stalled, or that a wait is overdue. It is the real one, so that a
 * leap of a test's clock stalls nothing. `Faults.simulate` gives its own, since a simulation must not depend on real time.
 */
export const StallClock = Context.Reference<Clock.Clock>("eventfold/StallClock", {
  defaultValue: () => Clock.Clock.defaultValue()
})

/** For a wait on other work of the storage, which a simulation has on its own clock too. */
export const byStallClock = Effect.provideServiceEffect(Clock.Clock, StallClock)
