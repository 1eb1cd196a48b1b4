import { Effect } from "effect"
import { type AddressInfo, connect, createServer, type Socket } from "node:net"

/** What happens to a connection at the message that is waited for. */
type Fault = "cut in place of the reply" | "silent from the reply on" | "silent from the message on"

/**
 * A loopback proxy in front of the test's own database. It can cut a connection in place of a reply, or let it go
 * silent: then nothing passes in either direction, not even that one end has closed.
 */
export const lossyProxy = Effect.fnUntraced(function* (url: string) {
  const target = new URL(url)
  const isPostgres = url.startsWith("postgres")
  const sockets = new Set<Socket>()
  const links = new Set<{ isSilent: boolean }>()
  let planned: { readonly fault: Fault; readonly texts: Array<string> } | undefined
  let isDown = false
  let lost = 0

  const faultAt = (message: Buffer): Fault | undefined => {
    if (planned === undefined || !message.includes(planned.texts[0]!)) return undefined
    const { fault, texts } = planned
    texts.shift()
    if (texts.length > 0) return undefined
    planned = undefined
    return fault
  }

  const server = createServer({ allowHalfOpen: true }, (client) => {
    const database = connect(Number(target.port || (isPostgres ? 5432 : 3306)), target.hostname)
    const link = { isSilent: isDown }
    let doomed = false
    links.add(link)
    const close = () => link.isSilent || (client.destroy(), database.end())
    for (const socket of [client, database]) {
      sockets.add(socket.setNoDelay())
      socket.on("error", () => {}).on("close", close)
    }
    client.on("end", close).on("data", (data: Buffer) => {
      if (link.isSilent) return
      const fault = faultAt(data)
      if (fault !== "silent from the message on") database.write(data)
      if (fault === "cut in place of the reply") doomed = true
      else if (fault !== undefined) [link.isSilent, lost] = [true, lost + 1]
    })
    database.on("data", (data) => {
      if (link.isSilent) return
      if (!doomed) return void client.write(data)
      // PostgreSQL is ready for the next query only once it has finished this one. MySQL finishes it, listener or not.
      if (!client.destroyed && (!isPostgres || data.includes("Z\0\0\0\x05"))) [lost] = [lost + 1, client.destroy()]
    })
  })
  yield* Effect.acquireRelease(
    Effect.callback<void>((resume) => void server.listen(0, "127.0.0.1", () => resume(Effect.void))),
    () => Effect.sync(() => (server.close(), sockets.forEach((socket) => socket.destroy())))
  )

  const plan =
    (fault: Fault) =>
    (...texts: Array<string>) =>
      void (planned = { fault, texts })
  const silenceAll = () => links.forEach((link) => (link.isSilent = true))
  return {
    url: Object.assign(new URL(url), { host: `127.0.0.1:${(server.address() as AddressInfo).port}` }).href,
    /** Loses the reply to the message with the last of these texts, once the others have passed in order. */
    loseReplyTo: plan("cut in place of the reply"),
    /** The same, but the connection goes silent. */
    silenceReplyTo: plan("silent from the reply on"),
    /** The same, but the message itself does not arrive. */
    silenceAt: plan("silent from the message on"),
    /** Silences every connection that is open now. New ones work. */
    silenceAll,
    /** Silences every connection, and new ones too until `comeBack`. */
    goDown: () => ((isDown = true), silenceAll()),
    comeBack: () => void (isDown = false),
    /** How many planned faults have happened. */
    lost: () => lost
  }
})
