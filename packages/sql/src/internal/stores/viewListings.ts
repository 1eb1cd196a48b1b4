/** Lists and counts the rows of views. Every statement walks one range of an index, and looks the rest up by key. */
import * as Effect from "effect/Effect"
import type { Fragment } from "effect/sql/Statement"
import * as Bytes from "eventfold/Bytes"
import type { StorageError } from "eventfold/Errors"
import type { Condition, ListedRow, Paging, Query, ViewStore } from "eventfold/ViewStore"
import type { Int } from "../dialect/fragments.ts"
import type { Shortcuts, WantedPage } from "../dialect/shortcuts.ts"
import type { Database } from "../session/database.ts"
import { shareOutsideTransactions } from "../session/sharing.ts"
import { makePageLengths } from "./pageLengths.ts"
import type { ViewTables } from "./viewTables.ts"

/** A query, and how to find its rows. */
interface Plan extends Query {
  readonly generation: string
  /** A condition that so few rows meet that it is cheaper to sort those than to walk the first condition's index. */
  readonly narrowest: Condition | undefined
}

/** Reads a page, in which a row that is larger than `maxBytes` comes without its value. */
type ReadPage<Missing> = (
  plan: Plan,
  paging: Paging,
  maxBytes: number
) => Effect.Effect<ReadonlyArray<ListedRow> | Missing, StorageError>

type ListedColumns = readonly [entry: string, key: string, fullKey: string | null, value: string | null, stamp: Int]

const toListedRow = (tenant: string, [entry, key, fullKey, value, stamp]: ListedColumns): ListedRow => ({
  tenant,
  key,
  fullKey,
  value,
  stamp: Number(stamp),
  place: [entry, key]
})

/** A condition is narrow if fewer entries than this meet it. */
const fewEntries = 2000

/** Only so many of a query's conditions are measured. */
const maxMeasured = 8

/** Pages that are wanted together share a statement. A page can wait for a disk, so few share one, and several run at once. */
const sharedPages = { maxBatch: 8, lanes: 4 }

