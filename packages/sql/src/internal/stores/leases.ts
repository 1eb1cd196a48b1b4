/** The `Lock`. Calls that come together share a statement, so a thousand leases cost as many statements as one. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { StorageError } from "eventfold/Errors"
import type { Lock } from "eventfold/Lock"
import type { Database } from "../session/database.ts"
import { shareOneConnection, shareWrites } from "../session/sharing.ts"

/** Takes a lease for so many milliseconds. Without them, it gives the lease back. */
interface Change {
  readonly lock: string
  readonly owner: string
  readonly millis?: number
}

/** Leases are rows, and not locks of a session, so they work behind a pooler. */
export const makeLock = (database: Database): Lock["Service"] => {
  const { execute, names, select, sql, syntax, write } = database
  const [leases, now] = [names("leases"), syntax.now]
  const ifFree = syntax.onConflict(
    "name",
    ["owner", "held_until"],
    (offered) => sql`${leases}.owner = ${offered("owner")} OR ${leases}.held_until <= ${now}`
  )
  const named = (changes: ReadonlyArray<Change>) =>
    sql.in(
      "name",
      changes.map(({ lock }) => lock)
    )

  /** Gives those that succeeded. Every process takes its rows in the same order, so that two do not deadlock. */
  const acquireAll = Effect.fnUntraced(function* (changes: ReadonlyArray<Change>) {
    if (changes.length === 0) return []
    const given = syntax.given([
      ["lease", "text", changes.map(({ lock }) => lock)],
      ["holder", "text", changes.map(({ owner }) => owner)],
      ["millis", "bigint", changes.map(({ millis }) => millis!)]
    ])
    const upsert = sql`
      INSERT INTO ${leases} (name, owner, held_until)
      SELECT lease, holder, ${now} + millis FROM ${given} WHERE true ORDER BY lease ${ifFree}`
    const owners = new Map(
      yield* write(
        syntax.returning<[string, string]>(upsert, sql`name, owner`, () => sql`${leases} WHERE ${named(changes)}`)
      )
    )
    return changes.filter(({ lock, owner }) => owners.get(lock) === owner)
  })

  const releaseAll = (changes: ReadonlyArray<Change>) =>
    Effect.forEach(
      Map.groupBy(changes, ({ owner }) => owner),
      ([owner, own]) => execute(sql`DELETE FROM ${leases} WHERE ${named(own)} AND owner = ${owner}`)
    )

  /** The changes of one lease are made in turn. So a release comes after an attempt that its caller has given up. */
  const changeAll = Effect.fnUntraced(function* (
    changes: ReadonlyArray<Change>
  ): Effect.fn.Return<Array<boolean>, StorageError> {
    const acquired = new Set<Change>()
    let queues = [...Map.groupBy(changes, ({ lock }) => lock).values()]
    for (; queues.length > 0; queues = queues.filter((queue) => queue.length > 0)) {
      const round = queues.map((queue) => queue.shift()!)
      yield* releaseAll(round.filter(({ millis }) => millis === undefined))
      for (const change of yield* acquireAll(round.filter(({ millis }) => millis !== undefined))) acquired.add(change)
    }
    return changes.map((change) => acquired.has(change))
  })
  const change = shareWrites(database, changeAll)

  return {
    acquire: (lock, owner, ttl) => change({ lock, owner, millis: Math.ceil(Duration.toMillis(ttl)) }),
    release: (lock, owner) => Effect.asVoid(change({ lock, owner })),
    owner: shareOneConnection(database, (locks: ReadonlyArray<string>) =>
      select<[string, string]>(
        sql`SELECT name, owner FROM ${leases} WHERE ${sql.in("name", [...new Set(locks)])} AND held_until > ${now}`
      ).pipe(
        Effect.map((rows) => {
          const owners = new Map(rows)
          return locks.map((lock) => owners.get(lock))
        })
      )
    )
  }
}
