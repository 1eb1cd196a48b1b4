import { NodeRuntime } from "@effect/platform-node"
import { Effect, Logger } from "effect"
import { cpus, totalmem } from "node:os"
import { parseArgs } from "node:util"
import { mysqlUrl, postgresUrl, query } from "../test/support/databases.ts"
import { natsUrl } from "../test/support/nats.ts"
import { compare, comparisonTable, entrants } from "./compare.ts"
import { growth, growthTable } from "./growth.ts"
import { neighbours, neighboursTable } from "./neighbours.ts"
import { relay, relayTable } from "./relay.ts"
import { workflows, workflowsTable } from "./workflows.ts"
import { workloads } from "./workloads.ts"

const { values: options } = parseArgs({
  options: {
    json: { type: "boolean" },
    growth: { type: "boolean" },
    part: { type: "string" },
    sleeping: { type: "string" },
    events: { type: "string", default: "1000000" },
    rounds: { type: "string", default: "3" },
    seconds: { type: "string", default: "1.5" },
    only: { type: "string" },
    with: { type: "string" }
  }
})

const choose = <A extends { readonly name: string }>(
  flag: string,
  all: ReadonlyArray<A>,
  given: string | undefined
): ReadonlyArray<A> =>
  given
    ?.split(",")
    .map(
      (name) =>
        all.find((each) => each.name === name) ??
        usage(`--${flag} takes some of: ${all.map(({ name }) => name).join(",")}`)
    ) ?? all

const positive = (flag: "rounds" | "seconds" | "events" | "sleeping"): number =>
  Number(options[flag]) > 0 ? Number(options[flag]) : usage(`--${flag} takes a positive number`)

const usage = (message: string): never => {
  console.error(message)
  process.exit(2)
}

const part = <A>(
  name: string,
  hasServer: boolean,
  measure: Effect.Effect<A, unknown>,
  table: (figures: A) => string
) => ({
  name,
  hasServer,
  run: Effect.map(measure, (figures): { name: string; figures: unknown; table: string } => ({
    name,
    figures,
    table: table(figures)
  }))
})

const main = Effect.gen(function* () {
  const [rounds, seconds, field] = [positive("rounds"), positive("seconds"), choose("with", entrants, options.with)]
  if (postgresUrl === undefined)
    console.error("No PostgreSQL, and so no Emmett: set EVENTFOLD_TEST_POSTGRES=<url> to compare with it.")
  const settings =
    "SELECT name || ' ' || setting FROM pg_settings WHERE name IN ('server_version', 'fsync', 'synchronous_commit', 'autovacuum')"
  const mysqlSettings =
    "SELECT concat('MySQL ', version(), ', flush at commit ', @@innodb_flush_log_at_trx_commit, ', log_bin ', @@log_bin)"
  const machine = {
    cpu: `${cpus().length} × ${cpus()[0]?.model}`,
    memory: `${Math.round(totalmem() / 2 ** 30)} GiB`,
    node: process.version,
    postgres: postgresUrl && (yield* query(postgresUrl, settings)).join(", "),
    mysql: mysqlUrl && (yield* query(mysqlUrl, mysqlSettings)).join()
  }

  const print = (figures: object, table: string) =>
    console.log(
      options.json
        ? JSON.stringify({ machine, ...figures })
        : `${Object.values(machine).filter(Boolean).join("; ")}\n\n${table}`
    )

  if (options.growth) {
    const figures = yield* growth(positive("events"), rounds)
    return print({ growth: figures }, growthTable(figures))
  }
  // PostgreSQL goes first and alone: an application has one storage, and code that has seen several compiles worse.
  const pass = (onPostgres: boolean) =>
    Effect.forEach(choose("only", workloads, options.only), (workload) => {
      const own = field.filter(({ name }) => ["mysql", "sqlite", "memory"].includes(name) !== onPostgres)
      return Effect.andThen(
        Effect.sync(() => console.error(`${workload.title} ...`)),
        compare(workload, own, rounds, seconds)
      )
    })
  const comparison = Effect.map(Effect.all([pass(true), pass(false)]), ([postgres, others]) =>
    postgres.map((row, index) => ({ ...row, results: { ...row.results, ...others[index]!.results } }))
  )

  const sleeping = options.sleeping === undefined ? undefined : positive("sleeping")
  const parts = [
    part("comparison", true, comparison, comparisonTable),
    part("neighbours", postgresUrl !== undefined, neighbours(seconds), neighboursTable),
    part("relay", natsUrl !== undefined, relay(rounds, seconds), relayTable),
    part("workflows", postgresUrl !== undefined, workflows(rounds, seconds, sleeping), workflowsTable)
  ].filter(({ hasServer }) => hasServer)
  const isNarrowed = options.only !== undefined || options.with !== undefined
  const chosen = choose("part", parts, options.part ?? (isNarrowed ? "comparison" : undefined))
  const results = yield* Effect.forEach(chosen, ({ run }) => run)
  print(
    { rounds, ...Object.fromEntries(results.map(({ figures, name }) => [name, figures])) },
    results.map(({ table }) => table).join("\n\n")
  )
})

NodeRuntime.runMain(Effect.provideService(main, Logger.LogToStderr, true))
