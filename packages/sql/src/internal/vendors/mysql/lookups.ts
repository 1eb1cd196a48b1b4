/**
 * Joins that find the parts of commits, each by its key. A condition with `IN` could be planned as a scan, which would
 * lock other rows and wait for their writers. The table that is joined is named `e`.
 */
import type { SqlClient } from "effect/sql/SqlClient"
import type { Fragment } from "effect/sql/Statement"
import type { RowVersion, StreamVersion } from "eventfold/Commit"
import { type Column, idColumns, type Names } from "../../dialect/fragments.ts"
import type { Wire } from "./wire.ts"

/** A stream's names and a row's, in characters. */
export const sizeOfStream = ({ stream }: StreamVersion): number =>
  stream.id.length + stream.aggregate.length + stream.tenant.length
export const sizeOfRow = ({ generation, key, tenant }: RowVersion): number =>
  generation.length + tenant.length + key.length

export const streamKeyColumns = (streams: ReadonlyArray<StreamVersion>): Array<Column> => [
  ["stream_id", "text", streams.map(({ stream }) => stream.id)],
  ["aggregate", "text", streams.map(({ stream }) => stream.aggregate)],
  ["tenant", "text", streams.map(({ stream }) => stream.tenant)]
]

export const rowKeyColumns = (rows: ReadonlyArray<RowVersion>): Array<Column> => [
  ["generation", "text", rows.map(({ generation }) => generation)],
  ...idColumns(rows)
]

/** Joins `given`, which has the columns `key` and `others`, to the rows of a table that have that key in an index. */
export type Lookup = (
  table: string,
  index: string,
  key: ReadonlyArray<Column>,
  others?: ReadonlyArray<Column>
) => Fragment

export const makeLookup =
  (sql: SqlClient, names: Names, { given }: Wire): Lookup =>
  (table, index, key, others = []) => {
    const matches = key.map(([name]) => `e.${name} = given.${name}`).join(" AND ")
    return sql`${given([...key, ...others])} STRAIGHT_JOIN ${names(table)} ${sql.literal(`e FORCE INDEX (${index}) ON ${matches}`)}`
  }
