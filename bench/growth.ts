/** How costs change as the store grows tenfold. */
import { Effect, Latch, Layer, Option } from "effect"
import { SqlClient } from "effect/sql"
import { EventLog, Projection, Projector, Repository, Storage, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { execFile } from "node:child_process"
import { randomUUID } from "node:crypto"
import { promisify } from "node:util"
import { postgresUrl, query, scratchDatabase, scratchSqlite } from "../test/support/databases.ts"
import { Account, Paid, payments, Totals } from "./account.js"
import { check, inTurns, loops, markdown, median, perSide, range, timed, whole } from "./measure.ts"

/** A transaction that has appended, on a client of its own, and never ends. */
const holdOpen = Effect.fnUntraced(function* (url: string) {
  const begun = yield* Latch.make()
  const body = Effect.all([
    Effect.flatMap(Repository.make(Account), ({ append }) => append("open", 0, payments(1))),
    begun.open,
    Effect.never
  ])
  yield* Effect.forkScoped(Effect.provide(Storage.transaction(body), NodeStorage.layer({ url })))
  yield* begun.await
})

const conditions = [
  { name: "PostgreSQL", database: scratchDatabase(), before: () => Effect.void },
  { name: "Analysed empty", database: scratchDatabase(), before: (url: string) => query(url, "VACUUM ANALYZE") },
  { name: "Open transaction", database: scratchDatabase(), before: holdOpen },
  { name: "SQLite", database: scratchSqlite, before: () => Effect.void }
].slice(postgresUrl === undefined ? -1 : 0)

/** Runs a job in a fresh process. */
const job = Effect.fnUntraced(function* (name: "catch-up" | "rebuild" | "load", url: string, events: number) {
  const { stdout } = yield* Effect.promise((signal) =>
    promisify(execFile)(process.execPath, ["bench/job.js", name, url], { signal })
  )
  const result: { events: number; rate: number; megabytes: number } = JSON.parse(stdout)
  check(`events in ${name}`, result.events, events)
  return result
})

const bytesOnDisk = SqlClient.SqlClient.use((sql) =>
  sql.onDialectOrElse({
    pg: () =>
      sql`SELECT sum(pg_total_relation_size(name))::float8 FROM unnest('{eventfold_events,eventfold_log}'::regclass[]) name`
        .values,
    orElse: () => sql`SELECT sum(pgsize) FROM dbstat WHERE name LIKE '%eventfold_events%'`.values
  })
).pipe(Effect.map((rows) => Number(rows[0]![0])))

const Idle = Projection.make({
  name: "idle",
  version: 1,
  events: [Paid],
  handle: () => Effect.void,
  reset: Effect.void
})

type Condition = (typeof conditions)[number]

/** Streams of 20 events, each event in an append of its own. Nothing is numbered yet. */
const fill = Effect.fnUntraced(function* ({ before, database }: Condition, size: number) {
  const url = yield* database
  const here = Effect.provideContext(yield* Layer.build(NodeStorage.layerSql({ url })))
  const accounts = yield* here(Repository.make(Account))
  yield* before(url)
  let streams = 0
  const fillStream = Effect.suspend(() => {
    const id = `account-${streams++}`
    return Effect.forEach(range(20), (version) => accounts.append(id, version, payments(1)), { discard: true })
  })
  yield* loops(
    200,
    () => streams * 20 < size,
    () => fillStream
  )
  const anyStream = (): string => `account-${Math.floor(Math.random() * streams)}`
  return { url, size, here, accounts, anyStream }
})

type Store = Effect.Success<ReturnType<typeof fill>>

/** The median seconds of a call, after as many calls again, which take the database's cache back from the other store. */
const burst = <E>(calls: number, call: () => Effect.Effect<unknown, E>) =>
  Effect.map(
    Effect.forEach(range(2 * calls), () => timed(call())),
    (times) => median(times.slice(calls).map(([seconds]) => seconds))
  )

const realNow = Date.now
let skipped = 0

/** One poll in each minute does more than the others. */
const skipMinute = Effect.sync(() => {
  skipped += 61_000
  Date.now = () => realNow() + skipped
})

/** Appends come last, since they end the idleness and add to the size. */
const probes = (calls: number): Record<string, (store: Store) => Effect.Effect<number, unknown>> => ({
  "Load of 20 events (µs)": ({ accounts, anyStream }) =>
    burst(calls, () => Effect.map(accounts.get(anyStream()), ({ state }) => check("state", state, 20))),
  "Idle poll (µs)": ({ here }) => burst(calls / 5, () => here(Projector.catchUp(Idle))),
  // The first poll makes up for the minutes that were skipped in the other store's turns.
  "Idle poll after a minute (µs)": ({ here }) => {
    const poll = here(Projector.catchUp(Idle))
    return Effect.map(Effect.all([poll, skipMinute, timed(poll)]), ([, , [seconds]]) => seconds)
  },
  "First poll of a new client (µs)": ({ url }) =>
    Effect.map(Effect.provide(timed(EventLog.head), NodeStorage.layer({ url })), ([seconds]) => seconds),
  "Append (µs)": ({ accounts, anyStream }) =>
    burst(calls / 5, () => accounts.append(`${anyStream()}.${randomUUID()}`, 0, payments(1)))
})

interface Row {
  readonly label: string
  /** For the smaller store and the larger, or for the larger alone. */
  readonly values: ReadonlyArray<number>
  readonly ratio?: number
}

const jobRows = (
  title: string,
  turns: ReadonlyArray<ReadonlyArray<Effect.Success<ReturnType<typeof job>>>>
): Array<Row> => [
  { label: `${title} (events/s)`, values: perSide(turns, (own) => median(own.map(({ rate }) => rate))) },
  { label: `${title} (peak MB)`, values: perSide(turns, (own) => Math.max(...own.map(({ megabytes }) => megabytes))) }
]

const measure = Effect.fnUntraced(function* (condition: Condition, largest: number, rounds: number) {
  yield* Effect.sync(() => console.error(`${condition.name} ...`))
  const [small, large] = [yield* fill(condition, largest / 10), yield* fill(condition, largest)]
  const stores = [small, large]

  // A store is numbered only once, so it has one catch-up.
  const rows = [
    ...jobRows("Catch-up", yield* inTurns(stores, 1, ({ size, url }) => job("catch-up", url, size))),
    ...jobRows("Rebuild", yield* inTurns(stores, rounds, ({ size, url }) => job("rebuild", url, size)))
  ]
  for (const { anyStream, here } of stores) {
    for (const id of range(20).map(anyStream))
      check("a stream's total", Option.getOrThrow(yield* here(View.get(Totals, id))), 20)
    yield* here(Projector.catchUp(Idle))
  }
  const bytes = yield* Effect.forEach(stores, ({ here, size }) => Effect.map(here(bytesOnDisk), (all) => all / size))
  rows.push({ label: "On disk (bytes/event)", values: bytes })

  for (const [label, probe] of Object.entries(probes(5 * Math.min(200, Math.ceil(largest / 5000))))) {
    const turns = yield* inTurns(stores, 6 * rounds, probe)
    const ratio = median(turns.map(([before, after]) => after! / before!))
    rows.push({ label, values: perSide(turns, (own) => median(own) * 1e6), ratio })
  }

  for (const part of range(100)) yield* large.accounts.append("long", (part * largest) / 100, payments(largest / 100))
  const loads = yield* inTurns([large], rounds, ({ url }) => job("load", url, largest))
  rows.push(...jobRows("One stream of the larger size", loads))
  return { name: condition.name, sizes: [small.size, large.size], rows }
}, Effect.scoped)

export const growth = (events: number, rounds: number) =>
  Effect.forEach(conditions, (condition) => measure(condition, Math.ceil(events / 200) * 200, rounds))

export const growthTable = (figures: Effect.Success<ReturnType<typeof growth>>): string => {
  const cell = ({ ratio, values }: Omit<Row, "label">): string =>
    values.map(whole).join(" → ") + (ratio === undefined ? "" : ` (${ratio.toFixed(2)}×)`)
  const { rows, sizes } = figures[0]!
  return markdown([
    [`Events: ${cell({ values: sizes })}`, ...figures.map(({ name }) => name)],
    ...rows.map(({ label }, index) => [label, ...figures.map(({ rows }) => cell(rows[index]!))])
  ])
}
