/** Runs each row for each entrant in turn, round after round, on a new database every time. */
import { Console, Effect, type Scope } from "effect"
import { mysqlUrl, postgresUrl, scratchDatabase, scratchMysql, scratchSqlite } from "../../test/support/databases.ts"
import type { Entrant } from "../compare.ts"
import { furtherAway } from "../distance.ts"
import { inTurns, markdown, median, perSide, range, whole } from "../measure.ts"
import { decisions } from "./decisions.ts"
import { overAllRounds, race, rivalsTable } from "./rivals.ts"
import { peerModules, type Row, type Setting } from "./row.ts"
import { rows } from "./rows.ts"

const eventfold = "./eventfold.ts"

const onPostgres = Object.entries(postgresUrl === undefined ? {} : { eventfold, ...peerModules }).map(
  ([name, module]): Entrant => ({ name, module, database: scratchDatabase() })
)
const onMysql = mysqlUrl === undefined ? [] : [{ name: "mysql", module: eventfold, database: scratchMysql }]
const onSqlite = { name: "sqlite", module: eventfold, database: scratchSqlite }

export const writeEntrants: ReadonlyArray<Entrant> = [...onPostgres, ...onMysql, onSqlite]

/** One storage, unless others are asked for: code that has seen several compiles worse. */
export const usualWriteEntrants: ReadonlyArray<Entrant> = postgresUrl === undefined ? [onSqlite] : onPostgres

const compared = [...rows, ...decisions]
const rivals = { name: "rivals" }

export const writeRows: ReadonlyArray<{ readonly name: string }> = [...compared, rivals]

export interface Options {
  readonly only: typeof writeRows
  readonly field: ReadonlyArray<Entrant>
  readonly rounds: number
  readonly seconds: number
  readonly items: number
  /** The milliseconds that a proxy adds to each round trip. */
  readonly roundTrip: number | undefined
}

const titles: Record<string, string> = {
  eventfold: "eventfold",
  "message-db": "Message DB",
  emmett: "Emmett",
  "dcb-es": "dcb-es",
  dbos: "DBOS",
  mysql: "On MySQL",
  sqlite: "On SQLite"
}

export const writes = Effect.fnUntraced(function* ({ field, items, only, roundTrip, rounds, seconds }: Options) {
  const addedByProxy: Array<number> = []
  const runOnce = Effect.fnUntraced(function* <A>(
    { database, name }: Entrant,
    run: (url: string, setting: Setting) => Effect.Effect<A, unknown, Scope.Scope>
  ) {
    const direct = yield* database
    const proxy = roundTrip === undefined ? undefined : yield* furtherAway(direct, roundTrip)
    if (proxy) addedByProxy.push(proxy.added)
    return yield* Effect.tapDefect(run(proxy?.url ?? direct, { name, seconds, items }), () =>
      Console.error(`${name} failed:`)
    )
  }, Effect.scoped)

  const measure = Effect.fnUntraced(function* (row: Row) {
    console.error(`${row.title} ...`)
    const isPeer = ({ name }: { name: string }) => row.peers.some((peer) => peer === name)
    const sides = field.filter((entrant) => entrant.module === eventfold || isPeer(entrant))
    const all = yield* inTurns(sides, rounds, (entrant) =>
      runOnce(entrant, (url, setting) =>
        row.run(isPeer(entrant) ? entrant.module : (row.module ?? eventfold), url, setting)
      )
    )
    const results = perSide(all, (rates) => ({ median: median(rates), rounds: rates })).map((result, side) => ({
      name: sides[side]!.name,
      ...result
    }))
    const ours = results.find(({ name }) => name === "eventfold")
    const fastest = results.filter(isPeer).toSorted((a, b) => b.median - a.median)[0]
    const against = ours && fastest && { peer: fastest.name, ratio: ours.median / fastest.median }
    return { name: row.name, title: row.title, results, against }
  })

  const runRaces = Effect.fnUntraced(function* (entrant: Entrant) {
    console.error("Hot stream from two processes ...")
    const all = yield* Effect.forEach(range(rounds), () => runOnce(entrant, race))
    return { name: titles[entrant.name]!, ...overAllRounds(all) }
  })

  const chosen = compared.filter((row) => only.includes(row))
  const onServers = field.filter((entrant) => entrant.module === eventfold && entrant !== onSqlite)
  return {
    items,
    rows: (yield* Effect.forEach(chosen, measure)).filter(({ results }) => results.length > 0),
    rivals: only.includes(rivals) ? yield* Effect.forEach(onServers, runRaces) : [],
    roundTrip: addedByProxy.length === 0 ? undefined : median(addedByProxy)
  }
})

export const writesTable = ({ items, rivals, roundTrip, rows }: Effect.Success<ReturnType<typeof writes>>): string => {
  const columns = Object.keys(titles).filter((column) =>
    rows.some(({ results }) => results.some(({ name }) => name === column))
  )
  const table = markdown([
    ["Work (calls/s)", ...columns.map((column) => titles[column]!), "Ratio", "Fastest peer"],
    ...rows.map(({ against, results, title }) => [
      title,
      ...columns.map((column) => {
        const result = results.find(({ name }) => name === column)
        return result ? whole(result.median) : "-"
      }),
      ...(against ? [`${whole(against.ratio)}×`, titles[against.peer]!] : ["-", "-"])
    ])
  ])
  const proxy = roundTrip === undefined ? "" : ` The proxy added ${roundTrip.toFixed(2)} ms to a round trip.`
  return [
    `A state has ${items.toLocaleString("en-US")} items.${proxy}`,
    ...(rows.length > 0 ? [table] : []),
    ...(rivals.length > 0 ? [rivalsTable(rivals)] : [])
  ].join("\n\n")
}
