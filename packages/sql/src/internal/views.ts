import * as Effect from "effect/Effect"
import type { Fragment } from "effect/sql/Statement"
import type { Condition, IndexedRow, Query, Row, RowId, Source, ViewStore } from "eventfold/ViewStore"
import type { Database } from "./database.ts"
import { type Dialect, idColumns, type Int, type ViewTable } from "./dialect.ts"

type StoredRow = [
  tenant: string,
  key: string,
  fullKey: string | null,
  value: string | null,
  streamVersion: Int,
  entry?: string | null
]

const toRow = ([tenant, key, fullKey, value, streamVersion]: StoredRow): Row => ({
  tenant,
  key,
  fullKey,
  value,
  streamVersion: Number(streamVersion)
})

export const makeViewStore = (database: Database): ViewStore["Service"] => {
  const { dialect, execute, names, select, sql } = database
  const [rows, entries] = [names("view_rows"), names("view_entries")]

  /** A subquery, so that one statement finds the live generation and reads it, whatever swap comes between. */
  const generationOf = (source: Source): Fragment =>
    "generation" in source
      ? sql`${source.generation}`
      : sql`(SELECT id FROM ${names("checkpoints")}
          WHERE name = ${source.name} AND version = ${source.version} AND edition = ${source.edition} AND role = 'live')`

  /** One row is the usual case, and its plain condition is planned much sooner. */
  const among: Dialect["among"] = (table, generation, ids) =>
    ids.length === 1
      ? sql`generation = ${generation} AND tenant = ${ids[0]!.tenant} AND row_key = ${ids[0]!.key}`
      : dialect.among(table, generation, ids)

  const partsOf = <A extends RowId>(items: ReadonlyArray<A>, sizeOfRest: (item: A) => number = () => 0) =>
    dialect.split(items, (item) => item.tenant.length + item.key.length + sizeOfRest(item))

  const remove = (table: ViewTable, generation: string, ids: ReadonlyArray<RowId>) =>
    Effect.forEach(partsOf(ids), (part) =>
      dialect.ownRows === undefined
        ? execute(sql`DELETE FROM ${names(table)} WHERE ${among(names(table), sql`${generation}`, part)}`)
        : database.write(dialect.ownRows.remove(table, generation, part))
    )

  const unlessNewer = dialect.onConflict(
    "generation, tenant, row_key",
    ["value", "stream_version"],
    (offered) => sql`${rows}.stream_version <= ${offered("stream_version")}`
  )

  /** Gives the rows that were written. */
  const upsert = Effect.fnUntraced(function* (generation: string, given: ReadonlyArray<IndexedRow>) {
    const source = dialect.rows(generation, [
      ...idColumns(given),
      ["full_key", "text", given.map(({ fullKey }) => fullKey)],
      ["value", "text", given.map(({ value }) => value)],
      ["stream_version", "bigint", given.map(({ streamVersion }) => streamVersion)]
    ])
    const statement = sql`
      INSERT INTO ${rows} (generation, tenant, row_key, full_key, value, stream_version) ${source} ${unlessNewer}`
    if (given.every(({ entries }) => entries === undefined)) return yield* Effect.as(execute(statement), given)
    const stored = yield* database.write(
      dialect.returning<[string, string, Int]>(
        statement,
        sql`tenant, row_key, stream_version`,
        () => sql`${rows} WHERE ${among(rows, sql`${generation}`, given)}`
      )
    )
    const written = new Set(stored.map((row) => row.join("\0")))
    return given.filter(({ key, streamVersion, tenant }) => written.has(`${tenant}\0${key}\0${streamVersion}`))
  })

  const meets = ({ from, index, to }: Condition): Fragment =>
    sql`index_name = ${index} AND entry >= ${from} AND entry < ${to}`
  const sameRow = sql`generation = e.generation AND tenant = e.tenant AND row_key = e.row_key`
  const lowestEntry = (condition: Condition): Fragment =>
    sql`(SELECT min(entry) FROM ${entries} WHERE ${sameRow} AND ${meets(condition)})`

  /** One row named `e` for each match: the view's row, or its lowest entry that meets the first condition. */
  const matches = (source: Source, { tenant, where: [first, ...others] }: Query): Fragment => {
    const own = sql`generation = ${generationOf(source)} AND tenant = ${tenant}`
    if (first === undefined) return sql`${rows} e WHERE ${own} AND value IS NOT NULL`
    return sql`${entries} e WHERE ${own} AND ${meets(first)} AND length(entry) > 0 AND entry = ${lowestEntry(first)}
      AND ${sql.and(others.map((other) => sql`${lowestEntry(other)} IS NOT NULL`))}`
  }

  const firstIds: ViewStore["Service"]["ids"] = (generation, after, limit) => {
    const beyond =
      after &&
      dialect.beyond(
        [
          ["tenant", after.tenant],
          ["row_key", after.key]
        ],
        ">"
      )
    const firstOf = (table: Fragment) => sql`SELECT * FROM (
      SELECT DISTINCT tenant, row_key FROM ${table} WHERE generation = ${generation} AND ${beyond ?? sql`true`}
      ORDER BY tenant, row_key LIMIT ${limit}) AS found`
    return select<[string, string]>(sql`${firstOf(rows)} UNION ${firstOf(entries)} ORDER BY 1, 2 LIMIT ${limit}`).pipe(
      Effect.map((found) => found.map(([tenant, key]) => ({ tenant, key })))
    )
  }

  return {
    storage: database.id,

    get: (source, ids) =>
      Effect.forEach(partsOf(ids), (part) =>
        select<StoredRow>(sql`
          SELECT tenant, row_key, full_key, value, stream_version FROM ${rows}
          WHERE ${among(rows, generationOf(source), part)}`)
      ).pipe(Effect.map((found) => found.flatMap((part) => part.map(toRow)))),

    put: Effect.fnUntraced(function* (generation, changed) {
      if (dialect.ownRows !== undefined) yield* database.write(dialect.ownRows.claim(generation, changed))
      const isGone = ({ streamVersion, value }: Row): boolean => value === null && streamVersion === 0
      const gone = changed.filter(isGone)
      yield* remove("view_rows", generation, gone)
      const kept = partsOf(
        changed.filter((row) => !isGone(row)),
        ({ fullKey, value }) => generation.length + (fullKey?.length ?? 0) + (value?.length ?? 0)
      )
      const written = yield* Effect.forEach(kept, (part) => upsert(generation, part))

      const indexed = gone.concat(...written).filter(({ entries }) => entries !== undefined)
      const replaced = indexed.filter(({ isNew }) => !isNew)
      yield* remove("view_entries", generation, replaced)
      const added = indexed.flatMap(({ entries = [], key, tenant }) =>
        entries.map(([index, entry]) => ({ tenant, key, index, entry }))
      )
      for (const part of partsOf(added, ({ entry, index }) => generation.length + index.length + entry.length)) {
        const source = dialect.rows(generation, [
          ...idColumns(part),
          ["index_name", "text", part.map(({ index }) => index)],
          ["entry", "text", part.map(({ entry }) => entry)]
        ])
        yield* execute(sql`INSERT INTO ${entries} (generation, tenant, row_key, index_name, entry) ${source}`)
      }
    }),

    list: (source, query, { after, descending, limit }) => {
      const byEntry = query.where.length > 0
      const column = (name: string): Fragment =>
        byEntry ? sql`(SELECT ${sql.literal(name)} FROM ${rows} WHERE ${sameRow})` : sql.literal(name)
      const direction = descending ? sql`DESC` : sql`ASC`
      const next =
        after &&
        dialect.beyond(
          [...(byEntry ? [["entry", after[0]] as const] : []), ["row_key", after[1]]],
          descending ? "<" : ">"
        )
      return select<StoredRow>(sql`
        SELECT tenant, row_key, ${column("full_key")}, ${column("value")}, ${column("stream_version")}, ${byEntry ? sql`entry` : sql`NULL`}
        FROM ${matches(source, query)} AND ${next ?? sql`true`}
        ORDER BY ${byEntry ? sql`entry ${direction},` : sql``} row_key ${direction} LIMIT ${limit}`).pipe(
        Effect.map((found) => found.map((row) => ({ ...toRow(row), place: [row[5] ?? "", row[1]] as const })))
      )
    },

    count: (source, query) =>
      Effect.map(select<[Int]>(sql`SELECT count(*) FROM ${matches(source, query)}`), ([row]) => Number(row![0])),

    ids: firstIds,

    entries: (generation, ids) =>
      Effect.forEach(partsOf(ids), (part) =>
        select<[string, string, string, string]>(sql`
          SELECT tenant, row_key, index_name, entry FROM ${entries} WHERE ${among(entries, sql`${generation}`, part)}`)
      ).pipe(Effect.map((found) => found.flat().map(([tenant, key, index, value]) => ({ tenant, key, index, value })))),

    drop: Effect.fnUntraced(function* (generation) {
      let beyond: Fragment = sql`true`
      while (true) {
        const found = yield* select<[string, string]>(sql`
          SELECT tenant, row_key FROM ${rows} WHERE generation = ${generation} AND ${beyond} ORDER BY tenant, row_key LIMIT 1000`)
        const ids = found.map(([tenant, key]) => ({ tenant, key }))
        const last = ids.at(-1)
        if (last === undefined) return
        yield* remove("view_entries", generation, ids)
        yield* remove("view_rows", generation, ids)
        beyond = dialect.beyond(
          [
            ["tenant", last.tenant],
            ["row_key", last.key]
          ],
          ">"
        )
      }
    })
  }
}
