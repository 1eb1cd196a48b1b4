/** Puts a database further away. */
import { Effect } from "effect"
import { SqlClient } from "effect/sql"
import { NodeStorage } from "eventfold/node"
import { startChild } from "./child.ts"
import { median, range, timed } from "./measure.ts"

/** The milliseconds that each of some trivial statements takes. */
const pings = (url: string) =>
  SqlClient.SqlClient.use((sql) =>
    Effect.forEach(range(40), () => Effect.map(timed(sql`SELECT 1`.unprepared), ([seconds]) => seconds * 1000))
  ).pipe(Effect.provide(NodeStorage.layerClient({ url, poolSize: 1 })))

/** A URL of the same database through a proxy that adds `millis` to each round trip. */
export const behindProxy = Effect.fnUntraced(function* (direct: string, millis: number) {
  const { hostname, port, protocol } = new URL(direct)
  const serverPort = port || (protocol.startsWith("postgres") ? 5432 : 3306)
  const proxy = yield* startChild(new URL("proxy.ts", import.meta.url), [hostname, serverPort, millis])
  return Object.assign(new URL(direct), { host: `127.0.0.1:${yield* proxy.receive<number>()}` }).href
})

/** The same, with what the proxy was measured to add. */
export const furtherAway = Effect.fnUntraced(function* (direct: string, millis: number) {
  const url = yield* behindProxy(direct, millis)
  const [near, far] = [yield* pings(direct), yield* pings(url)]
  // A busy machine may add any time, so only too little is a fault.
  if (Math.min(...far) < millis) throw new Error(`The proxy does not add ${millis} ms`)
  return { url, added: median(far) - median(near) }
})
