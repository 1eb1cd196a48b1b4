/**
 * The floor: one plain statement for each call, on the driver that eventfold uses. It checks no version, and its reader
 * could miss events, so it is no event store.
 */
import { PgClient } from "@effect/sql-pg"
import { Context, Effect, Layer, Redacted } from "effect"
import { payment } from "./account.js"
import type { Open } from "./contender.ts"

export const open: Open = Effect.fnUntraced(function* (url) {
  const sql = Context.get(
    yield* Layer.build(PgClient.layer({ url: Redacted.make(url), maxConnections: 10 })),
    PgClient.PgClient
  )
  yield* sql`CREATE TABLE IF NOT EXISTS events (position bigserial PRIMARY KEY, id text, version int, payload text, UNIQUE (id, version))`
  yield* sql`CREATE TABLE IF NOT EXISTS totals (id text PRIMARY KEY, total int NOT NULL)`
  const cents = (payload: string): number => JSON.parse(payload).cents

  const append = (id: string, version: number, count: number) =>
    sql`INSERT INTO events (id, version, payload) SELECT ${id}, ${version} + n, payload
      FROM unnest(${Array.from({ length: count }, () => JSON.stringify(payment))}::text[]) WITH ORDINALITY AS given (payload, n)`
  const load = (id: string) =>
    Effect.map(sql<{ payload: string }>`SELECT payload FROM events WHERE id = ${id} ORDER BY version`, (rows) =>
      rows.reduce((total, { payload }) => total + cents(payload), 0)
    )

  let [after, handled] = [0n, 0]
  const page = Effect.fnUntraced(function* (into: "nothing" | "totals") {
    const rows = yield* sql<{ position: bigint; id: string; payload: string }>`
      SELECT position, id, payload FROM events WHERE position > ${after} ORDER BY position LIMIT 1000`
    const amounts = rows.map(({ payload }) => cents(payload))
    if (rows.length > 0 && into === "totals") {
      yield* sql`INSERT INTO totals SELECT id, sum(cents) FROM unnest(${rows.map(({ id }) => id)}::text[], ${amounts}) AS given (id, cents)
        GROUP BY id ON CONFLICT (id) DO UPDATE SET total = totals.total + excluded.total`
    }
    ;[after, handled] = [rows.at(-1)?.position ?? after, handled + rows.length]
    return rows.length
  })

  return {
    append,
    command: (id) => Effect.flatMap(load(id), (total) => Effect.as(append(id, total, 1), total + 1)),
    load,
    countEvents: Effect.map(sql`SELECT count(*) FROM events`.values, (rows) => Number(rows[0]![0])),
    catchUp: (into) => Effect.map(Effect.repeat(page(into), { while: (count) => count > 0 }), () => handled),
    follow: () => Effect.forever(Effect.delay(page("totals"), 1)),
    total: (id) =>
      Effect.map(sql`SELECT total FROM totals WHERE id = ${id}`.values, (rows) => Number(rows[0]?.[0] ?? 0))
  }
})
