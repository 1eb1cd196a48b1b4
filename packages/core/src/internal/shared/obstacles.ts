/**
 * Some errors only say that the work has to wait, as for an import. Whoever would record an error for good, as the failure
 * of a handler or the result of a step, can instead wait until the obstacle has gone and run the work again.
 */
import * as Effect from "effect/Effect"
import { backOff } from "./backOff.ts"
import { byStallClock } from "./realTime.ts"

const checks = new WeakMap<Error, Effect.Effect<boolean>>()

/** Gives the same error, and remembers how to tell that its cause has gone. */
export const asObstacle = <E extends Error>(error: E, hasGone: Effect.Effect<boolean>): E => {
  checks.set(error, hasGone)
  return error
}

export const isObstacle = (error: unknown): error is Error => error instanceof Error && checks.has(error)

/** Returns once the obstacle has gone. It runs `meanwhile` before each look. */
export const outwait = <E = never>(
  obstacle: Error,
  meanwhile: Effect.Effect<void, E> = Effect.void
): Effect.Effect<void, E> => {
  const look = Effect.andThen(meanwhile, checks.get(obstacle)!)
  const wait = Effect.repeat(look, { until: (hasGone) => hasGone, schedule: backOff("20 millis", "2 seconds") })
  return Effect.asVoid(Effect.andThen(Effect.logWarning(obstacle.message), byStallClock(wait)))
}
