/** Reads rows of a view by their ids. */
import * as Effect from "effect/Effect"
import type * as View from "../../View.ts"
import type { Row, RowId } from "../../ViewStore.ts"
import { attempt, finishFolding, rowKey } from "../views/rows.ts"
import { readAhead } from "../views/skipped.ts"
import { readLive } from "./live.ts"

const textsOf = (ids: ReadonlyArray<RowId>, rows: ReadonlyArray<Row>): Array<string | null> => {
  if (ids.length === 1) return [rows[0]?.value ?? null]
  const texts = new Map(rows.map((row) => [rowKey(row), row.value]))
  return ids.map((id) => texts.get(rowKey(id)) ?? null)
}

/** The stored text of each of these distinct rows, of any tenants, or `null` for one that is absent. */
export const readTexts = (view: View.Any, ids: ReadonlyArray<RowId>) =>
  readLive<Array<string | null>>(view, {
    from: (reader) => Effect.map(reader.get(ids), (rows) => textsOf(ids, rows)),
    isEmpty: (texts) => texts.every((text) => text === null),
    ahead: (...behind) =>
      Effect.flatMap(readAhead(...behind, ids), (rows) =>
        Effect.asSome(attempt(view, () => rows.map((row) => finishFolding(view, row)?.text ?? null)))
      )
  })
