/** Runs each workload for each contender in turn, round after round, on a new database every time. */
import { Effect, type Scope } from "effect"
import { mysqlUrl, postgresUrl, scratchDatabase, scratchMysql, scratchSqlite } from "../test/support/databases.ts"
import type { Open } from "./contender.ts"
import { check, inTurns, markdown, median, perSide, sum, whole } from "./measure.ts"
import type { Workload } from "./workloads.ts"

export interface Entrant {
  readonly name: string
  readonly module: string
  readonly database: Effect.Effect<string, unknown, Scope.Scope>
}

export const entrants: ReadonlyArray<Entrant> = [
  ...(postgresUrl === undefined
    ? []
    : [
        { name: "eventfold", module: "./eventfold.ts", database: scratchDatabase() },
        { name: "emmett", module: "./peers/emmett.ts", database: scratchDatabase() },
        { name: "bare", module: "./bare.ts", database: scratchDatabase() }
      ]),
  ...(mysqlUrl === undefined ? [] : [{ name: "mysql", module: "./eventfold.ts", database: scratchMysql }]),
  {
    name: "sqlite",
    module: "./eventfold.ts",
    database: scratchSqlite
  },
  { name: "memory", module: "./eventfold.ts", database: Effect.succeed("memory:") }
]

const runOnce = Effect.fnUntraced(function* (workload: Workload, { database, module, name }: Entrant, seconds: number) {
  const { open }: { open: Open } = yield* Effect.promise(() => import(module))
  const url = yield* database
  let missed = 0
  const value = yield* workload.run(yield* open(url), { module, url, seconds, missed: (count) => (missed = count) })
  if (module === "./eventfold.ts") check(`events that ${name} missed`, missed, 0)
  return { value, missed }
}, Effect.scoped)

export const compare = Effect.fnUntraced(function* (
  workload: Workload,
  field: ReadonlyArray<Entrant>,
  rounds: number,
  seconds: number
) {
  // Round 0 is short and not counted: it lets the JIT compiler see the code.
  const all = yield* inTurns(field, rounds + 1, (entrant, round) =>
    runOnce(workload, entrant, round === 0 ? seconds / 5 : seconds)
  )
  const runs = perSide(all.slice(1), (own) => ({
    rounds: own.flatMap(({ value }) => value ?? []),
    missed: sum(own.map(({ missed }) => missed))
  }))
  const results = Object.fromEntries(
    runs.flatMap((run, side) =>
      run.rounds.length === 0 ? [] : [[field[side]!.name, { median: median(run.rounds), ...run }] as const]
    )
  )
  const ratio = (results["eventfold"]?.median ?? Number.NaN) / (results["emmett"]?.median ?? Number.NaN)
  const { name, title, unit } = workload
  return { name, title, unit, results, againstEmmett: unit === "ms" ? 1 / ratio : ratio }
})

export const comparisonTable = (rows: ReadonlyArray<Effect.Success<ReturnType<typeof compare>>>): string => {
  const cell = (value: number | undefined, suffix = "") =>
    value === undefined || Number.isNaN(value) ? "-" : whole(value) + suffix
  const table = markdown([
    [
      "Work",
      "eventfold",
      "Emmett",
      "Ratio",
      "Bare driver",
      ...(mysqlUrl === undefined ? [] : ["On MySQL"]),
      "On SQLite",
      "On memory"
    ],
    ...rows.map(({ againstEmmett, results, title, unit }) => {
      const of = (name: string) => cell(results[name]?.median)
      return [
        `${title} (${unit})`,
        of("eventfold"),
        of("emmett"),
        cell(againstEmmett, "×"),
        of("bare"),
        ...(mysqlUrl === undefined ? [] : [of("mysql")]),
        of("sqlite"),
        of("memory")
      ]
    })
  ])
  const misses = rows.flatMap(({ results, title }) =>
    Object.entries(results).flatMap(([name, { missed }]) =>
      missed === 0 ? [] : [`${title}: ${name} missed ${missed} events over all rounds.`]
    )
  )
  return [table, ...misses].join("\n\n")
}
