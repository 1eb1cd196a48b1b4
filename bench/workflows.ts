/** Workflow steps beside Effect's cluster engine on the same PostgreSQL, and what sleeping executions cost a worker. */
import { Effect, Layer, Schema } from "effect"
import { ClusterWorkflowEngine, SingleRunner } from "effect/cluster"
import { Digest } from "effect/crypto"
import { SqlClient } from "effect/sql"
import { DurableClock, Workflow } from "effect/workflow"
import { SqlStorage } from "eventfold/sql"
import { EventSourcedEngine, Executions } from "eventfold/workflow"
import { execFile } from "node:child_process"
import { promisify } from "node:util"
import { postgres, scratchDatabase } from "../test/support/databases.ts"
import { check, inTurns, loops, loopsFor, markdown, median, perSide, timed, whole } from "./measure.ts"
import { countSteps } from "./steps.ts"

const engines = {
  eventfold: Layer.provide(EventSourcedEngine.layer, SqlStorage.layer()),
  // Its quickest form: one runner that has every shard, no network, no simulated serialisation, and short polls.
  cluster: ClusterWorkflowEngine.layer.pipe(
    Layer.provide(
      SingleRunner.layer({
        runnerStorage: "memory",
        shardingConfig: {
          simulateRemoteSerialization: false,
          entityReplyPollInterval: "20 millis",
          entityMessagePollInterval: "1 second",
          maxResidentEntities: "unbounded"
        }
      })
    ),
    Layer.provide(Digest.layerWebCrypto)
  )
}

const client = (url: string) => postgres(url, { maxConnections: 10 })

const Count = Workflow.make("count", {
  payload: { key: Schema.String, steps: Schema.Int },
  idempotencyKey: ({ key }) => key,
  success: Schema.Int
})

const rate = Effect.fnUntraced(function* (engine: keyof typeof engines, { callers, steps }: Shape, seconds: number) {
  let ran = 0
  const counting = Count.toLayer(({ steps }) => countSteps(steps, () => ran++))
  const context = yield* Layer.build(
    counting.pipe(
      Layer.provideMerge(engines[engine] as typeof engines.cluster),
      Layer.provide(client(yield* scratchDatabase()))
    )
  )
  const runFor = (phase: string, seconds: number) =>
    loopsFor(callers, seconds, (caller, turn) =>
      Effect.map(Count.execute({ key: `${phase}-${caller}-${turn}`, steps }), (total) =>
        check("a result", total, steps)
      )
    ).pipe(Effect.provideContext(context))
  // The cluster engine takes its shards meanwhile.
  const warmUp = yield* runFor("warm", seconds / 3)
  const measured = yield* runFor("timed", seconds)
  check("steps run", ran, (warmUp.calls + measured.calls) * steps)
  return measured.rate * steps
}, Effect.scoped)

type Shape = (typeof shapes)[number]

const shapes = [
  { steps: 10, callers: 1 },
  { steps: 10, callers: 32 },
  { steps: 100, callers: 32 },
  { steps: 1, callers: 32 }
]

const Sleeper = Workflow.make("sleeper", { payload: { n: Schema.Int }, idempotencyKey: ({ n }) => `${n}` })

const sleepers = (url: string) =>
  Sleeper.toLayer(() => DurableClock.sleep({ name: "nap", duration: "30 days" })).pipe(
    Layer.provideMerge(engines.eventfold),
    Layer.provideMerge(client(url))
  )

const pagesRead = SqlClient.SqlClient.use(
  (sql) => sql`SELECT (blks_hit + blks_read)::float8 FROM pg_stat_database WHERE datname = current_database()`.values
).pipe(Effect.map((rows) => Number(rows[0]![0])))

/** Puts executions to sleep until there are `count`, and then measures this same process doing nothing. */
const idleAt = Effect.fnUntraced(function* (from: number, count: number) {
  const executions = yield* Executions.Executions
  yield* loops(
    32,
    () => from < count,
    () => Effect.flatMap(Sleeper.execute({ n: from++ }, { discard: true }), executions.settled)
  )
  check("sleeping executions", (yield* executions.counts()).suspended, count)
  // What the last starts have left to do, such as vacuuming and checking the view, is no idle cost.
  yield* Effect.sleep("35 seconds")
  yield* SqlClient.SqlClient.use((sql) => sql`VACUUM ANALYZE`.unprepared)
  yield* Effect.sleep("12 seconds")
  gc!()
  const [cpu, pages] = [process.cpuUsage(), yield* pagesRead]
  const [seconds] = yield* timed(Effect.sleep("30 seconds"))
  const { system, user } = process.cpuUsage(cpu)
  const pagesPerSecond = ((yield* pagesRead) - pages) / seconds
  gc!()
  return {
    count,
    cpuMillis: (user + system) / 1000 / seconds,
    pagesPerSecond,
    megabytes: process.memoryUsage().heapUsed / 2 ** 20
  }
})

type Idle = Effect.Success<ReturnType<typeof idleAt>>

/** In a process of its own, whose heap holds nothing else. */
const idle = Effect.fnUntraced(function* (sleeping: number) {
  const args = [...process.execArgv, "--expose-gc", import.meta.filename, yield* scratchDatabase(), `${sleeping}`]
  const { stdout } = yield* Effect.promise((signal) => promisify(execFile)(process.execPath, args, { signal }))
  return JSON.parse(stdout) as Array<Idle>
}, Effect.scoped)

if (import.meta.main) {
  const [url, sleeping] = process.argv.slice(2)
  const both = Effect.all([idleAt(0, 1000), idleAt(1000, Number(sleeping))])
  console.log(JSON.stringify(await Effect.runPromise(Effect.provide(both, sleepers(url!)))))
}

/** Needs PostgreSQL. With `sleeping`, it also compares the idle cost of so many executions with that of 1,000. */
export const workflows = Effect.fnUntraced(function* (rounds: number, seconds: number, sleeping?: number) {
  const steps = yield* Effect.forEach(
    shapes,
    Effect.fnUntraced(function* (shape) {
      const all = yield* inTurns(["eventfold", "cluster"] as const, rounds + 1, (engine) =>
        rate(engine, shape, seconds)
      )
      const [eventfold, cluster] = perSide(all.slice(1), median)
      return { ...shape, eventfold: eventfold!, cluster: cluster! }
    })
  )
  return { steps, idle: sleeping === undefined ? [] : yield* idle(sleeping) }
})

export const workflowsTable = ({ idle, steps }: Effect.Success<ReturnType<typeof workflows>>): string =>
  [
    [
      ["Workflows (steps/s)", "eventfold", "Cluster engine", "Ratio"],
      ...steps.map(({ callers, cluster, eventfold, steps }) => [
        `${steps} ${steps === 1 ? "step" : "steps"} each, ${callers} at a time`,
        whole(eventfold),
        whole(cluster),
        `${whole(eventfold / cluster)}×`
      ])
    ],
    [
      ["Sleeping executions", "Idle CPU (ms/s)", "Database pages/s", "Heap (MiB)"],
      ...idle.map((row) => [row.count, row.cpuMillis, row.pagesPerSecond, row.megabytes].map(whole))
    ]
  ]
    .filter((rows) => rows.length > 1)
    .map(markdown)
    .join("\n\n")
