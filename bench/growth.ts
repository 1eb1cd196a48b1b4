/** How costs change as the store grows tenfold. */
import { Array as Arr, Effect, Latch, Layer, Option } from "effect"
import { SqlClient } from "effect/sql"
import { EventLog, Projection, Projector, Repository, Storage, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { execFile } from "node:child_process"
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

const measure = Effect.fnUntraced(function* ({ before, database, name }: (typeof conditions)[number], largest: number) {
  yield* Effect.sync(() => console.error(`${name} ...`))
  const url = yield* database
  const here = Effect.provideContext(yield* Layer.build(NodeStorage.layerSql({ url })))
  const accounts = yield* here(Repository.make(Account))
  yield* before(url)

  const samples = Math.min(1000, largest / 100)
  /** The lowest median of five bursts, since a moment's other work on the machine would pass for growth. */
  const micros = Effect.fnUntraced(function* <E>(call: (n: number) => Effect.Effect<unknown, E>) {
    const medians: Array<number> = []
    for (const burst of Arr.split(range(samples), 5)) {
      yield* Effect.sleep(samples / 2)
      const times = yield* Effect.forEach(burst, (n) => timed(call(n)))
      medians.push(median(times.map(([seconds]) => seconds * 1e6)))
    }
    return Math.min(...medians)
  })

  const sizes = []
  let streams = 0
  for (const size of [largest / 10, largest]) {
    // Streams of 20 events, each event in an append of its own. Nothing is numbered until the catch-up.
    const fillStream = Effect.suspend(() => {
      const id = `account-${streams++}`
      return Effect.forEach(range(20), (version) => accounts.append(id, version, payments(1)), { discard: true })
    })
    const caughtUp = yield* here(EventLog.head)
    yield* loops(
      200,
      () => streams * 20 < size,
      () => fillStream
    )
    const events: number = streams * 20 + sizes.length * samples
    const [catchUp, rebuild] = [yield* job("catch-up", url, events), yield* job("rebuild", url, events)]

    for (const n of range(20)) {
      const total = yield* here(View.get(Totals, `account-${(n * 7919) % streams}`))
      check(
        "a stream's total",
        Option.getOrElse(total, () => 0),
        20
      )
    }
    const append = yield* micros((n) => accounts.append(`probe-${size}-${n}`, 0, payments(1)))
    const load = yield* micros((n) =>
      Effect.map(accounts.get(`account-${(n * 7919) % streams}`), ({ state }) => check("state", state, 20))
    )
    yield* here(Projector.catchUp(Idle))
    const idlePoll = yield* micros(() => here(Projector.catchUp(Idle)))
    const [firstPoll] = yield* Effect.provide(timed(EventLog.head), NodeStorage.layer({ url }))
    sizes.push({
      size,
      "Append (µs)": append,
      "Load of 20 events (µs)": load,
      "Idle poll (µs)": idlePoll,
      "First poll of a process (µs)": firstPoll * 1e6,
      "Catch-up, numbering included (events/s)": (catchUp.rate * (events - caughtUp)) / events,
      "Catch-up (peak MB)": catchUp.megabytes,
      "Rebuild (events/s)": rebuild.rate,
      "Rebuild (peak MB)": rebuild.megabytes,
      "On disk (bytes/event)": (yield* here(bytesOnDisk)) / (events + samples)
    })
  }

  for (const part of range(100)) yield* accounts.append("long", (part * largest) / 100, payments(largest / 100))
  return { name, sizes, longStream: yield* job("load", url, largest) }
}, Effect.scoped)

export const growth = (events: number) =>
  Effect.forEach(conditions, (condition) => measure(condition, Math.ceil(events / 200) * 200))

export const growthTable = (figures: Effect.Success<ReturnType<typeof growth>>): string => {
  const { size: _, ...first } = figures[0]!.sizes[0]!
  const row = (label: keyof typeof first) => [
    label,
    ...figures.map(({ sizes }) => sizes.map((size) => whole(size[label])).join(" → "))
  ]
  return markdown([
    [`Events: ${figures[0]!.sizes.map(({ size }) => whole(size)).join(" → ")}`, ...figures.map(({ name }) => name)],
    ...Object.keys(first).map((label) => row(label as keyof typeof first)),
    ["One stream of the larger size (events/s)", ...figures.map(({ longStream }) => whole(longStream.rate))],
    ["One stream of the larger size (peak MB)", ...figures.map(({ longStream }) => whole(longStream.megabytes))]
  ])
}
