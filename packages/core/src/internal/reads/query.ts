/** Checks a query's `where` and `orderBy`, and tells whether a row in memory meets them. */
import * as Result from "effect/Result"
import { InvalidInput, LimitExceeded } from "../../Errors.ts"
import type * as View from "../../View.ts"
import { limits } from "../model/limits.ts"
import { type Filter, filterOf, isPlainObject, lowestMatch, wholeIndex } from "../views/conditions.ts"

export interface Query {
  readonly view: View.Any
  readonly tenant: string
  /** A row must meet all of them. The first gives the order; with none, the keys do. */
  readonly filters: ReadonlyArray<Filter>
}

/** A row as the application knows it. */
export interface DecodedRow<Value = unknown> {
  readonly key: string
  readonly value: Value
}

/** An empty `all` would hold for every row, so it is treated as the condition `undefined`, which is refused. */
const conditionsOf = (wanted: unknown): ReadonlyArray<unknown> => {
  if (!isPlainObject(wanted) || !Array.isArray(wanted["all"]) || Object.keys(wanted).length > 1) return [wanted]
  return wanted["all"].length > 0 ? wanted["all"] : [undefined]
}

/** Puts first the filter that gives the order: among those on `orderBy`, or else among all, the first range or the first. */
const inOrder = (filters: Array<Filter>, orderBy: string | undefined): Array<Filter> => {
  const candidates = orderBy === undefined ? filters : filters.filter(({ index }) => index === orderBy)
  const first = candidates.find(({ isRange }) => isRange) ?? candidates[0]
  if (first !== undefined) return [first, ...filters.filter((filter) => filter !== first)]
  return orderBy === undefined ? [] : [wholeIndex(orderBy), ...filters]
}

export const queryOf = (
  view: View.Any,
  tenant: string,
  { orderBy, where = {} }: { readonly where?: unknown; readonly orderBy?: string | undefined }
): Result.Result<Query, InvalidInput | LimitExceeded> => {
  const invalid = (input: string, problem: string) => Result.fail(new InvalidInput({ input, problem }))
  if (!isPlainObject(where)) return invalid("where", "expected an object of conditions")
  if (orderBy !== undefined && typeof orderBy !== "string") return invalid("orderBy", "expected the name of an index")
  const unknown = [...Object.keys(where), orderBy].find(
    (index) => index !== undefined && !Object.hasOwn(view.indexes, index)
  )
  if (unknown !== undefined) return invalid("query", `view "${view.name}" has no index ${JSON.stringify(unknown)}`)

  const filters = Object.entries(where).flatMap(([index, wanted]) =>
    conditionsOf(wanted).map((condition) => filterOf(index, condition))
  )
  if (filters.length > limits.conditions)
    return Result.fail(
      new LimitExceeded({ limit: "the conditions of a query", max: limits.conditions, actual: filters.length })
    )
  return Result.map(Result.all(filters), (filters) => ({ view, tenant, filters: inOrder(filters, orderBy) }))
}

export const meets = (view: View.Any, { key, value }: DecodedRow, filters: ReadonlyArray<Filter>): boolean =>
  filters.every((filter) => lowestMatch(filter, view.indexes[filter.index]!(value, key)) !== undefined)
