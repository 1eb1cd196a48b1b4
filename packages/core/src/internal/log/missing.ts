/** Notices that a stream lacks a version, as after a row was deleted by hand or a restore was partial. */
import * as Effect from "effect/Effect"
import type { StreamId } from "../../Envelope.ts"
import { type StorageError, UnreadableEvent } from "../../Errors.ts"
import type { Reuse } from "../../EventCodec.ts"
import type { EventStore, Filter, LogPage, Range, StoredEvent } from "../../EventStore.ts"
import { readContents } from "../catalog/contents.ts"

export const missingEvent = (stream: StreamId, version: number): UnreadableEvent =>
  new UnreadableEvent({ stream, version, event: "", reason: "Missing", problem: "it is missing" })

/** The error for the first version that a page of a stream skips, if the page was read above version `after`. */
export const firstMissing = (events: ReadonlyArray<StoredEvent>, after: number): UnreadableEvent | undefined => {
  const last = events.at(-1)
  if (last === undefined || last.version === after + events.length) return undefined
  return missingEvent(last.stream, after + 1 + events.findIndex(({ version }, index) => version !== after + 1 + index))
}

/** A page of the log, which ends early if it has `unreadable`. */
export interface CheckedPage extends Pick<LogPage, "events" | "position"> {
  readonly unreadable?: UnreadableEvent | undefined
  /** Present if other readers have the same page. */
  readonly reuse?: Reuse | undefined
}

/** Reads a page of the log, and stops short of a missing event that the filter may have wanted. */
export const readUntilMissing = Effect.fnUntraced(function* (
  store: EventStore["Service"],
  range: Range,
  limit: number,
  filter: Filter
): Effect.fn.Return<CheckedPage, StorageError> {
  const page = yield* store.readLog(range, limit, filter)
  if (!page.missing?.length) return page

  // Its name is lost with it, so it may have had any name that its aggregate is known to store.
  const contents = yield* readContents(store)
  const wanted = page.missing.find(({ stream }) => {
    const names = contents.get(stream.aggregate)?.events
    return names === undefined || (filter.names?.some((name) => names.has(name)) ?? true)
  })
  if (wanted === undefined) return page
  return {
    events: page.events.filter(({ position }) => position < wanted.position),
    position: wanted.position - 1,
    unreadable: missingEvent(wanted.stream, wanted.version)
  }
})
