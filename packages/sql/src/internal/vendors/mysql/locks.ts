/**
 * The locks of followers. A caller's own transaction is REPEATABLE READ by default. There a plain read sees a snapshot,
 * and a locking one sees the present but also locks the gaps around what it looks for.
 */
import { inRealTime } from "#core/shared/realTime"
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { LockTimeoutError, SerializationError, SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import type { Int, Names } from "../../dialect/fragments.ts"
import type { Locks } from "../../dialect/locks.ts"
import type { Wire } from "./wire.ts"

/** Runs statements that select a number twice, and fails unless the snapshot agrees with the present. */
export const ensureCurrent = (
  { runAll }: Wire,
  what: string,
  statements: ReadonlyArray<Fragment>
): Effect.Effect<void, SqlError> =>
  Effect.flatMap(runAll<[Int]>(statements), (results) => {
    const [first, second] = results.map(([row]) => Number(row?.[0] ?? 0))
    const message = `${what} changed after this transaction took its snapshot`
    return first === second
      ? Effect.void
      : Effect.fail(new SqlError({ reason: new SerializationError({ message, cause: undefined }) }))
  })

export const makeLocks = (sql: SqlClient, names: Names, wire: Wire): Locks => {
  const { run } = wire
  const [checkpoints, followers] = [names("checkpoints"), names("followers")]

  const lockFollower: Locks["lockFollower"] = (name, mode) => {
    if (mode === "shared") {
      const select = sql`SELECT revision FROM ${followers} WHERE name = ${name}`
      return ensureCurrent(wire, `Follower "${name}"`, [sql`${select} LOCK IN SHARE MODE`, select])
    }
    // The rows come first, so that writers are not held up while a batch finishes; and again, in case of new ones.
    const lockRows = Effect.flatMap(
      run<[string]>(sql`SELECT id FROM ${checkpoints} WHERE name = ${name} ORDER BY id`),
      Effect.forEach(([id]) => run(sql`SELECT 1 FROM ${checkpoints} WHERE id = ${id} FOR UPDATE`))
    )
    // The server's own timeout counts in seconds.
    const lockName = Effect.timeoutOrElse(
      run(sql`INSERT INTO ${followers} VALUES (${name}, 1) ON DUPLICATE KEY UPDATE revision = revision + 1`),
      {
        duration: mode.exclusiveWithin,
        orElse: () => new SqlError({ reason: new LockTimeoutError({ message: "Lock wait timeout", cause: undefined }) })
      }
    )
    return Effect.all([lockRows, inRealTime(lockName), lockRows])
  }

  return { lockFollower }
}
