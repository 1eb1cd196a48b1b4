/** One of the two runners of the benchmark of partitions. The second has only the views that run on both. */
import { Effect, Layer, Option } from "effect"
import {
  MessageStorage,
  RunnerAddress,
  RunnerHealth,
  Runners,
  Sharding,
  ShardingConfig,
  SqlRunnerStorage
} from "effect/cluster"
import { ClusterProjector } from "eventfold/cluster"
import { NodeStorage } from "eventfold/node"
import { sides } from "./costlyViews.ts"

const [url, number] = process.argv.slice(2) as [string, string]
const worker = `runner-${number}`

// The runners send each other nothing, so they need no sockets.
const runnerAddress = Option.some(RunnerAddress.make(`${worker}.invalid`, 1))
const Cluster = Sharding.layer.pipe(
  Layer.provide(Runners.layerNoop),
  Layer.provide([SqlRunnerStorage.layer, MessageStorage.layerNoop, RunnerHealth.layerNoop]),
  Layer.provide(ShardingConfig.layer({ runnerAddress, shardsPerGroup: 8, refreshAssignmentsInterval: "250 millis" }))
)

const views = sides.filter(({ processes }) => processes >= Number(number)).map(({ view }) => view)

process.on("disconnect", () => process.exit())
await ClusterProjector.layer(views, { worker, pollInterval: "250 millis" }).pipe(
  Layer.provide(Cluster),
  Layer.provide(NodeStorage.layerSql({ url })),
  Layer.launch,
  Effect.runPromise
)
