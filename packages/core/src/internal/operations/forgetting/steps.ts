/** Steps that the work on keys and erasures shares. */
import * as Effect from "effect/Effect"
import type { NotAllowed, StorageError } from "../../../Errors.ts"
import type { EventStore } from "../../../EventStore.ts"
import { Storage } from "../../../Storage.ts"
import { outsideTransaction, stores } from "../../context/stores.ts"
import { holdingWriters } from "../../history/holdingWriters.ts"
import { keyAccess } from "../../keys/keyring.ts"
import { historyAggregate } from "../../model/acts.ts"
import { ownCommit } from "../../shared/ownCommit.ts"

export const ready = (operation: string): Effect.Effect<void, NotAllowed | StorageError, Storage> =>
  Storage.use((storage) => Effect.andThen(outsideTransaction(storage, operation), storage.checkWritable ?? Effect.void))

/** Returns when every open commit has ended. Each later one reads the key store and the catalog anew. */
export const waitForWriters = Effect.flatMap(stores, (stores) => holdingWriters(stores, Effect.void))

/** For a transaction that makes keys without a commit. From here until it ends, `waitForWriters` waits for it. */
export const joinWriters = (events: EventStore["Service"]): Effect.Effect<unknown, StorageError> =>
  events.surroundings(historyAggregate).pipe(
    Effect.flatMap(({ aggregate, epoch }) => ownCommit(events, { epochs: [{ aggregate, epoch }] })),
    Effect.repeat({ until: (outcome) => outcome === "committed" })
  )

/** Removes what the databases have kept of erased rows. */
export const scrub = Effect.fnUntraced(function* (extent: "recent" | "all") {
  const { storage, store } = yield* keyAccess
  for (const scrub of new Set([storage.scrub, store.scrub])) if (scrub !== undefined) yield* scrub(extent)
})
