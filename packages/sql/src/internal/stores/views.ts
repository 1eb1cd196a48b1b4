/** The `ViewStore`. */
import * as Effect from "effect/Effect"
import type { Fragment } from "effect/sql/Statement"
import * as Bytes from "eventfold/Bytes"
import type {
  Condition,
  Entry,
  IndexedRow,
  LargeRow,
  ListedRow,
  Paging,
  Query,
  Row,
  RowId,
  Source,
  ViewStore
} from "eventfold/ViewStore"
import { idColumns, type Int } from "../dialect/fragments.ts"
import type { Shortcuts, WantedRow } from "../dialect/shortcuts.ts"
import type { Views, ViewTable } from "../dialect/views.ts"
import type { Database } from "../session/database.ts"
import { shareOutsideTransactions } from "../session/sharing.ts"
import { hasMarks, marksOfCheckpoint } from "./marks.ts"
import { makePageLengths } from "./pageLengths.ts"

type RowColumns = [tenant: string, key: string, fullKey: string | null, value: string | null, stamp: Int]
type StoredRow = [...RowColumns, entry?: string | null]
type MeasuredRow = [...RowColumns, bytesIfLarge: Int | null]

const toRow = ([tenant, key, fullKey, value, stamp]: StoredRow | MeasuredRow): Row => ({
  tenant,
  key,
  fullKey,
  value,
  stamp: Number(stamp)
})

const toRowOrSize = (row: MeasuredRow): Row | LargeRow =>
  row[5] === null ? toRow(row) : { tenant: row[0], key: row[1], bytes: Number(row[5]) }

/** The size of the index entries that one statement inserts. A single row may have a million. */
const entryBytesAtOnce = 8 * 1024 * 1024

/** A read of more rows than this has a statement of its own. */
const maxSharedIds = 16

/** A read of one generation's rows. */
interface Get {
  readonly generation: string
  readonly ids: ReadonlyArray<RowId>
}

const idKey = ({ key, tenant }: RowId): string => `${tenant}\0${key}`

function* entriesOf(indexed: ReadonlyArray<IndexedRow>): Generator<Entry> {
  for (const { entries = [], key, tenant } of indexed)
    for (const [index, value] of entries) yield { tenant, key, index, value }
}

