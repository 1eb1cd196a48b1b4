/** What the queries of a view cost: their statements, and the work that each database reports for them. */
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { SqlClient, Statement } from "effect/sql"
import { Projector, Repository, Storage, View } from "eventfold"
import { mysqlScratch, mysqlUrl, postgresScratch, postgresUrl, sqliteScratch } from "../../../test/support/databases.ts"
import { paidInOptions } from "../../core/test/account.ts"
import { Account, accounts, Deposited, rows, storageOn } from "./bank.ts"

const Amounts = View.make({
  ...paidInOptions,
  key: ({ event }) => `${100_000 + event.cents}`,
  indexes: {
    total: (total) => total,
    name: (_, key) => `name ${key}`,
    words: (_, key) => [`${key}a`, `${key}b`],
    kind: (total) => (total % 1000 === 0 ? "rare" : "usual")
  }
})
type Options = View.ListOptions<NonNullable<typeof Amounts.Entries>>

const deposits = (count: number) => Array.from({ length: count }, (_, n) => Deposited.make({ cents: n + 1 }))

const sent: Array<Statement.Statement<unknown>> = []
const recording = Layer.succeed(Statement.CurrentTransformer, (statement) =>
  Effect.sync(() => (sent.push(statement), statement))
)
const statementsOf = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.suspend(() => ((sent.length = 0), Effect.map(effect, () => [...sent])))

type Read = Effect.Effect<unknown, unknown, Storage.Services>

const growthOf = (counter: Effect.Effect<number, unknown, SqlClient.SqlClient>) => (read: Read) =>
  Effect.map(Effect.all([counter, read, counter]), ([before, , after]) => after - before)

/** Each pool has one connection, whose counters these are. */
const postgresEntriesRead = Effect.andThen(
  rows("SELECT pg_stat_force_next_flush()::text"),
  rows(`SELECT sum(pg_stat_get_tuples_returned(oid))::int FROM pg_class
    WHERE relnamespace = current_schema()::regnamespace AND relname LIKE 'eventfold_view%'`)
).pipe(Effect.map((found) => Number(found[0]![0])))

const mysqlRowsRead = Effect.map(
  rows("SHOW STATUS WHERE variable_name REGEXP '^Handler_(read_(key|next|prev|rnd_next)|icp_attempts)'"),
  (found) => found.reduce((sum, [, count]) => sum + Number(count), 0)
)

const pages: Array<Options> = [
  {},
  { orderBy: "total" },
  { orderBy: "words" },
  { where: { kind: "usual" } },
  { where: { name: { startsWith: "name 10" } } },
  { where: { name: { gt: "name 100100", lte: "name 105900" } } }
].flatMap((page) => [page as Options, { ...(page as Options), order: "desc" }])

const combined: Array<Options> = [
  { where: { kind: "rare" }, orderBy: "name", limit: 5 },
  { where: { kind: "usual" }, orderBy: "name", limit: 5 }
]

/** Fills a view after the planner has seen its tables empty, and gives reads from its start and from deep inside. */
const prepareReads = Effect.fnUntraced(function* (analyse: string, size: number) {
  yield* rows(analyse)
  const repository = yield* accounts
  yield* Projector.catchUp(Amounts)
  for (const page of pages) yield* View.list(Amounts, page)
  yield* repository.save("a", 0, deposits(size))
  yield* Projector.catchUp(Amounts)

  const reads: Array<[string, Read]> = [["getMany", View.getMany(Amounts, ["100001", "105000", "absent"])]]
  for (const page of pages) {
    const { next } = yield* View.list(Amounts, { ...page, limit: 1000 })
    for (const after of [undefined, next])
      reads.push([JSON.stringify({ ...page, after }), View.list(Amounts, { ...page, limit: 5, after })])
  }
  reads.push(["count", View.count(Amounts, { where: { name: { startsWith: "name 10300" } } })])
  return reads
})

