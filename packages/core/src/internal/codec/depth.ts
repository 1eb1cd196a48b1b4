/**
 * How deep a parser can go depends on how far the runtime has optimised it, so a value that one process has read back may be too deep
 * for the next. Writes are therefore held to a fixed depth. Reads are not: they take whatever the stack allows.
 */
import * as Cause from "effect/Cause"
import { isRecord } from "./values.ts"

/** In a process that has just started, the parser for a union of unions runs out of stack at about twice this depth. */
export const maxDepth = 128

export const tooDeep = `it is nested more than ${maxDepth} levels deep. Store such a tree as a list of its nodes`

const exceeds = (value: unknown, levels: number, isField: boolean): boolean => {
  if (Array.isArray(value)) {
    const left = isField ? levels : levels - 1
    return left < 0 || value.some((item) => exceeds(item, left, false))
  }
  return isRecord(value) && (levels === 0 || Object.values(value).some((field) => exceeds(field, levels - 1, true)))
}

/** Each object or array is a level, but an array in a field counts with its object, as a node's children do. */
export const isTooDeep = (value: unknown): boolean => exceeds(value, maxDepth, false)

export const isStackOverflow = (error: unknown): boolean => {
  // Effect's parsers wrap what is thrown inside them.
  const thrown = error instanceof Error && Cause.isCause(error.cause) ? Cause.squash(error.cause) : error
  return thrown instanceof RangeError && thrown.message.includes("call stack")
}
