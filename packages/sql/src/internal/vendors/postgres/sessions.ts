/** PostgreSQL's statements, transactions and notifications. */
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import * as Queue from "effect/Queue"
import * as Semaphore from "effect/Semaphore"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Statement } from "effect/sql/Statement"
import type { Rows } from "../../dialect/fragments.ts"
import type { Channel, Sessions } from "../../dialect/sessions.ts"
import { canListen, isPgClient } from "./driver.ts"
import { wakeUpLock } from "./locks.ts"
import { begin, configure } from "./timeouts.ts"

/** The statement is not prepared, since a kept plan could date from when its tables were empty. */
export const run = <Row extends ReadonlyArray<unknown>>(statement: Statement<object>): Rows<Row> =>
  statement.valuesUnprepared as Rows<Row>

const channelOf = (prefix: string): string => `${prefix}wake`

/**
 * An expression that sends a message when its transaction commits, and is true if it will. A transaction that sends one
 * holds a lock of the whole server while it is made durable. So of the commits to these tables only one does at a time,
 * and the others leave their messages for later. It fails rather than wait long for that lock, which others use too.
 */
export const sendingWithCommit = (prefix: string, message: string): string =>
  `CASE WHEN pg_try_advisory_xact_lock(${wakeUpLock(prefix)})
    THEN set_config('lock_timeout', '5ms', true) || pg_notify('${channelOf(prefix)}', ${message})::text IS NOT NULL END`

const listenerOf = memoize((_client: SqlClient["transactionService"]) => Semaphore.makeUnsafe(1))

const makeChannel = Effect.fnUntraced(function* (sql: SqlClient, name: string): Effect.fn.Return<Channel> {
  const send: Channel["send"] = (message) => sql`SELECT 1 FROM pg_notify(${name}, ${message})`
  const listener = listenerOf(sql.transactionService)
  if (!isPgClient(sql) || !(yield* canListen(sql))) return { send, listener, open: undefined }
  return {
    send,
    listener,
    open: Effect.map(sql.listen(name), (queue) => Effect.map(Queue.take(queue), ({ payload }) => payload))
  }
})

export const makeSessions = (sql: SqlClient, prefix: string): Effect.Effect<Sessions> =>
  Effect.map(makeChannel(sql, channelOf(prefix)), (channel) => ({ run, begin, configure, lanes: 2, channel }))
