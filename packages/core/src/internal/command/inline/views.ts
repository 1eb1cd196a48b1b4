/** Folds a command's new events into the rows of its inline views. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { Envelope } from "../../../Envelope.ts"
import type { FollowerFailed, StorageError, UnreadableEvent } from "../../../Errors.ts"
import type * as Event from "../../../Event.ts"
import type * as View from "../../../View.ts"
import { decodeWanted } from "../../log/decode.ts"
import {
  attempt as tryFolding,
  entriesOf,
  finishFolding,
  foldEvent,
  type NamedRow,
  newStamp,
  rowsOf,
  startFolding
} from "../../views/rows.ts"
import type { Attempt, Change, Seen, StreamPart } from "../command.ts"
import type { Followed } from "./followed.ts"
import { absent, keyOf, type LoadedRow, loadedRow, readRows, rememberedRow, writeOf } from "./rows.ts"
import type { Standing } from "./standings.ts"

/** A row that the command has events for. */
interface Target {
  readonly view: View.Any
  readonly generation: string
  readonly id: NamedRow
  /** If the view is behind, the events are left to the repair. The row only gets a new stamp, so that decisions notice. */
  readonly isBehind: boolean
  readonly envelopes: Array<Envelope<Event.Tagged>>
  /** The row that is named after a new stream is most likely new too, and is not read. */
  readonly seemsNew: boolean
}

/** By the rows' keys. */
export type Touched = Map<string, Target>

/** Adds the rows of one append's events. The view decodes them for itself, since it may know other versions of them. */
export const touchedRows = (
  touched: Touched,
  view: View.Any,
  { generation }: Standing,
  state: "current" | "behind",
  { stream }: StreamPart,
  { append, stored }: Change
): Effect.Effect<void, FollowerFailed | UnreadableEvent> =>
  Effect.flatMap(decodeWanted(view.decoder, stored), (envelopes) =>
    tryFolding(view, () => {
      for (const envelope of envelopes)
        for (const id of rowsOf(view, generation.definition, envelope)) {
          const key = keyOf(generation.id, id)
          const seemsNew = append!.expectedVersion === 0 && id.ownKey === stream.id
          if (touched.has(key)) touched.get(key)!.envelopes.push(envelope)
          else
            touched.set(key, {
              view,
              generation: generation.id,
              id,
              isBehind: state === "behind",
              envelopes: [envelope],
              seemsNew
            })
        }
    })
  )

const fold = ({ envelopes, id, isBehind, view }: Target, before: LoadedRow): LoadedRow => {
  if (isBehind) return loadedRow(newStamp(), before.text, before.entries)
  const { spare } = before
  if (spare !== undefined) before.spare = undefined
  const folding = startFolding(view, spare === undefined ? { value: before.text } : undefined)
  if (spare !== undefined) folding.value = Option.some(spare.value)
  for (const envelope of envelopes) foldEvent(view, folding, envelope, id.ownKey)
  const encoded = finishFolding(view, folding)
  if ((encoded?.text ?? null) === before.text) return before
  if (encoded === undefined) return absent
  return loadedRow(newStamp(), encoded.text, entriesOf(view, encoded), { value: encoded.copy })
}

/** Adds to `followed` each row that the command writes or has read. */
export const foldRows = Effect.fnUntraced(function* (
  attempt: Attempt,
  seen: Seen,
  touched: Touched,
  { claims, rows, rowsRead }: Followed
): Effect.fn.Return<void, FollowerFailed | StorageError> {
  const cache = attempt.command.committer.rows
  const read = new Map(seen.rows.map((row) => [row.key, row]))
  const atHand = new Map<string, LoadedRow>()
  const unknown: Array<Target> = []
  for (const [key, target] of touched) {
    const known = read.get(key)?.loaded ?? rememberedRow(attempt, key)
    if (known !== undefined || (target.seemsNew && attempt.lost === undefined)) atHand.set(key, known ?? absent)
    else unknown.push(target)
  }
  if (unknown.length > 0)
    for (const [generation, targets] of Map.groupBy(unknown, (target) => target.generation)) {
      const ids = targets.map(({ id }) => id)
      for (const [index, row] of (yield* readRows(attempt, generation, ids)).entries())
        atHand.set(keyOf(generation, ids[index]!), row)
    }

  const addRead = (generation: string, { key, tenant }: NamedRow, { version }: LoadedRow): void =>
    void rowsRead.push({ generation, tenant, key, expectedStamp: version })
  for (const [key, target] of touched) {
    const { generation, id, view } = target
    // A row that the decision has not read is taken as late as can be, so that no other command comes in between.
    const before = (read.has(key) || unknown.length === 0 ? undefined : rememberedRow(attempt, key)) ?? atHand.get(key)!
    const after = yield* tryFolding(view, () => fold(target, before))
    if (after === before) addRead(generation, id, before)
    else rows.push(writeOf(view, generation, id, before, after))
    claims.push({ key, kind: "row", cache, before, after, canFollow: read.get(key)?.ahead === undefined })
  }
  for (const [index, { ahead, key, loaded, standing }] of seen.rows.entries()) {
    if (touched.has(key) || !read.delete(key)) continue
    addRead(standing.generation.id, attempt.command.rows[index]!.id, loaded)
    claims.push({ key, kind: "row", cache, before: loaded, after: loaded, canFollow: ahead === undefined })
  }
})
