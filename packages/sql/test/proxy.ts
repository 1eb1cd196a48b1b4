import { Effect } from "effect"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"

/** A loopback proxy in front of the test's own database, which can cut a connection in place of a reply. */
export const lossyProxy = Effect.fnUntraced(function* (url: string) {
  const target = new URL(url)
  const isPostgres = url.startsWith("postgres")
  const sockets = new Set<Socket>()
  let triggers: Array<string> = []
  let lost = 0

  const server = createServer((client) => {
    const database = connect(Number(target.port || (isPostgres ? 5432 : 3306)), target.hostname)
    let doomed = false
    for (const socket of [client, database]) {
      sockets.add(socket.setNoDelay())
      socket.on("error", () => {}).on("close", () => (client.destroy(), database.end()))
    }
    client.on("data", (data) => {
      if (triggers.length > 0 && data.includes(triggers[0]!))
        doomed = triggers.shift() !== undefined && triggers.length === 0
      database.write(data)
    })
    database.on("data", (data) => {
      if (!doomed) return void client.write(data)
      // PostgreSQL is ready for the next query only once it has finished this one. MySQL finishes it, listener or not.
      if (!client.destroyed && (!isPostgres || data.includes("Z\0\0\0\x05"))) [lost] = [lost + 1, client.destroy()]
    })
  })
  yield* Effect.acquireRelease(
    Effect.callback<void>((resume) => void server.listen(0, "127.0.0.1", () => resume(Effect.void))),
    () => Effect.sync(() => (server.close(), sockets.forEach((socket) => socket.destroy())))
  )

  return {
    url: Object.assign(new URL(url), { host: `127.0.0.1:${(server.address() as AddressInfo).port}` }).href,
    /** Loses the reply to the message with the last of these texts, once the others have passed in order. */
    loseReplyTo: (...texts: Array<string>) => void (triggers = texts),
    lost: () => lost
  }
})
