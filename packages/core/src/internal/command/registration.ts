/** Records aggregates in the catalog, and refuses one that contradicts it. */
import * as Effect from "effect/Effect"
import type * as Aggregate from "../../Aggregate.ts"
import { CheckpointStore } from "../../CheckpointStore.ts"
import type { StreamId } from "../../Envelope.ts"
import { InvalidDefinition, InvalidInput, type StorageError } from "../../Errors.ts"
import { FailureStore } from "../../FailureStore.ts"
import type { Storage } from "../../Storage.ts"
import { ViewStore } from "../../ViewStore.ts"
import { contentsOf, type Entry, remember, subject } from "../catalog/contents.ts"
import { declareFields } from "../catalog/declaring.ts"
import { completeEntries, readEntries, type Store } from "../catalog/entries.ts"
import { declaredBy } from "../catalog/personalFields.ts"
import { recordRenames } from "../catalog/renames.ts"
import { namesHeldBy, renamesOf } from "../codec/lineage.ts"
import { type Stores, stores as allStores } from "../context/stores.ts"
import { announceRenames } from "../follow/renames.ts"
import { findEvent } from "../log/pages.ts"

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

/** The entry that the catalog lacks for this aggregate, if any. It fails if the aggregate would not find its streams. */
const missingEntry = Effect.fnUntraced(function* (
  store: Store,
  aggregate: Aggregate.Any,
  entries: ReadonlyArray<Entry>
): Effect.fn.Return<Entry | undefined, InvalidDefinition | StorageError> {
  const { name, tenancy } = aggregate
  const declared = tenancy === true ? "tenants" : "none"
  const stored = contentsOf(entries).get(name)
  const events = namesHeldBy(aggregate).filter((event) => !stored?.events.has(event))
  if (stored?.tenancy === "both" || stored?.tenancy === declared)
    return events.length === 0 ? undefined : { aggregate: name, tenancy: stored.tenancy, events }
  if (stored !== undefined && (yield* hasStreams(store, name, stored.tenancy)))
    return yield* tenancyChanged(name, stored.tenancy)
  return { aggregate: name, tenancy: declared, events }
})

/** A repository does not need the stores of followers. Without them, none can be running on its storage. */
const storesIfProvided: Effect.Effect<Stores | undefined> = Effect.flatMap(Effect.context(), (context) =>
  [CheckpointStore, ViewStore, FailureStore].every((store) => context.mapUnsafe.has(store.key))
    ? Effect.orElseSucceed(allStores as Effect.Effect<Stores, unknown>, () => undefined) // its services are there
    : Effect.undefined
)

/** Gives the work of recording an aggregate's renames, and of telling the followers that know only the old names. */
const renaming = Effect.fnUntraced(function* (store: Store, aggregate: Aggregate.Any) {
  const renames = renamesOf(aggregate)
  if (renames.length === 0) return Effect.void
  const stores = yield* storesIfProvided
  return Effect.flatMap(recordRenames(store, renames), (all) => (stores ? announceRenames(stores, all) : Effect.void))
})

/**
 * Records an aggregate before any of its events is stored. A transaction that did so would hold up everyone else's start,
 * so there it only checks, and gives the work that is left for after the aggregate's first commit.
 */
export const register = Effect.fnUntraced(function* (
  storage: Storage["Service"],
  store: Store,
  aggregate: Aggregate.Any
): Effect.fn.Return<Effect.Effect<void> | undefined, InvalidDefinition | StorageError> {
  if (aggregate.isRetired) {
    const problem = "it is retired, so its streams can be neither loaded nor written"
    return yield* new InvalidDefinition({ definition: `aggregate "${aggregate.name}"`, problem })
  }
  const missing = (entries: ReadonlyArray<Entry>) => missingEntry(store, aggregate, entries)
  const record = declareFields({ events: store, storage }, aggregate).pipe(
    Effect.andThen(Effect.map(completeEntries(store, subject, missing), (entries) => remember(store, entries))),
    Effect.andThen(yield* renaming(store, aggregate))
  )
  if (!(yield* storage.inTransaction)) return yield* Effect.as(record, undefined)
  const isKnown = (yield* missing(yield* readEntries<Entry>(store, subject))) === undefined
  if (isKnown && declaredBy(aggregate).length === 0) return undefined

  let isRecorded = false
  const recordOnce = Effect.map(storage.detach(record), () => void (isRecorded = true))
  return Effect.suspend(() => (isRecorded ? Effect.void : Effect.ignore(recordOnce, { log: "Error" })))
})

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
