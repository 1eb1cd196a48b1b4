import * as Effect from "effect/Effect"
import { LimitExceeded } from "eventfold/Errors"
import type { ExecutionEvent } from "../../ExecutionEvent.ts"

const encoder = new TextEncoder()

/** Fails if `value` as JSON is over `max` bytes. */
export const within = (limit: string, value: unknown, max: number): Effect.Effect<void, LimitExceeded> => {
  const text = JSON.stringify(value)
  const actual = text.length * 3 <= max ? text.length : encoder.encode(text).length
  return actual > max ? Effect.fail(new LimitExceeded({ limit: `the bytes of ${limit}`, max, actual })) : Effect.void
}

/** The length of the one field of an event that may be large. */
export const textLength = (event: ExecutionEvent): number =>
  "exit" in event ? event.exit.length : "payload" in event ? event.payload.length : 0

/** An execution's attributes are in its row of the view, which many of its events write again. */
export const attributeBytes = 16 * 1024
