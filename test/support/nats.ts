import { jetstream, jetstreamManager, type StreamConfig } from "@nats-io/jetstream"
import { connect } from "@nats-io/transport-node"
import { Effect, Schedule } from "effect"
import { spawn, spawnSync } from "node:child_process"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { scratchFolder, server } from "./databases.ts"
import { freePort } from "./ownServers.ts"

export const natsUrl = server("EVENTFOLD_TEST_NATS")

const env = { ...process.env, PATH: `${process.env["PATH"]}:/usr/sbin` }

/** Whether tests can start a `nats-server` of their own. CI must be able to. */
export const canStartBroker =
  natsUrl !== undefined &&
  (spawnSync("nats-server", ["--version"], { env }).status === 0 || "EVENTFOLD_TEST_REQUIRE_SERVERS" in process.env)

interface BrokerOptions {
  readonly program?: string
  readonly port?: number
  readonly folder?: string
  readonly flags?: ReadonlyArray<string>
}

/** A broker of the test's own, with JetStream. It is killed when the scope closes. */
export const startBroker = Effect.fnUntraced(function* (options: BrokerOptions = {}) {
  const [port, folder] = [options.port ?? (yield* freePort), options.folder ?? (yield* scratchFolder)]
  const flags = ["-a", "127.0.0.1", "-p", String(port), "-js", "-sd", folder, ...(options.flags ?? [])]
  const child = spawn(options.program ?? "nats-server", flags, { env, stdio: ["ignore", "ignore", "pipe"] })
  const closed = once(child, "close")
  // The broker's threads may still answer for a moment after SIGSTOP has been sent.
  const signal = (name: NodeJS.Signals) =>
    Effect.andThen(
      Effect.sync(() => child.kill(name)),
      name === "SIGSTOP" ? Effect.sleep("300 millis") : Effect.void
    )
  const stop = (name: NodeJS.Signals) => Effect.promise(() => (child.kill(name), closed))
  yield* Effect.addFinalizer(() => stop("SIGKILL"))
  yield* Effect.callback<void>((resume) => {
    let log = ""
    child.stderr.on("data", (text) => (log += text).includes("Server is ready") && resume(Effect.void))
    child.on("close", () => resume(Effect.die(`nats-server did not start: ${log}`)))
  })
  return { port, url: `nats://127.0.0.1:${port}`, signal, stop, restart: { ...options, port, folder } }
})

/** Repeats a request until a cluster has the leaders that it needs. */
export const whenElected = Effect.retry({ schedule: Schedule.spaced(100), times: 600 })

/** A plain client, which reconnects by itself. */
export const natsClient = Effect.fnUntraced(function* (url: string) {
  const connection = yield* Effect.acquireRelease(
    Effect.tryPromise(() => connect({ servers: url, maxReconnectAttempts: -1, reconnectTimeWait: 50 })),
    (connection) => Effect.promise(() => connection.close())
  )
  // The two packages' types come from different releases of their common core.
  const shared = connection as unknown as Parameters<typeof jetstream>[0]
  return {
    connection,
    client: jetstream(shared),
    manager: yield* Effect.promise(() => jetstreamManager(shared, { checkAPI: false }))
  }
})

/** A stream for the subjects under its own name, which is deleted afterwards. */
export const scratchStream = Effect.fnUntraced(function* (url: string, config: Partial<StreamConfig> = {}) {
  const { client, manager } = yield* natsClient(url)
  const name = `eventfold_test_${randomBytes(6).toString("hex")}`
  yield* Effect.acquireRelease(
    Effect.tryPromise(() => manager.streams.add({ name, subjects: [`${name}.>`], ...config })),
    () =>
      Effect.ignore(
        Effect.timeout(
          Effect.tryPromise(() => manager.streams.delete(name)),
          "1 second"
        )
      )
  ).pipe(whenElected)
  const count = Effect.tryPromise(async () => (await manager.streams.info(name)).state.messages)
  const messages = Effect.flatMap(count, (length) =>
    Effect.forEach(
      Array(length).keys(),
      (index) => Effect.promise(async () => (await manager.streams.getMessage(name, { seq: index + 1 }))!),
      { concurrency: 50 }
    )
  )
  return {
    name,
    client,
    manager,
    count,
    messages,
    update: (config: Partial<StreamConfig>) => Effect.promise(() => manager.streams.update(name, config))
  }
})
