/** The `Lock`. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Lock } from "eventfold/Lock"
import type { Database } from "../session/database.ts"

/** Leases are rows, and not locks of a session, so they work behind a pooler. */
export const makeLock = ({ execute, names, select, sql, syntax, write }: Database): Lock["Service"] => {
  const [leases, now] = [names("leases"), syntax.now]
  const ifFree = syntax.onConflict(
    "name",
    ["owner", "held_until"],
    (offered) => sql`${leases}.owner = ${offered("owner")} OR ${leases}.held_until <= ${now}`
  )
  return {
    acquire: (lock, owner, ttl) => {
      const upsert = sql`
        INSERT INTO ${leases} (name, owner, held_until)
        VALUES (${lock}, ${owner}, ${now} + ${Math.ceil(Duration.toMillis(ttl))}) ${ifFree}`
      return Effect.map(
        write(syntax.returning<[string]>(upsert, sql`owner`, () => sql`${leases} WHERE name = ${lock}`)),
        ([row]) => row?.[0] === owner
      )
    },
    release: (lock, owner) =>
      Effect.asVoid(execute(sql`DELETE FROM ${leases} WHERE name = ${lock} AND owner = ${owner}`)),
    owner: (lock) =>
      Effect.map(
        select<[string]>(sql`SELECT owner FROM ${leases} WHERE name = ${lock} AND held_until > ${now}`),
        ([row]) => row?.[0]
      )
  }
}
