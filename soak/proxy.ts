import { Effect } from "effect"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"

const usualPorts: Record<string, number> = { "mysql:": 3306, "mariadb:": 3306 }

/** A loopback proxy in front of the soak's database. */
export const proxy = Effect.fnUntraced(function* (url: string) {
  const target = new URL(url)
  const clients = new Set<Socket>()
  let repliesToLose = 0

  const server = createServer({ noDelay: true }, (client) => {
    const port = Number(target.port) || (usualPorts[target.protocol] ?? 5432)
    const database = connect({ host: target.hostname, port, noDelay: true })
    clients.add(client)
    const close = () => (clients.delete(client), client.destroy(), database.end())
    for (const socket of [client, database]) socket.on("error", () => {}).on("close", close)
    client.pipe(database)
    database.on("data", (reply) => (repliesToLose > 0 ? (repliesToLose--, close()) : client.write(reply)))
  })
  const cut = Effect.sync(() => clients.forEach((client) => client.destroy()))
  yield* Effect.acquireRelease(
    Effect.callback<void>((resume) => void server.listen(0, "127.0.0.1", () => resume(Effect.void))),
    () => Effect.map(cut, () => server.close())
  )

  return {
    url: Object.assign(new URL(url), { host: `127.0.0.1:${(server.address() as AddressInfo).port}` }).href,
    /** Ends every connection. */
    cut,
    /** Ends a connection in place of each of the next few replies, when the database has done the work. */
    loseReplies: Effect.sync(() => void (repliesToLose += 5))
  }
})
