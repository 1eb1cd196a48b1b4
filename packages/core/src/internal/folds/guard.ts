/**
 * A step may return a constant, and a later step may change its state in place. Together they would change the constant
 * for every stream. So where a fold may change states in place, whatever a step adds to the state is copied.
 */
import * as Chunk from "effect/Chunk"
import * as HashMap from "effect/HashMap"
import type * as Schema from "effect/Schema"
import { copy, copyParts } from "./copies.ts"
import { findingsOf } from "./sample.ts"
import type { Fold } from "./trials.ts"

/** `next`, with a copy in place of each part that `previous` does not have in the same place. */
const withNewPartsCopied = (next: unknown, previous: unknown): unknown => {
  if (next === previous || typeof next !== "object" || next === null) return next
  if (HashMap.isHashMap(previous) || Chunk.isChunk(previous)) return next
  const before = Object(previous)
  if (Array.isArray(next)) return next.map((item, index) => withNewPartsCopied(item, before[index]))
  if (next instanceof Map && previous instanceof Map)
    return new Map(Array.from(next, ([key, item]) => [key, withNewPartsCopied(item, previous.get(key))]))
  return Object.getPrototypeOf(next) === Object.prototype ? copyNewFields({ ...next }, before) : copyParts(next)
}

const copyNewFields = (fields: Record<string, unknown>, before: Record<string, unknown>): unknown => {
  for (const key of Object.keys(fields))
    if (fields[key] !== before[key]) fields[key] = withNewPartsCopied(fields[key], before[key])
  return fields
}

/** Runs one step, and gives its result. `isState` says whether that is a state. */
export type GuardedStep = <State, Next>(
  event: string,
  state: State,
  step: () => Next,
  isState?: (next: Next) => boolean
) => Next

/** Without trials, any fold may change states in place. */
export const makeGuard =
  (schema: Schema.Codec<any, unknown>, fold: Fold | undefined): GuardedStep =>
  (event, state, step, isState) => {
    // A state that is no object says nothing yet about the fold, and needs no trials.
    const findings = fold && typeof state === "object" ? findingsOf(fold) : undefined
    if (findings?.changesInPlace === false) return step()

    const before: unknown = typeof state !== "object" || Array.isArray(state) ? state : { ...state }
    const next = step()
    if (typeof next !== "object" || isState?.(next) === false) return next
    if (findings?.sharesAt.has(event)) return copy(schema, next)
    try {
      const isInPlace = next === (state as unknown) && state !== null && !Array.isArray(state)
      return (isInPlace ? copyNewFields(Object(next), Object(before)) : withNewPartsCopied(next, before)) as typeof next // a copy has its type
    } catch {
      return copy(schema, next)
    }
  }
