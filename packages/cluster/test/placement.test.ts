// Runners in one process. They share a storage in memory, and keep the cluster's membership and locks in SQLite.
import { expect, it } from "@effect/vitest"
import { Effect, Exit, Layer, Logger, Option, Result, Scope } from "effect"
import {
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
import { Account, Paid, totals } from "./fixtures/app.ts"

const Totals = totals(16)

/** No runner listens at its address. The addresses are fixed, and so is the placement. */
const clusterAt = (host: string, config: Partial<ShardingConfig.ShardingConfig["Service"]>) =>
  Sharding.layer.pipe(
    Layer.provide(Runners.layerNoop),
    Layer.provide([SqlRunnerStorage.layer, MessageStorage.layerNoop, RunnerHealth.layerNoop]),
    Layer.provide(
      ShardingConfig.layer({
        runnerAddress: Option.some(RunnerAddress.make(`${host}.invalid`, 1)),
        shardsPerGroup: 16,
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
  const layer = Layer.provide(ClusterProjector.layer(followers, { worker, shardGroup }), clusterAt(worker, config))
  const services = yield* Layer.buildWithScope(layer, scope)
  return {
    status: Effect.provide(Projector.status, services),
    leave: Scope.close(scope, Exit.void)
  }
})

const ownersOf = (follower: Follower.Any) =>
  Effect.map(Health.check([follower]), ({ followers }) =>
    (followers[0]!.partitions ?? []).map(({ owner }) => owner?.split("/")[0])
  )

/** Waits until these runners have all of a follower's partitions, and each has at least its equal share. */
const isPlacedOn = (follower: Follower.Any, ...runners: Array<string>) => {
  const placement = Effect.map(ownersOf(follower), (owners) => {
    const share = Math.max(1, Math.floor(owners.length / runners.length))
    return {
      elsewhere: owners.filter((owner) => !runners.includes(owner!)),
      short: runners.filter((runner) => owners.filter((owner) => owner === runner).length < share)
    }
  })
  return eventually(placement, { elsewhere: [], short: [] })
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
  it.live(behaviour, () => Effect.provide(Effect.scoped(Effect.gen(body)), [services, Logger.layer([])]))

check("partitions spread evenly to runners that join, and away from one that leaves", function* () {
  const a = yield* join("a", [Totals])
  yield* isPlacedOn(Totals, "a")
  const [b] = [yield* join("b", [Totals]), yield* join("c", [Totals])]
  yield* Effect.andThen(isPlacedOn(Totals, "a", "b", "c"), handlesAll(Totals))
  yield* eventually(b.status, [{ name: "totals", status: "live" }])

  yield* a.leave
  yield* Effect.andThen(isPlacedOn(Totals, "b", "c"), handlesAll(Totals))
  expect(yield* View.get(Totals, "a7")).toEqual(Option.some(2))
})

check("followers without partitions are spread too", function* () {
  const views = Array.from({ length: 12 }, (_, number) => totals(1, `view-${number}`))
  yield* Effect.andThen(join("a", views), join("b", views))
  const owners = Effect.map(Health.check(views), ({ followers }) => followers.map(({ owner }) => owner?.[0]))
  yield* eventually(owners, expect.arrayContaining(["a", "b"]))
})

check("a follower that only one runner knows runs there whole, and spreads once another knows it", function* () {
  const Added = totals(16, "added")
  const before = yield* join("b", [Totals])
  yield* join("a", [Totals, Added])
  yield* isPlacedOn(Totals, "a", "b")
  yield* Effect.andThen(isPlacedOn(Added, "a"), handlesAll(Added))

  yield* Effect.andThen(before.leave, join("b", [Totals, Added]))
  yield* isPlacedOn(Added, "a", "b")
})

check("runners that know different numbers of partitions share those of the last one to start", function* () {
  yield* Effect.andThen(join("a", [totals(4)]), handlesAll(Totals))
  yield* join("b", [Totals])
  yield* Effect.andThen(isPlacedOn(Totals, "a", "b"), handlesAll(Totals))
  expect(yield* ownersOf(Totals)).toHaveLength(16)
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
  yield* Effect.andThen(join("a", [Ledger]), join("b", [ledger(Effect.fail("broken"))]))
  yield* Effect.andThen(isPlacedOn(Ledger, "a", "b"), handlesAll(Ledger))
})

check("a pause holds on every runner, and the partitions are placed again after it", function* () {
  const runners = [yield* join("a", [Totals]), yield* join("b", [Totals])]
  yield* Effect.andThen(isPlacedOn(Totals, "a", "b"), Projector.pause(Totals))
  for (const { status } of runners) yield* eventually(status, [{ status: "paused" }])
  yield* eventually(ownersOf(Totals), Array(16).fill(undefined))
  yield* Effect.andThen(Projector.resume(Totals), isPlacedOn(Totals, "a", "b"))
})

check("partitions are placed in their shard group", function* () {
  const groups = { shardGroup: "followers", availableShardGroups: ["default", "followers"] }
  yield* Effect.andThen(join("a", [Totals], { ...groups, assignedShardGroups: ["default"] }), isPlacedOn(Totals, "a"))
  yield* Effect.andThen(join("b", [Totals], { ...groups, assignedShardGroups: ["followers"] }), isPlacedOn(Totals, "b"))
  expect(yield* Effect.flip(join("c", [Totals], { shardGroup: "" }))).toMatchObject({ setting: "shardGroup" })
})
