/** The `ViewStore` in memory. */
import * as Bytes from "../../Bytes.ts"
import type { Checkpoint } from "../../CheckpointStore.ts"
import { marksOf } from "../../Commit.ts"
import type { Condition, IndexedRow, Place, Query, Row, RowId, Source, ViewStore } from "../../ViewStore.ts"
import { type Database, type OnRollback, put } from "./database.ts"

/** The rows of each generation, by their `rowKey`. */
export type Generations = Map<string, Map<string, IndexedRow>>

export const rowKey = ({ key, tenant }: RowId): string => `${tenant}\0${key}`

/** Stores a row or, for `undefined`, deletes it. */
export const putRow = (
  generations: Generations,
  generation: string,
  id: RowId,
  row: IndexedRow | undefined,
  onRollback: OnRollback
): void => {
  if (!generations.has(generation)) put(generations, generation, new Map(), onRollback)
  put(generations.get(generation)!, rowKey(id), row, onRollback)
}

/** The order of UTF-8 bytes is that of code points, which `<` departs from above U+FFFF. */
const compare = (a: string, b: string): number => {
  let index = 0
  while (index < a.length && a[index] === b[index]) index++
  return (a.codePointAt(index) ?? -1) - (b.codePointAt(index) ?? -1)
}

const comparePlaces = (a: Place, b: Place): number => compare(a[0], b[0]) || compare(a[1], b[1])

const compareIds = (a: RowId, b: RowId): number => compare(a.tenant, b.tenant) || compare(a.key, b.key)

const lowestEntry = ({ entries = [] }: IndexedRow, { from, index, to }: Condition): string | undefined =>
  entries
    .filter(([name, entry]) => name === index && compare(entry, from) >= 0 && compare(entry, to) < 0)
    .map(([, entry]) => entry)
    .sort(compare)[0]

/** Characters stand in for bytes, since the text is in memory already. */
const sizeOf = ({ fullKey, value }: Row): number => (value?.length ?? 0) + (fullKey?.length ?? 0)

/** A query looks at every row of its view. */
export const makeViewStore = (
  { run, storage }: Database,
  generations: Generations,
  checkpoints: ReadonlyMap<string, Checkpoint>
): ViewStore["Service"] => {
  const rowsOf = (source: Source): ReadonlyMap<string, IndexedRow> | undefined => {
    if ("generation" in source) return generations.get(source.generation)
    const live = [...checkpoints.values()].find(
      ({ definition: { edition = 1, version }, name, role }) =>
        name === source.name && version === source.version && edition === source.edition && role === "live"
    )
    return live === undefined || generations.get(marksOf(live.id))?.size ? undefined : generations.get(live.id)
  }

  const matching = (source: Source, { tenant, where }: Query): Array<IndexedRow> =>
    [...(rowsOf(source)?.values() ?? [])].filter(
      (row) =>
        row.tenant === tenant &&
        row.value !== null &&
        where.every((condition) => lowestEntry(row, condition) !== undefined)
    )

  const find = (source: Source, ids: ReadonlyArray<RowId>): Array<Row> => {
    const rows = rowsOf(source)
    return ids.map((id) => rows?.get(rowKey(id))).filter((row) => row !== undefined)
  }

  return {
    storage: storage.id,
    get: (source, ids) => run(() => find(source, ids)),
    getOrMeasure: (generation, ids, maxBytes) =>
      run(() =>
        find({ generation }, ids).map((row) =>
          sizeOf(row) <= maxBytes ? row : { tenant: row.tenant, key: row.key, bytes: sizeOf(row) }
        )
      ),
    put: (generation, changed) =>
      run((onRollback) => {
        for (const row of changed)
          putRow(generations, generation, row, row.value === null ? undefined : row, onRollback)
      }),
    list: (source, query, { after, descending, limit, maxBytes = Infinity }) =>
      run(() => {
        const [first] = query.where
        const direction = descending ? -1 : 1
        const found = matching(source, query)
          .map((row) => ({ ...row, place: [first === undefined ? "" : lowestEntry(row, first)!, row.key] as const }))
          .filter(({ place }) => after === undefined || direction * comparePlaces(place, after) > 0)
          .sort((a, b) => direction * comparePlaces(a.place, b.place))
          .slice(0, limit)
        const page = Bytes.take(found, maxBytes, sizeOf)
        return page.length === found.length ? page : [...page.slice(0, -1), { ...page.at(-1)!, endsPage: true }]
      }),
    count: (source, query) => run(() => matching(source, query).length),
    ids: (generation, after, limit) =>
      run(() =>
        [...(generations.get(generation)?.values() ?? [])]
          .filter((row) => after === undefined || compareIds(row, after) > 0)
          .sort(compareIds)
          .slice(0, limit)
          .map(({ key, tenant }) => ({ tenant, key }))
      ),
    entries: (generation, ids) =>
      run(() =>
        ids.flatMap(({ key, tenant }) => {
          const entries = generations.get(generation)?.get(rowKey({ key, tenant }))?.entries ?? []
          return entries.map(([index, value]) => ({ tenant, key, index, value }))
        })
      ),
    drop: (generation) => run((onRollback) => put(generations, generation, undefined, onRollback))
  }
}
