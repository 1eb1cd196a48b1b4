/** One condition of a query, as a span of index entries. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { InvalidInput } from "../../Errors.ts"
import type { Condition } from "../../ViewStore.ts"
import { lowest } from "../model/storedKey.ts"
import { afterPrefix, compareText } from "../model/textOrder.ts"
import { bucketOf, exactEntry, storedEntry } from "./entries.ts"

/** One end of a span. The lower end is inside the span, and the upper end is not. */
interface End {
  readonly exact: string
  /** The same among stored entries. An end that lies in a bucket is moved outwards here, to the bucket's edge. */
  readonly stored: string
  readonly bucket?: string | undefined
}

/** Holds for a row that has an entry in the index between the two ends. */
export interface Filter {
  readonly index: string
  /** Otherwise it asks for one value. */
  readonly isRange: boolean
  readonly from: End
  readonly to: End
}

const endAt = (entry: string): End => ({ exact: entry, stored: entry })

const justAbove = (exact: string, stored = exact): End => ({ exact: `${exact}\0`, stored: stored + lowest })

/** The entries of each type begin with a letter of their own. */
export const wholeIndex = (index: string): Filter => ({ index, isRange: true, from: endAt("a"), to: endAt("z") })

/** The ends that each limit of a range sets, from its value's exact entry. */
const limitEnds = new Map<string, (entry: string) => { readonly from?: End; readonly to?: End }>([
  ["gt", (entry) => ({ from: justAbove(entry) })],
  ["gte", (entry) => ({ from: endAt(entry) })],
  ["lt", (entry) => ({ to: endAt(entry) })],
  ["lte", (entry) => ({ to: justAbove(entry) })],
  ["startsWith", (entry) => ({ from: endAt(entry), to: endAt(afterPrefix(entry)) })]
])

/** Keeps the part of a filter's span that lies between these ends, which come from an entry in `bucket`, if any. */
const narrow = (filter: Filter, ends: { readonly from?: End; readonly to?: End }, bucket?: string): Filter => {
  let { from, to } = filter
  if (ends.from !== undefined && compareText(ends.from.exact, from.exact) > 0)
    from = { exact: ends.from.exact, stored: bucket ?? ends.from.stored, bucket }
  if (ends.to !== undefined && compareText(ends.to.exact, to.exact) < 0)
    to = { exact: ends.to.exact, stored: bucket === undefined ? ends.to.stored : afterPrefix(bucket), bucket }
  return { ...filter, from, to }
}

const rangeOf = (index: string, range: Record<string, unknown>): Result.Result<Filter, string> => {
  const limits = Object.entries(range)
  if (limits.length > 0 && limits.every(([, limit]) => limit === undefined))
    return Result.fail("every limit of its range is undefined. To walk the whole index, give {}")

  let filter = wholeIndex(index)
  let typeLetter: string | undefined
  for (const [name, limit] of limits) {
    const endsOf = limitEnds.get(name)
    if (endsOf === undefined)
      return Result.fail("a range has only gt, gte, lt, lte and startsWith, and all stands alone")
    if (limit === undefined) continue
    if (name === "startsWith" && typeof limit !== "string") return Result.fail("startsWith must be a string")
    const entry = typeof limit === "boolean" ? undefined : exactEntry(limit)
    if (entry === undefined) return Result.fail(`${name} must be a string, a number or a time`)
    typeLetter ??= entry[0]!
    if (!entry.startsWith(typeLetter)) return Result.fail("its range mixes a string with a number or a time")
    filter = narrow(filter, { from: endAt(typeLetter), to: endAt(afterPrefix(typeLetter)) })
    filter = narrow(filter, endsOf(entry), bucketOf(entry))
  }
  return Result.succeed(filter)
}

const valueOf = (index: string, value: unknown): Result.Result<Filter, string> => {
  const [exact, stored] = [exactEntry(value), storedEntry(value)]
  return exact === undefined || stored === undefined
    ? Result.fail("expected a string, a number, a boolean, a time, a range, or one or more of those in all")
    : Result.succeed({ index, isRange: false, from: { exact, stored }, to: justAbove(exact, stored) })
}

export const isPlainObject = (value: unknown): value is Record<string, unknown> =>
  Predicate.isObject(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value))

/** Checks one condition of a query's `where`. */
export const filterOf = (index: string, wanted: unknown): Result.Result<Filter, InvalidInput> =>
  Result.mapError(
    isPlainObject(wanted) ? rangeOf(index, wanted) : valueOf(index, wanted),
    (problem) => new InvalidInput({ input: `condition on "${index}"`, problem })
  )

/** What to ask the store for. If an end of the filter lies in a bucket, this also holds for rows that the filter does not. */
export const conditionOf = ({ from, index, to }: Filter): Condition => ({ index, from: from.stored, to: to.stored })

/** For a value that the library gives itself, and that lies in no bucket. */
export const storedCondition = (index: string, wanted: unknown): Effect.Effect<Condition, InvalidInput> =>
  Effect.fromResult(Result.map(filterOf(index, wanted), conditionOf))

export const holds = ({ from, to }: Filter, exact: string): boolean =>
  compareText(exact, from.exact) >= 0 && compareText(exact, to.exact) < 0

/** Of what an index function has returned, the lowest exact entry that the filter holds for. */
export const lowestMatch = (filter: Filter, returned: unknown): string | undefined => {
  let best: string | undefined
  for (const value of Array.isArray(returned) ? returned : [returned]) {
    const entry = exactEntry(value)
    if (entry !== undefined && holds(filter, entry) && (best === undefined || compareText(entry, best) < 0))
      best = entry
  }
  return best
}
