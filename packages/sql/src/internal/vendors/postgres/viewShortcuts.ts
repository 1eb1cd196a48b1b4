/** Calls the functions of `viewFunctions.ts`. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { ListedRow, Place, RowId } from "eventfold/ViewStore"
import type { Rows } from "../../dialect/fragments.ts"
import type { Shortcuts, WantedPage } from "../../dialect/shortcuts.ts"
import { arrayOf } from "./arrays.ts"
import { functionsOf, splitAny } from "./functions.ts"

/** The first two are joined by `joinAny`, and the rows' texts as by `joinJson`. No keys means "not current". */
type PageRow = readonly [entries: string | null, keys: string | null, texts: string | null]

/** A page travels as one row, of which the driver reads 16 MiB at most. Its keys and entries need the other half. */
const pageBytes = 8 * 1024 * 1024

const maxInteger = 2 ** 31 - 1

/** A key has at most 512 bytes. */
const aboveEveryKey = "\u{10FFFF}".repeat(129)

const idsOf = (ids: ReadonlyArray<RowId>): Array<string> => [
  arrayOf(ids.map(({ tenant }) => tenant)),
  arrayOf(ids.map(({ key }) => key))
]

/** The lowest place that a page may hold or, if it descends, the lowest that is above all which it may hold. */
const startOf = ({ condition, paging: { after, descending } }: WantedPage): Place => {
  if (after !== undefined) return descending ? after : [after[0], `${after[1]}\x01`] // text has no lower character
  if (condition === undefined) return ["", descending ? aboveEveryKey : ""]
  return [descending ? condition.to : condition.from, ""]
}

const pageTypes = [...Array<string>(7).fill("text"), "boolean", "boolean", "integer", "integer"]

const pageArguments = (page: WantedPage): Array<string | number | boolean | null> => {
  const { condition, generation, maxRowBytes, paging, tenant } = page
  const range = condition === undefined ? [null, null, null] : [condition.index, condition.from, condition.to]
  const maxBytes = Math.min(maxRowBytes, Math.floor(pageBytes / paging.limit))
  return [
    generation,
    tenant,
    ...range,
    ...startOf(page),
    paging.descending,
    paging.repeats ?? false,
    paging.limit,
    maxBytes
  ]
}

/** Calls the function for each of several pages. It takes an array for each of the function's arguments. */
const severalPages = (prefix: string): string => {
  const names = pageTypes.map((_, index) => `argument${index}`)
  return `SELECT page.* FROM unnest(${pageTypes.map((type, index) => `$${index + 1}::${type}[]`)})
    WITH ORDINALITY AS given (${names}, n), ${prefix}current_page(${names}) page ORDER BY n`
}

const rowsOfPage = (tenant: string, [joinedEntries, joinedKeys, texts]: PageRow): Array<ListedRow> | undefined => {
  if (joinedKeys === null) return undefined
  const [entries, keys] = [splitAny(joinedEntries ?? ""), splitAny(joinedKeys)]
  return (texts?.split("\x01") ?? []).map((text, index) => {
    const [key, end] = [keys[index]!, text.indexOf("\x02")]
    const value = end < 0 ? text || null : text.slice(0, end)
    const fullKey = end < 0 ? null : text.slice(end + 1)
    return { tenant, key, fullKey, value, stamp: 0, place: [entries[index] ?? "", key] }
  })
}

export const makeViewShortcuts = (sql: SqlClient, prefix: string): Shortcuts => {
  const caller = functionsOf(sql, prefix)
  const [getRows, measureRows] = [caller("get_rows"), caller("measure_rows")]
  const [oneValue, values] = [caller("current_value"), caller("current_values")]
  const [onePage, pagesStatement] = [caller("current_page"), severalPages(prefix)]

  const readPages = (calls: ReadonlyArray<ReturnType<typeof pageArguments>>): Rows<PageRow> => {
    if (calls.length === 1) return onePage(...calls[0]!)
    const columns = pageTypes.map((_, index) => arrayOf(calls.map((call) => call[index]?.toString() ?? null)))
    return sql.unsafe(pagesStatement, columns).values as Rows<PageRow>
  }

  return {
    getRows: (wanted) => getRows(arrayOf(wanted.map(({ generation }) => generation)), ...idsOf(wanted)),
    getOrMeasureRows: (generation, ids, maxBytes) =>
      measureRows(generation, ...idsOf(ids), Math.min(maxBytes, maxInteger)),
    getCurrentValues: (generation, ids) =>
      Effect.map(
        ids.length === 1
          ? oneValue<[string | null]>(generation, ids[0]!.tenant, ids[0]!.key)
          : values<[string | null]>(generation, ...idsOf(ids)),
        (rows) => (rows[0]?.[0] === null ? undefined : rows.map(([value]) => (value === "" ? null : value)))
      ),
    listCurrentPages: (wanted) =>
      Effect.map(readPages(wanted.map(pageArguments)), (rows) =>
        rows.map((row, index) => rowsOfPage(wanted[index]!.tenant, row))
      )
  }
}
