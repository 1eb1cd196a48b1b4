/** Reads rows of a view by their ids. */
import * as Effect from "effect/Effect"
import type * as View from "../../View.ts"
import type { Row, RowId } from "../../ViewStore.ts"
import { rowKey } from "../views/rows.ts"
import { readLive } from "./live.ts"

/** The stored text of each of these distinct rows, of any tenants, or `null` for one that is absent. */
export const readTexts = (view: View.Any, ids: ReadonlyArray<RowId>) =>
  readLive<ReadonlyArray<Row>>(view, {
    from: (store, source) => store.get(source, ids),
    isEmpty: (rows) => rows.length === 0
  }).pipe(
    Effect.map((rows) => {
      const texts = new Map(rows.map((row) => [rowKey(row), row.value]))
      return ids.map((id) => texts.get(rowKey(id)) ?? null)
    })
  )
