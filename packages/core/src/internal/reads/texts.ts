/** Reads rows of a view by their ids. */
import * as Effect from "effect/Effect"
import type * as View from "../../View.ts"
import type { RowId } from "../../ViewStore.ts"
import { attempt, finishFolding } from "../views/rows.ts"
import { readAhead } from "../views/skipped.ts"
import { readLive } from "./live.ts"

/** The stored text of each of these distinct rows, of any tenants, or `null` for one that is absent. */
export const readTexts = (view: View.Any, ids: ReadonlyArray<RowId>) =>
  readLive<ReadonlyArray<string | null>>(view, {
    from: (reader) => reader.get(ids),
    isEmpty: (texts) => texts.every((text) => text === null),
    ahead: (...behind) =>
      Effect.flatMap(readAhead(...behind, ids), (rows) =>
        Effect.asSome(attempt(view, () => rows.map((row) => finishFolding(view, row)?.text ?? null)))
      )
  })
