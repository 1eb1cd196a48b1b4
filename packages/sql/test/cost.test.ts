import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch, Layer, Tracer } from "effect"
import { SqlClient, Statement } from "effect/sql"
import { EventLog, EventStore, Projector, Repository, Storage, View } from "eventfold"
import { postgres, postgresScratch, postgresUrl, sqliteScratch } from "../../../test/support/databases.ts"
import { paidInOptions } from "../../core/test/account.ts"
import { Account, accounts, addDeadRows, deposit, Deposited, PaidIn, rows, skipMinute, storageOn } from "./bank.ts"

const one = [Deposited.make({ cents: 1 })]
const ids = (count: number) => Array.from({ length: count }, (_, index) => `a${index}`)

/** The statements that were sent, but for wake-ups and transaction control. */
const sent: Array<string> = []
const recording = Layer.succeed(Statement.CurrentTransformer, (statement) =>
  Effect.sync(() => (statement.compile()[0].includes("pg_notify") || sent.push(statement.compile()[0]), statement))
)
const statementsOf = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.suspend(() => ((sent.length = 0), Effect.map(effect, () => sent.length)))

describe.each([
  ["SQLite", sqliteScratch, true],
  ["PostgreSQL", postgresScratch, postgresUrl !== undefined]
] as const)("round trips on %s", (name, client, available) => {
  const test = it.live.skipIf(!available)
  const stored = (options = {}) => Effect.provide(Layer.provideMerge(storageOn(client(), options), recording))

  test("an append takes one, and so does a command on a recent stream", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      expect(yield* statementsOf(repository.append("a", 0, Array(40).fill(one[0])))).toBe(1)
      expect(yield* statementsOf(repository.execute("a", deposit(1)))).toBe(3)
      expect(yield* statementsOf(repository.execute("a", deposit(1)))).toBe(1)
      expect(yield* statementsOf(repository.execute("a", deposit(1), { idempotencyKey: "key" }))).toBe(2)
    }).pipe(stored()))

  test("an inline view adds a transaction without a savepoint, and reads and deletes nothing for a new stream", () =>
    Effect.gen(function* () {
      const indexed = View.make({ ...paidInOptions, indexes: { total: (total) => total } })
      const repository = yield* Repository.make(Account, { inline: [indexed] })
      const control: Array<string> = []
      const tracer = Tracer.make({
        span: (options) => {
          control.push(...(/^(BEGIN|SAVEPOINT|RELEASE|COMMIT)/.exec(options.name)?.slice(1) ?? []))
          return new Tracer.NativeSpan(options)
        }
      })
      const append = (version: number) => Effect.withTracer(repository.append("a", version, one), tracer)
      expect([yield* statementsOf(append(0)), yield* statementsOf(append(1))]).toEqual(
        name === "SQLite" ? [4, 6] : [5, 7]
      )
      expect(control.splice(0)).toEqual(["BEGIN", "COMMIT", "BEGIN", "COMMIT"])

      // In a caller's transaction, it has to wait for sibling fibers.
      yield* Storage.transaction(append(2))
      expect(control.filter((word) => word === "SAVEPOINT")).toHaveLength(2)
      const found = yield* View.list(indexed, { where: { total: { gte: 0 } } })
      expect(found.rows.map(({ value }) => value)).toEqual([3])
      expect(yield* View.count(indexed, { where: { total: { lt: 3 } } })).toBe(0)
    }).pipe(stored()))

  test("loads at once share a statement or two, and long or large streams are read apart", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      const store = yield* EventStore.EventStore
      const sizes = [...ids(29).keys(), 64, 65, 1001]
      for (const [n, size] of sizes.entries())
        yield* repository.append(`a${n}`, 0, Array(size).fill(one[0]), {
          metadata: { note: n === 7 ? "x".repeat(5000) : "" }
        })
      const read = (id: string) =>
        store.readStream({ tenant: "", aggregate: "account", id }, { after: 0, until: 2000 }, 1000)
      const together = Effect.forEach(ids(32), read, { concurrency: "unbounded" })
      expect(yield* statementsOf(together)).toBeLessThanOrEqual(2 + 4)
      expect(yield* together).toEqual(yield* Effect.forEach(ids(32), read))
    }).pipe(stored()))

  test("the memory of recent streams is bounded", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      for (const id of ids(100)) yield* repository.execute(id, deposit(1), { create: true })
      expect(yield* Effect.forEach(["a99", "a0"], (id) => statementsOf(repository.execute(id, deposit(1))))).toEqual([
        1, 3
      ])
    }).pipe(stored({ cacheBytes: 20_000 })))

  test("a view's batch takes the same few, however many events and rows it has", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      yield* Projector.catchUp(PaidIn)
      yield* Effect.forEach(ids(300), (id) => repository.append(id, 0, [...one, ...one]), { concurrency: 50 })
      expect(yield* statementsOf(Projector.catchUp(PaidIn))).toBe(name === "SQLite" ? 7 : 6)
      expect(yield* statementsOf(View.get(PaidIn, "a1"))).toBe(1)
      expect(yield* statementsOf(Projector.catchUp(PaidIn))).toBe(2)
    }).pipe(stored()))
})

