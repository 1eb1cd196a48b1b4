/** Reads a view's live generation. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { CheckpointStore } from "../../CheckpointStore.ts"
import { InvalidInput, LimitExceeded, type StorageError, ViewUnavailable } from "../../Errors.ts"
import type * as Event from "../../Event.ts"
import { EventStore } from "../../EventStore.ts"
import { Storage } from "../../Storage.ts"
import type { Any, ListOptions, Page, Tenancy, View } from "../../View.ts"
import { type Row, type Source, ViewStore } from "../../ViewStore.ts"
import { findEdition } from "../catalog/editions.ts"
import { codecOf } from "../codec/codec.ts"
import { tenantFor } from "../context/tenant.ts"
import { select } from "../model/checkpointPlan.ts"
import { badCount, isStorable, limits, refuse } from "../model/limits.ts"
import { hasLayout } from "../model/storedDefinition.ts"
import { storedKey } from "../model/storedKey.ts"
import { StallClock } from "../shared/realTime.ts"
import { listen } from "../shared/wakeUps.ts"
import { isRange, storedCondition } from "./indexes.ts"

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

/** How long a read waits for a view's first catch-up at most, and how often it looks meanwhile. */
const [longestWait, betweenLooks] = [Duration.seconds(2), Duration.millis(100)]

/** Reads this code's live generation, if it has one. Finding nothing is an answer only if that is laid out as expected. */
const readIfLive = Effect.fnUntraced(function* <Value, Ev extends Event.Tagged, A>(
  definition: Read<Value, Ev>,
  read: (store: ViewStore["Service"], source: Source) => Effect.Effect<A, StorageError>,
  isEmpty: (result: A) => boolean
) {
  const view = yield* findEdition<Any>(yield* EventStore, definition)
  const { edition, name, version } = view
  const attempt = read(yield* ViewStore, { name, version, edition })
  const result = yield* attempt
  if (!isEmpty(result)) return Option.some(result)

  const checkpoint = select(view, yield* (yield* CheckpointStore).list(name))
  if (checkpoint?.role !== "live") return Option.none()
  if (!hasLayout(view, checkpoint.definition)) {
    return yield* new ViewUnavailable({ view: name, problem: "its indexes or tenancy have changed. Raise its version" })
  }
  // It may have gone live after the first read.
  return Option.some(yield* attempt)
})

/** A worker may be about to catch up. Inside a transaction there is no waiting, which could hold that worker up. */
const waitBriefly = Effect.fnUntraced(function* <A, E, R>(attempt: Effect.Effect<Option.Option<A>, E, R>) {
  const storage = yield* Storage
  if (yield* storage.inTransaction) return Option.none<A>()
  const patience = Duration.min(storage.settings.waitTimeout, longestWait)
  const wakeUp = yield* listen(storage, "checkpoints", betweenLooks)
  const looking = Effect.repeat(Effect.andThen(wakeUp, attempt), { until: Option.isSome })
  // Nobody advances a test's clock for a read, so real time ends the wait too.
  const timeUp = Effect.raceFirst(Effect.sleep(patience), (yield* StallClock).sleep(patience))
  const found = yield* attempt
  return Option.isSome(found) ? found : yield* Effect.raceFirst(looking, Effect.as(timeUp, Option.none<A>()))
}, Effect.scoped)

const readLive = Effect.fnUntraced(function* <Value, Ev extends Event.Tagged, A>(
  ...args: Parameters<typeof readIfLive<Value, Ev, A>>
) {
  const [{ name, version }] = args
  const first = yield* readIfLive(...args)
  const found = Option.isSome(first) ? first : yield* waitBriefly(readIfLive(...args))
  if (Option.isSome(found)) return found.value
  const problem = `version ${version} has not been built yet with this fold. List it in Projector.layer or as inline, or call Projector.catchUp`
  return yield* new ViewUnavailable({ view: name, problem })
})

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
  if (order !== undefined && order !== "asc" && order !== "desc")
    return yield* new InvalidInput({ input: "order", problem: `expected "asc" or "desc"` })
  if (limit > limits.pageRows)
    return yield* new LimitExceeded({ limit: "the rows of a page", max: limits.pageRows, actual: limit })
  const after = cursor === undefined ? undefined : Option.getOrNull(Schema.decodeOption(PageCursor)(cursor))
  if (after === null)
    return yield* new InvalidInput({ input: "cursor", problem: "expected the `next` of an earlier page" })

  const query = yield* queryOf(view, where)
  const paging = { after, descending: order === "desc", limit: limit + 1, maxBytes: limits.viewPageBytes }
  const found = yield* readLive(
    view,
    (store, source) => store.list(source, query, paging),
    (rows) => rows.length === 0
  )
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
  return yield* readLive(
    view,
    (store, source) => store.count(source, query),
    (count) => count === 0
  )
})
