/** The limits that are the same on every storage, and the checks of input against them. */
import * as Effect from "effect/Effect"
import { InvalidInput, LimitExceeded } from "../../Errors.ts"

export const limits = {
  nameBytes: 128,
  idBytes: 512,
  /** Escaped, it can triple, and a broker takes 64 KiB of headers. */
  metadataBytes: 16 * 1024,
  appendEvents: 100_000,
  /** An append travels as one string, escaped, and a string holds 2^29 characters. */
  appendSize: 200_000_000,
  /** Any one stored text. The PostgreSQL driver cannot read a row over 16 MiB. */
  valueBytes: 8 * 1024 * 1024,
  boundaryParts: 1000,
  partitions: 64,
  /** Of one query. Each is a subquery, and planning thousands of them takes seconds. */
  conditions: 100,
  pageRows: 1000,
  /** The rows that one query of a view sorts or folds in memory, where the store cannot answer by itself. */
  rowsInMemory: 10_000,
  /** The text of a view's rows that is read at one time, for a listing or for a fold. */
  viewPageBytes: 16 * 1024 * 1024
} as const

const encoder = new TextEncoder()

/** The error, if `text` is over `max` bytes of UTF-8. */
export const overBytes = (what: string, text: string, max: number): LimitExceeded | undefined => {
  if (text.length * 3 <= max) return undefined
  const actual = encoder.encode(text).length
  return actual > max ? new LimitExceeded({ limit: `the bytes of ${what}`, max, actual }) : undefined
}

/** Whether every database stores `text` unchanged. */
export const isStorable = (text: string): boolean => !text.includes("\0") && text.isWellFormed()

/** The error, if `id` cannot serve as an identifier on every storage. */
export const badId = (
  input: string,
  id: unknown,
  max: number = limits.idBytes
): InvalidInput | LimitExceeded | undefined => {
  if (typeof id !== "string" || id === "") return new InvalidInput({ input, problem: "expected a non-empty string" })
  if (!isStorable(id)) return new InvalidInput({ input, problem: "it holds a NUL or a lone surrogate" })
  return overBytes(`the ${input}`, id, max)
}

export const isCount = (value: number, min: number): boolean => Number.isSafeInteger(value) && value >= min

/** The error, if `value` is not a whole number from `min`. */
export const badCount = (input: string, value: number, min = 0): InvalidInput | undefined =>
  isCount(value, min) ? undefined : new InvalidInput({ input, problem: `expected a whole number from ${min}` })

/** Fails with `error`, if there is one. */
export const refuse = <E>(error: E | undefined): Effect.Effect<void, E> =>
  error === undefined ? Effect.void : Effect.fail(error)
