/** Reads a view's live generation. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { CheckpointStore } from "../CheckpointStore.ts"
import { InvalidInput, LimitExceeded, type StorageError, ViewUnavailable } from "../Errors.ts"
import type * as Event from "../Event.ts"
import type { ListOptions, Page, Tenancy, View } from "../View.ts"
import { type Row, type Source, ViewStore } from "../ViewStore.ts"
import { codecOf } from "./codec.ts"
import { hasLayout } from "./definition.ts"
import { badCount, isStorable, limits, refuse } from "./limits.ts"
import { storedKey } from "./storedKey.ts"
import { tenantFor } from "./tenant.ts"
import { isRange, storedCondition } from "./viewEntries.ts"

type Read<Value, Ev extends Event.Tagged, T extends Tenancy = Tenancy> = View<Value, Ev, T, unknown>

const Part = Schema.String.check(Schema.makeFilter(isStorable))
const PageCursor = Schema.StringFromBase64Url.pipe(Schema.decodeTo(Schema.fromJsonString(Schema.Tuple([Part, Part]))))

/** The value of a row that has one. */
export const decodeRow = <Value, Ev extends Event.Tagged>(
  view: Read<Value, Ev>,
  text: string
): Result.Result<Value, ViewUnavailable> =>
  Result.mapError(
    codecOf(view.schema).decode(text),
    (problem) =>
      new ViewUnavailable({ view: view.name, problem: `a row does not fit its schema (${problem}). Raise its version` })
  )

const warned = new WeakSet<object>()

/** It is no error, since a worker in another process may be about to start. */
const warnOfNoWorker = (view: { readonly name: string }): Effect.Effect<void> => {
  if (warned.has(view)) return Effect.void
  warned.add(view)
  return Effect.logWarning(
    `View "${view.name}" is empty, because nothing has run it yet. List it in Projector.layer or as inline, or call Projector.catchUp`
  )
}

/** Reads the live generation. Finding nothing is an answer only if that generation exists, and is laid out as expected. */
const readLive = Effect.fnUntraced(function* <Value, Ev extends Event.Tagged, A>(
  view: Read<Value, Ev>,
  read: (store: ViewStore["Service"], source: Source) => Effect.Effect<A, StorageError>,
  isEmpty: (result: A) => boolean
) {
  const { name, version } = view
  const attempt = read(yield* ViewStore, { name, version, edition: 1 })
  const result = yield* attempt
  if (!isEmpty(result)) return result

  const checkpoints = yield* (yield* CheckpointStore).list(name)
  if (checkpoints.length === 0) return yield* Effect.as(warnOfNoWorker(view), result)
  const live = checkpoints.find(({ definition, role }) => role === "live" && definition.version === version)
  if (live === undefined)
    return yield* new ViewUnavailable({ view: name, problem: `version ${version} has not been built yet` })
  if (!hasLayout(view, live.definition)) {
    return yield* new ViewUnavailable({ view: name, problem: "its indexes or tenancy have changed. Raise its version" })
  }
  // It may have gone live after the first read.
  return yield* attempt
})

const conditionsOf = (wanted: unknown): ReadonlyArray<unknown> =>
  isRange(wanted) && Array.isArray(wanted["all"]) && Object.keys(wanted).length === 1 ? wanted["all"] : [wanted]

const queryOf = Effect.fnUntraced(function* <Value, Ev extends Event.Tagged, T extends Tenancy>(
  view: Read<Value, Ev, T>,
  where: object = {}
) {
  const tenant = yield* tenantFor(view.tenancy, `view "${view.name}"`)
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
  const id = { tenant: yield* tenantFor(view.tenancy, `view "${view.name}"`), key: yield* storedKey(key) }
  const [row] = yield* readLive(
    view,
    (store, source) => store.get(source, [id]),
    (rows) => rows.length === 0
  )
  if (row === undefined || row.value === null) return Option.none()
  return Option.some(yield* Effect.fromResult(decodeRow(view, row.value)))
})

export const list = Effect.fnUntraced(function* <Value, Ev extends Event.Tagged, T extends Tenancy>(
  view: Read<Value, Ev, T>,
  { after: cursor, limit = 100, order, where }: ListOptions<{}> = {}
) {
  yield* refuse(badCount("limit", limit, 1))
  if (limit > limits.pageRows)
    return yield* new LimitExceeded({ limit: "the rows of a page", max: limits.pageRows, actual: limit })
  const after = cursor === undefined ? undefined : Option.getOrNull(Schema.decodeOption(PageCursor)(cursor))
  if (after === null)
    return yield* new InvalidInput({ input: "cursor", problem: "expected the `next` of an earlier page" })

  const query = yield* queryOf(view, where)
  const paging = { after, descending: order === "desc", limit: limit + 1 }
  const found = yield* readLive(
    view,
    (store, source) => store.list(source, query, paging),
    (rows) => rows.length === 0
  )
  const page: Page<Value> = {
    rows: yield* Effect.fromResult(Result.all(found.slice(0, limit).map((row) => present(view, row)))),
    next: found.length > limit ? Schema.encodeSync(PageCursor)(found[limit - 1]!.place) : undefined
  }
  return page
})

export const count = Effect.fnUntraced(function* <Value, Ev extends Event.Tagged, T extends Tenancy>(
  view: Read<Value, Ev, T>,
  { where }: Pick<ListOptions<{}>, "where"> = {}
) {
  const query = yield* queryOf(view, where)
  return yield* readLive(
    view,
    (store, source) => store.count(source, query),
    (count) => count === 0
  )
})
