/** The values and the pieces of SQL that the stores and all dialects share. */
import type * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import type { StreamId } from "eventfold/Envelope"
import type { Range } from "eventfold/EventStore"
import type { SubjectId } from "eventfold/KeyStore"
import type { RowId } from "eventfold/ViewStore"

/** Rows as arrays. A whole number may arrive as a bigint. */
export type Rows<Row extends ReadonlyArray<unknown>> = Effect.Effect<ReadonlyArray<Row>, SqlError>
export type Int = number | bigint

export type Column = readonly [name: string, type: "text" | "bigint", values: ReadonlyArray<string | number | null>]

/** The names of the library's tables and functions. */
export type Names = (name: string) => Fragment

/** The condition that picks one stream's rows. */
export const ofStream = (sql: SqlClient, { aggregate, id, tenant }: StreamId): Fragment =>
  sql`stream_id = ${id} AND aggregate = ${aggregate} AND tenant = ${tenant}`

export const streamIdColumns = (streams: ReadonlyArray<StreamId>): Array<Column> => [
  ["tenant", "text", streams.map(({ tenant }) => tenant)],
  ["aggregate", "text", streams.map(({ aggregate }) => aggregate)],
  ["stream_id", "text", streams.map(({ id }) => id)]
]

/** Streams as columns for `given`, with each one's place in the list as `n`. */
export const streamColumns = (streams: ReadonlyArray<StreamId>): Array<Column> => [
  ["n", "bigint", streams.map((_, n) => n)],
  ...streamIdColumns(streams)
]

/** Ranges as columns for `given`: the versions above `low`, up to and including `high`. */
export const rangeColumns = (ranges: ReadonlyArray<Range & { readonly stream: StreamId }>): Array<Column> => [
  ...streamColumns(ranges.map(({ stream }) => stream)),
  ["low", "bigint", ranges.map(({ after }) => after)],
  ["high", "bigint", ranges.map(({ until }) => until)]
]

export const ofGivenStream = (sql: SqlClient): Fragment =>
  sql`e.stream_id = given.stream_id AND e.aggregate = given.aggregate AND e.tenant = given.tenant`

export const ofGivenCommand = (sql: SqlClient): Fragment =>
  sql`${ofGivenStream(sql)} AND e.command_key = given.command_key`

export const idColumns = (ids: ReadonlyArray<RowId>): Array<Column> => [
  ["tenant", "text", ids.map(({ tenant }) => tenant)],
  ["row_key", "text", ids.map(({ key }) => key)]
]

export const rowsOf = (columns: ReadonlyArray<Column>): Array<Array<string | number | null>> =>
  columns[0]![2].map((_, row) => columns.map(([, , values]) => values[row]!))

export const subjectColumns = (subjects: ReadonlyArray<SubjectId>): Array<Column> => [
  ["tenant", "text", subjects.map(({ tenant }) => tenant)],
  ["kind", "text", subjects.map(({ kind }) => kind)],
  ["subject_id", "text", subjects.map(({ id }) => id)]
]

/** A condition: the entry in `keys` of the subject in `given` begins with its `key_start`. It is null if there is no entry. */
export const keyHolds = (sql: SqlClient, names: Names): Fragment => sql`(
  SELECT substr(k.value, 1, length(given.key_start)) = given.key_start FROM ${names("keys")} k
  WHERE k.tenant = given.tenant AND k.kind = given.kind AND k.subject_id = given.subject_id)`