export const makeViewStore = (database: Database, views: Views, { getRows }: Shortcuts = {}): ViewStore["Service"] => {
  const { execute, names, select, sql, syntax } = database
  const [rows, entries] = [names("view_rows"), names("view_entries")]
  const size = sql`coalesce(octet_length(value), 0) + coalesce(octet_length(full_key), 0)`
  const unlessOver = (maxBytes: number, column: string): Fragment =>
    maxBytes === Infinity ? sql.literal(column) : sql`CASE WHEN ${size} <= ${maxBytes} THEN ${sql.literal(column)} END`

  /** A subquery, so that one statement finds the live generation and reads it, whatever swap or mark comes between. */
  const ofLive = ({ edition, name, version }: Exclude<Source, { generation: string }>, column: Fragment): Fragment =>
    sql`(SELECT ${column} FROM ${names("checkpoints")} c
      WHERE name = ${name} AND version = ${version} AND edition = ${edition} AND role = 'live')`
  const generationOf = (source: Source): Fragment =>
    "generation" in source ? sql`${source.generation}` : ofLive(source, sql`id`)

  /** Inside `generationOf`, this would keep MariaDB from reading a page as a range of the index. */
  const isUnmarked = (source: Source): Fragment =>
    "generation" in source ? sql`true` : sql`NOT (${hasMarks(sql, names, ofLive(source, marksOfCheckpoint(sql)))})`

  /** One row is the usual case, and its plain condition is planned much sooner. */
  const among: Views["among"] = (table, generation, ids) =>
    ids.length === 1
      ? sql`generation = ${generation} AND tenant = ${ids[0]!.tenant} AND row_key = ${ids[0]!.key}`
      : views.among(table, generation, ids)

  const partsOf = <A extends RowId>(items: ReadonlyArray<A>, sizeOfRest: (item: A) => number = () => 0) =>
    syntax.split(items, (item) => item.tenant.length + item.key.length + sizeOfRest(item))

  const remove = (table: ViewTable, generation: string, ids: ReadonlyArray<RowId>) =>
    Effect.forEach(partsOf(ids), (part) =>
      views.remove === undefined
        ? execute(sql`DELETE FROM ${names(table)} WHERE ${among(names(table), sql`${generation}`, part)}`)
        : database.write(views.remove(table, generation, part))
    )

  const orReplace = syntax.onConflict("generation, tenant, row_key", ["full_key", "value", "stamp"])

  const upsert = (generation: string, given: ReadonlyArray<IndexedRow>) => {
    const source = syntax.rows(generation, [
      ...idColumns(given),
      ["full_key", "text", given.map(({ fullKey }) => fullKey)],
      ["value", "text", given.map(({ value }) => value)],
      ["stamp", "bigint", given.map(({ stamp }) => stamp)]
    ])
    return execute(
      sql`INSERT INTO ${rows} (generation, tenant, row_key, full_key, value, stamp) ${source} ${orReplace}`
    )
  }

  const insertEntries = Effect.fnUntraced(function* (generation: string, indexed: ReadonlyArray<IndexedRow>) {
    const sizeOf = ({ index, key, tenant, value }: Entry): number =>
      generation.length + tenant.length + key.length + index.length + value.length
    for (const some of Bytes.split(entriesOf(indexed), entryBytesAtOnce, sizeOf))
      for (const part of syntax.split(some, sizeOf)) {
        const source = syntax.rows(generation, [
          ...idColumns(part),
          ["index_name", "text", part.map(({ index }) => index)],
          ["entry", "text", part.map(({ value }) => value)]
        ])
        yield* execute(sql`INSERT INTO ${entries} (generation, tenant, row_key, index_name, entry) ${source}`)
      }
  })

  const meets = ({ from, index, to }: Condition): Fragment =>
    sql`index_name = ${index} AND entry >= ${from} AND entry < ${to}`
  const sameRow = sql`generation = e.generation AND tenant = e.tenant AND row_key = e.row_key`
  const lowestEntry = (condition: Condition): Fragment =>
    sql`(SELECT min(entry) FROM ${entries} WHERE ${sameRow} AND ${meets(condition)})`

  /** One row named `e` for each match: the view's row, or its lowest entry that meets the first condition. */
  const matches = (source: Source, { tenant, where: [first, ...others] }: Query): Fragment => {
    const own = sql`generation = ${generationOf(source)} AND tenant = ${tenant} AND ${isUnmarked(source)}`
    if (first === undefined) return sql`${rows} e WHERE ${own} AND value IS NOT NULL`
    return sql`${entries} e WHERE ${own} AND ${meets(first)} AND length(entry) > 0 AND entry = ${lowestEntry(first)}
      AND ${sql.and(others.map((other) => sql`${lowestEntry(other)} IS NOT NULL`))}`
  }

  /** Selects the tenant and the key of a listing's first `limit` rows, then these columns of them, and last the entry. */
  const listing = (source: Source, query: Query, { after, descending, limit }: Paging, columns: Array<Fragment>) => {
    const byEntry = query.where.length > 0
    const ofRow = (column: Fragment): Fragment =>
      byEntry ? sql`(SELECT ${column} FROM ${rows} WHERE ${sameRow})` : column
    const direction = descending ? sql`DESC` : sql`ASC`
    const next =
      after &&
      syntax.beyond([...(byEntry ? [["entry", after[0]] as const] : []), ["row_key", after[1]]], descending ? "<" : ">")
    return sql`
      SELECT tenant, row_key, ${sql.csv(columns.map(ofRow))}, ${byEntry ? sql`entry` : sql`NULL`}
      FROM ${matches(source, query)} AND ${next ?? sql`true`}
      ORDER BY ${byEntry ? sql`entry ${direction},` : sql``} row_key ${direction} LIMIT ${limit}`
  }

  /** A row that is larger than `maxBytes` comes without its value. */
  const listRows = (source: Source, query: Query, paging: Paging, maxBytes: number) => {
    const columns = [unlessOver(maxBytes, "full_key"), unlessOver(maxBytes, "value"), sql`stamp`]
    return Effect.map(select<StoredRow>(listing(source, query, paging, columns)), (found) =>
      found.map((row): ListedRow => ({ ...toRow(row), place: [row[5] ?? "", row[1]] }))
    )
  }

  const pageLengths = makePageLengths()

  /** The first statement is usually all it takes. If it meets a large row, the sizes tell how many rows to read. */
  const list: ViewStore["Service"]["list"] = Effect.fnUntraced(function* (source, query, paging) {
    const { after, descending, maxBytes = Infinity } = paging
    const placeAfter = (last: Paging["after"]): string => JSON.stringify([source, query, descending, last])
    // The row beyond a shortened page tells whether more follow.
    const length = pageLengths.at(placeAfter(after), paging.limit)
    const asked = { ...paging, limit: Math.min(length + 1, paging.limit) }

    let found = yield* listRows(source, query, asked, Math.floor(maxBytes / asked.limit))
    let hasMore = found.length > length
    if (found.some(({ value }) => value === null)) {
      const sizes = yield* select<[string, string, Int]>(listing(source, query, asked, [size]))
      const limit = Math.max(1, Bytes.take(sizes.slice(0, length), maxBytes, (row) => Number(row[2])).length)
      found = yield* listRows(source, query, { ...paging, limit }, Infinity)
      hasMore = sizes.length > limit && found.length === limit
    }
    if (!hasMore) return found

    const page = found.slice(0, length)
    const last = page.at(-1)!
    pageLengths.endedEarly(placeAfter(last.place), page.length)
    return [...page.slice(0, -1), { ...last, endsPage: true }]
  })

  const afterId = (id: RowId | undefined): Fragment =>
    id === undefined
      ? sql`true`
      : syntax.beyond(
          [
            ["tenant", id.tenant],
            ["row_key", id.key]
          ],
          ">"
        )

  const firstIds: ViewStore["Service"]["ids"] = (generation, after, limit) => {
    const firstOf = (table: Fragment) => sql`SELECT * FROM (
      SELECT DISTINCT tenant, row_key FROM ${table} WHERE generation = ${generation} AND ${afterId(after)}
      ORDER BY tenant, row_key LIMIT ${limit}) AS found`
    return select<[string, string]>(sql`${firstOf(rows)} UNION ${firstOf(entries)} ORDER BY 1, 2 LIMIT ${limit}`).pipe(
      Effect.map((found) => found.map(([tenant, key]) => ({ tenant, key })))
    )
  }

  const getAlone: ViewStore["Service"]["get"] = (source, ids) =>
    Effect.forEach(partsOf(ids), (part) =>
      select<StoredRow>(sql`
        SELECT tenant, row_key, full_key, value, stamp FROM ${rows} WHERE ${among(rows, generationOf(source), part)} AND ${isUnmarked(source)}`)
    ).pipe(Effect.map((found) => found.flatMap((part) => part.map(toRow))))

  /** Takes one statement for each generation, or with the shortcut one for all. A row that several want is read once. */
  const getTogether = Effect.fnUntraced(function* (calls: ReadonlyArray<Get>) {
    const wanted = new Map<string, WantedRow>()
    const keys = calls.map(({ generation, ids }) =>
      ids.map(({ key, tenant }) => {
        const wholeKey = `${generation}\0${idKey({ tenant, key })}`
        wanted.set(wholeKey, { generation, tenant, key })
        return wholeKey
      })
    )
    const [distinct, found] = [[...wanted.values()], new Map<string, Row>()]
    if (getRows === undefined) {
      for (const [generation, ids] of Map.groupBy(distinct, ({ generation }) => generation))
        for (const row of yield* getAlone({ generation }, ids)) found.set(`${generation}\0${idKey(row)}`, row)
    } else {
      for (const [n, ...columns] of yield* database.read(getRows(distinct))) {
        const { generation, key, tenant } = distinct[Number(n)]!
        found.set(`${generation}\0${idKey({ tenant, key })}`, toRow([tenant, key, ...columns]))
      }
    }
    return keys.map((own) => [...new Set(own)].flatMap((key) => found.get(key) ?? []))
  })
  const getShared = shareOutsideTransactions(database, getTogether)

  return {
    storage: database.id,

    get: (source, ids) =>
      "generation" in source && ids.length > 0 && ids.length <= maxSharedIds
        ? getShared({ generation: source.generation, ids })
        : getAlone(source, ids),

    getOrMeasure: (generation, ids, maxBytes) =>
      Effect.forEach(partsOf(ids), (part) =>
        select<MeasuredRow>(sql`
          SELECT tenant, row_key, ${unlessOver(maxBytes, "full_key")}, ${unlessOver(maxBytes, "value")}, stamp,
            CASE WHEN ${size} > ${maxBytes} THEN ${size} END
          FROM ${rows} WHERE ${among(rows, sql`${generation}`, part)}`)
      ).pipe(Effect.map((found) => found.flatMap((part) => part.map(toRowOrSize)))),

    put: Effect.fnUntraced(function* (generation, changed) {
      const gone = changed.filter(({ value }) => value === null)
      yield* remove("view_rows", generation, gone)
      const kept = partsOf(
        changed.filter(({ value }) => value !== null),
        ({ fullKey, value }) => generation.length + (fullKey?.length ?? 0) + value!.length
      )
      for (const part of kept) yield* upsert(generation, part)

      const indexed = changed.filter(({ entries }) => entries !== undefined)
      yield* remove("view_entries", generation, indexed)
      yield* insertEntries(generation, indexed)
    }),

    list,

    count: (source, query) =>
      Effect.map(select<[Int]>(sql`SELECT count(*) FROM ${matches(source, query)}`), ([row]) => Number(row![0])),

    ids: firstIds,

    entries: (generation, ids) =>
      Effect.forEach(partsOf(ids), (part) =>
        select<[string, string, string, string]>(sql`
          SELECT tenant, row_key, index_name, entry FROM ${entries} WHERE ${among(entries, sql`${generation}`, part)}`)
      ).pipe(Effect.map((found) => found.flat().map(([tenant, key, index, value]) => ({ tenant, key, index, value })))),

    drop: Effect.fnUntraced(function* (generation) {
      let last: RowId | undefined
      while (true) {
        const found = yield* select<[string, string]>(sql`
          SELECT tenant, row_key FROM ${rows} WHERE generation = ${generation} AND ${afterId(last)} ORDER BY tenant, row_key LIMIT 1000`)
        const ids = found.map(([tenant, key]) => ({ tenant, key }))
        last = ids.at(-1)
        if (last === undefined) return
        yield* remove("view_entries", generation, ids)
        yield* remove("view_rows", generation, ids)
      }
    })
  }
}
