/** Lists and counts an inline view that is behind and cannot be repaired now, as it will be after the repair. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Generation } from "../../CheckpointStore.ts"
import type { Envelope } from "../../Envelope.ts"
import type * as Event from "../../Event.ts"
import type * as View from "../../View.ts"
import type { Stores } from "../context/stores.ts"
import { limits } from "../model/limits.ts"
import { type Mark, readMarks } from "../views/marks.ts"
import { attempt, finishFolding, type NamedRow, rowsOf, startFolding } from "../views/rows.ts"
import { type FoldError, forEachSkipped, readAhead } from "../views/skipped.ts"
import type { DecodedRow } from "./query.ts"
import { NotCurrent } from "./reader.ts"

/** A row as it is stored, and as it is with the skipped events folded in. Either is `undefined` if it is absent. */
interface Change {
  readonly before: DecodedRow | undefined
  readonly after: DecodedRow | undefined
  /** The length of the text that `after` would be stored as. */
  readonly size: number
}

/** What a repair will do to one tenant's rows, by their stored keys. */
export type Changes = ReadonlyMap<string, Change>

export const noChanges: Changes = new Map()

/** The tenant's rows that skipped events belong to. It stops adding them once they are too many to hold in memory. */
const skippedRows = Effect.fnUntraced(function* (
  stores: Stores,
  view: View.Any,
  generation: Generation,
  marks: ReadonlyArray<Mark>,
  tenant: string
) {
  const rows = new Map<string, NamedRow>()
  const note = (envelope: Envelope<Event.Tagged>): void => {
    for (const row of rowsOf(view, generation.definition, envelope))
      if (row.tenant === tenant && rows.size <= limits.rowsInMemory) rows.set(row.key, row)
  }
  yield* forEachSkipped(stores, view, generation, marks, note)
  return [...rows.values()]
})

/** Runs `read` with the changes that the generation lacks. Gives none if they are too many, so that only a repair helps. */
export const withChanges = Effect.fnUntraced(function* <A, E>(
  stores: Stores,
  view: View.Any,
  generation: Generation,
  tenant: string,
  read: (changes: Changes) => Effect.Effect<A, E>
): Effect.fn.Return<Option.Option<A>, E | FoldError | NotCurrent> {
  const marks = yield* readMarks(stores.views, generation.id)
  const ids = yield* skippedRows(stores, view, generation, marks, tenant)
  if (ids.length > limits.rowsInMemory) return Option.none()

  const rows = yield* readAhead(stores, view, generation, ids, marks)
  const changeAt = ({ key, ownKey }: NamedRow, index: number): [string, Change] => {
    const { stored, value } = rows[index]!
    const [before, after] = [startFolding(view, stored).value, finishFolding(view, { value })]
    const change = {
      before: Option.isNone(before) ? undefined : { key: ownKey, value: before.value },
      after: after && { key: ownKey, value: after.copy },
      size: after?.text.length ?? 0
    }
    return [key, change]
  }
  const result = yield* read(new Map(yield* attempt(view, () => ids.map(changeAt))))

  // A repair in between would have moved events from the marks into the rows, where they would count twice.
  const left = new Set((yield* readMarks(stores.views, generation.id)).map(({ key }) => key))
  return marks.every(({ key }) => left.has(key)) ? Option.some(result) : yield* new NotCurrent()
})
