import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer } from "effect"
import { NatsPublisher } from "eventfold/nats"
import { execFileSync } from "node:child_process"
import { writeFileSync } from "node:fs"
import { createServer } from "node:net"
import { inspect } from "node:util"
import { scratchFolder } from "../../../test/support/databases.ts"
import { canStartBroker, scratchStream, startBroker } from "../../../test/support/nats.ts"
import { freePort } from "../../../test/support/ownServers.ts"
import { eventually } from "../../../test/support/processes.ts"
import { message, publish, publishWith } from "./support.ts"

/** What publishing says on a broker that has no stream, and so only after the broker has let the client in. */
const connected = { reason: "Rejected", problem: expect.stringContaining("no JetStream stream takes") }
const attempt = (options: NatsPublisher.Options) => Effect.flip(publishWith(options, message("bank", "a", 1)))
const rejected = (problem: RegExp) => ({ reason: "Rejected", problem: expect.stringMatching(problem) })

const brokerWith = Effect.fnUntraced(function* (configuration: string) {
  const file = `${yield* scratchFolder}/nats.conf`
  writeFileSync(file, configuration)
  return yield* startBroker({ flags: ["--config", file] })
})

describe.skipIf(!canStartBroker).concurrent("a connection to NATS", () => {
  it.live("is never in the clear if any URL says tls://", () =>
    Effect.gen(function* () {
      const [{ port }, down] = [yield* startBroker(), `nats://127.0.0.1:${yield* freePort}`]
      const url = `tls://127.0.0.1:${port}`
      for (const options of [
        { natsUrl: url },
        { natsUrl: `${down},${url}`, connection: { noRandomize: true } },
        { natsUrl: url.toUpperCase(), connection: { tls: undefined as never } },
        { connection: { servers: url } },
        { connection: { servers: [down, url], noRandomize: true } }
      ])
        expect(yield* attempt(options)).toMatchObject(rejected(/does not support 'tls'/))
      expect(yield* attempt({ natsUrl: url, connection: { tls: null } })).toMatchObject({ _tag: "InvalidSetting" })
    })
  )

  it.live("checks the certificate's issuer and name, and takes a private CA", () =>
    Effect.gen(function* () {
      const cwd = yield* scratchFolder
      const create = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
      for (const rest of [
        "-subj /CN=ca -keyout ca.key -out ca.pem",
        "-subj /CN=nats -keyout nats.key -out nats.pem -CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost"
      ])
        execFileSync("openssl", `${create} ${rest}`.split(" "), { cwd, stdio: "ignore" })
      const { port } = yield* brokerWith(`tls { cert_file: "${cwd}/nats.pem", key_file: "${cwd}/nats.key" }`)
      const [natsUrl, connection] = [`tls://localhost:${port}`, { tls: { caFile: `${cwd}/ca.pem` } }]

      expect(yield* attempt({ natsUrl, connection })).toMatchObject(connected)
      expect(yield* attempt({ natsUrl })).toMatchObject(rejected(/unable to verify/))
      expect(yield* attempt({ natsUrl: `tls://127.0.0.1:${port}`, connection })).toMatchObject(rejected(/not match/))
      expect(yield* attempt({ natsUrl, connection: { tls: { caFile: `${cwd}/no.pem` } } })).toMatchObject(
        rejected(/no\.pem/)
      )
    })
  )

  it.live("is rejected with a wrong password or without a permission, and no error quotes a password", () =>
    Effect.gen(function* () {
      const { port } = yield* brokerWith(`authorization { users: [
        { user: app, password: "hunter2,@" },
        { user: guest, password: hunter2, permissions: { publish: "other.>" } }
      ] }`)
      const as = (credentials: string) => `nats://${credentials}127.0.0.1:${port}`
      for (const [natsUrl, expected] of [
        [as("app:hunter2%2C%40@"), connected],
        [`${as("")},${as("app:hunter2%2C%40@")}`, connected],
        [as("app:hunter2@"), rejected(/Authorization Violation/)],
        [as("hunter2@"), rejected(/Authorization Violation/)],
        [as(""), rejected(/Authorization Violation/)],
        [as("guest:hunter2@"), rejected(/Permissions Violation/)],
        [`nats://app:hunter2@127.0.0.1:${yield* freePort}`, { reason: "Unavailable" }]
      ] as const) {
        const error = yield* attempt({ natsUrl })
        expect(error).toMatchObject(expected)
        expect(inspect(error, { depth: 9 })).not.toContain("hunter2")
      }
    })
  )

  it.live("to a broker that falls silent is given up, even with more to send than the socket takes", () =>
    Effect.gen(function* () {
      const { signal, url } = yield* startBroker()
      const { count, name } = yield* scratchStream(url)
      const large = (key: number) => ({ ...message(name, `large-${key}-`, 1), body: "x".repeat(500_000) })
      yield* Effect.gen(function* () {
        yield* publish(message(name, "a", 1))
        yield* signal("SIGSTOP")
        const errors = yield* Effect.forEach(Array(40).keys(), (key) => Effect.flip(publish(large(key))), {
          concurrency: "unbounded"
        }).pipe(Effect.ensuring(signal("SIGCONT")))
        expect(errors).toMatchObject(Array(40).fill({ reason: "Unavailable", acknowledged: 0 }))
        yield* publish(message(name, "a", 2), ...Array.from(Array(40).keys(), large))
        expect(yield* count).toBe(42)

        // The publisher closes while the broker is silent, and its socket is full.
        yield* signal("SIGSTOP")
        yield* Effect.timeoutOption(
          Effect.forEach(Array(40).keys(), (key) => publish(large(key)), { concurrency: "unbounded" }),
          "100 millis"
        )
      }).pipe(Effect.provide(NatsPublisher.layer({ natsUrl: url })), Effect.ensuring(signal("SIGCONT")))
    })
  )

  it.live("that is still being opened holds up neither an interruption nor a shutdown", () =>
    Effect.gen(function* () {
      const [port, sockets] = [yield* freePort, [] as Array<{ destroy: () => void }>]
      const silent = createServer((socket) => sockets.push(socket)).listen(port, "127.0.0.1")
      yield* Effect.addFinalizer(() => Effect.sync(() => (silent.close(), sockets.forEach((each) => each.destroy()))))
      const options = { natsUrl: `nats://127.0.0.1:${port}`, connection: { timeout: 3_600_000 } }
      const publishing = yield* Effect.forkChild(attempt(options))
      yield* eventually(
        Effect.sync(() => sockets.length),
        1
      )
      yield* Fiber.interrupt(publishing)
      expect(yield* attempt({ ...options, connection: { timeout: 50 } })).toMatchObject({ reason: "Unavailable" })
    })
  )
})

it.effect.each([
  "nats://localhost?tls=true",
  "nats://user:123/hunter2@localhost",
  "nats://hunter2#x@localhost",
  "nats://user:hunter2@a,nats://user:other@b"
])("the URL %j, a part of which would be ignored, is refused", (natsUrl) =>
  Effect.map(Effect.flip(Layer.build(NatsPublisher.layer({ natsUrl }))), (error) =>
    expect(error).toMatchObject({ _tag: "InvalidSetting", message: expect.not.stringContaining("hunter2") })
  )
)
