import { describe, expect, it } from "@effect/vitest"
import { Effect, Exit, Latch, Layer, Logger, Option, Schema, String as Str } from "effect"
import { SqlClient } from "effect/sql"
import { Aggregate, Event, EventLog, Projector, Repository, Storage, View } from "eventfold"
import { SqlStorage } from "eventfold/sql"
import { mysqlScratch, mysqlUrl, postgresScratch, postgresUrl, sqliteScratch } from "../../../test/support/databases.ts"
import {
  Account,
  accounts,
  createStatement,
  deposit,
  Deposited,
  PaidIn,
  rows,
  Statement,
  statement,
  storageOn
} from "./bank.ts"

const cents = (...amounts: Array<number>) => amounts.map((cents) => Deposited.make({ cents }))

describe.each([
  ["SQLite", sqliteScratch, true],
  ["PostgreSQL", postgresScratch, postgresUrl !== undefined],
  ["MySQL", mysqlScratch, mysqlUrl !== undefined]
] as const)("on %s", (name, client, available) => {
  const test = it.live.skipIf(!available)
  const stored = Effect.provide(storageOn(client()))
  const bare = Effect.provide(client() as Layer.Layer<SqlClient.SqlClient, unknown>)

  test("appends and the caller's own statements share the caller's transaction", () =>
    Effect.gen(function* () {
      const [sql, repository] = [yield* SqlClient.SqlClient, yield* accounts]
      yield* createStatement
      const both = (amount: number) =>
        Effect.andThen(
          repository.execute("a", deposit(amount), { create: true }),
          rows(`INSERT INTO statement VALUES (${amount})`)
        )
      yield* sql.withTransaction(both(1))
      expect(yield* Effect.flip(sql.withTransaction(both(13)))).toMatchObject({ _tag: "SqlError" })
      expect(yield* Effect.flip(Storage.transaction(both(13)))).toMatchObject({ _tag: "SqlError" })
      expect([yield* statement, (yield* repository.get("a")).version]).toEqual([[1], 1])
    }).pipe(stored))

  test("a sibling's own savepoint does not undo an append, nor a refused append a sibling's statement", () =>
    Effect.gen(function* () {
      const [sql, begun] = [yield* SqlClient.SqlClient, yield* Latch.make()]
      const repository = yield* Repository.make(Account, { inline: [PaidIn] })
      yield* createStatement
      const doomed = sql.withTransaction(Effect.all([begun.open, Effect.sleep("50 millis"), Effect.fail("no")]))
      yield* sql.withTransaction(
        Effect.all(
          [Effect.ignore(doomed), begun.whenOpen(Effect.flatMap(accounts, ({ append }) => append("a", 0, cents(1))))],
          { concurrency: 2 }
        )
      )
      expect(yield* EventLog.head).toBe(1)

      const inserts = Effect.replicateEffect(
        Effect.andThen(rows("INSERT INTO statement VALUES (1)"), Effect.yieldNow),
        50
      )
      yield* sql.withTransaction(
        Effect.all([inserts, Effect.replicateEffect(Effect.flip(repository.append("a", 0, cents(1))), 10)], {
          concurrency: 2
        })
      )
      expect(yield* statement).toHaveLength(50)
    }).pipe(stored))

  test("a projection's own table is written exactly once, and stops at a statement that fails", () =>
    Effect.gen(function* () {
      yield* createStatement
      yield* (yield* accounts).save("a", 0, cents(1, 2, 13, 4))
      for (const run of [Projector.catchUp, Projector.catchUp, Projector.rebuild]) {
        expect(yield* Effect.flip(run(Statement))).toMatchObject({ _tag: "FollowerFailed", position: 3 })
        expect(yield* statement).toEqual([1, 2])
      }
    }).pipe(stored))

  test("the application's name transforms and integer mode change nothing", () =>
    Effect.gen(function* () {
      const receipt = yield* (yield* accounts).save("a", 0, cents(...Array(60).fill(1)), {
        metadata: { snake_case: "kept" }
      })
      yield* Projector.catchUp(PaidIn)
      expect(yield* (yield* accounts).get("a")).toEqual({ state: receipt.state, version: 60 })
      expect((yield* EventLog.read({ events: "all" })).envelopes[0]).toMatchObject({
        position: 1,
        metadata: { snake_case: "kept" }
      })
      expect(yield* View.get(PaidIn, "a")).toEqual(Option.some(60))
    }).pipe(
      Effect.provide(
        storageOn(client({ transformResultNames: Str.snakeToCamel, transformQueryNames: Str.toUpperCase }))
      ),
      Effect.provideService(SqlClient.SafeIntegers, true)
    ))

  test("a repository does not build on what a restore has taken away", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      for (const amount of [1, 1000]) yield* repository.execute("a", deposit(amount), { create: true })
      yield* rows("DELETE FROM eventfold_events WHERE version = 2")
      yield* (yield* accounts).execute("a", deposit(1))
      expect(yield* repository.execute("a", deposit(1))).toMatchObject({ version: 3, state: { balance: 3 } })
    }).pipe(stored))

  test("a broken snapshot table costs a log line, even inside a transaction", () =>
    Effect.gen(function* () {
      const [repository, lines] = [yield* accounts, Array<unknown>()]
      yield* repository.save("a", 0, cents(...Array(50).fill(1)))
      yield* rows("DROP TABLE eventfold_snapshots")
      const logged = Effect.provide(Logger.layer([Logger.make(({ message }) => lines.push(message))]))
      const body = Effect.andThen(repository.get("a"), repository.execute("a", deposit(1)))
      expect(yield* logged(Storage.transaction(body))).toMatchObject({
        state: { balance: 51 }
      })
      expect(String(lines)).toContain("eventfold_snapshots")
    }).pipe(stored))

  test("a database's error does not quote the row that caused it", () =>
    Effect.gen(function* () {
      yield* rows("ALTER TABLE eventfold_events ADD COLUMN extra integer DEFAULT 0 CHECK (extra > 0)")
      const error = yield* Effect.flip((yield* accounts).append("a", 0, cents(424242)))
      expect(error).toMatchObject({
        _tag: "StorageError",
        reason: "Failed",
        message: expect.stringMatching(/constraint/i)
      })
      expect(JSON.stringify(error) + error.stack + error.cause).not.toContain("424242")
    }).pipe(stored))

  test("the largest event, state and view value are stored, in an append larger than any packet", () =>
    Effect.gen(function* () {
      const Wrote = Event.make("wrote", { text: Schema.String })
      const fold = {
        events: [Wrote],
        schema: Schema.String,
        initial: "",
        evolve: { wrote: (_: string, { text }: typeof Wrote.Type) => text }
      }
      const Last = View.make({
        ...fold,
        name: "last",
        version: 1,
        key: ({ version }) => `${version}`,
        indexes: { size: (text) => text.length }
      })
      const repository = yield* Repository.make(
        Aggregate.make({ ...fold, name: "text", snapshot: { version: 1, every: 1 } })
      )
      // Each of these characters needs escaping somewhere. As JSON they are 8 bytes.
      const text = `"\\'€`.repeat(2 ** 20 - 2)
      const drafts = ["a", "b", "c"].map((id) => ({ id, event: Wrote.make({ text }) }))
      yield* Storage.transaction(repository.save("a", 0, drafts))
      yield* Projector.catchUp(Last)
      const stored = [(yield* repository.get("a")).state, Option.getOrThrow(yield* View.get(Last, "2"))]
      expect(stored.map((each) => each === text)).toEqual([true, true])
      expect([yield* View.count(Last), yield* rows("SELECT 1 FROM eventfold_snapshots")]).toEqual([3, [[1]]])
    }).pipe(Effect.provide(storageOn(client(), { maxEventBytes: 2 ** 23 }))))

  test("an append with more ids than a packet holds is stored whole, and known when sent again", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      const drafts = Array.from({ length: 17_000 }, (_, n) => ({ id: `${n}`.padStart(512, "'"), event: cents(1)[0]! }))
      for (const replayed of [false, true])
        expect(yield* Effect.map(repository.append("a", 0, drafts), (receipt) => receipt.replayed)).toBe(replayed)
      expect(yield* EventLog.head).toBe(17_000)
    }).pipe(stored))

  describe("tables", () => {
    const start = (options: SqlStorage.Options) => Effect.scoped(Layer.build(SqlStorage.layer(options)))
    const use = (options: SqlStorage.Options) =>
      Effect.provide(
        Effect.flatMap(accounts, ({ execute }) => execute("a", deposit(1), { create: true })),
        SqlStorage.layer(options)
      )

    test("are made by a separate step, if the layer may not", () =>
      Effect.gen(function* () {
        expect(yield* Effect.flip(start({ migrate: false }))).toMatchObject({
          reason: "Incompatible",
          message: expect.stringContaining("migrate")
        })
        yield* SqlStorage.migrate()
        expect(yield* use({ migrate: false })).toMatchObject({ version: 1 })
      }).pipe(bare))

    test("are made by the printed script too", () =>
      Effect.gen(function* () {
        const script = yield* SqlStorage.migrationScript({ tablePrefix: "es_" })
        expect(Exit.isFailure(yield* Effect.exit(rows("SELECT * FROM es_migrations")))).toBe(true)
        const sql = yield* SqlClient.SqlClient
        const statements = script.split(/;\n\n(?=[A-Z])/)
        yield* name === "MySQL" ? rows(script) : sql.withTransaction(Effect.forEach(statements.slice(1, -1), rows))
        expect(yield* use({ tablePrefix: "es_", migrate: false })).toMatchObject({ version: 1 })
        expect(yield* SqlStorage.migrationScript({ tablePrefix: "es_" })).not.toContain("es_events")
      }).pipe(bare))

    test("with another prefix are another storage, and a prefix is never SQL", () =>
      Effect.gen(function* () {
        for (const tablePrefix of ["one_", "x".repeat(40)])
          expect(yield* use({ tablePrefix })).toMatchObject({ version: 1 })
        expect(yield* Effect.flip(start({ tablePrefix: "a; DROP TABLE b" }))).toMatchObject({
          _tag: "InvalidSetting",
          setting: "tablePrefix"
        })
      }).pipe(bare))

    test("from a newer release are refused", () =>
      Effect.gen(function* () {
        yield* SqlStorage.migrate()
        yield* rows("INSERT INTO eventfold_migrations (migration_id, name) VALUES (99, 'future')")
        expect(yield* Effect.flip(start({}))).toMatchObject({
          reason: "Incompatible",
          message: expect.stringContaining("newer")
        })
      }).pipe(bare))
  })
})
