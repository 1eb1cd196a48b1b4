/** PostgreSQL takes longer to plan these statements than to run them, so they are functions, which keep their plans. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { StreamId } from "eventfold/Envelope"
import type { Condition, Paging, Place, RowId } from "eventfold/ViewStore"
import type { Rows } from "../../dialect/fragments.ts"
import type { ListedColumns, Shortcuts } from "../../dialect/shortcuts.ts"
import { arrayOf } from "./arrays.ts"
import { joinJson, makeCaller } from "./functions.ts"

const streamsOf = (items: ReadonlyArray<{ readonly stream: StreamId }>): Array<string> => [
  arrayOf(items.map(({ stream }) => stream.tenant)),
  arrayOf(items.map(({ stream }) => stream.aggregate)),
  arrayOf(items.map(({ stream }) => stream.id))
]

const idsOf = (ids: ReadonlyArray<RowId>): Array<string> => [
  arrayOf(ids.map(({ tenant }) => tenant)),
  arrayOf(ids.map(({ key }) => key))
]

/** A key has at most 512 bytes. */
const aboveEveryKey = "\u{10FFFF}".repeat(129)

const maxInteger = 2 ** 31 - 1

/** The lowest place that a page may hold or, if it descends, the lowest that is above all which it may hold. */
const startOf = (condition: Condition | undefined, { after, descending }: Paging): Place => {
  if (after !== undefined) return descending ? after : [after[0], `${after[1]}\x01`] // text has no lower character
  if (condition === undefined) return ["", descending ? aboveEveryKey : ""]
  return [descending ? condition.to : condition.from, ""]
}

export const makeShortcuts = (sql: SqlClient, prefix: string): Shortcuts => {
  const caller = (name: string) => {
    const call = makeCaller(sql, `${prefix}${name}`)
    return <Row extends ReadonlyArray<unknown>>(...parameters: ReadonlyArray<unknown>) =>
      call(parameters).values as Rows<Row>
  }
  const [readStreams, findCommands, getRows] = [caller("read_streams"), caller("find_commands"), caller("get_rows")]
  const [latestSnapshots, saveSnapshots] = [caller("latest_snapshots"), caller("save_snapshots")]
  const [getOrMeasureRows, listCurrentRows] = [caller("measure_rows"), caller("current_page")]
  const [currentValue, currentValues] = [caller("current_value"), caller("current_values")]

  return {
    readStreams: (ranges, maxBytes) =>
      readStreams(
        ...streamsOf(ranges),
        arrayOf(ranges.map(({ after }) => after)),
        arrayOf(ranges.map(({ after, until }) => until - after)),
        maxBytes
      ),
    findCommands: (wanted) => findCommands(...streamsOf(wanted), arrayOf(wanted.map(({ key }) => key))),
    latestSnapshots: (wanted) =>
      latestSnapshots(
        ...streamsOf(wanted),
        arrayOf(wanted.map(({ shape }) => shape)),
        arrayOf(wanted.map(({ until }) => until))
      ),
    saveSnapshots: (saves) =>
      saveSnapshots(
        ...streamsOf(saves),
        arrayOf(saves.map(({ snapshot }) => snapshot.version)),
        arrayOf(saves.map(({ snapshot }) => snapshot.shape)),
        arrayOf(saves.map(({ snapshot }) => snapshot.seal)),
        joinJson(saves.map(({ snapshot }) => snapshot.state)),
        arrayOf(saves.map(({ keep }) => keep))
      ),
    getRows: (wanted) => getRows(arrayOf(wanted.map(({ generation }) => generation)), ...idsOf(wanted)),
    getOrMeasureRows: (generation, ids, maxBytes) =>
      getOrMeasureRows(generation, ...idsOf(ids), Math.min(maxBytes, maxInteger)),
    getCurrentValues: (generation, ids) =>
      Effect.map(
        ids.length === 1
          ? currentValue<[string | null]>(generation, ids[0]!.tenant, ids[0]!.key)
          : currentValues<[string | null]>(generation, ...idsOf(ids)),
        (rows) => (rows[0]?.[0] === null ? undefined : rows.map(([value]) => (value === "" ? null : value)))
      ),
    listCurrentRows: (generation, { tenant, where: [condition] }, paging, maxBytes) =>
      listCurrentRows<ListedColumns>(
        generation,
        tenant,
        condition?.index ?? null,
        condition?.from ?? null,
        condition?.to ?? null,
        ...startOf(condition, paging),
        paging.descending,
        paging.repeats ?? false,
        paging.limit,
        Math.min(maxBytes, maxInteger)
      ).pipe(Effect.map((rows) => (rows[0]?.[1] === null ? undefined : rows)))
  }
}
