/**
 * Reads of a large view, each beside the bare statement: prepared, on the same tables and the same pool, with its values
 * parsed. The bare statement is told the generation, and checks neither that it is live nor the values' schema.
 */
import { Effect, Layer, Option, Result, Schema } from "effect"
import { SqlClient } from "effect/sql"
import { Aggregate, CheckpointStore, Event, Projector, Repository, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { mysqlUrl, postgresUrl, scratchDatabase, scratchMysql, scratchSqlite } from "../../test/support/databases.ts"
import { check, inTurns, loopsFor, markdown, median, perSide, whole } from "../measure.ts"

const Customer = Schema.Struct({ name: Schema.String, email: Schema.String, orders: Schema.Int })
const Registered = Event.make("customer.registered", Customer.fields)
const Registry = Aggregate.make({
  name: "customer",
  events: [Registered],
  schema: Schema.Null,
  initial: null,
  evolve: { "customer.registered": () => null }
})
const Customers = View.make({
  name: "customers",
  version: 1,
  events: [Registered],
  key: ({ stream }) => stream.id,
  schema: Customer,
  initial: { name: "", email: "", orders: 0 },
  evolve: { "customer.registered": (_, { email, name, orders }) => ({ name, email, orders }) },
  indexes: { name: ({ name }) => name }
})

const pageRows = 100

/** Keys and names have equally many digits, so that they sort as their numbers do. */
const firstNumber = 100_000_000

/** Row n has the name n × 7919, modulo the number of rows, so that neighbours in the index lie apart in the table. */
const stride = 7919

const databases = [
  {
    name: "PostgreSQL",
    scratch: scratchDatabase(),
    available: postgresUrl !== undefined,
    numbers: (count: number) => `SELECT generate_series(0::bigint, ${count - 1}) AS n`,
    analyse: "VACUUM ANALYZE eventfold_view_rows, eventfold_view_entries"
  },
  {
    name: "SQLite",
    scratch: scratchSqlite,
    available: true,
    numbers: (count: number) =>
      `WITH RECURSIVE up (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n < ${count - 1}) SELECT n FROM up`,
    analyse: "ANALYZE"
  },
  {
    name: "MariaDB",
    scratch: scratchMysql,
    available: mysqlUrl !== undefined,
    numbers: (count: number) =>
      `SELECT d.n * 1000000 + c.n * 10000 + b.n * 100 + a.n AS n FROM ${["a", "b", "c", "d"]
        .map((name, place) => `${digitsBelow(Math.min(100, Math.ceil(count / 100 ** place)))} AS ${name}`)
        .join(", ")} HAVING n < ${count} ORDER BY n`,
    hint: "FORCE INDEX (in_order)",
    analyse: "ANALYZE TABLE eventfold_view_rows, eventfold_view_entries"
  }
]
type Database = (typeof databases)[number]

const digitsBelow = (end: number): string =>
  `(${Array.from({ length: end }, (_, n) => `SELECT ${n} AS n`).join(" UNION ALL ")})`

/** The library makes the view and its first row. The other rows are put in by SQL, which is far quicker. */
const fill = Effect.fnUntraced(function* ({ analyse, numbers }: Database, count: number) {
  const sql = yield* SqlClient.SqlClient
  const first = Registered.make({ name: `N${firstNumber}`, email: `${firstNumber}@example.com`, orders: 0 })
  const registry = yield* Repository.make(Registry)
  yield* registry.execute(`c${firstNumber}`, () => Result.succeed([first]), { create: true })
  yield* Projector.catchUp(Customers)
  const generation = (yield* (yield* CheckpointStore.CheckpointStore).list(Customers.name))[0]!.id

  const [key, name] = [`concat('c', ${firstNumber} + n)`, `concat('N', ${firstNumber} + n * ${stride} % ${count})`]
  const value = `concat('{"name":"', ${name}, '","email":"', ${firstNumber} + n, '@example.com","orders":', n % 50, '}')`
  const source = `FROM (${numbers(count)}) AS numbers WHERE n > 0`
  for (const statement of [
    `INSERT INTO eventfold_view_rows (generation, tenant, row_key, stamp, value)
      SELECT '${generation}', '', ${key}, 0, ${value} ${source}`,
    `INSERT INTO eventfold_view_entries (generation, tenant, row_key, index_name, entry)
      SELECT '${generation}', '', ${key}, 'name', concat('s', ${name}) ${source}`,
    analyse
  ])
    yield* sql.unsafe(statement).unprepared
  return generation
})

/** Each read takes a number below that of the rows, and gives how many it has found. */
const readsOf = (sql: SqlClient.SqlClient, generation: string, hint = "") => {
  const parsed = (statement: { readonly values: Effect.Effect<ReadonlyArray<ReadonlyArray<unknown>>, unknown> }) =>
    Effect.map(statement.values, (rows) => rows.map((row) => JSON.parse(String(row.at(-1)))).length)
  const [keyAt, nameAt] = [(n: number) => `c${firstNumber + n}`, (n: number) => `N${firstNumber + n}`]
  const limit = sql.literal(`LIMIT ${pageRows}`)
  return [
    {
      read: "`View.get`",
      expected: 1,
      library: (n: number) => Effect.map(View.get(Customers, keyAt(n)), (row) => Option.toArray(row).length),
      bare: (n: number) =>
        parsed(sql`SELECT value FROM eventfold_view_rows
          WHERE generation = ${generation} AND tenant = '' AND row_key = ${keyAt(n)}`)
    },
    {
      read: `The first ${pageRows} rows by key`,
      expected: pageRows,
      library: () => Effect.map(View.list(Customers, { limit: pageRows }), ({ rows }) => rows.length),
      bare: () =>
        parsed(sql`SELECT row_key, value FROM eventfold_view_rows
          WHERE generation = ${generation} AND tenant = '' ORDER BY row_key ${limit}`)
    },
    {
      read: `${pageRows} rows from a name on`,
      expected: pageRows,
      library: (n: number) =>
        Effect.map(
          View.list(Customers, { where: { name: { gte: nameAt(n) } }, limit: pageRows }),
          ({ rows }) => rows.length
        ),
      bare: (n: number) =>
        parsed(sql`SELECT e.row_key, value FROM eventfold_view_entries e ${sql.literal(hint)} JOIN eventfold_view_rows r
          ON r.generation = e.generation AND r.tenant = e.tenant AND r.row_key = e.row_key
          WHERE e.generation = ${generation} AND e.tenant = '' AND index_name = 'name' AND entry >= ${`s${nameAt(n)}`}
            AND length(entry) > 0
          ORDER BY entry, e.row_key ${limit}`)
    }
  ]
}

const measureOn = Effect.fnUntraced(function* (database: Database, rounds: number, seconds: number, rows: number) {
  const here = Effect.provideContext(yield* Layer.build(NodeStorage.layerSql({ url: yield* database.scratch })))
  const reads = readsOf(yield* here(SqlClient.SqlClient), yield* here(fill(database, rows)), database.hint)
  const figures = []
  for (const { bare, expected, library, read } of reads)
    for (const callers of [1, 32]) {
      const rateOf = (side: (n: number) => Effect.Effect<number, unknown, View.Services<false>>) =>
        loopsFor(callers, seconds / 4, () =>
          Effect.map(side(Math.floor(Math.random() * (rows - pageRows))), (found) => check(read, found, expected))
        ).pipe(Effect.map(({ rate }) => rate))
      // The first round warms up.
      const rates = (yield* here(inTurns([library, bare], rounds + 1, rateOf))).slice(1)
      const [ours, theirs] = perSide(rates, median)
      const ratio = median(rates.map(([ours, theirs]) => ours! / theirs!))
      figures.push({ database: database.name, rows, read, callers, library: ours!, bare: theirs!, ratio })
    }
  return figures
}, Effect.scoped)

/** `on` names the databases, of which it takes those that are at hand. A trial run has few rows. */
export const queries = (
  rounds: number,
  seconds: number,
  rows = seconds < 0.2 ? 1000 : 1_000_000,
  on: ReadonlyArray<string> = [postgresUrl === undefined ? "SQLite" : "PostgreSQL"]
) =>
  Effect.forEach(
    databases.filter(({ available, name }) => available && on.includes(name)),
    (database) => measureOn(database, rounds, seconds, rows)
  ).pipe(Effect.map((figures) => figures.flat()))

export const queriesTable = (figures: Effect.Success<ReturnType<typeof queries>>): string =>
  markdown([
    [`Reading a view of ${whole(figures[0]!.rows)} rows (reads/s)`, "Callers", "eventfold", "Bare statement", "Ratio"],
    ...figures.map(({ bare, callers, database, library, ratio, read }) => [
      `${read}, on ${database}`,
      `${callers}`,
      whole(library),
      whole(bare),
      `${whole(ratio)}×`
    ])
  ])
