/** Lets any number of lanes ask whether the subscriber is paused, at the cost of one read in each turn at most. */
import type * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { quietly } from "../../shared/wakeUps.ts"
import { turnMillis } from "../handlers.ts"
import { Moved } from "../moved.ts"

export interface PauseCheck {
  /** Fails while the subscriber is paused. */
  readonly check: Effect.Effect<void, Moved>
  /** Tells what has just been seen of the checkpoint, which saves a read. */
  readonly saw: (isPaused: boolean) => void
}

/** `ask` reads the store, and fails if the subscriber is paused. */
export const makePauseCheck = (clock: Clock.Clock, ask: () => Effect.Effect<void, Moved>): PauseCheck => {
  const oneAtATime = Semaphore.makeUnsafe(1)
  let last = { at: clock.currentTimeMillisUnsafe(), isPaused: false }
  const saw = (isPaused: boolean): void => void (last = { at: clock.currentTimeMillisUnsafe(), isPaused })
  // The system's date may be set back.
  const isStale = (): boolean => Math.abs(clock.currentTimeMillisUnsafe() - last.at) >= turnMillis
  const refresh = Effect.suspend(() => (isStale() ? Effect.map(Effect.isFailure(quietly(ask())), saw) : Effect.void))
  const answer = (): Effect.Effect<void, Moved> => (last.isPaused ? Effect.fail(new Moved()) : Effect.void)
  return {
    saw,
    check: Effect.suspend(() => (isStale() ? Effect.andThen(oneAtATime.withPermit(refresh), answer) : answer()))
  }
}
