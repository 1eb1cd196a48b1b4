import { Effect } from "effect"
import { NodeStorage } from "eventfold/node"
import { tour } from "./tour.ts"

// The one layer to change: to MemoryStorage.layer, or to SqlStorage.layer() on a PgClient.
// This one lets EVENTFOLD_DATABASE_URL choose, and is embedded SQLite without it.
const Storage = NodeStorage.layer({ defaultUrl: "sqlite::memory:" })

console.log(await Effect.runPromise(Effect.provide(tour, Storage)))
