/** On PostgreSQL, a follower's lock is an advisory lock. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Names } from "../../dialect/fragments.ts"
import type { Locks } from "../../dialect/locks.ts"
import { millis } from "./timeouts.ts"

export const makeLocks = (sql: SqlClient, prefix: string, names: Names): Locks => ({
  lockFollower: (name, mode) => {
    if (mode === "shared") {
      return sql`SELECT 1 FROM pg_advisory_xact_lock_shared(${`${prefix}checkpoints`}::regclass::oid::integer, hashtext(${name}))`
    }
    // The rows come first, so that writers are not held up while a batch finishes; and again, in case of new ones.
    const lockRows = sql`SELECT 1 FROM ${names("checkpoints")} WHERE name = ${name} ORDER BY id FOR UPDATE`
    return Effect.all([
      lockRows,
      sql`SELECT 1 FROM ${names("lock_follower")}(${name}, ${millis(mode.exclusiveWithin)})`,
      lockRows
    ])
  }
})
