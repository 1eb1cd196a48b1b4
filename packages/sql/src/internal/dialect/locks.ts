/** Locks that last until the transaction ends. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"

export interface Locks {
  /** Takes the lock of `CheckpointStore.lock`. */
  readonly lockFollower: (name: string, within: Duration.Duration) => Effect.Effect<unknown, SqlError>
}
