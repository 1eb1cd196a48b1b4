/** Message DB has no Node client, so this calls its functions through `pg`, as prepared statements. */
import { Effect } from "effect"
import { randomUUID } from "node:crypto"
import { readFileSync } from "node:fs"
import type pg from "pg"
import { evolveWith, initial, nextOrder, type Order, ordersAfter, type State } from "../writes/order.ts"
import type { Open, Streams, Transfers } from "../writes/subjects.ts"
import { analyse, numberFrom, openPool } from "./pool.ts"

/** What its `install.sh` runs, less the views for reports and the role, which would outlast the database. */
const installation = [
  "schema/message-store",
  "extensions/pgcrypto",
  "tables/messages",
  "types/message",
  ...["hash-64", "acquire-lock", "category", "is-category"].map((name) => `functions/${name}`),
  ...["stream-version", "write-message", "get-stream-messages"].map((name) => `functions/${name}`),
  ...["id", "stream", "category"].map((name) => `indexes/messages-${name}`)
].map((file) => readFileSync(new URL(import.meta.resolve(`@eventide/message-db/database/${file}.sql`)), "utf8"))

/** A write locks the category, which is the name up to its first dash. Each stream gets its own, so no writer waits. */
const streamName = (id: string): string => `${id.replaceAll("-", "_")}-1`

type Client = pg.Pool | pg.PoolClient

/** Its versions start at 0, so it expects -1 of a new stream. */
const write = (client: Client, id: string, version: number, order: Order) =>
  client.query({
    name: "write",
    text: "SELECT write_message($1, $2, 'placed', $3, NULL, $4)",
    values: [randomUUID(), streamName(id), JSON.stringify(order), version - 1]
  })

/** One statement is atomic too, and spares the round trips of a transaction. */
const writeMany = (client: Client, id: string, version: number, orders: ReadonlyArray<Order>) =>
  client.query({
    name: "write-many",
    text: `SELECT write_message(gen_random_uuid()::varchar, $1, 'placed', data, NULL, $3 + n - 1)
      FROM jsonb_array_elements($2) WITH ORDINALITY AS given (data, n)`,
    values: [streamName(id), JSON.stringify(orders), version - 1]
  })

export const streams: Open<Streams & Transfers> = Effect.fnUntraced(function* (url, items) {
  const pool = yield* openPool(url, { options: "-c search_path=message_store,public" })
  yield* Effect.promise(() => pool.query(installation.join(";\n")))
  const evolve = evolveWith(items)

  const load = async (client: Client, id: string): Promise<State> => {
    const { rows } = await client.query<{ data: string }>({
      name: "read",
      text: "SELECT data FROM get_stream_messages($1, 0, -1)",
      values: [streamName(id)]
    })
    return rows.reduce((state, { data }) => evolve(state, JSON.parse(data)), initial)
  }
  const execute = async (client: Client, id: string): Promise<State> => {
    const state = await load(client, id)
    const order = nextOrder(state)
    await write(client, id, state.orders, order)
    return evolve(state, order)
  }

  return {
    save: (id, version, count) => {
      const orders = ordersAfter(version, count)
      return count === 1 ? write(pool, id, version, orders[0]!) : writeMany(pool, id, version, orders)
    },
    execute: (id) => execute(pool, id),
    transfer: async (from, to) => {
      const client = await pool.connect()
      try {
        await client.query("BEGIN")
        await execute(client, from)
        await execute(client, to)
        await client.query("COMMIT")
        client.release()
      } catch (error) {
        // Closing the connection rolls back.
        client.release(true)
        throw error
      }
    },
    afterWarmUp: () => analyse(pool),
    state: (id) => load(pool, id),
    countEvents: () => numberFrom(pool, "SELECT count(*) FROM messages")
  }
})

export const transfers: Open<Transfers> = streams
