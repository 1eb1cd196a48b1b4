/** Finding, locking and deleting the rows of views by their keys. */
import type * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import type { RowId } from "eventfold/ViewStore"

export type ViewTable = "view_rows" | "view_entries"

export interface Views {
  /** A condition that finds the rows of a view table with these ids, each by its key. */
  readonly among: (table: Fragment, generation: Fragment, ids: ReadonlyArray<RowId>) => Fragment
  /** Deletes rows, where a `DELETE` with the condition `among` would lock other rows too. */
  readonly remove?: (
    table: ViewTable,
    generation: string,
    ids: ReadonlyArray<RowId>
  ) => Effect.Effect<unknown, SqlError>
}
