/** Finds the events that an inline view has skipped, and reads rows as they will be once it has them. */
import * as Effect from "effect/Effect"
import type * as Option from "effect/Option"
import type { Generation } from "../../CheckpointStore.ts"
import type { Envelope } from "../../Envelope.ts"
import type { FollowerFailed, StorageError, UnreadableEvent } from "../../Errors.ts"
import type * as Event from "../../Event.ts"
import type * as View from "../../View.ts"
import type { Row, RowId } from "../../ViewStore.ts"
import type { Stores } from "../context/stores.ts"
import { forEachInRanges, forEachNumbered } from "../log/committed.ts"
import { findEvent } from "../log/pages.ts"
import { presentDecoder } from "../log/renames.ts"
import { sourcesOf } from "../model/storedDefinition.ts"
import { byStallClock } from "../shared/realTime.ts"
import { type Mark, markFinder, readMarks } from "./marks.ts"
import { attempt, foldEvent, rowKey, rowsOf, startFolding } from "./rows.ts"

export type FoldError = FollowerFailed | UnreadableEvent | StorageError

/** The position just before the first marked event that has one. Marks have no positions, so it searches backwards. */
export const findStart = Effect.fnUntraced(function* (
  { events }: Stores,
  view: View.Any,
  { definition }: Generation,
  marks: ReadonlyArray<Mark>,
  head: number
): Effect.fn.Return<number | undefined, StorageError> {
  const [findMark, unplaced] = [markFinder(marks), new Set<Mark | undefined>(marks)]
  const filter = { names: view.decoder.names, aggregates: sourcesOf(definition) }
  let start = Infinity
  for (const mark of unplaced) {
    const position = yield* events.positionOf(mark!.stream, mark!.after + 1, 0)
    if (position === undefined || position > start) continue
    // The marks that are met on the way to the last start need no search of their own.
    yield* findEvent(events, { after: position - 1, until: Math.min(start, head) }, filter, ({ stream, version }) => {
      unplaced.delete(findMark(stream, version))
      return false
    })
    start = position - 1
  }
  return start === Infinity ? undefined : start
})

/**
 * Gives the marked appends their positions, even from inside a transaction, as far as they are committed. An append
 * lacks one only on a server, where another connection can do that. It may find none free, and the caller can go on without.
 */
export const numberMarked = (
  { events, storage }: Stores,
  marks: ReadonlyArray<Mark>
): Effect.Effect<void, StorageError> =>
  Effect.flatMap(events.positionOf(marks.at(-1)!.stream, marks.at(-1)!.until, 0), (position) =>
    position === undefined
      ? storage.detach(events.head).pipe(Effect.timeout("2 seconds"), byStallClock, Effect.ignore)
      : Effect.void
  )

/** Visits the events that these marks stand for, in the log's order as far as that is known yet. */
export const forEachSkipped = Effect.fnUntraced(function* (
  stores: Stores,
  view: View.Any,
  generation: Generation,
  marks: ReadonlyArray<Mark>,
  visit: (envelope: Envelope<Event.Tagged>) => void
): Effect.fn.Return<void, FoldError> {
  if (marks.length === 0) return
  const [{ events }, { definition }, findMark] = [stores, generation, markFinder(marks)]
  const visitMarked = (envelopes: ReadonlyArray<Envelope<Event.Tagged>>) =>
    attempt(view, () => {
      for (const envelope of envelopes) if (findMark(envelope.stream, envelope.version)) visit(envelope)
    })

  yield* numberMarked(stores, marks)
  const head = yield* events.head
  const start = (yield* findStart(stores, view, generation, marks, head)) ?? head
  const decoder = yield* presentDecoder(events, view)
  yield* forEachNumbered(stores, decoder, definition, { after: start, until: head }, visitMarked)
  const tail = yield* events.appendedAfter(Math.max(start, head), sourcesOf(definition))
  const marked = tail.filter(({ stream, until }) => findMark(stream, until))
  yield* forEachInRanges(stores, decoder, definition, marked, visitMarked)
})

/** A stored row, and its value with the skipped events folded in. */
export interface RowAhead {
  readonly stored: Row | undefined
  readonly value: Option.Option<unknown>
}

/**
 * Folds the skipped events into some rows, in memory alone. It serves where a repair cannot: inside a transaction, which
 * does not know the log's final order, and while another transaction holds a row that the repair would write.
 * A caller that gives `knownMarks` checks afterwards that no repair has removed any of them.
 */
export const readAhead = Effect.fnUntraced(function* (
  stores: Stores,
  view: View.Any,
  generation: Generation,
  ids: ReadonlyArray<RowId>,
  knownMarks?: ReadonlyArray<Mark>
): Effect.fn.Return<Array<RowAhead>, FoldError> {
  const { views } = stores
  const { definition, id } = generation
  const readRows = Effect.map(views.get({ generation: id }, ids), (rows) => {
    const found = new Map(rows.map((row) => [rowKey(row), row]))
    return ids.map((each) => found.get(rowKey(each)))
  })

  const stored = yield* readRows
  const marks = knownMarks ?? (yield* readMarks(views, id))
  const foldings = yield* attempt(view, () => stored.map((row) => startFolding(view, row)))
  const byKey = new Map(ids.map((each, index) => [rowKey(each), foldings[index]!]))
  yield* forEachSkipped(stores, view, generation, marks, (envelope) => {
    for (const row of rowsOf(view, definition, envelope))
      if (byKey.has(rowKey(row))) foldEvent(view, byKey.get(rowKey(row))!, envelope, row.ownKey)
  })

  // A repair in between would have moved events from the marks into the rows.
  const again = yield* readRows
  if (again.some((row, index) => row?.stamp !== stored[index]?.stamp))
    return yield* readAhead(stores, view, generation, ids, knownMarks)
  return stored.map((row, index) => ({ stored: row, value: foldings[index]!.value }))
})
