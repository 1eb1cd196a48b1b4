/** Which aggregates a storage holds, with their tenancy and the names of their events. */
import * as Effect from "effect/Effect"
import type { StorageError } from "../../Errors.ts"
import type { Catalog } from "../../EventStore.ts"
import { readEntries, type Store } from "./entries.ts"

/** Whose streams an aggregate has. `both` is a mix that an operator has accepted, or that format 1 held. */
export type StoredTenancy = "tenants" | "none" | "both"

/** An aggregate has the tenancy of its last entry, and the events of all. */
export interface Entry {
  readonly aggregate: string
  readonly tenancy: StoredTenancy
  readonly events: ReadonlyArray<string>
}

export type Contents = ReadonlyMap<string, { readonly tenancy: StoredTenancy; readonly events: ReadonlySet<string> }>

export const subject = "aggregates"

/** The last reading of each catalog, so that a follower need not ask again for each batch. */
const lastRead = new WeakMap<Catalog, Contents>()

export const contentsOf = (entries: ReadonlyArray<Entry>): Contents =>
  new Map(
    Array.from(
      Map.groupBy(entries, ({ aggregate }) => aggregate),
      ([name, own]) => [name, { tenancy: own.at(-1)!.tenancy, events: new Set(own.flatMap(({ events }) => events)) }]
    )
  )

export const remember = (store: Store, entries: ReadonlyArray<Entry>): Contents => {
  const contents = contentsOf(entries)
  lastRead.set(store.catalog, contents)
  return contents
}

export const readContents = (store: Store): Effect.Effect<Contents, StorageError> =>
  Effect.map(readEntries<Entry>(store, subject), (entries) => remember(store, entries))

/** The contents as they were last read, unless `isEnough` says that they will not do. */
export const cachedContents = (
  store: Store,
  isEnough: (contents: Contents) => boolean
): Effect.Effect<Contents, StorageError> =>
  Effect.suspend(() => {
    const known = lastRead.get(store.catalog)
    return known !== undefined && isEnough(known) ? Effect.succeed(known) : readContents(store)
  })
