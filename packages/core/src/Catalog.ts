/** A storage records which aggregates it holds, so that code which contradicts them is refused at its start. */
import type * as Effect from "effect/Effect"
import type { InvalidInput, StorageError } from "./Errors.ts"
import { EventStore } from "./EventStore.ts"
import * as aggregates from "./internal/catalog/aggregates.ts"

/**
 * Lets an aggregate's tenancy change although it has streams. Those stay where they are: a stream of no tenant is seen
 * only by code without tenancy, and a tenant's only by code with it.
 */
export const acknowledgeTenancy = (aggregate: {
  readonly name: string
}): Effect.Effect<void, InvalidInput | StorageError, EventStore> =>
  EventStore.use((store) => aggregates.acknowledgeTenancy(store, aggregate.name))
