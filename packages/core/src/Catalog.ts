/** A storage records which aggregates it holds, so that code which contradicts them is refused at its start. */
import * as Effect from "effect/Effect"
import type { InvalidInput, NotAllowed, StorageError } from "./Errors.ts"
import { EventStore } from "./EventStore.ts"
import * as aggregates from "./internal/command/registration.ts"
import { outsideTransaction } from "./internal/context/stores.ts"
import { Storage } from "./Storage.ts"

/**
 * Lets an aggregate's tenancy change although it has streams. Those stay where they are: a stream of no tenant is seen
 * only by code without tenancy, and a tenant's only by code with it.
 */
export const acknowledgeTenancy = (aggregate: {
  readonly name: string
}): Effect.Effect<void, InvalidInput | NotAllowed | StorageError, Storage | EventStore> =>
  Effect.andThen(
    Storage.use((storage) => outsideTransaction(storage, "Catalog.acknowledgeTenancy")),
    EventStore.use((store) => aggregates.acknowledgeTenancy(store, aggregate.name))
  )
