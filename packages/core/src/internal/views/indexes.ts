/** Index entries in their stored form: short, storable text whose byte order is the order of the values. */
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { InvalidInput } from "../../Errors.ts"
import type { Condition } from "../../ViewStore.ts"
import { lowest, storedKey } from "../model/storedKey.ts"

const bits = new DataView(new ArrayBuffer(8))

const hex = (word: number): string => (word >>> 0).toString(16).padStart(8, "0")

/** A float's bits sort as it does once a positive one has its sign flipped, and a negative one every bit. */
const sortable = (value: number): string => {
  bits.setFloat64(0, value + 0)
  const high = bits.getUint32(0) ^ (value < 0 ? -1 : 0x8000_0000)
  const low = bits.getUint32(4) ^ (value < 0 ? -1 : 0)
  return `n${hex(high)}${hex(low)}`
}

const asNumber = (value: unknown): number => {
  if (value instanceof Date) return value.getTime()
  if (DateTime.isDateTime(value)) return DateTime.toEpochMillis(value)
  return typeof value === "number" ? value : Number.NaN
}

/** `undefined` for what no index can hold, such as `null` or `NaN`. */
export const storedEntry = (value: unknown): string | undefined => {
  if (typeof value === "string") return `s${storedKey(value)}`
  if (typeof value === "boolean") return `b${value}`
  const number = asNumber(value)
  return Number.isNaN(number) ? undefined : sortable(number)
}

export const isRange = (value: unknown): value is Record<string, unknown> =>
  Predicate.isObject(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value))

/** One entry of a query's `where`, as a range of stored entries. */
export const storedCondition = Effect.fnUntraced(function* (
  index: string,
  wanted: unknown
): Effect.fn.Return<Condition, InvalidInput> {
  const invalid = (problem: string): InvalidInput => new InvalidInput({ input: `condition on "${index}"`, problem })
  if (!isRange(wanted)) {
    const entry = storedEntry(wanted)
    if (entry === undefined)
      return yield* invalid("expected a string, a number, a boolean, a time, a range, or one or more of those in all")
    return { index, from: entry, to: entry + lowest }
  }

  const limits = Object.values(wanted)
  if (limits.length > 0 && limits.every((limit) => limit === undefined))
    return yield* invalid("every limit of its range is undefined. To walk the whole index, give {}")
  let [from, to] = ["n", "o"]
  for (const [side, limit] of Object.entries(wanted)) {
    if (!["gt", "gte", "lt", "lte"].includes(side))
      return yield* invalid("a range has only gt, gte, lt and lte, and all stands alone")
    if (limit === undefined) continue
    if (Number.isNaN(asNumber(limit))) return yield* invalid(`${side} must be a number or a time`)
    const bound = sortable(asNumber(limit)) + (side === "gt" || side === "lte" ? lowest : "")
    if (side === "gt" || side === "gte") from = bound > from ? bound : from
    else to = bound < to ? bound : to
  }
  return { index, from, to }
})