describe.each([
  {
    name: "PostgreSQL",
    client: () => postgresScratch({ maxConnections: 1 }),
    available: postgresUrl !== undefined,
    analyse: "VACUUM ANALYZE eventfold_view_rows, eventfold_view_entries",
    workOf: growthOf(postgresEntriesRead)
  },
  {
    name: "MySQL",
    client: () => mysqlScratch({ maxConnections: 1 }),
    available: mysqlUrl !== undefined,
    analyse: "ANALYZE TABLE eventfold_view_rows, eventfold_view_entries",
    workOf: growthOf(mysqlRowsRead)
  }
])("on $name", ({ analyse, available, client, workOf }) => {
  it.live.skipIf(!available)("a query reads about as many rows as it gives", () =>
    Effect.gen(function* () {
      const reads = yield* prepareReads(analyse, 6000)
      const checkAll = Effect.forEach(reads, ([name, read]) =>
        Effect.map(workOf(read), (work) => expect(work, name).toBeLessThan(150))
      )
      // First on the statistics of the empty tables, and then on fresh ones.
      yield* Effect.all([checkAll, rows(analyse), checkAll])

      // Measuring two conditions reads up to 2000 entries of each. Walking all the names would take 6000 and their lookups.
      const measuring = yield* workOf(View.count(Amounts, { where: { kind: "none" as never }, orderBy: "name" }))
      for (const [place, page] of combined.entries())
        expect(yield* workOf(View.list(Amounts, page)), JSON.stringify(page)).toBeLessThan(
          (place + 1) * measuring + 150
        )
      expect(measuring).toBeLessThan(6500)
    }).pipe(Effect.provide(storageOn(client())))
  )
})

it.live("on SQLite, every query searches an index, and a page is not sorted", () =>
  Effect.gen(function* () {
    const sql = yield* SqlClient.SqlClient
    const planOf = (read: Read) =>
      Effect.flatMap(
        statementsOf(read),
        Effect.forEach((statement) => sql`EXPLAIN QUERY PLAN ${statement}`.values)
      ).pipe(
        Effect.map((plans) =>
          plans
            .flat()
            .map((step) => step[3])
            .join("\n")
        )
      )
    const scanOfView = /SCAN (e|r|m|eventfold_view\w+)\b/
    for (const [name, read] of yield* prepareReads("ANALYZE", 1200)) {
      const plan = yield* planOf(read)
      expect(plan, name).toMatch(/SEARCH .*\(generation=\? AND tenant=\?/)
      expect(plan, name).not.toMatch(scanOfView)
      expect(plan, name).not.toContain("TEMP B-TREE")
    }
    const narrow = yield* planOf(View.list(Amounts, combined[0]))
    expect(narrow).not.toMatch(/SCAN eventfold_view/)
    expect(narrow).toMatch(/SEARCH e .*\(generation=\? AND tenant=\? AND row_key=\? AND index_name=\?/)
  }).pipe(Effect.provide(Layer.provideMerge(storageOn(sqliteScratch()), recording)))
)

describe.each([
  ["SQLite", sqliteScratch, true],
  ["PostgreSQL", postgresScratch, postgresUrl !== undefined],
  ["MySQL", mysqlScratch, mysqlUrl !== undefined]
] as const)("statements on %s", (name, client, available) => {
  it.live.skipIf(!available)("a read of an inline view takes one, found or not, and 32 gets at once share two", () =>
    Effect.gen(function* () {
      yield* (yield* Repository.make(Account, { inline: [Amounts] })).save("a", 0, deposits(32))
      yield* View.get(Amounts, "100001")
      const keys = Array.from({ length: 1000 }, (_, n) => `${100_001 + n}`)
      const reads: Array<Read> = [
        View.get(Amounts, "100002"),
        View.get(Amounts, "absent"),
        View.getMany(Amounts, keys),
        View.list(Amounts, { limit: 5 }),
        View.list(Amounts, { where: { name: { startsWith: "name" } }, limit: 5 }),
        View.count(Amounts, { where: { total: 0 } }),
        View.list(Amounts, { where: { total: 0 } })
      ]
      const counts = yield* Effect.forEach(reads, (read) => Effect.map(statementsOf(read), ({ length }) => length))
      expect(counts).toEqual([1, 1, 1, 1, 1, 1, name === "PostgreSQL" ? 1 : 2])

      const gets = Effect.forEach(keys.slice(0, 32), (key) => View.get(Amounts, key), { concurrency: "unbounded" })
      expect((yield* statementsOf(gets)).length).toBeLessThanOrEqual(2)
    }).pipe(Effect.provide(Layer.provideMerge(storageOn(client()), recording)))
  )
})
