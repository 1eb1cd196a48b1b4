import type * as Effect from "effect/Effect"
import type { LimitExceeded } from "eventfold/Errors"
import { overBytes, refuse } from "#core/model/limits"
import type { ExecutionEvent } from "../../ExecutionEvent.ts"

/** Fails if `value` as JSON is over `max` bytes. */
export const within = (limit: string, value: unknown, max: number): Effect.Effect<void, LimitExceeded> =>
  refuse(overBytes(limit, JSON.stringify(value), max))

/** The length of the one field of an event that may be large. */
export const textLength = (event: ExecutionEvent): number =>
  "exit" in event ? event.exit.length : "payload" in event ? event.payload.length : 0

/** An execution's attributes are in its row of the view, which many of its events write again. */
export const attributeBytes = 16 * 1024
