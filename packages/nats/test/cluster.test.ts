/** A cluster of nats-server 2.10 remembers the id of a message that it failed to store, and calls a resend a duplicate. */
import { describe, expect, layer } from "@effect/vitest"
import type { StreamConfig } from "@nats-io/jetstream"
import { Context, Effect, Exit, Layer, Scope } from "effect"
import { MemoryStorage, Projector, Relay, Repository } from "eventfold"
import { NatsPublisher } from "eventfold/nats"
import { server } from "../../../test/support/databases.ts"
import { scratchStream, startBroker, whenElected } from "../../../test/support/nats.ts"
import { freePort } from "../../../test/support/ownServers.ts"
import { eventually } from "../../../test/support/processes.ts"
import { Account, Paid } from "../../node/test/fixtures/bank.ts"
import { message, publishWith } from "./support.ts"

const program = server("EVENTFOLD_TEST_NATS_PROGRAM")

/** Three nodes, once all of them hold a replica of a stream. */
const formCluster = Effect.gen(function* () {
  const routes = (yield* Effect.replicateEffect(freePort, 3)).map((port) => `nats://127.0.0.1:${port}`)
  const nodes = yield* Effect.forEach(routes, (route, index) =>
    startBroker({
      program: program!,
      flags: ["--name", String(index), "--cluster_name", "test", "--cluster", route, "--routes", routes.join()]
    })
  )
  const { manager, name } = yield* scratchStream(nodes[0]!.url, { num_replicas: 3 })
  yield* eventually(
    Effect.tryPromise(() => manager.streams.info(name)),
    { cluster: { replicas: [{ current: true }, { current: true }] } }
  )
  return nodes
})

/** A node can be left out for good after the first election. Such a cluster is stopped, and another is formed. */
const startCluster = Effect.gen(function* () {
  const scope = yield* Scope.fork(yield* Effect.scope)
  return yield* formCluster.pipe(
    Scope.provide(scope),
    Effect.timeout("20 seconds"),
    Effect.onError(() => Scope.close(scope, Exit.void))
  )
}).pipe(Effect.retry({ times: 4 }))

class Cluster extends Context.Service<Cluster, Effect.Success<typeof startCluster>>()("test/Cluster") {}

/** The duplicate window outlasts the tests, so that none of them passes by waiting for its end. */
const replicatedStream = Effect.fnUntraced(function* (config: Partial<StreamConfig>) {
  const nodes = yield* Cluster
  const stream = yield* scratchStream(nodes[0]!.url, { num_replicas: 3, duplicate_window: 3600e9, ...config })
  const { cluster } = yield* Effect.promise(() => stream.manager.streams.info(stream.name))
  const leader = nodes[Number(cluster!.leader)]!
  const replicas = (cluster!.replicas ?? []).map(({ name }) => nodes[Number(name)]!)
  const bodies = Effect.map(whenElected(stream.messages), (messages) => messages.map((each) => each.string()))
  return { ...stream, bodies, leader, replicas }
})

describe.skipIf(program === undefined)("on a NATS cluster", () => {
  layer(Layer.effect(Cluster, startCluster), { excludeTestServices: true, timeout: "2 minutes" })((it) => {
    it.effect.each(["limits", "workqueue"] as const)(
      "a relay stands at a full %s stream, and goes on in order as soon as there is room",
      (retention) =>
        Effect.gen(function* () {
          const { bodies, leader, name, update } = yield* replicatedStream({ retention, discard: "new", max_msgs: 1 })
          const accounts = yield* Repository.make(Account)
          yield* accounts.save(
            "a",
            0,
            [1, 2, 3].map((cents) => Paid.make({ cents }))
          )
          const catchUp = (relay: string) =>
            Effect.provide(
              Projector.catchUp(Relay.make({ name: relay, destination: name })),
              NatsPublisher.layer({ natsUrl: leader.url })
            )
          for (let attempt = 0; attempt < 3; attempt++) {
            expect(yield* Effect.flip(catchUp("relay"))).toMatchObject({
              position: 2,
              cause: { reason: "Unavailable", problem: expect.stringContaining("maximum messages") }
            })
          }
          yield* update({ max_msgs: 100 })
          yield* eventually(Effect.isSuccess(catchUp("relay")), true)
          yield* catchUp("resend")
          expect(yield* bodies).toEqual([1, 2, 3].map((cents) => `{"cents":${cents}}`))
        }).pipe(Effect.provide(MemoryStorage.layer))
    )

    it.effect(
      "without a quorum nothing is acknowledged, and afterwards each message is stored once, in order",
      () =>
        Effect.gen(function* () {
          const { bodies, leader, name, replicas } = yield* replicatedStream({})
          const send = (...versions: Array<number>) =>
            publishWith({ natsUrl: leader.url }, ...versions.map((version) => message(name, "a", version)))
          yield* send(1)
          yield* Effect.forEach(replicas, ({ signal }) => signal("SIGSTOP"))
          // Whichever of the two comes second is called a duplicate.
          const errors = yield* Effect.all([Effect.flip(send(2, 3)), Effect.flip(send(2))], { concurrency: 2 }).pipe(
            Effect.ensuring(Effect.forEach(replicas, ({ signal }) => signal("SIGCONT")))
          )
          expect(errors).toMatchObject(Array(2).fill({ reason: "Unavailable", acknowledged: 0 }))
          yield* whenElected(send(2, 3))
          expect(yield* bodies).toEqual(["a1", "a2", "a3"])
        }),
      120_000
    )

    it.effect("a stream whose only node is down is unavailable, and not missing", () =>
      Effect.gen(function* () {
        const { leader, name } = yield* replicatedStream({ num_replicas: 1 })
        const natsUrl = (yield* Cluster).find((node) => node !== leader)!.url
        expect(yield* Effect.flip(publishWith({ natsUrl }, message("other", "a", 1)))).toMatchObject({
          reason: "Rejected"
        })
        yield* leader.stop("SIGTERM")
        const error = yield* Effect.flip(publishWith({ natsUrl }, message(name, "a", 1)))
        expect(error).toMatchObject({ reason: "Unavailable" })
      })
    )
  })
})
