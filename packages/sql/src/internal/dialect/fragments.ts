/** What a database has to supply, and the fragments that dialects share. Each database's own SQL is in its folder. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment, Statement } from "effect/sql/Statement"
import type * as Stream from "effect/Stream"
import type { LockMode } from "eventfold/CheckpointStore"
import type { StreamId } from "eventfold/Envelope"
import type { InvalidSetting, StorageError } from "eventfold/Errors"
import type { Append, Mark, Range } from "eventfold/EventStore"
import type { TransactionOptions } from "eventfold/Storage"
import type { IndexedRow, RowId } from "eventfold/ViewStore"
import type { Database } from "../session/database.ts"
import type { Marks, StoredHead } from "./marks.ts"

/** Rows as arrays. A whole number may arrive as a bigint. */
export type Rows<Row extends ReadonlyArray<unknown>> = Effect.Effect<ReadonlyArray<Row>, SqlError>
export type Int = number | bigint

export type Column = readonly [name: string, type: "text" | "bigint", values: ReadonlyArray<string | number | null>]

/** Of one append: stored, refused at this version of its stream, or not stored for now. */
export type Outcome = "written" | number | "blocked"

/**
 * When appends wait for locks. One that would have to and may not is blocked.
 * A large append meets many short waits for room in the table, so it waits once it has its stream.
 */
type Waits = "never" | "once it has its stream" | "always"

export type ViewTable = "view_rows" | "view_entries"

/** The names of the library's tables and functions. */
export type Names = (name: string) => Fragment

/** Begins a transaction and applies the options to it, in one round trip. Closing the scope undoes what outlasts it. */
export type Begin = (
  connection: Connection,
  options: TransactionOptions
) => Effect.Effect<unknown, SqlError, Scope.Scope>

/** What each database does in its own way. Everything else is SQL that all of them share. */
export interface Dialect {
  /** Runs a statement with a plan that suits the tables as they are now. */
  readonly run: <Row extends ReadonlyArray<unknown>>(statement: Statement<object>) => Rows<Row>
  /** Opens a transaction in which each statement sees all that was committed before it. */
  readonly begin: string | undefined
  /** Is told of each transaction before the library works in it, where the driver cannot keep one whole by itself. */
  readonly adopt?: (connection: Connection, justBegun: boolean) => void
  /** Takes the place of `begin` on a server. Absent where the options mean nothing. */
  readonly configure: Begin | undefined
  /** The database's time, in milliseconds since the epoch. */
  readonly now: Fragment
  readonly hasTable: (name: string) => Statement<object>
  /** Columns of values as a table named `given`, in a fixed number of parameters. */
  readonly given: (columns: ReadonlyArray<Column>) => Fragment
  /** Items in parts that each fit in a statement, by the number of characters in each item. No part is empty. */
  readonly split: <A>(items: ReadonlyArray<A>, sizeOf: (item: A) => number) => ReadonlyArray<ReadonlyArray<A>>
  /** Joins `given` to `table`, named `e`, by one lookup in `index` for each given row, whatever the statistics say. */
  readonly lookUp: (given: Fragment, table: Fragment, condition: Fragment, index: "PRIMARY" | "by_command") => Fragment
  /**
   * Selects columns of a stream's first `count` events above a version, in order. It counts rows and not versions, so it
   * reaches past any that are missing.
   */
  readonly firstEvents: (columns: Fragment, stream: StreamId, after: number, count: number) => Statement<object>
  /**
   * Selects columns of the events in ranges of versions, and last each range's place in the list. Where a range's last
   * version is missing, it also selects a later event, if there is one.
   */
  readonly inRanges: (
    columns: Fragment,
    ranges: ReadonlyArray<Range & { readonly stream: StreamId }>
  ) => Statement<object>
  /** A condition that finds the rows of a view table with these ids, each by its key. */
  readonly among: (table: Fragment, generation: Fragment, ids: ReadonlyArray<RowId>) => Fragment
  /** Where a `DELETE` with that condition would lock other rows. `claim` comes before any rows are written. */
  readonly ownRows?: {
    readonly claim: (generation: string, rows: ReadonlyArray<IndexedRow>) => Effect.Effect<void, SqlError>
    readonly remove: (
      table: ViewTable,
      generation: string,
      ids: ReadonlyArray<RowId>
    ) => Effect.Effect<unknown, SqlError>
  }

  /** The rows of an `INSERT`, each with the same first value. */
  readonly rows: (first: string, columns: ReadonlyArray<Column>) => Fragment
  /**
   * Ends an `INSERT`, so that a row whose key is taken replaces these columns, if the condition holds. They may be
   * replaced one by one, in order, so a condition that held must still hold in between. With no columns, the stored row stays.
   */
  readonly onConflict: (
    key: string,
    columns: ReadonlyArray<string>,
    condition?: (offered: (column: string) => Fragment) => Fragment
  ) => Fragment
  /** Runs a write, and gives columns of the rows that it wrote; or else of `source`, which must include those. */
  readonly returning: <Row extends ReadonlyArray<unknown>>(
    statement: Fragment,
    columns: Fragment,
    source: () => Fragment
  ) => Rows<Row>
  /** Runs an `UPDATE`, and gives the number of rows that it found. */
  readonly count: (statement: Fragment) => Effect.Effect<number, SqlError>
  /** A condition that compares columns with values, as two keys that sort by them in order. */
  readonly beyond: (
    columns: ReadonlyArray<readonly [name: string, value: string | number]>,
    operator: "<" | ">"
  ) => Fragment

