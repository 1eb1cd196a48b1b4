/** Emmett, with its schema made beforehand, batches of 1000 and no pause after a full one. */
import { CommandHandler, STREAM_DOES_NOT_EXIST } from "@event-driven-io/emmett"
import { getPostgreSQLEventStore, postgreSQLRawSQLProjection } from "@event-driven-io/emmett-postgresql"
import { Effect } from "effect"
import pg from "pg"
import { payment } from "../account.js"
import type { Open } from "../contender.ts"
import { numberFrom, openPool } from "./pool.ts"

type Paid = { readonly type: "paid"; readonly data: typeof payment }

const payments = (count: number) => Array.from({ length: count }, (): Paid => ({ type: "paid", data: { ...payment } }))
const fold = { evolve: (total: number, { data }: Paid) => total + data.cents, initialState: () => 0 }
const handle = CommandHandler(fold)

export const open: Open = Effect.fnUntraced(function* (url) {
  const pool = yield* openPool(url, { types: pg.types })
  const store = getPostgreSQLEventStore(url, { schema: { autoMigration: "None" }, connectionOptions: { pool } })
  const scalar = (text: string, ...values: Array<string>) => Effect.promise(() => numberFrom(pool, text, ...values))
  yield* Effect.promise(() => store.schema.migrate())
  yield* scalar("CREATE TABLE IF NOT EXISTS totals (id text PRIMARY KEY, total bigint NOT NULL)")

  const consume = (into: "nothing" | "totals", noMessagesLeft: boolean, batchSize = 1000) =>
    Effect.promise(async () => {
      let handled = 0
      const consumer = store.consumer<Paid>({
        pulling: { batchSize, pullingFrequencyInMs: 0 },
        stopWhen: { noMessagesLeft }
      })
      const evolve = ({ data, metadata }: Paid & { metadata?: { streamName: string } }) => {
        handled++
        return `INSERT INTO totals VALUES (${pg.escapeLiteral(metadata!.streamName)}, ${data.cents})
          ON CONFLICT (id) DO UPDATE SET total = totals.total + excluded.total` as never
      }
      if (into === "totals")
        consumer.projector({
          projection: postgreSQLRawSQLProjection<Paid>({ name: "totals", canHandle: ["paid"], evolve })
        })
      else consumer.reactor({ processorId: "nothing", eachMessage: () => void handled++ })
      await consumer.start()
      return handled
    })

  return {
    append: (id, version, count) =>
      Effect.promise(() =>
        store.appendToStream(id, payments(count), {
          expectedStreamVersion: version === 0 ? STREAM_DOES_NOT_EXIST : BigInt(version)
        })
      ),
    command: (id) => Effect.promise(async () => (await handle(store, id, () => payments(1))).newState),
    load: (id) => Effect.promise(async () => (await store.aggregateStream(id, fold)).state),
    countEvents: scalar("SELECT count(*) FROM emt_messages"),
    catchUp: (into) => consume(into, true),
    // It backs off to a second while batches are not full. After one full batch its pause is 0, and stays so.
    follow: (eagerly) => consume("totals", false, eagerly ? 1 : 1000),
    total: (id) => scalar("SELECT total FROM totals WHERE id = $1", id)
  }
})