export const makeListings = (
  database: Database,
  { entries, hints, ifCurrent, joinByKey, rows, size, unlessOver }: ViewTables,
  { listCurrentPages }: Shortcuts
): Pick<ViewStore["Service"], "list" | "count" | "listIfCurrent" | "countIfCurrent"> => {
  const { select, sql, syntax } = database

  const meets = ({ from, index, to }: Condition): Fragment =>
    sql`index_name = ${index} AND entry >= ${from} AND entry < ${to}`

  /** The entries that meet a condition. Only a statement that asks for their length may use the index of their order. */
  const entriesMeeting = (generation: string, tenant: string, condition: Condition): Fragment =>
    sql`FROM ${entries} ${hints.inOrder}
      WHERE generation = ${generation} AND tenant = ${tenant} AND ${meets(condition)} AND length(entry) > 0`

  /** A planner's statistics know nothing of one view's entries, so a query with several conditions measures them first. */
  const planOf = (generation: string, { tenant, where }: Query): Effect.Effect<Plan, StorageError> => {
    if (where.length < 2) return Effect.succeed({ generation, tenant, where, narrowest: undefined })
    const measure = (condition: Condition): Fragment => sql`(SELECT count(*) FROM (
      SELECT 1 AS one ${entriesMeeting(generation, tenant, condition)} ORDER BY entry, row_key LIMIT ${fewEntries}) AS few)`
    return Effect.map(select<Array<Int>>(sql`SELECT ${sql.csv(where.slice(0, maxMeasured).map(measure))}`), ([row]) => {
      const counts = row!.map(Number)
      const place = counts.indexOf(Math.min(...counts))
      return { generation, tenant, where, narrowest: place === 0 ? undefined : where[place] }
    })
  }

  const lowestEntry = (condition: Condition): Fragment => sql`(SELECT min(entry) FROM ${entries} ${hints.byKey}
    WHERE generation = e.generation AND tenant = e.tenant AND row_key = e.row_key AND ${meets(condition)})`

  /** The entries that meet the first condition and lie beyond `after`. */
  const inRange = ({ from, index, to }: Condition, { after, descending }: Partial<Paging>): Fragment => {
    if (after === undefined) return sql`e.index_name = ${index} AND e.entry >= ${from} AND e.entry < ${to}`
    // The range's own start is left out, or a planner might begin to read there.
    const place = [["e.entry", after[0]] as const, ["e.row_key", after[1]] as const]
    const end = descending ? sql`e.entry >= ${from}` : sql`e.entry < ${to}`
    return sql`e.index_name = ${index} AND ${syntax.beyond(place, descending ? "<" : ">")} AND ${end}`
  }

  /** `FROM` and `WHERE` clauses with a row named `e` for each match: the view's row, or its entry in the first condition. */
  const matches = ({ generation, narrowest, tenant, where }: Plan, paging: Partial<Paging>, join = sql``): Fragment => {
    const own = sql`e.generation = ${generation} AND e.tenant = ${tenant}`
    const [first, ...others] = where
    if (first === undefined) {
      const { after, descending } = paging
      const next = after === undefined ? sql`true` : syntax.beyond([["e.row_key", after[1]]], descending ? "<" : ">")
      return sql`FROM ${rows} e ${hints.byKey} WHERE ${own} AND value IS NOT NULL AND ${next}`
    }

    const conditions = sql.and([
      inRange(first, paging),
      ...(paging.repeats ? [] : [sql`e.entry = ${lowestEntry(first)}`]),
      ...others.filter((other) => other !== narrowest).map((other) => sql`${lowestEntry(other)} IS NOT NULL`)
    ])
    if (narrowest === undefined)
      return sql`FROM ${entries} e ${hints.inOrder} ${join} WHERE ${own} AND length(e.entry) > 0 AND ${conditions}`
    return sql`FROM (SELECT DISTINCT generation, tenant, row_key ${entriesMeeting(generation, tenant, narrowest)}) AS few
      ${joinByKey(entries, "e", "few")} WHERE ${conditions}`
  }

  /** Selects the entry and the key of a listing's first `limit` rows, and then these columns of them. */
  const listing = (plan: Plan, paging: Paging, columns: ReadonlyArray<Fragment>, guard: Fragment = sql`true`) => {
    const direction = paging.descending ? sql`DESC` : sql`ASC`
    if (plan.where.length === 0)
      return sql`SELECT '' AS entry, e.row_key, ${sql.csv(columns)} ${matches(plan, paging)} AND ${guard}
        ORDER BY e.row_key ${direction} LIMIT ${paging.limit}`

    const [selected, join] = [sql`SELECT e.entry, e.row_key, ${sql.csv(columns)}`, sql`${joinByKey(rows, "r", "e")}`]
    const firstInOrder = sql`ORDER BY e.entry ${direction}, e.row_key ${direction} LIMIT ${paging.limit}`
    if (plan.narrowest === undefined)
      return sql`${selected} ${matches(plan, paging, join)} AND ${guard} ${firstInOrder}`
    // Only the rows that the sort has kept are read.
    const page = sql`SELECT e.generation, e.tenant, e.row_key, e.entry ${matches(plan, paging)} ${firstInOrder}`
    return sql`${selected} FROM (${page}) AS e ${join} WHERE ${guard} ${firstInOrder}`
  }

  const readPage = (plan: Plan, paging: Paging, maxBytes: number, guard?: Fragment): ReturnType<ReadPage<never>> => {
    const columns = [unlessOver(maxBytes, "full_key"), unlessOver(maxBytes, "value"), sql`stamp`]
    return Effect.map(select<ListedColumns>(listing(plan, paging, columns, guard)), (found) =>
      found.map((row) => toListedRow(plan.tenant, row))
    )
  }

  /** An empty page does not tell whether the generation was current, so one more statement checks both again. */
  const readCurrentBySql: ReadPage<undefined> = Effect.fnUntraced(function* (plan, paging, maxBytes) {
    const current = ifCurrent(plan.generation)
    while (true) {
      const found = yield* readPage(plan, paging, maxBytes, sql`EXISTS (SELECT 1 ${current})`)
      if (found.length > 0) return found
      const firstRow = listing(plan, { ...paging, limit: 1 }, [sql`stamp`])
      const [check] = yield* select<[Int]>(sql`SELECT (SELECT count(*) FROM (${firstRow}) AS page) ${current}`)
      if (check === undefined) return undefined
      if (Number(check[0]) === 0) return found
    }
  })

  const readByShortcut =
    listCurrentPages &&
    shareOutsideTransactions(
      database,
      (wanted: ReadonlyArray<WantedPage>) => database.read(listCurrentPages(wanted)),
      sharedPages
    )

  /** The shortcut may leave out large rows even where there is no limit on their size. */
  const readCurrentPage: ReadPage<undefined> = (plan, paging, maxRowBytes) => {
    const { generation, tenant, where } = plan
    return readByShortcut === undefined || where.length > 1 || maxRowBytes === Infinity
      ? readCurrentBySql(plan, paging, maxRowBytes)
      : readByShortcut({ generation, tenant, condition: where[0], paging, maxRowBytes })
  }

  const pageLengths = makePageLengths()

  /** The first statement is usually all it takes. If it meets a large row, the sizes tell how many rows to read. */
  const list = Effect.fnUntraced(function* <Missing extends undefined>(
    read: ReadPage<Missing>,
    generation: string,
    query: Query,
    paging: Paging
  ): Effect.fn.Return<Array<ListedRow> | Missing, StorageError> {
    const { after, descending, maxBytes = Infinity } = paging
    const plan = yield* planOf(generation, query)
    const placeAfter = (last: Paging["after"]): string => JSON.stringify([generation, query, descending, last])
    // The row beyond a shortened page tells whether more follow.
    const length = pageLengths.at(placeAfter(after), paging.limit)
    const asked = { ...paging, limit: Math.min(length + 1, paging.limit) }

    let found = yield* read(plan, asked, Math.floor(maxBytes / asked.limit))
    if (found === undefined) return found
    let hasMore = found.length > length
    if (found.some(({ value }) => value === null)) {
      const sizes = yield* select<[string, string, Int]>(listing(plan, asked, [size]))
      const limit = Math.max(1, Bytes.take(sizes.slice(0, length), maxBytes, (row) => Number(row[2])).length)
      found = yield* read(plan, { ...paging, limit }, Infinity)
      if (found === undefined) return found
      hasMore = sizes.length > limit && found.length === limit
    }

    const page = found.slice(0, length)
    if (!hasMore) return page
    const last = page.at(-1)!
    pageLengths.endedEarly(placeAfter(last.place), page.length)
    return page.with(-1, { ...last, endsPage: true })
  })

  /** Gives no row if `source` has none. */
  const count = (generation: string, query: Query, source: Fragment) =>
    Effect.flatMap(planOf(generation, query), (plan) =>
      select<[Int]>(sql`SELECT (SELECT count(*) ${matches(plan, {})}) ${source}`)
    )

  return {
    list: ({ generation }, query, paging) => list<never>(readPage, generation, query, paging),
    listIfCurrent: (generation, query, paging) => list(readCurrentPage, generation, query, paging),
    count: ({ generation }, query) => Effect.map(count(generation, query, sql``), ([row]) => Number(row![0])),
    countIfCurrent: (generation, query) =>
      Effect.map(count(generation, query, ifCurrent(generation)), ([row]) => row && Number(row[0]))
  }
}