  /** Writes appends to distinct streams, sharing a commit where it can. A refusal leaves the transaction usable. */
  readonly append: (appends: ReadonlyArray<Append>, waits: Waits) => Effect.Effect<ReadonlyArray<Outcome>, SqlError>
  /** A quicker way for one event that never waits, where there is one. Says whether it wrote it; if not, `append` says why. */
  readonly appendOne: ((append: Append) => Effect.Effect<boolean, SqlError>) | undefined
  /** How many shared statements of one kind are worth having in flight. */
  readonly lanes: number
  readonly marks: Marks
  /** Numbers all that is committed, and gives the head. It does neither unless `marks.isIntact(known)` holds. */
  readonly number: (known: Mark) => Effect.Effect<StoredHead | undefined, SqlError>
  /** The last position that is known to be numbered and committed. */
  readonly head: Effect.Effect<StoredHead, SqlError>
  /** Gives positions to no event, where a table lists them. It fails as a unique violation if one is taken. */
  readonly takePositions: ((positions: ReadonlyArray<number>) => Effect.Effect<unknown, SqlError>) | undefined
  /** Like `run`, but gives nothing unless the server that answers has the mark. The first column is never null. */
  readonly runAt: <Row extends ReadonlyArray<unknown>>(
    mark: Mark,
    select: Statement<object>
  ) => Effect.Effect<ReadonlyArray<Row> | undefined, SqlError>
  /**
   * The events in a range of positions as a table, with the columns `position` and `hints_at_loss`. If an event of the
   * range is gone, that hint is true in some row, which is an event only if it has an `id`.
   */
  readonly log: (range: Range) => Fragment
  /** A table of the `position`, `tenant`, `aggregate`, `stream_id` and `version` of a range's events that may be gone. */
  readonly maybeLost: (range: Range) => Fragment
  /** Selects the lowest position above this one. */
  readonly nextPosition: (after: number) => Statement<object>
  /** Selects what `EventStore.positionOf` gives. */
  readonly positionOf: (stream: StreamId, version: number, floor: number) => Statement<object>
  /** Selects the tenant, aggregate, stream id, first and last version of what `EventStore.appendedAfter` gives. */
  readonly appendedAfter: (position: number, aggregates: ReadonlyArray<string>) => Statement<object>

  /** Selects version, seal and state; or, where a failure would spoil the transaction, a fourth column that describes it. */
  readonly latestSnapshot: (stream: StreamId, shape: string, until: number) => Statement<object>
  readonly lockFollower: (name: string, mode: LockMode) => Effect.Effect<unknown, SqlError>
  /** Messages between processes, if the database carries any. */
  readonly channel: Channel | undefined
}

export interface Channel {
  readonly send: (message: string) => Effect.Effect<unknown, SqlError>
  /** Absent where listening would starve or confuse the pool. */
  readonly open: Effect.Effect<Stream.Stream<string, SqlError>, SqlError, Scope.Scope> | undefined
}

/** One kind of database. */
export interface Vendor {
  /** The statements of each migration, oldest first. Released ones never change. */
  readonly migrations: (prefix: string) => ReadonlyArray<ReadonlyArray<string>>
  /**
   * Present where DDL commits by itself. There every statement of a migration must be safe to run again, and by several
   * processes at once, as these are.
   */
  readonly repeatable?: {
    /** Creates the table of migrations. */
    readonly create: (prefix: string) => string
    /** The `INSERT` into that table, made to do nothing if its row is there. */
    readonly record: (insert: string) => string
  }
  /** Does what a migration has left because SQL cannot do it. It runs at every start, since a script may have migrated. */
  readonly finish?: (database: Database) => Effect.Effect<void, StorageError>
  readonly make: (
    sql: SqlClient,
    prefix: string,
    names: Names,
    leaseDuration: Duration.Duration
  ) => Effect.Effect<Dialect, InvalidSetting | StorageError>
}

/** The condition that picks one stream's rows. */
export const ofStream = (sql: SqlClient, { aggregate, id, tenant }: StreamId): Fragment =>
  sql`stream_id = ${id} AND aggregate = ${aggregate} AND tenant = ${tenant}`

/** Streams as columns for `given`, with each one's place in the list as `n`. */
export const streamColumns = (streams: ReadonlyArray<StreamId>): Array<Column> => [
  ["n", "bigint", streams.map((_, n) => n)],
  ["tenant", "text", streams.map(({ tenant }) => tenant)],
  ["aggregate", "text", streams.map(({ aggregate }) => aggregate)],
  ["stream_id", "text", streams.map(({ id }) => id)]
]

/** Ranges as columns for `given`: the versions above `low`, up to and including `high`. */
export const rangeColumns = (ranges: ReadonlyArray<Range & { readonly stream: StreamId }>): Array<Column> => [
  ...streamColumns(ranges.map(({ stream }) => stream)),
  ["low", "bigint", ranges.map(({ after }) => after)],
  ["high", "bigint", ranges.map(({ until }) => until)]
]

export const ofGivenStream = (sql: SqlClient): Fragment =>
  sql`e.stream_id = given.stream_id AND e.aggregate = given.aggregate AND e.tenant = given.tenant`

export const idColumns = (ids: ReadonlyArray<RowId>): Array<Column> => [
  ["tenant", "text", ids.map(({ tenant }) => tenant)],
  ["row_key", "text", ids.map(({ key }) => key)]
]

export const rowsOf = (columns: ReadonlyArray<Column>): Array<Array<string | number | null>> =>
  columns[0]![2].map((_, row) => columns.map(([, , values]) => values[row]!))

/** `latestSnapshot` for a database in which a failed statement leaves its transaction usable. */
export const selectSnapshot =
  (sql: SqlClient, names: Names): Dialect["latestSnapshot"] =>
  (stream, shape, until) =>
    sql`
    SELECT version, checksum, state FROM ${names("snapshots")}
    WHERE ${ofStream(sql, stream)} AND shape = ${shape} AND version <= ${until} ORDER BY version DESC LIMIT 1`
