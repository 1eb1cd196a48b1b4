/**
 * Locks on followers and on views' rows. A caller's own transaction is REPEATABLE READ by default. There a plain read
 * sees a snapshot, and a locking one sees the present but also locks the gaps around what it looks for.
 */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { LockTimeoutError, SerializationError, SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import { type Column, type Dialect, idColumns, type Int, type Names } from "../../dialect/fragments.ts"
import { inRealTime } from "../../session/time.ts"
import type { Sessions } from "./sessions.ts"
import { split, type Wire } from "./wire.ts"

export const makeRowLocks = (
  sql: SqlClient,
  names: Names,
  { given, run, runAll }: Wire,
  sessions: Sessions
): Required<Pick<Dialect, "lockFollower" | "ownRows">> => {
  const [checkpoints, followers] = [names("checkpoints"), names("followers")]
  const [rows, entries] = [names("view_rows"), names("view_entries")]
  const mayHaveSnapshot = Effect.map(sessions.guard, (guard) => guard?.isReadCommitted === false)

  /** Runs statements that select a number twice, and fails unless the snapshot agrees with the present. */
  const ensureCurrent = (what: string, statements: ReadonlyArray<Fragment>) =>
    Effect.flatMap(runAll<[Int]>(statements), (results) => {
      const [first, second] = results.map(([row]) => Number(row?.[0] ?? 0))
      const message = `${what} changed after this transaction took its snapshot`
      return first === second
        ? Effect.void
        : Effect.fail(new SqlError({ reason: new SerializationError({ message, cause: undefined }) }))
    })

  const lockFollower: Dialect["lockFollower"] = (name, mode) => {
    if (mode === "shared") {
      const select = sql`SELECT revision FROM ${followers} WHERE name = ${name}`
      return ensureCurrent(`Follower "${name}"`, [sql`${select} LOCK IN SHARE MODE`, select])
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

  /** A table's rows, found by lookups in its primary key. A scan would wait for rows that others have written. */
  const found = (table: Fragment, generation: string, key: ReadonlyArray<Column>) => sql`
    ${given(key)} STRAIGHT_JOIN ${table} FORCE INDEX (PRIMARY)
    ON generation = ${generation} AND ${sql.and(key.map(([name]) => sql`${table}.${sql(name)} = given.${sql(name)}`))}`

  const remove = (table: Fragment, generation: string, key: ReadonlyArray<Column>) =>
    run(sql`DELETE ${table} FROM ${found(table, generation, key)}`)

  return {
    lockFollower,
    ownRows: {
      // Only an inline row can have been written since the snapshot: a batch has just moved its checkpoint.
      claim: Effect.fnUntraced(function* (generation, changed) {
        if (!(yield* mayHaveSnapshot)) return
        for (const { entries, fullKey, key, streamVersion, tenant } of changed) {
          if (entries === undefined || streamVersion === 0) continue
          const select = sql`
            SELECT stream_version FROM ${rows} WHERE generation = ${generation} AND tenant = ${tenant} AND row_key = ${key}`
          const lock = sql`
            INSERT INTO ${rows} (generation, tenant, row_key, full_key, stream_version)
            VALUES (${generation}, ${tenant}, ${key}, ${fullKey}, 0) ON DUPLICATE KEY UPDATE row_key = row_key`
          yield* ensureCurrent("A view's row", [select, lock, sql`${select} FOR UPDATE`])
        }
      }),

      // With the row claimed, the snapshot has all its entries. Deleting each by its whole key locks no gap.
      remove: Effect.fnUntraced(function* (table, generation, ids) {
        if (table === "view_rows" || !(yield* mayHaveSnapshot))
          return yield* remove(names(table), generation, idColumns(ids))
        const columns = ["tenant", "row_key", "index_name", "entry"]
        const stored = yield* run<Array<string>>(sql`
          SELECT ${sql.csv(columns.map((name) => sql`${entries}.${sql(name)}`))}
          FROM ${found(entries, generation, idColumns(ids))}`)
        for (const part of split(stored, (row) => row.join().length))
          yield* remove(
            entries,
            generation,
            columns.map((name, index) => [name, "text", part.map((row) => row[index]!)])
          )
      })
    }
  }
}
