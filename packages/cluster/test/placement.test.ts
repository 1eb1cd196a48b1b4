// Runners in one process. They share a storage in memory, and keep the cluster's membership and locks in SQLite.
import { expect, it } from "@effect/vitest"
import { Context, Effect, Exit, Layer, Option, Result, Scope } from "effect"
import {
  EntityId,
  MessageStorage,
  RunnerAddress,
  RunnerHealth,
  Runners,
  Sharding,
  ShardingConfig,
  SqlRunnerStorage
} from "effect/cluster"
import type { SqlClient } from "effect/sql"
import { type Follower, Health, MemoryStorage, Projection, Projector, Repository, type Storage, View } from "eventfold"
import { ClusterProjector } from "eventfold/cluster"
import { sqliteScratch } from "../../../test/support/databases.ts"
import { eventually } from "../../../test/support/processes.ts"
import { Account, Digests, Paid, totals } from "./fixtures/app.ts"

const Totals = totals(16)

/** No runner listens at its address. The addresses are fixed, and so is the placement. */
const clusterAt = (host: string, config: Partial<ShardingConfig.ShardingConfig["Service"]>) =>
  Sharding.layer.pipe(
    Layer.provide(Runners.layerNoop),
    Layer.provide([SqlRunnerStorage.layer, MessageStorage.layerNoop, RunnerHealth.layerNoop]),
    Layer.provide(
      ShardingConfig.layer({
        runnerAddress: Option.some(RunnerAddress.make(`${host}.invalid`, 1)),
        shardsPerGroup: 60,
        refreshAssignmentsInterval: "20 millis",
        ...config
      })
    ),
    Layer.fresh
  )

const join = Effect.fnUntraced(function* (
  worker: string,
  followers: ReadonlyArray<Follower.Any<never>>,
  { shardGroup = "default", ...config }: { shardGroup?: string } & Parameters<typeof clusterAt>[1] = {}
) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const layer = Layer.provideMerge(ClusterProjector.layer(followers, { worker, shardGroup }), clusterAt(worker, config))
  const services = yield* Layer.buildWithScope(layer, scope)
  const sharding = Context.get(services, Sharding.Sharding)
  return {
    worker,
    status: Effect.provide(Projector.status, services),
    leave: Scope.close(scope, Exit.void),
    isChosenFor: (lease: string) => sharding.hasShardId(sharding.getShardId(EntityId.make(lease), shardGroup))
  }
})

type Runner = Effect.Success<ReturnType<typeof join>>

const ownersOf = (follower: Follower.Any) =>
  Effect.map(Health.check([follower]), ({ followers }) =>
    (followers[0]!.partitions ?? []).map(({ owner }) => owner?.split("/")[0])
  )

/** Waits until each of the runners has partitions, and each partition is on the runner that has its shard. */
const isPlacedOn = (follower: Follower.Any, ...runners: Array<Runner>) => {
  const placement = Effect.map(ownersOf(follower), (owners) => {
    const chosen = (index: number) =>
      runners.find(({ isChosenFor }) => isChosenFor(`${follower.name}@1/${index + 1}of${owners.length}`))?.worker
    const misplaced = owners.filter((owner, index) => owner === undefined || owner !== chosen(index))
    return { misplaced, runners: new Set(owners).size }
  })
  return eventually(placement, { misplaced: [], runners: runners.length })
}

/** Appends to enough streams to reach every partition, and waits for the follower. */
const handlesAll = Effect.fnUntraced(function* (follower: Follower.Any) {
  const { execute } = yield* Repository.make(Account)
  const pay = (id: number) => execute(`a${id}`, () => Result.succeed([Paid.make({ cents: 1 })]), { create: true })
  for (let id = 1; id < 100; id++) yield* pay(id)
  yield* Projector.waitFor(follower, yield* pay(100), { timeout: "20s" })
})

// A lease outlasts each test, so no partition moves because its lease has run out.
const services = Layer.merge(MemoryStorage.layerWith({ pollInterval: "20ms", leaseDuration: "1h" }), sqliteScratch())

type Step = Effect.Effect<unknown, unknown, Storage.Services | SqlClient.SqlClient | Scope.Scope>

const check = (behaviour: string, body: () => Generator<Step, void, never>) =>
  it.live(behaviour, () => Effect.provide(Effect.scoped(Effect.gen(body)), services))

check("partitions move to a runner that joins, and away from one that leaves", function* () {
  const a = yield* join("a", [Totals])
  yield* isPlacedOn(Totals, a)
  const [b, c] = [yield* join("b", [Totals]), yield* join("c", [Totals])]
  yield* Effect.andThen(isPlacedOn(Totals, a, b, c), handlesAll(Totals))
  yield* eventually(b.status, [{ name: "totals", status: "live" }])

  yield* a.leave
  yield* Effect.andThen(isPlacedOn(Totals, b, c), handlesAll(Totals))
  expect(yield* View.get(Totals, "a7")).toEqual(Option.some(2))
})

check("a follower that only one runner knows runs there whole, and spreads once another knows it", function* () {
  const [before, a] = [yield* join("b", [Totals]), yield* join("a", [Totals, Digests])]
  yield* Effect.andThen(isPlacedOn(Totals, a, before), handlesAll(Digests))
  expect(new Set(yield* ownersOf(Digests))).toEqual(new Set(["a"]))

  yield* before.leave
  yield* isPlacedOn(Digests, a, yield* join("b", [Totals, Digests]))
})

check("runners that know different numbers of partitions share those of the last one to start", function* () {
  const a = yield* join("a", [totals(4)])
  yield* handlesAll(Totals)
  yield* isPlacedOn(Totals, a, yield* join("b", [Totals]))
  expect(yield* ownersOf(Totals)).toHaveLength(16)
  yield* handlesAll(Totals)
  expect(yield* View.get(Totals, "a7")).toEqual(Option.some(2))
})

check("another runner stands in for one whose code fails on its partitions", function* () {
  const ledger = (handle: Effect.Effect<void, string>) =>
    Projection.make({
      name: "ledger",
      version: 1,
      events: [Paid],
      partitions: 16,
      key: ({ stream }) => stream.id,
      handle: () => handle,
      reset: Effect.void
    })
  const Ledger = ledger(Effect.void)
  const [a, broken] = [yield* join("a", [Ledger]), yield* join("b", [ledger(Effect.fail("broken"))])]
  yield* Effect.andThen(isPlacedOn(Ledger, a, broken), handlesAll(Ledger))
})

check("a pause holds on every runner, and the partitions are placed again after it", function* () {
  const runners = [yield* join("a", [Totals]), yield* join("b", [Totals])]
  yield* Effect.andThen(isPlacedOn(Totals, ...runners), Projector.pause(Totals))
  for (const { status } of runners) yield* eventually(status, [{ status: "paused" }])
  yield* eventually(ownersOf(Totals), Array(16).fill(undefined))
  yield* Effect.andThen(Projector.resume(Totals), isPlacedOn(Totals, ...runners))
})

check("partitions are placed in their shard group", function* () {
  const groups = { shardGroup: "followers", availableShardGroups: ["default", "followers"] }
  yield* join("a", [Totals], { ...groups, assignedShardGroups: ["default"] })
  yield* isPlacedOn(Totals, yield* join("b", [Totals], { ...groups, assignedShardGroups: ["followers"] }))
  expect(yield* Effect.flip(join("c", [Totals], { shardGroup: "" }))).toMatchObject({ setting: "shardGroup" })
})
