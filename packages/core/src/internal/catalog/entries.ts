/** Reads and extends the lists in which a storage records what it holds. */
import * as Effect from "effect/Effect"
import type { StorageError } from "../../Errors.ts"
import type { EventStore } from "../../EventStore.ts"
import { parseJson } from "../codec/json.ts"

export type Store = EventStore["Service"]

/** Only this library writes a list, and each has one type of entry. */
export const readEntries = <Entry>(store: Store, subject: string): Effect.Effect<Array<Entry>, StorageError> =>
  Effect.map(store.catalog.read(subject), (entries) => entries.map(parseJson))

/**
 * Adds the entry that `missing` asks for, until it asks for none, and gives the list as it is then. If another process
 * adds an entry first, `missing` is asked again with that one in the list. So it is not for transactions, which may
 * never see that entry.
 */
export const completeEntries = Effect.fnUntraced(function* <Entry, E>(
  store: Store,
  subject: string,
  missing: (entries: ReadonlyArray<Entry>) => Effect.Effect<Entry | undefined, E>
): Effect.fn.Return<ReadonlyArray<Entry>, E | StorageError> {
  while (true) {
    const entries = yield* readEntries<Entry>(store, subject)
    const entry = yield* missing(entries)
    if (entry === undefined) return entries
    yield* store.catalog.add(subject, entries.length, JSON.stringify(entry))
  }
})
