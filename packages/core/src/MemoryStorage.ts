/** A storage in memory, for tests and demos. It has one writer at a time, and is gone when its layer closes. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { CheckpointStore } from "./CheckpointStore.ts"
import type { InvalidSetting } from "./Errors.ts"
import { EventStore } from "./EventStore.ts"
import { FailureStore } from "./FailureStore.ts"
import { makeDatabase } from "./internal/memory/database.ts"
import { makeEventStore } from "./internal/memory/events.ts"
import { makeFailureStore } from "./internal/memory/failures.ts"
import { makeKeyStore } from "./internal/memory/keys.ts"
import { makeCheckpointStore, makeLock, makeSnapshotStore } from "./internal/memory/stores.ts"
import { makeTables } from "./internal/memory/tables.ts"
import { makeViewStore } from "./internal/memory/views.ts"
import { KeyStore } from "./KeyStore.ts"
import { Lock } from "./Lock.ts"
import * as Settings from "./Settings.ts"
import { SnapshotStore } from "./SnapshotStore.ts"
import { type Services, Storage } from "./Storage.ts"
import { ViewStore } from "./ViewStore.ts"

/** Every store, with settings. */
export const layerWith = (options: Settings.Options): Layer.Layer<Services, InvalidSetting> =>
  Layer.effectContext(
    Effect.gen(function* () {
      const database = yield* makeDatabase(yield* Settings.resolve(options))
      const tables = makeTables()
      const events = makeEventStore(database, tables)
      return Context.make(Storage, database.storage).pipe(
        Context.add(EventStore, events),
        Context.add(SnapshotStore, makeSnapshotStore(database, events)),
        Context.add(CheckpointStore, makeCheckpointStore(database, tables.checkpoints)),
        Context.add(ViewStore, makeViewStore(database, tables.generations, tables.checkpoints)),
        Context.add(FailureStore, makeFailureStore(database)),
        Context.add(KeyStore, makeKeyStore(database, tables.keys)),
        Context.add(Lock, makeLock(yield* Clock.Clock))
      )
    })
  )

/** Every store. */
export const layer: Layer.Layer<Services, InvalidSetting> = layerWith({})
