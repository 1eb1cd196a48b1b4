/** The stores that are kept in step, as one value. */
import * as Effect from "effect/Effect"
import { CheckpointStore } from "../../CheckpointStore.ts"
import { InvalidSetting, NotAllowed } from "../../Errors.ts"
import { EventStore } from "../../EventStore.ts"
import { FailureStore } from "../../FailureStore.ts"
import type { Settings } from "../../Settings.ts"
import { Storage } from "../../Storage.ts"
import { ViewStore } from "../../ViewStore.ts"

/** What a follower runs on. */
export interface Stores {
  readonly storage: Storage["Service"]
  readonly settings: Settings
  readonly events: EventStore["Service"]
  readonly checkpoints: CheckpointStore["Service"]
  readonly views: ViewStore["Service"]
  readonly failures: FailureStore["Service"]
}

/** Refuses a store that would not join the transactions of `storage`. */
export const sameStorage = <Store extends { readonly storage: string }>(
  storage: Storage["Service"],
  name: string,
  store: Store
): Effect.Effect<Store, InvalidSetting> =>
  store.storage === storage.id
    ? Effect.succeed(store)
    : Effect.fail(
        new InvalidSetting({
          setting: name,
          problem: "events, checkpoints, views and failures are kept in step, so they must come from one storage"
        })
      )

export const stores: Effect.Effect<
  Stores,
  InvalidSetting,
  Storage | EventStore | CheckpointStore | ViewStore | FailureStore
> = Effect.gen(function* () {
  const storage = yield* Storage
  return {
    storage,
    settings: storage.settings,
    events: yield* sameStorage(storage, "EventStore", yield* EventStore),
    checkpoints: yield* sameStorage(storage, "CheckpointStore", yield* CheckpointStore),
    views: yield* sameStorage(storage, "ViewStore", yield* ViewStore),
    failures: yield* sameStorage(storage, "FailureStore", yield* FailureStore)
  }
})

/** For work that waits on commits, which would never come from inside a transaction. */
export const outsideTransaction = (storage: Storage["Service"], operation: string): Effect.Effect<void, NotAllowed> =>
  Effect.flatMap(storage.inTransaction, (open) =>
    open
      ? Effect.fail(new NotAllowed({ operation, problem: "inside a transaction. Call it before or after" }))
      : Effect.void
  )
