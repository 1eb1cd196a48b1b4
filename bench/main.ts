import { NodeRuntime } from "@effect/platform-node"
import { Effect } from "effect"
import { cpus, totalmem } from "node:os"
import { parseArgs } from "node:util"
import { mysqlUrl, postgresUrl, query } from "../test/support/databases.ts"
import { natsUrl } from "../test/support/nats.ts"
import { compare, comparisonTable, entrants } from "./compare.ts"
import { growth, growthTable } from "./growth.ts"
import { relay, relayTable } from "./relay.ts"
import { workloads } from "./workloads.ts"

const { values: options } = parseArgs({
  options: {
    json: { type: "boolean" },
    growth: { type: "boolean" },
    relay: { type: "boolean" },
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

const positive = (flag: "rounds" | "seconds" | "events"): number =>
  Number(options[flag]) > 0 ? Number(options[flag]) : usage(`--${flag} takes a positive number`)

const usage = (message: string): never => {
  console.error(message)
  process.exit(2)
}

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
    const figures = yield* growth(positive("events"))
    return print({ growth: figures }, growthTable(figures))
  }
  if (options.relay && natsUrl === undefined) usage("--relay needs EVENTFOLD_TEST_NATS=<url>")
  if (options.relay) {
    const relayed = yield* relay(rounds, seconds)
    return print({ rounds, relay: relayed }, relayTable(relayed))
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
  const [postgres, others] = [yield* pass(true), yield* pass(false)]
  const comparison = postgres.map((row, index) => ({
    ...row,
    results: { ...row.results, ...others[index]!.results }
  }))
  const relayed = natsUrl === undefined || options.only !== undefined ? [] : yield* relay(rounds, seconds)
  print(
    { rounds, comparison, relay: relayed },
    comparisonTable(comparison) + (relayed.length > 0 ? `\n\n${relayTable(relayed)}` : "")
  )
})

NodeRuntime.runMain(main)
