/** Emmett, with its schema made beforehand. Its inline projection is raw SQL, which is one statement for each event. */
import {
  CommandHandler,
  isExpectedVersionConflictError,
  projections,
  STREAM_DOES_NOT_EXIST
} from "@event-driven-io/emmett"
import { getPostgreSQLEventStore, postgreSQLRawSQLProjection } from "@event-driven-io/emmett-postgresql"
import { Effect } from "effect"
import pg from "pg"
import { centsOf, evolveWith, initial, nextOrder, type Order, ordersAfter, type State } from "../writes/order.ts"
import type { Open, Streams, Viewed } from "../writes/subjects.ts"
import { analyse, numberFrom, openPool } from "./pool.ts"

type Placed = { readonly type: "placed"; readonly data: Order }

const placed = (data: Order): Placed => ({ type: "placed", data })

const spending = postgreSQLRawSQLProjection<Placed>({
  name: "spending",
  canHandle: ["placed"],
  // Its type for SQL is a branded string.
  evolve: ({ data, metadata }: Placed & { metadata?: { streamName: string } }) =>
    `INSERT INTO spending VALUES (${pg.escapeLiteral(metadata!.streamName)}, 1, ${centsOf(data)})
      ON CONFLICT (id) DO UPDATE SET orders = spending.orders + 1, cents = spending.cents + excluded.cents` as never
})

/** By default it does not retry, and its preset gives up after three conflicts. */
const retry = {
  retries: 200,
  minTimeout: 5,
  factor: 1.5,
  maxTimeout: 100,
  shouldRetryError: isExpectedVersionConflictError
}

const streamsWith = (inline: Array<typeof spending>): Open<Viewed> =>
  Effect.fnUntraced(function* (url, items) {
    const pool = yield* openPool(url, { types: pg.types })
    const store = getPostgreSQLEventStore(url, {
      schema: { autoMigration: "None" },
      connectionOptions: { pool },
      projections: projections.inline(inline)
    })
    yield* Effect.promise(async () => {
      await store.schema.migrate()
      await pool.query("CREATE TABLE spending (id text PRIMARY KEY, orders int NOT NULL, cents int NOT NULL)")
      await pool.query("CREATE INDEX ON spending (cents)")
    })
    const evolve = evolveWith(items)
    const fold = { evolve: (state: State, { data }: Placed) => evolve(state, data), initialState: () => initial }
    const handle = CommandHandler({ ...fold, retry })

    return {
      save: (id, version, count) =>
        store.appendToStream(id, ordersAfter(version, count).map(placed), {
          expectedStreamVersion: version === 0 ? STREAM_DOES_NOT_EXIST : BigInt(version)
        }),
      execute: async (id) => (await handle(store, id, (state) => placed(nextOrder(state)))).newState,
      afterWarmUp: () => analyse(pool),
      state: async (id) => (await store.aggregateStream(id, fold)).state,
      countEvents: () => numberFrom(pool, "SELECT count(*) FROM emt_messages"),
      row: async (id) => (await pool.query("SELECT orders, cents FROM spending WHERE id = $1", [id])).rows[0],
      countRows: (minimum) => numberFrom(pool, "SELECT count(*) FROM spending WHERE cents >= $1", minimum)
    }
  })

export const streams: Open<Streams> = streamsWith([])

export const viewed: Open<Viewed> = streamsWith([spending])
