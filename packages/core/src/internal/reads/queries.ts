/** `View.get`, `View.getMany`, `View.list` and `View.count`. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { isString } from "effect/Predicate"
import { InvalidInput, LimitExceeded } from "../../Errors.ts"
import type * as Event from "../../Event.ts"
import type { CountOptions, ListOptions, Page, Tenancy, View } from "../../View.ts"
import { tenantFor } from "../context/tenant.ts"
import { badCount, limits, refuse } from "../model/limits.ts"
import { storedKey } from "../model/storedKey.ts"
import { decodeRow } from "../views/rows.ts"
import { type Changes, noChanges, withChanges } from "./ahead.ts"
import { cursorAt, placeIn } from "./cursors.ts"
import { countMatches, findPage } from "./listing.ts"
import { type Read, readLive } from "./live.ts"
import { queryOf } from "./query.ts"
import { plainReader, type Reader, type ReadError } from "./reader.ts"
import { readTexts } from "./texts.ts"

type Readable<Value, Ev extends Event.Tagged, T extends Tenancy = Tenancy> = View<Value, Ev, T, unknown>

const tenantOf = <Value, Ev extends Event.Tagged, T extends Tenancy>(view: Readable<Value, Ev, T>) =>
  tenantFor(view.tenancy, `view "${view.name}"`)

export const get = Effect.fnUntraced(function* <Value, Ev extends Event.Tagged, T extends Tenancy>(
  view: Readable<Value, Ev, T>,
  key: string
) {
  if (!isString(key)) return yield* new InvalidInput({ input: "view key", problem: "expected a string" })
  const [text = null] = yield* readTexts(view, [{ tenant: yield* tenantOf(view), key: storedKey(key) }])
  return text === null ? Option.none<Value>() : Option.some(yield* Effect.fromResult(decodeRow(view, text)))
})

export const getMany = Effect.fnUntraced(function* <Value, Ev extends Event.Tagged, T extends Tenancy>(
  view: Readable<Value, Ev, T>,
  keys: ReadonlyArray<string>
) {
  const distinct = Array.isArray(keys) ? [...new Set<unknown>(keys)] : undefined
  if (distinct === undefined || !distinct.every(isString))
    return yield* new InvalidInput({ input: "view keys", problem: "expected an array of strings" })
  if (distinct.length > limits.pageRows)
    return yield* new LimitExceeded({ limit: "the keys of getMany", max: limits.pageRows, actual: distinct.length })

  const tenant = yield* tenantOf(view)
  const ids = distinct.map((key) => ({ tenant, key: storedKey(key) }))
  const texts = ids.length === 0 ? [] : yield* readTexts(view, ids)
  const rows = new Map<string, Value>()
  for (const [index, text] of texts.entries())
    if (text !== null) rows.set(distinct[index]!, yield* Effect.fromResult(decodeRow(view, text)))
  return rows
})

/** A read of all the rows of a tenant that meet a query. */
const listing = <A>(
  tenant: string,
  read: (reader: Reader, changes: Changes) => Effect.Effect<A, ReadError>,
  isEmpty: (result: A) => boolean
): Read<A> => ({
  from: (reader) => read(reader, noChanges),
  isEmpty,
  ahead: (stores, view, generation) =>
    withChanges(stores, view, generation, tenant, (changes) => read(plainReader(stores.views, generation.id), changes))
})

export const list = Effect.fnUntraced(function* <Value, Ev extends Event.Tagged, T extends Tenancy, Entries>(
  view: Readable<Value, Ev, T>,
  options: ListOptions<Entries> = {}
) {
  const { after: cursor, limit = 100, order = "asc" } = options
  yield* refuse(badCount("limit", limit, 1))
  if (order !== "asc" && order !== "desc")
    return yield* new InvalidInput({ input: "order", problem: `expected "asc" or "desc"` })
  if (limit > limits.pageRows)
    return yield* new LimitExceeded({ limit: "the rows of a page", max: limits.pageRows, actual: limit })

  const query = yield* Effect.fromResult(queryOf(view, yield* tenantOf(view), options))
  const descending = order === "desc"
  const after = cursor === undefined ? undefined : yield* Effect.fromResult(placeIn(query, descending, cursor))
  const { hasMore, matches } = yield* readLive(
    view,
    listing(
      query.tenant,
      (reader, changes) => findPage(reader, query, { after, descending, limit }, changes),
      ({ matches }) => matches.length === 0
    )
  )
  const page: Page<Value> = {
    rows: matches.map(({ row }) => row) as Page<Value>["rows"], // the view's schema has decoded them
    next: hasMore ? cursorAt(query, descending, matches.at(-1)!.place) : undefined
  }
  return page
})

export const count = Effect.fnUntraced(function* <Value, Ev extends Event.Tagged, T extends Tenancy, Entries>(
  view: Readable<Value, Ev, T>,
  options: CountOptions<Entries> = {}
) {
  const query = yield* Effect.fromResult(queryOf(view, yield* tenantOf(view), options))
  const read = (reader: Reader, changes: Changes) => countMatches(reader, query, changes)
  return yield* readLive(
    view,
    listing(query.tenant, read, (count) => count === 0)
  )
})
