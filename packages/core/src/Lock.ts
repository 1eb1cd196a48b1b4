/** Leases that keep workers from doing the same work. No guarantee rests on them. */
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type { StorageError } from "./Errors.ts"

/** Time is judged by the storage's clock, never by a worker's. */
export class Lock extends Context.Service<
  Lock,
  {
    /** Takes the lock for `ttl` unless another owner holds it, and says whether it did. Its owner may extend it so. */
    readonly acquire: (lock: string, owner: string, ttl: Duration.Duration) => Effect.Effect<boolean, StorageError>
    /** Does nothing unless `owner` holds the lock. */
    readonly release: (lock: string, owner: string) => Effect.Effect<void, StorageError>
    /** Who holds the lock now. */
    readonly owner: (lock: string) => Effect.Effect<string | undefined, StorageError>
  }
>()("eventfold/Lock") {}
