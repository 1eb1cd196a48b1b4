/** `View.get`, `View.list` and `View.count`. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { InvalidInput, LimitExceeded } from "../../Errors.ts"
import type * as Event from "../../Event.ts"
import type { ListOptions, Page, Tenancy, View } from "../../View.ts"
import type { Row } from "../../ViewStore.ts"
import { tenantFor } from "../context/tenant.ts"
import { copy } from "../model/folds/copies.ts"
import { badCount, isStorable, limits, refuse } from "../model/limits.ts"
import { storedKey } from "../model/storedKey.ts"
import { isRange, storedCondition } from "../views/indexes.ts"
import { decodeRow } from "../views/rows.ts"
import { readAhead } from "../views/skipped.ts"
import { readLive } from "./live.ts"

type Read<Value, Ev extends Event.Tagged, T extends Tenancy = Tenancy> = View<Value, Ev, T, unknown>

const Part = Schema.String.check(Schema.makeFilter(isStorable))
const PageCursor = Schema.StringFromBase64Url.pipe(Schema.decodeTo(Schema.fromJsonString(Schema.Tuple([Part, Part]))))

/** An empty `all` would hold for every row, so it is treated as the condition `undefined`, which is refused. */
const conditionsOf = (wanted: unknown): ReadonlyArray<unknown> => {
  if (!isRange(wanted) || !Array.isArray(wanted["all"]) || Object.keys(wanted).length > 1) return [wanted]
  return wanted["all"].length > 0 ? wanted["all"] : [undefined]
}

const queryOf = Effect.fnUntraced(function* <Value, Ev extends Event.Tagged, T extends Tenancy>(
  view: Read<Value, Ev, T>,
  where: object = {}
) {
  const tenant = yield* tenantFor(view.tenancy, `view "${view.name}"`)
  if (!isRange(where)) return yield* new InvalidInput({ input: "where", problem: "expected an object of conditions" })
  const rangesFirst = Object.entries(where)
    .flatMap(([index, wanted]) => conditionsOf(wanted).map((each) => [index, each] as const))
    .sort(([, a], [, b]) => Number(isRange(b)) - Number(isRange(a)))
  for (const index of Object.keys(where)) {
    if (!Object.hasOwn(view.indexes, index)) {
      return yield* new InvalidInput({
        input: "query",
        problem: `view "${view.name}" has no index ${JSON.stringify(index)}`
      })
    }
  }
  return { tenant, where: yield* Effect.forEach(rangesFirst, ([index, wanted]) => storedCondition(index, wanted)) }
})

const present = <Value, Ev extends Event.Tagged>(view: Read<Value, Ev>, { fullKey, key, value }: Row) =>
  Result.map(decodeRow(view, value!), (value) => ({ key: fullKey === null ? key : String(JSON.parse(fullKey)), value }))

export const get = Effect.fnUntraced(function* <Value, Ev extends Event.Tagged, T extends Tenancy>(
  view: Read<Value, Ev, T>,
  key: string
) {
  if (typeof key !== "string") return yield* new InvalidInput({ input: "view key", problem: "expected a string" })
  const id = { tenant: yield* tenantFor(view.tenancy, `view "${view.name}"`), key: storedKey(key) }
  const valueOf = ([row]: ReadonlyArray<Row>) =>
    row === undefined || row.value === null
      ? Effect.succeedNone
      : Effect.asSome(Effect.fromResult(decodeRow(view, row.value)))
  return yield* readLive<Option.Option<Value>>(view, {
    from: (store, source) => Effect.flatMap(store.get(source, [id]), valueOf),
    isEmpty: Option.isNone,
    // The value has the view's type, since the view's own fold has made it.
    ahead: (...behind) =>
      Effect.map(readAhead(...behind, [id]), ([row]) =>
        Option.map(row!.value, (value) => copy(view.schema, value as Value))
      )
  })
})

export const list = Effect.fnUntraced(function* <Value, Ev extends Event.Tagged, T extends Tenancy>(
  view: Read<Value, Ev, T>,
  { after: cursor, limit = 100, order, where }: ListOptions<{}> = {}
) {
  yield* refuse(badCount("limit", limit, 1))
  if (order !== undefined && order !== "asc" && order !== "desc")
    return yield* new InvalidInput({ input: "order", problem: `expected "asc" or "desc"` })
  if (limit > limits.pageRows)
    return yield* new LimitExceeded({ limit: "the rows of a page", max: limits.pageRows, actual: limit })
  const after = cursor === undefined ? undefined : Option.getOrNull(Schema.decodeOption(PageCursor)(cursor))
  if (after === null)
    return yield* new InvalidInput({ input: "cursor", problem: "expected the `next` of an earlier page" })

  const query = yield* queryOf(view, where)
  const paging = { after, descending: order === "desc", limit: limit + 1, maxBytes: limits.viewPageBytes }
  const found = yield* readLive(view, {
    from: (store, source) => store.list(source, query, paging),
    isEmpty: (rows) => rows.length === 0
  })
  const rows = found.slice(0, limit)
  const hasMore = found.length > limit || rows.at(-1)?.endsPage === true
  const page: Page<Value> = {
    rows: yield* Effect.fromResult(Result.all(rows.map((row) => present(view, row)))),
    next: hasMore ? Schema.encodeSync(PageCursor)(rows.at(-1)!.place) : undefined
  }
  return page
})

export const count = Effect.fnUntraced(function* <Value, Ev extends Event.Tagged, T extends Tenancy>(
  view: Read<Value, Ev, T>,
  { where }: Pick<ListOptions<{}>, "where"> = {}
) {
  const query = yield* queryOf(view, where)
  return yield* readLive(view, { from: (store, source) => store.count(source, query), isEmpty: (count) => count === 0 })
})
