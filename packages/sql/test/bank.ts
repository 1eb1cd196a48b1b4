import { Effect, Layer } from "effect"
import { SqlClient } from "effect/sql"
import { Aggregate, Projection, Repository } from "eventfold"
import { SqlStorage } from "eventfold/sql"
import { onTestFinished, vi } from "vitest"
import { accountOptions, deposit, Deposited } from "../../core/test/account.ts"

export { deposit, Deposited, Opened, PaidIn } from "../../core/test/account.ts"

export const Account = Aggregate.make({
  ...accountOptions,
  initial: { owner: "nobody", balance: 0 },
  snapshot: { version: 1 }
})
export const accounts = Repository.make(Account)
export const pay = (id: string, cents: number) =>
  Effect.flatMap(accounts, ({ execute }) => execute(id, deposit(cents), { create: true }))

export const storageOn = <E, R>(client: Layer.Layer<SqlClient.SqlClient, E, R>, options?: SqlStorage.Options) =>
  Layer.provideMerge(SqlStorage.layer(options), client)

export const rows = (statement: string) => SqlClient.SqlClient.use((sql) => sql.unsafe(statement).valuesUnprepared)

/** Its table has no key, so an event that is handled twice shows. */
export const Statement = Projection.make({
  name: "statement",
  version: 1,
  events: [Deposited],
  handle: ({ event }) => SqlClient.SqlClient.use((sql) => sql`INSERT INTO statement VALUES (${event.cents})`),
  reset: Effect.asVoid(rows("DELETE FROM statement"))
})
export const createStatement = rows("CREATE TABLE statement (cents integer CHECK (cents <> 13))")
export const statement = Effect.map(rows("SELECT cents FROM statement ORDER BY cents"), (found) => found.flat())

/** Leaves in PostgreSQL's queue what so many appends do until a vacuum, and holds the vacuum off. */
export const addDeadRows = (count: number) =>
  rows(`DO $$ BEGIN
    ALTER TABLE eventfold_pending SET (autovacuum_enabled = off);
    INSERT INTO eventfold_pending (first_version, size, tenant, aggregate, stream_id)
    SELECT 1, 1, '', 'account', 'dead' FROM generate_series(1, ${count});
    DELETE FROM eventfold_pending WHERE stream_id = 'dead';
  END $$`)

export const skipMinute = Effect.sync(() => {
  vi.setSystemTime(Date.now() + 61_000)
  onTestFinished(() => void vi.useRealTimers())
})
