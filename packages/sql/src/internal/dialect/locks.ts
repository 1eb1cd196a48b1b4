/** Locks that last until the transaction ends. */
import type * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import type { LockMode } from "eventfold/CheckpointStore"

export interface Locks {
  /** Takes the lock of `CheckpointStore.lock`. */
  readonly lockFollower: (name: string, mode: LockMode) => Effect.Effect<unknown, SqlError>
}
