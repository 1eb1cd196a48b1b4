/**
 * A step may return a constant, and a later step may change its state in place. Together they would change the constant
 * for every stream. So where a fold may change states in place, whatever a step adds to the state is copied.
 */
import * as Chunk from "effect/Chunk"
import * as HashMap from "effect/HashMap"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import type * as Event from "../../../Event.ts"
import { copy, copyParts } from "./copies.ts"
import { type Findings, findingsOf } from "./sample.ts"
import type { Fold } from "./trials.ts"

/** `next`, with a copy in place of each part that `previous` does not have in the same place. */
const withNewPartsCopied = (next: unknown, previous: unknown): unknown => {
  if (next === previous || typeof next !== "object" || next === null) return next
  if (HashMap.isHashMap(previous) || Chunk.isChunk(previous)) return next
  if (Array.isArray(next))
    return next.map((item, index) => withNewPartsCopied(item, Array.isArray(previous) ? previous[index] : undefined))
  if (next instanceof Map && previous instanceof Map)
    return new Map(Array.from(next, ([key, item]) => [key, withNewPartsCopied(item, previous.get(key))]))
  if (Object.getPrototypeOf(next) !== Object.prototype) return copyParts(next)
  return copyNewFields({ ...next }, Predicate.isObject(previous) ? previous : {})
}

const copyNewFields = (fields: Record<string, unknown>, before: Record<string, unknown>): unknown => {
  for (const key of Object.keys(fields))
    if (fields[key] !== before[key]) fields[key] = withNewPartsCopied(fields[key], before[key])
  return fields
}

/**
 * The step's result, sharing no object with another stream. `before` is a shallow copy of the state from before the
 * step.
 */
const unsharedResult = (
  schema: Schema.Codec<unknown, unknown>,
  state: unknown,
  before: unknown,
  next: object
): unknown => {
  try {
    const isInPlace = next === state && Predicate.isObject(next) && Predicate.isObject(before)
    return isInPlace ? copyNewFields(next, before) : withNewPartsCopied(next, before)
  } catch {
    return copy(schema, next)
  }
}

type Step<State, Ev, Extra, Key, Next> = (state: State, event: Ev, extra: Extra, key: Key) => Next

/** Wraps a fold's step. A fold without trials is assumed to change states in place. `marker` is returned without a copy. */
export const guarded = <State, Ev extends Event.Tagged, Extra, Key, Next>(
  schema: Schema.Codec<State, unknown>,
  fold: Fold | undefined,
  step: Step<State, Ev, Extra, Key, Next>,
  marker?: unknown
): Step<State, Ev, Extra, Key, Next> => {
  let findings: Findings | undefined
  return (state, event, extra, key) => {
    const isObject = typeof state === "object"
    // A fold of numbers or texts has nothing to share, and needs no trials for this.
    if (isObject && fold !== undefined) findings ??= findingsOf(fold)
    if (findings?.changesInPlace === false) return step(state, event, extra, key)

    const before = isObject && !Array.isArray(state) ? { ...state } : state
    const next = step(state, event, extra, key)
    if (typeof next !== "object" || next === null || next === marker) return next
    // A copy has the type of its original.
    return (
      findings?.sharesAt.has(event._tag) ? copy<unknown>(schema, next) : unsharedResult(schema, state, before, next)
    ) as Next
  }
}
