/** Runs an effect on a simulated clock. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/testing/TestClock"
import { StallClock } from "#core/shared/realTime"

/** `adjust` wakes the sleepers in order, and lets all that one of them sets off come to rest before the next. */
const drive = Effect.forever(TestClock.adjust("100 millis"))

export const simulate = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.acquireUseRelease(
    Effect.forkChild(drive),
    // The clock waits only for work that it has woken itself.
    () => Effect.delay(effect, 1),
    Fiber.interrupt
  ).pipe(
    Effect.provideServiceEffect(StallClock, Clock.Clock),
    // With a shorter delay, the clock would stop waiting for a fiber on a busy machine.
    Effect.provide(TestClock.layer({ warningDelay: "1 day" }), { local: true })
  )
