/** The lock on a follower, and a limit on the wait for a lock. */
import { inRealTime } from "#core/shared/realTime"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { LockTimeoutError, SqlError } from "effect/sql/SqlError"
import type { Names } from "../../dialect/fragments.ts"
import type { Locks } from "../../dialect/locks.ts"
import type { Wire } from "./wire.ts"

/** The server's own timeout counts in seconds. The driver kills a statement that is interrupted. */
export const waitingAtMost = <A>(
  lock: Effect.Effect<A, SqlError>,
  duration: Duration.Duration
): Effect.Effect<A, SqlError> =>
  inRealTime(
    Effect.timeoutOrElse(lock, {
      duration,
      orElse: () => new SqlError({ reason: new LockTimeoutError({ message: "Lock wait timeout", cause: undefined }) })
    })
  )

export const makeLocks = (sql: SqlClient, names: Names, { run }: Wire): Locks => {
  const [checkpoints, followers] = [names("checkpoints"), names("followers")]

  const lockFollower: Locks["lockFollower"] = (name, within) => {
    // Each row is locked by its key, since a locking read by name would lock gaps too. They are locked again after the
    // name, in case of new ones.
    const lockRows = Effect.flatMap(
      run<[string]>(sql`SELECT id FROM ${checkpoints} WHERE name = ${name} ORDER BY id`),
      Effect.forEach(([id]) => run(sql`SELECT 1 FROM ${checkpoints} WHERE id = ${id} FOR UPDATE`))
    )
    const lockName = run(
      sql`INSERT INTO ${followers} VALUES (${name}, 1) ON DUPLICATE KEY UPDATE revision = revision + 1`
    )
    return Effect.all([lockRows, waitingAtMost(lockName, within), lockRows])
  }

  return { lockFollower }
}
