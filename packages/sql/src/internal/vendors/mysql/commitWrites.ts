/** The statements that store commits. Only those that insert events can clash. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Append, RowWrite } from "eventfold/Commit"
import type { NewEvent } from "eventfold/EventStore"
import type { Column, Names } from "../../dialect/fragments.ts"
import type { CommitLocks, Locking } from "./commitLocks.ts"
import { makeLookup, rowKeyColumns, sizeOfRow, sizeOfStream } from "./lookups.ts"
import { type Step, stepsOf } from "./steps.ts"
import { split, tuples, type Wire } from "./wire.ts"

export interface CommitWrites {
  /** Inserting its events is also what locks an append's stream. */
  readonly events: (appends: ReadonlyArray<Append>, locking: Locking) => Array<Step>
  /** Deletes the entries that the rows lose. Above READ COMMITTED this would lock the gaps around them. */
  readonly clearEntries: (rows: ReadonlyArray<RowWrite>) => Array<Step>
  /** The same, each entry by its whole key. The snapshot must have the rows' expected stamps, and so has their entries. */
  readonly clearEntriesByKey: (rows: ReadonlyArray<RowWrite>) => Effect.Effect<Array<Step>, SqlError>
  /** Writes the rows and their new entries. */
  readonly rows: (rows: ReadonlyArray<RowWrite>) => Array<Step>
  /** This gives appends their order in the log, so it comes after every lock. */
  readonly pending: (appends: ReadonlyArray<Append>) => Array<Step>
}

interface PlacedEvent {
  readonly append: Append
  readonly event: NewEvent
  readonly index: number
}

const sizeOfEvent = ({ append, event, index }: PlacedEvent): number => {
  const ofCommand = index === 0 && append.command ? append.command.key.length + 128 : 0
  return (
    sizeOfStream(append) +
    append.metadata.length +
    event.id.length +
    event.name.length +
    event.payload.length +
    ofCommand
  )
}

const valuesOf = ({ append, event, index }: PlacedEvent) => {
  const { expectedVersion, metadata, recordedAt, stream } = append
  const command = index === 0 ? append.command : undefined
  const place = [stream.tenant, stream.aggregate, stream.id, expectedVersion + index + 1]
  const content = [event.id, event.name, event.schemaVersion, event.occurredAt, event.payload]
  return [
    ...place,
    ...content,
    recordedAt,
    metadata,
    command?.key,
    command?.fingerprint,
    command && append.events.length
  ]
}

const entryKey = ["generation", "tenant", "row_key", "index_name", "entry"]

const isDeleted = ({ stamp }: RowWrite): boolean => stamp === 0

/** The beginnings of the keys of the entries to delete, as columns, in parts that each fit in a message. */
const clearedBy = (
  rows: ReadonlyArray<RowWrite>,
  toStatement: (key: ReadonlyArray<Column>) => ReturnType<Step["statements"]>
) => [
  ...stepsOf(rows.filter(isDeleted), sizeOfRow, (part) => toStatement(rowKeyColumns(part))),
  ...stepsOf(
    rows.flatMap((row) => (isDeleted(row) ? [] : row.clearedIndexes.map((index) => ({ row, index })))),
    ({ index, row }) => sizeOfRow(row) + index.length,
    (part) =>
      toStatement([
        ...rowKeyColumns(part.map(({ row }) => row)),
        ["index_name", "text", part.map(({ index }) => index)]
      ])
  )
]

export const makeCommitWrites = (sql: SqlClient, names: Names, wire: Wire, locks: CommitLocks): CommitWrites => {
  const lookup = makeLookup(sql, names, wire)
  const deleteEntries = (key: ReadonlyArray<Column>) => [sql`DELETE e FROM ${lookup("view_entries", "PRIMARY", key)}`]

  const upsertRows = (rows: ReadonlyArray<RowWrite>) =>
    stepsOf(
      rows,
      (row) => sizeOfRow(row) + (row.fullKey?.length ?? 0) + (row.value?.length ?? 0),
      (part) => [
        sql`
          INSERT INTO ${names("view_rows")} (generation, tenant, row_key, full_key, stamp, value)
          VALUES ${tuples(part.map((row) => [row.generation, row.tenant, row.key, row.fullKey, row.stamp, row.value]))}
          ON DUPLICATE KEY UPDATE full_key = VALUES(full_key), stamp = VALUES(stamp), value = VALUES(value)`
      ]
    )

  /** A row may have a million entries, so they are not copied until their message is sent. */
  const insertEntries = (rows: ReadonlyArray<RowWrite>) => {
    const sizeOf = (row: RowWrite, [index, value]: RowWrite["entries"][number]): number =>
      sizeOfRow(row) + index.length + value.length
    return stepsOf(
      rows.flatMap((row) => split(row.entries, (entry) => sizeOf(row, entry)).map((entries) => ({ row, entries }))),
      ({ entries, row }) => entries.reduce((size, entry) => size + sizeOf(row, entry), 0),
      (part) => {
        const values = part.flatMap(({ entries, row }) =>
          entries.map((entry) => [row.generation, row.tenant, row.key, ...entry])
        )
        return [
          sql`
            INSERT INTO ${names("view_entries")} (generation, tenant, row_key, index_name, entry) VALUES ${tuples(values)}
            ON DUPLICATE KEY UPDATE entry = entry`
        ]
      }
    )
  }

  return {
    events: (appends, locking) =>
      stepsOf(
        appends.flatMap((append) => append.events.map((event, index) => ({ append, event, index }))),
        sizeOfEvent,
        (part) => [
          ...locks.probeStreams(
            part.flatMap(({ append, index }) => (index === 0 ? [append] : [])),
            locking
          ),
          ...locks.probeIds(
            part.map(({ event }) => event.id),
            part.map(({ append }) => append.stream.tenant),
            locking
          ),
          sql`
            INSERT INTO ${names("events")} (tenant, aggregate, stream_id, version, id, name, schema_version, occurred_at,
              payload, recorded_at, metadata, command_key, command_fingerprint, command_events)
            VALUES ${tuples(part.map(valuesOf))}`
        ]
      ),

    clearEntries: (rows) => clearedBy(rows, deleteEntries),

    clearEntriesByKey: Effect.fnUntraced(function* (rows) {
      const columns = sql.csv(entryKey.map((name) => `e.${name}`))
      const selects = clearedBy(rows, (key) => [sql`SELECT ${columns} FROM ${lookup("view_entries", "PRIMARY", key)}`])
      const found = yield* Effect.forEach(selects, ({ statements }) => wire.runAll<Array<string>>(statements()))
      return stepsOf(
        found.flatMap(([entries]) => entries!),
        (entry) => entry.join().length,
        (part) => deleteEntries(entryKey.map((name, index) => [name, "text", part.map((entry) => entry[index]!)]))
      )
    }),

    rows: (rows) => {
      const kept = rows.filter((row) => !isDeleted(row))
      const deletions = stepsOf(rows.filter(isDeleted), sizeOfRow, (part) => [
        sql`DELETE e FROM ${lookup("view_rows", "PRIMARY", rowKeyColumns(part))}`
      ])
      return [...deletions, ...upsertRows(kept), ...insertEntries(kept)]
    },

    pending: (appends) =>
      stepsOf(appends, sizeOfStream, (part) => [
        sql`
          INSERT INTO ${names("pending")} (tenant, aggregate, stream_id, first_version, size)
          VALUES ${tuples(part.map(({ events, expectedVersion, stream }) => [stream.tenant, stream.aggregate, stream.id, expectedVersion + 1, events.length]))}`
      ])
  }
}
