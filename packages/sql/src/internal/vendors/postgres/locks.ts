/** PostgreSQL's advisory locks. The first key of each is a table's oid, which keeps other table prefixes apart. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Names } from "../../dialect/fragments.ts"
import type { Locks } from "../../dialect/locks.ts"
import { millis } from "./timeouts.ts"

/** Commits hold this lock shared, and whoever raises the slot's epoch holds it alone. */
export const epochLock = (p: string, slot: string): string => `'${p}epochs'::regclass::oid::integer, ${slot}`

/** Outside transactions, a commit holds this lock alone if it marks the follower, and shared if it finds it current. */
export const marksLock = (p: string, name: string): string =>
  `'${p}view_rows'::regclass::oid::integer, hashtext(${name})`

/** Whoever gives out positions holds this lock, as in format 1. */
export const numberingLock = (p: string): string => `'${p}log'::regclass::oid::integer, 0`

/** The one commit that is sending a wake-up holds this lock. */
export const wakeUpLock = (p: string): string => `'${p}log'::regclass::oid::integer, 1`

/** The timeout is for all the slots together. The SET clause gives the transaction its own back afterwards. */
export const lockEpochsFunction = (p: string): string =>
  `CREATE FUNCTION ${p}lock_epochs(_slots integer[], _millis bigint) RETURNS void LANGUAGE plpgsql SET lock_timeout = 0 AS $$
DECLARE
  slot integer;
  millis_left bigint;
BEGIN
  FOREACH slot IN ARRAY _slots LOOP
    millis_left := _millis - 1000 * extract(epoch FROM clock_timestamp() - statement_timestamp());
    PERFORM set_config('lock_timeout', least(greatest(1, millis_left), 2147483647)::text, true);
    PERFORM pg_advisory_xact_lock(${epochLock(p, "slot")});
  END LOOP;
END $$`

export const makeLocks = (sql: SqlClient, names: Names): Locks => ({
  lockFollower: (name, within) => {
    // The rows come first, so that the wait for a running batch has no timeout; and again, in case of new ones.
    const lockRows = sql`SELECT 1 FROM ${names("checkpoints")} WHERE name = ${name} ORDER BY id FOR UPDATE`
    return Effect.all([lockRows, sql`SELECT 1 FROM ${names("lock_follower")}(${name}, ${millis(within)})`, lockRows])
  }
})