/** For a pool of one connection, whose counters these are. */
const pagesRead = Effect.andThen(
  rows("SELECT pg_stat_force_next_flush()::text"),
  rows(
    `SELECT sum(heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read)::int FROM pg_statio_user_tables WHERE schemaname = current_schema()`
  )
).pipe(Effect.map((found) => Number(found[0]![0])))

describe.skipIf(postgresUrl === undefined)("on PostgreSQL", () => {
  it.live("an append's work does not grow with the length of its stream", () =>
    Effect.gen(function* () {
      const [repository, store] = [yield* accounts, yield* EventStore.EventStore]
      let { envelopes, stream, version } = yield* repository.append("long", 0, Array(20_000).fill(one[0]))
      let last = envelopes.at(-1)!.id
      // After five calls, a function changes to the plan that it keeps.
      for (const size of [1, 2])
        for (let call = 0; call < 8; call++) {
          const events = ids(size).map((id) => ({
            id: `${id}/${version}`,
            name: Deposited.name,
            schemaVersion: 1,
            payload: "{}",
            occurredAt: null
          }))
          const before = yield* pagesRead
          yield* store.append({
            stream,
            expectedVersion: version,
            follows: last,
            events,
            metadata: "{}",
            recordedAt: 0
          })
          expect((yield* pagesRead) - before).toBeLessThan(50)
          ;[version, last] = [version + size, events.at(-1)!.id]
        }
    }).pipe(Effect.provide(storageOn(postgresScratch({ maxConnections: 1 }))))
  )

  it.live("32 appends at once share two statements", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      const appends = Effect.forEach(ids(32), (id) => repository.append(id, 0, one), { concurrency: "unbounded" })
      expect(yield* statementsOf(appends)).toBeLessThanOrEqual(2)
    }).pipe(Effect.provide(Layer.provideMerge(storageOn(postgresScratch()), recording)))
  )

  // On a busy machine, the database gives up on a batch after 30 ms and has its appends sent singly. Hence the retries.
  it.live(
    "appends that are refused or have to wait cost their neighbours no statement",
    () =>
      Effect.gen(function* () {
        const [repository, begun] = [yield* accounts, yield* Latch.make()]
        const taken = [one[0]!, { event: one[0]!, id: "taken" }]
        yield* repository.append("first", 0, taken)
        yield* Effect.forkScoped(
          Storage.transaction(Effect.all([repository.append("open", 0, one), begun.open, Effect.never]))
        )
        yield* begun.await

        const neighbour = (id: string, n: number) => repository.append(id, 0, Array(1 + (n % 3)).fill(one[0]))
        const offenders = [
          repository.append("open", 0, one),
          repository.append("b", 0, taken),
          repository.append("c", 1, one)
        ]
        const appends = ids(100)
          .map(neighbour)
          .toSpliced(37, 0, ...offenders)
        sent.length = 0
        const fibers = yield* Effect.forEach(appends, (append) => Effect.forkScoped(append))
        const [waiting, ...refused] = fibers.splice(37, 3)
        yield* Fiber.joinAll(fibers)
        expect(sent.length).toBeLessThan(8)

        const errors = yield* Effect.forEach(refused, (fiber) => Effect.flip(Fiber.join(fiber)))
        expect(errors.map(({ _tag }) => _tag)).toEqual(["DuplicateEventId", "VersionConflict"])
        expect(waiting!.pollUnsafe()).toBeUndefined()
        const versions = yield* Effect.forEach(ids(100), (id) =>
          Effect.map(repository.get(id), ({ version }) => version)
        )
        expect(versions).toEqual(ids(100).map((_, n) => 1 + (n % 3)))
        expect(yield* EventLog.head).toBe(2 + 199)
      }).pipe(Effect.scoped, Effect.provide(Layer.provideMerge(storageOn(postgresScratch()), recording))),
    { retry: 5 }
  )

  // From an estimated cost of 100,000 on, PostgreSQL spends milliseconds on compiling a statement each time it runs.
  it.live("the estimated cost of a page does not grow with the log", () =>
    Effect.gen(function* () {
      const [sql, repository, store] = [yield* SqlClient.SqlClient, yield* accounts, yield* EventStore.EventStore]
      yield* Effect.forEach(ids(20_000), (id) => repository.append(id, 0, one), { concurrency: 200 })
      yield* store.head
      const statements: Array<Statement.Statement<unknown>> = []
      yield* Effect.provideService(
        store.readLog({ after: 100, until: 105 }, 5, {}),
        Statement.CurrentTransformer,
        (statement) => Effect.sync(() => (statements.push(statement), statement))
      )
      const [top] = yield* sql`EXPLAIN ${statements[0]}`.valuesUnprepared
      expect(Number(/\.\.([\d.]+)/.exec(String(top))![1])).toBeLessThan(150)
    }).pipe(Effect.provide(storageOn(postgresScratch())))
  )

  it.live.each(["never analysed", "analysed empty"])(
    "no poll but the first reads all dead rows of a queue that was %s",
    (state) =>
      Effect.gen(function* () {
        if (state === "analysed empty") yield* rows("VACUUM ANALYZE eventfold_pending")
        yield* addDeadRows(300_000)
        yield* EventLog.head
        for (let minute = 0; minute < 5; minute++) {
          yield* skipMinute
          const before = yield* pagesRead
          yield* EventLog.head
          expect((yield* pagesRead) - before).toBeLessThan(1100)
        }
      }).pipe(Effect.provide(storageOn(postgresScratch({ maxConnections: 1 }))))
  )

  it.live("work does not grow with tables that were analysed empty, or behind an old transaction", () =>
    Effect.gen(function* () {
      const [sql, repository, begun] = [yield* SqlClient.SqlClient, yield* accounts, yield* Latch.make()]
      const work = (id: string) =>
        Effect.all([
          repository.execute(id, deposit(1), { create: true, idempotencyKey: "a" }),
          repository.execute(id, deposit(1), { idempotencyKey: "b" }),
          Projector.catchUp(PaidIn),
          View.get(PaidIn, id),
          EventLog.head
        ])
      const tables = ["events", "pending", "log", "snapshots", "view_rows"].map((table) => `eventfold_${table}`)
      yield* rows(`VACUUM ANALYZE ${tables}`)
      for (const id of ids(8)) yield* work(`early-${id}`)

      const [{ id: schema }] = (yield* sql<{ id: string }>`SELECT current_schema() AS id`) as [{ id: string }]
      const old = Storage.transaction(
        Effect.all([Effect.flatMap(accounts, ({ append }) => append("old", 0, one)), begun.open, Effect.never])
      )
      yield* Effect.forkScoped(
        Effect.provide(old, storageOn(postgres(postgresUrl!, { startupParameters: { search_path: schema } })))
      )
      yield* begun.await
      yield* Effect.forEach(ids(20_000), (id) => repository.append(id, 0, one), { concurrency: 200 })
      yield* Projector.catchUp(PaidIn)

      const before = yield* pagesRead
      yield* work("late")
      expect((yield* pagesRead) - before).toBeLessThan(200)
    }).pipe(Effect.scoped, Effect.provide(storageOn(postgresScratch({ maxConnections: 1 }))))
  )
})
