/** A process that passes connections from loopback on to a server, and holds back what clients send for a fixed time. */
import { type AddressInfo, connect, createServer } from "node:net"

const [host, port, delay] = process.argv.slice(2) as [string, string, string]

/** Everything waits equally long, so the first is always due first. */
const queue: Array<{ readonly due: number; readonly deliver: () => void }> = []
const neverNotified = new Int32Array(new SharedArrayBuffer(4))

/** Timers count whole milliseconds, and spinning would take a core. So it sleeps in short slices, and reads between them. */
const deliverDue = (): void => {
  Atomics.wait(neverNotified, 0, 0, Math.min(0.2, queue[0]!.due - performance.now()))
  while (queue.length > 0 && queue[0]!.due <= performance.now()) queue.shift()!.deliver()
  if (queue.length > 0) setImmediate(deliverDue)
}

const later = (deliver: () => void): void => {
  if (queue.push({ due: performance.now() + Number(delay), deliver }) === 1) setImmediate(deliverDue)
}

const proxy = createServer({ noDelay: true }, (client) => {
  const server = connect({ host, port: Number(port), noDelay: true })
  client.on("data", (chunk) => later(() => server.write(chunk)))
  client.on("close", () => later(() => server.end()))
  client.on("error", () => server.destroy())
  server.on("error", () => client.destroy())
  server.pipe(client)
})

proxy.listen(0, "127.0.0.1", () => process.send!((proxy.address() as AddressInfo).port))
process.on("disconnect", () => process.exit())
