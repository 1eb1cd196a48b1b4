/** Which aggregates a storage holds, with their tenancy and the names of their events. */
import * as Effect from "effect/Effect"
import type * as Aggregate from "../../Aggregate.ts"
import type { StreamId } from "../../Envelope.ts"
import { InvalidDefinition, InvalidInput, type StorageError } from "../../Errors.ts"
import { findEvent } from "../history.ts"
import { completeEntries, readEntries, type Store } from "./entries.ts"

/** Whose streams an aggregate has. `both` is a mix that an operator has accepted, or that format 1 held. */
export type StoredTenancy = "tenants" | "none" | "both"

/** An aggregate has the tenancy of its last entry, and the events of all. */
interface Entry {
  readonly aggregate: string
  readonly tenancy: StoredTenancy
  readonly events: ReadonlyArray<string>
}

export type Contents = ReadonlyMap<string, { readonly tenancy: StoredTenancy; readonly events: ReadonlySet<string> }>

const subject = "aggregates"

/** The last reading of each store, so that a follower need not ask again for each batch. */
const lastRead = new WeakMap<Store, Contents>()

const contentsOf = (entries: ReadonlyArray<Entry>): Contents =>
  new Map(
    Array.from(
      Map.groupBy(entries, ({ aggregate }) => aggregate),
      ([name, own]) => [name, { tenancy: own.at(-1)!.tenancy, events: new Set(own.flatMap(({ events }) => events)) }]
    )
  )

const remember = (store: Store, entries: ReadonlyArray<Entry>): Contents => {
  const contents = contentsOf(entries)
  lastRead.set(store, contents)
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
    const known = lastRead.get(store)
    return known !== undefined && isEnough(known) ? Effect.succeed(known) : readContents(store)
  })

/** Inside a transaction the head may be behind, so what follows it is asked for too. */
const hasStreams = Effect.fnUntraced(function* (store: Store, aggregate: string, tenancy: "tenants" | "none") {
  const isOfKind = ({ stream }: { readonly stream: StreamId }): boolean =>
    (stream.tenant === "") === (tenancy === "none")
  const head = yield* store.head
  if (yield* findEvent(store, { after: 0, until: head }, { aggregates: [aggregate] }, isOfKind)) return true
  return (yield* store.appendedAfter(head, [aggregate])).some(isOfKind)
})

const tenancyChanged = (name: string, stored: "tenants" | "none"): InvalidDefinition =>
  new InvalidDefinition({
    definition: `aggregate "${name}"`,
    problem:
      (stored === "none"
        ? "it has tenancy: true, but its stored streams belong to no tenant."
        : "it does not have tenancy: true, but its stored streams belong to tenants.") +
      ` They would vanish from sight, and their versions start again. Put its tenancy back, or accept that with "eventfold tenancy acknowledge ${name}" or Catalog.acknowledgeTenancy`
  })

/** Records an aggregate before any of its events is stored, and refuses one that would not find its streams. */
export const register = (
  store: Store,
  { codec, name, tenancy }: Aggregate.Any
): Effect.Effect<void, InvalidDefinition | StorageError> => {
  const declared = tenancy === true ? "tenants" : "none"
  const missing = Effect.fnUntraced(function* (entries: ReadonlyArray<Entry>) {
    const stored = contentsOf(entries).get(name)
    const events = codec.names.filter((event) => !stored?.events.has(event))
    if (stored?.tenancy === "both" || stored?.tenancy === declared)
      return events.length === 0 ? undefined : { aggregate: name, tenancy: stored.tenancy, events }
    if (stored !== undefined && (yield* hasStreams(store, name, stored.tenancy)))
      return yield* tenancyChanged(name, stored.tenancy)
    return { aggregate: name, tenancy: declared, events } satisfies Entry
  })
  return Effect.map(completeEntries(store, subject, missing), (entries) => void remember(store, entries))
}

export const acknowledgeTenancy = (store: Store, name: string): Effect.Effect<void, InvalidInput | StorageError> => {
  const missing = (entries: ReadonlyArray<Entry>): Effect.Effect<Entry | undefined, InvalidInput> => {
    const stored = contentsOf(entries).get(name)
    if (stored === undefined)
      return Effect.fail(
        new InvalidInput({ input: "aggregate", problem: `the storage has none named ${JSON.stringify(name)}` })
      )
    return Effect.succeed(stored.tenancy === "both" ? undefined : { aggregate: name, tenancy: "both", events: [] })
  }
  return Effect.map(completeEntries(store, subject, missing), (entries) => void remember(store, entries))
}
