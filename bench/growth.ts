/** How costs change as the store grows tenfold. */
import { Effect, Latch, Layer, Option, Record } from "effect"
import { SqlClient } from "effect/sql"
import { EventLog, Projection, Projector, Repository, Storage, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { execFile } from "node:child_process"
import { randomUUID } from "node:crypto"
import { promisify } from "node:util"
import { postgresUrl, query, scratchDatabase, scratchSqlite } from "../test/support/databases.ts"
import { Account, Paid, payments, Totals } from "./account.js"
import { check, loops, markdown, median, range, timed, whole } from "./measure.ts"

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

/** The median rate and the highest peak of a job, which runs in a fresh process each time. */
const job = Effect.fnUntraced(function* (
  name: "catch-up" | "rebuild" | "load",
  url: string,
  events: number,
  times: number
) {
  const run = Effect.promise((signal) => promisify(execFile)(process.execPath, ["bench/job.js", name, url], { signal }))
  const results = (yield* Effect.replicateEffect(run, times)).map(
    ({ stdout }): { events: number; rate: number; megabytes: number } => JSON.parse(stdout)
  )
  for (const result of results) check(`events in ${name}`, result.events, events)
  return {
    rate: median(results.map(({ rate }) => rate)),
    megabytes: Math.max(...results.map(({ megabytes }) => megabytes))
  }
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

const follow = Effect.fnUntraced(function* ({ here, anyStream, size, url }: Store, rounds: number) {
  const catchUp = yield* job("catch-up", url, size, 1)
  const rebuild = yield* job("rebuild", url, size, rounds)
  for (const id of range(20).map(anyStream))
    check("a stream's total", Option.getOrThrow(yield* here(View.get(Totals, id))), 20)
  yield* here(Projector.catchUp(Idle))
  return {
    "Catch-up, numbering included (events/s)": catchUp.rate,
    "Catch-up (peak MB)": catchUp.megabytes,
    "Rebuild (events/s)": rebuild.rate,
    "Rebuild (peak MB)": rebuild.megabytes,
    "On disk (bytes/event)": (yield* here(bytesOnDisk)) / size
  }
})

/** The median seconds of a call, after as many calls again, which take the database's cache back from the other store. */
const burst = <E>(calls: number, call: () => Effect.Effect<unknown, E>) =>
  Effect.map(
    Effect.forEach(range(2 * calls), () => timed(call())),
    (times) => median(times.slice(calls).map(([seconds]) => seconds))
  )

/** Appends come last, since they end the idleness and add to the size. */
const probes = (calls: number): Record<string, (store: Store) => Effect.Effect<number, unknown>> => ({
  "Load of 20 events (µs)": ({ accounts, anyStream }) =>
    burst(calls, () => Effect.map(accounts.get(anyStream()), ({ state }) => check("state", state, 20))),
  "Idle poll (µs)": ({ here }) => burst(calls / 5, () => here(Projector.catchUp(Idle))),
  "First poll of a process (µs)": ({ url }) =>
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

const measure = Effect.fnUntraced(function* (condition: Condition, largest: number, rounds: number) {
  yield* Effect.sync(() => console.error(`${condition.name} ...`))
  const [small, large] = [yield* fill(condition, largest / 10), yield* fill(condition, largest)]
  const followed = [yield* follow(small, rounds), yield* follow(large, rounds)] as const
  const rows: Array<Row> = []

  // The two stores take turns, or a change in the machine's speed would pass for growth.
  for (const [label, probe] of Object.entries(probes(5 * Math.min(200, Math.ceil(largest / 5000))))) {
    const turns = yield* Effect.replicateEffect(Effect.all([probe(small), probe(large)]), 5 * rounds)
    const values = [0, 1].map((side) => median(turns.map((turn) => turn[side]!)) * 1e6)
    rows.push({ label, values, ratio: median(turns.map(([before, after]) => after / before)) })
  }
  for (const label of Record.keys(followed[0])) rows.push({ label, values: followed.map((each) => each[label]) })

  for (const part of range(100)) yield* large.accounts.append("long", (part * largest) / 100, payments(largest / 100))
  const { megabytes, rate } = yield* job("load", large.url, largest, rounds)
  rows.push(
    { label: "One stream of the larger size (events/s)", values: [rate] },
    { label: "One stream of the larger size (peak MB)", values: [megabytes] }
  )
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
