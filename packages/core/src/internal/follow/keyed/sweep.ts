/**
 * Gives lanes to the parked keys that have none: all of them at the start of a run, and later those for which there was
 * no room. It reads the keys a page at a time, so any number of them takes the same memory.
 */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { StorageError } from "../../../Errors.ts"
import type { Subscriber } from "../../../Subscriber.ts"
import type { Run } from "../policy.ts"
import { longestRest } from "./lane.ts"
import { type Lanes, manyLanes, maxLanes } from "./lanes.ts"
import { isBlocked, parkedKeys } from "./parked.ts"

export interface Sweep {
  /** Whether each key that has parked events is known to have a lane. */
  readonly isComplete: () => boolean
  /** Says that some parked keys have no lane. */
  readonly request: () => void
}

export const makeSweep = <R>(subscriber: Subscriber<R>, lanes: Lanes<R>, presentRun: () => Run<R>): Sweep => {
  let isComplete = true
  let isRequested = false
  let isRunning = false
  let hasTriedBlockedKeys = false

  const untilFewerThan = Effect.fnUntraced(function* (limit: number) {
    while (lanes.byKey.size >= limit) {
      yield* lanes.due.open
      yield* Effect.sleep("20 millis")
    }
  })

  const pass = (keys: "all" | "unblocked"): Effect.Effect<void, StorageError> =>
    Stream.runForEach(
      Stream.suspend(() => parkedKeys(presentRun().stores.failures, subscriber.name)),
      (parked) => {
        const { key } = parked.first
        const blocked = isBlocked(subscriber, parked)
        if (presentRun().owns?.(key) === false || lanes.byKey.has(key) || (blocked && keys === "unblocked"))
          return Effect.void
        return Effect.map(untilFewerThan(blocked ? manyLanes : maxLanes - manyLanes), () => lanes.lookInStore(key))
      }
    )

  /** Blocked keys may hang, and so make a pass very long. The other keys do not wait for that. */
  const overtake = Effect.forever(
    Effect.andThen(Effect.sleep("1 second"), Effect.andThen(pass("unblocked"), Effect.sleep(longestRest)))
  )

  const sweep = Effect.gen(function* () {
    while (isRequested) {
      isRequested = false
      const takesAll = lanes.retries || !hasTriedBlockedKeys
      hasTriedBlockedKeys = true
      yield* takesAll ? Effect.raceFirst(pass("all"), overtake) : pass("unblocked")
      isComplete = takesAll && !isRequested
      if (isRequested && lanes.retries) yield* lanes.resting(Effect.sleep(longestRest))
    }
    isRunning = false
  })

  return {
    isComplete: () => isComplete,
    request: () => {
      isComplete = false
      isRequested = true
      if (isRunning) return
      isRunning = true
      lanes.fork(sweep)
    }
  }
}
