import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Lock } from "eventfold/Lock"
import type { Database } from "./database.ts"

/** Leases are rows, and not locks of a session, so they work behind a pooler. */
export const makeLock = ({ dialect: { now }, execute, names, select, sql }: Database): Lock["Service"] => {
  const leases = names("leases")
  return {
    acquire: (lock, owner, ttl) =>
      execute(sql`
        INSERT INTO ${leases} AS lease (name, owner, expires_at)
        VALUES (${lock}, ${owner}, ${now} + ${Math.ceil(Duration.toMillis(ttl))})
        ON CONFLICT (name) DO UPDATE SET owner = excluded.owner, expires_at = excluded.expires_at
        WHERE lease.owner = excluded.owner OR lease.expires_at <= ${now}
        RETURNING 1`).pipe(Effect.map((rows) => rows.length > 0)),
    release: (lock, owner) =>
      Effect.asVoid(execute(sql`DELETE FROM ${leases} WHERE name = ${lock} AND owner = ${owner}`)),
    owner: (lock) =>
      Effect.map(
        select<[string]>(sql`SELECT owner FROM ${leases} WHERE name = ${lock} AND expires_at > ${now}`),
        ([row]) => row?.[0]
      )
  }
}
