/** Tells the storage of an aggregate's personal fields. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type * as Aggregate from "../../Aggregate.ts"
import type { StorageError } from "../../Errors.ts"
import type { Storage } from "../../Storage.ts"
import type { Store } from "./entries.ts"
import { addFields, declaredBy, personalEventsOf, subject } from "./personalFields.ts"

interface Declaring {
  readonly events: Store
  readonly storage: Storage["Service"]
}

/**
 * An erasure would miss the values in the clear if a failover lost their fields' entry. With this, it loses the epoch too,
 * so a writer's next commit is refused. The writer then reads the catalog, which puts the entry back.
 */
const tieToEpoch = ({ events, storage }: Declaring, { name }: Aggregate.Any): Effect.Effect<void> =>
  storage.transaction(events.raiseEpochs([name], Duration.millis(200))).pipe(
    Effect.retry({ times: 2 }),
    // An open transaction must not keep a process from starting.
    Effect.ignore({ log: "Debug" })
  )

/** `addFields` for those of an aggregate. Call it before the names of the aggregate's events are recorded. */
export const declareFields = (stores: Declaring, aggregate: Aggregate.Any): Effect.Effect<void, StorageError> =>
  addFields(
    stores.events,
    declaredBy(aggregate),
    personalEventsOf(aggregate).map(({ name, versions }) => [aggregate.name, name, versions.length])
  ).pipe(Effect.flatMap((mayBeInTheClear) => (mayBeInTheClear ? tieToEpoch(stores, aggregate) : Effect.void)))

/** The same store, which keeps new declarations to itself. It is for plans, which must not change the storage. */
export const withTrialDeclarations = (store: Store): Store => {
  const { catalog } = store
  const added: Array<string> = []
  return {
    ...store,
    raiseEpochs: () => Effect.void,
    catalog: {
      ...catalog,
      read: (name) =>
        Effect.map(catalog.read(name), (entries) => (name === subject ? [...entries, ...added] : entries)),
      add: (name, index, entry) =>
        name === subject ? Effect.sync(() => void added.push(entry)) : catalog.add(name, index, entry)
    }
  }
}
