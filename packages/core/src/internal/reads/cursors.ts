/** The `next` of a page: the place of its last row, and a digest of the query that it belongs to. */
import * as Base64Url from "effect/encoding/Base64Url"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { InvalidInput } from "../../Errors.ts"
import type { Place } from "../../ViewStore.ts"
import { isStorable, limits, overBytes } from "../model/limits.ts"
import { sha256 } from "../model/sha256.ts"
import { type Filter, holds } from "../views/conditions.ts"
import { bucketOf } from "../views/entries.ts"
import type { Query } from "./query.ts"

/** The cursors of 0.1.0 have no digest. */
const Parts = Schema.Tuple([Schema.String, Schema.String, Schema.optionalKey(Schema.String)])
const decode = Schema.decodeOption(Schema.StringFromBase64Url.pipe(Schema.decodeTo(Schema.fromJsonString(Parts))))

const isOfNumbers = (filter: Filter | undefined): boolean =>
  filter?.isRange === true && filter.from.exact.startsWith("n")

/**
 * It leaves out the view's version, so that a cursor outlasts a deployment. It also leaves out the limits of numbers and
 * times, since one of them is often the present time, which differs for each page.
 */
const digestOf = ({ filters, tenant, view }: Query, descending: boolean): string => {
  const [first, ...others] = filters.map((filter) =>
    JSON.stringify(isOfNumbers(filter) ? [filter.index] : [filter.index, filter.from.exact, filter.to.exact])
  )
  return sha256(JSON.stringify([view.name, tenant, descending, first, others.sort()])).slice(0, 12)
}

/** Whether a row of this query could have the place. A cursor comes from outside, and so may hold anything. */
const isPossible = ({ filters: [first] }: Query, [entry, key]: Place): boolean => {
  if (!isStorable(key) || overBytes("a key", key, limits.idBytes) !== undefined) return false
  if (!first?.isRange) return entry === (first?.from.stored ?? "")
  if (isOfNumbers(first)) return /^n[\da-f]{16}$/.test(entry)
  // The store is given the bucket of an entry that has one, and otherwise the entry.
  return entry.isWellFormed() && isStorable(bucketOf(entry) ?? entry) && holds(first, entry)
}

export const cursorAt = (query: Query, descending: boolean, place: Place): string =>
  Base64Url.encode(JSON.stringify([...place, digestOf(query, descending)]))

/** Whether the whole range comes after an entry, as it does once a limit has moved past it. */
const isBeforeRange = ({ filters: [first] }: Query, descending: boolean, entry: string): boolean =>
  isOfNumbers(first) && (descending ? entry >= first!.to.exact : entry < first!.from.exact)

/** The place after which a page begins, or `undefined` if it begins with the query's first row. */
export const placeIn = (
  query: Query,
  descending: boolean,
  cursor: string
): Result.Result<Place | undefined, InvalidInput> => {
  const invalid = (problem: string) => Result.fail(new InvalidInput({ input: "cursor", problem }))
  const parts = decode(cursor)
  if (Option.isNone(parts)) return invalid("expected the `next` of an earlier page")
  const [entry, key, digest] = parts.value
  return (digest === undefined || digest === digestOf(query, descending)) && isPossible(query, [entry, key])
    ? Result.succeed(isBeforeRange(query, descending, entry) ? undefined : [entry, key])
    : invalid("it is the `next` of another query. Give the same view, where, orderBy and order for every page")
}
