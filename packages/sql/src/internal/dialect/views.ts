/** Finding, locking and deleting the rows of views by their keys. */
import type * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import type { RowId } from "eventfold/ViewStore"

export type ViewTable = "view_rows" | "view_entries"

/** The condition that two rows of view tables, by these names, are about the same row of a view. */
export const sameRow = (a: string, b: string): string =>
  ["generation", "tenant", "row_key"].map((column) => `${a}.${column} = ${b}.${column}`).join(" AND ")

export interface Views {
  /** A condition that finds the rows of a view table with these ids, each by its key. */
  readonly among: (table: Fragment, generation: Fragment, ids: ReadonlyArray<RowId>) => Fragment
  /** Joins a view table as `name`, by looking up each row of `outer` in its primary key. A planner gets no other choice. */
  readonly joinByKey: (table: Fragment, name: string, outer: string) => Fragment
  /** Follows a table's name, to hold a planner to the primary key or to the index of the entries' order. */
  readonly hints?: { readonly byKey: Fragment; readonly inOrder: Fragment }
  /** Deletes rows, where a `DELETE` with the condition `among` would lock other rows too. */
  readonly remove?: (
    table: ViewTable,
    generation: string,
    ids: ReadonlyArray<RowId>
  ) => Effect.Effect<unknown, SqlError>
}
