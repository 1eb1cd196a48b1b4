import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch, Layer, Result, Tracer } from "effect"
import { SqlClient, Statement } from "effect/sql"
import {
  Boundary,
  EventLog,
  EventStore,
  Projector,
  Repository,
  SnapshotStore,
  Storage,
  View,
  ViewStore
} from "eventfold"
import { postgres, postgresScratch, postgresUrl, sqliteScratch } from "../../../test/support/databases.ts"
import { paidInOptions } from "../../core/test/account.ts"
import { Account, accounts, addDeadRows, deposit, Deposited, PaidIn, rows, skipMinute, storageOn } from "./bank.ts"
import * as Raw from "./rawCommits.ts"

const one = [Deposited.make({ cents: 1 })]
const ids = (count: number) => Array.from({ length: count }, (_, index) => `a${index}`)

/** The statements that were sent, but for wake-ups and transaction control. */
const sent: Array<string> = []
const recording = Layer.succeed(Statement.CurrentTransformer, (statement) =>
  Effect.sync(() => (statement.compile()[0].includes("FROM pg_notify") || sent.push(statement.compile()[0]), statement))
)
const statementsOf = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.suspend(() => ((sent.length = 0), Effect.map(effect, () => sent.length)))

/** The same, with the statements that begin and end transactions and savepoints. */
const roundTripsOf = <A, E, R>(effect: Effect.Effect<A, E, R>) => {
  let controls = 0
  const tracer = Tracer.make({
    span: (options) => {
      if (/^(BEGIN|SAVEPOINT|RELEASE|COMMIT|ROLLBACK)/.test(options.name)) controls++
      return new Tracer.NativeSpan(options)
    }
  })
  return Effect.map(statementsOf(Effect.withTracer(effect, tracer)), (statements) => statements + controls)
}

const together = { concurrency: "unbounded" } as const
const Indexed = View.make({ ...paidInOptions, indexes: { total: (total) => total } })

describe.each([
  ["SQLite", sqliteScratch, true],
  ["PostgreSQL", postgresScratch, postgresUrl !== undefined]
] as const)("round trips on %s", (name, client, available) => {
  const test = it.live.skipIf(!available)
  const stored = (options = {}) => Effect.provide(Layer.provideMerge(storageOn(client(), options), recording))

  test("an append takes one, and so does a command on a recent stream", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      yield* repository.append("first", 0, one)
      expect(yield* roundTripsOf(repository.append("a", 0, Array(40).fill(one[0])))).toBe(1)
      expect(yield* roundTripsOf(repository.execute("a", deposit(1)))).toBe(3)
      expect(yield* roundTripsOf(repository.execute("a", deposit(1)))).toBe(1)
    }).pipe(stored()))

  test("a save takes one, on a new stream and on a recent one", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      yield* repository.save("first", 0, one)
      expect(yield* Effect.forEach([0, 1, 2], (version) => roundTripsOf(repository.save("a", version, one)))).toEqual([
        1, 1, 1
      ])
    }).pipe(stored()))

  test("an idempotency key adds one", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      yield* repository.save("a", 0, one)
      expect(yield* roundTripsOf(repository.execute("a", deposit(1), { idempotencyKey: "key" }))).toBe(2)
    }).pipe(stored()))

  test("a refusal takes one, which checks that the cached state is current", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      yield* repository.save("a", 0, one)
      expect(yield* roundTripsOf(Effect.flip(repository.execute("a", () => Result.fail("no"))))).toBe(1)
    }).pipe(stored()))

  test("a conflict takes one more, which explains it", () =>
    Effect.gen(function* () {
      yield* Raw.commit({ appends: [Raw.append("a", 0, "a1")] })
      const stale = {
        appends: [Raw.append("b", 0, "b1"), Raw.append("a", 0, "a2")],
        epochs: [yield* Raw.epochOf("account")]
      }
      expect(yield* roundTripsOf(Effect.flip(Raw.commit(stale)))).toBe(2)
    }).pipe(stored()))

  test("an indexed inline view adds none on a server", () =>
    Effect.gen(function* () {
      const repository = yield* Repository.make(Account, { inline: [Indexed] })
      yield* repository.save("first", 0, one)
      const trips = [
        yield* roundTripsOf(repository.save("a", 0, one)),
        yield* roundTripsOf(repository.execute("a", deposit(1)))
      ]
      // SQLite runs in this process, and takes a statement for each table.
      expect(trips).toEqual(name === "SQLite" ? [3, 4] : [1, 1])
      const found = yield* View.list(Indexed, { where: { total: { gte: 2 } } })
      expect(found.rows.map(({ value }) => value)).toEqual([2])
      expect(yield* View.count(Indexed, { where: { total: { lt: 2 } } })).toBe(1)
    }).pipe(stored()))

  // A longer run of commands also looks for rivals now and then.
  test("30 commands at once on one stream take two", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      yield* repository.save("a", 0, one)
      const commands = Effect.replicateEffect(repository.execute("a", deposit(1)), 30, together)
      expect(yield* roundTripsOf(commands)).toBeLessThanOrEqual(2)
      expect(yield* repository.get("a")).toMatchObject({ version: 31 })
    }).pipe(stored()))

  test("a transaction takes one for each command, and one to begin and to commit", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      for (const id of ["a", "b"]) yield* repository.save(id, 0, one)
      const transfer = Effect.all([repository.execute("a", deposit(1)), repository.execute("b", deposit(1))])
      expect(yield* roundTripsOf(Storage.transaction(transfer))).toBe(4)
    }).pipe(stored()))

  test("a decision across two recent streams takes one", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      for (const id of ["a", "b"]) yield* repository.save(id, 0, one)
      const parts = { from: repository.at("a"), to: repository.at("b") }
      expect(yield* roundTripsOf(Boundary.execute(parts, () => Result.succeed({ from: one, to: one })))).toBe(1)
      expect(yield* roundTripsOf(Boundary.execute(parts, () => Result.succeed({ to: one })))).toBe(1)
    }).pipe(stored()))

  test("32 lookups at once share a statement or two, and each gets its own answer", () =>
    Effect.gen(function* () {
      const [events, snapshots] = [yield* EventStore.EventStore, yield* SnapshotStore.SnapshotStore]
      const views = yield* ViewStore.ViewStore
      const isStored = (n: number) => n % 3 > 0
      const streamOf = (id: string) => Raw.streamAt(id, 0).stream
      for (const [n, id] of ids(32).entries()) {
        if (!isStored(n)) continue
        const append = { ...Raw.append(id, 0, id), command: { key: "key", fingerprint: `${n}` } }
        yield* Raw.commit({ appends: [append], rows: [Raw.row(id, 0, n)] })
        yield* snapshots.save(streamOf(id), { version: 1, shape: "shape", seal: "", state: `${n}` }, 1)
      }
      const lookups: Array<(id: string) => Effect.Effect<string | null | undefined, unknown>> = [
        (id) => Effect.map(events.findCommand(streamOf(id), "key"), (found) => found?.fingerprint),
        (id) => Effect.map(snapshots.latest(streamOf(id), "shape", 9), (found) => found?.state),
        (key) => Effect.map(views.get({ generation: Raw.generation }, [{ tenant: "", key }]), ([found]) => found?.value)
      ]
      for (const lookUp of lookups) {
        const all = Effect.forEach(ids(32), lookUp, together)
        expect(yield* statementsOf(all)).toBeLessThanOrEqual(2)
        expect(yield* all).toEqual(ids(32).map((_, n) => (isStored(n) ? `${n}` : undefined)))
      }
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
      const atOnce = Effect.forEach(ids(32), read, together)
      expect(yield* statementsOf(atOnce)).toBeLessThanOrEqual(2 + 4)
      expect(yield* atOnce).toEqual(yield* Effect.forEach(ids(32), read))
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
      expect(yield* statementsOf(Projector.catchUp(PaidIn))).toBe(name === "SQLite" ? 7 : 4)
      yield* View.get(PaidIn, "a0")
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
  it.live("the work of an append, and of the search for its key, does not grow with the length of its stream", () =>
    Effect.gen(function* () {
      const [repository, store] = [yield* accounts, yield* EventStore.EventStore]
      const epochs = [yield* Raw.epochOf("account")]
      yield* rows("VACUUM ANALYZE eventfold_events")
      yield* store.findCommand(Raw.streamAt("long", 0).stream, "key")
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
          yield* store.findCommand(stream, "key")
          const append = { stream, expectedVersion: version, follows: last, events, metadata: "{}", recordedAt: 0 }
          yield* Raw.commit({ appends: [append], epochs })
          expect((yield* pagesRead) - before).toBeLessThan(50)
          ;[version, last] = [version + size, events.at(-1)!.id]
        }
    }).pipe(Effect.provide(storageOn(postgresScratch({ maxConnections: 1 }))))
  )

  it.live("32 appends at once share two statements, with their inline rows", () =>
    Effect.gen(function* () {
      const repository = yield* Repository.make(Account, { inline: [Indexed] })
      yield* repository.append("first", 0, one)
      const appends = Effect.forEach(ids(32), (id) => repository.append(id, 0, one), together)
      expect(yield* statementsOf(appends)).toBeLessThanOrEqual(2)
    }).pipe(Effect.provide(Layer.provideMerge(storageOn(postgresScratch()), recording)))
  )

  it.live("appends that are refused or have to wait cost their neighbours no statement", () =>
    Effect.gen(function* () {
      const [sql, repository, begun] = [yield* SqlClient.SqlClient, yield* accounts, yield* Latch.make()]
      // After 30 ms the database gives up on a batch and has its appends sent singly. A busy machine takes that long.
      const [definition] = (yield* sql`SELECT pg_get_functiondef('eventfold_commit'::regproc)`.values).flat()
      expect(definition).toContain("'30 ms'")
      yield* sql.unsafe(String(definition).replace("'30 ms'", "'1 minute'")).unprepared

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
      const versions = yield* Effect.forEach(ids(100), (id) => Effect.map(repository.get(id), ({ version }) => version))
      expect(versions).toEqual(ids(100).map((_, n) => 1 + (n % 3)))
      expect(yield* EventLog.head).toBe(2 + 199)
    }).pipe(Effect.scoped, Effect.provide(Layer.provideMerge(storageOn(postgresScratch()), recording)))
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

  it.live("the work of an inline view does not grow with tables that were analysed empty", () =>
    Effect.gen(function* () {
      const repository = yield* Repository.make(Account, { inline: [Indexed] })
      const work = (id: string) =>
        Effect.all([repository.save(id, 0, one), repository.execute(id, deposit(1)), View.get(Indexed, id)])
      yield* rows("VACUUM ANALYZE eventfold_view_rows, eventfold_view_entries")
      for (const id of ids(8)) yield* work(`early-${id}`)
      yield* Effect.forEach(ids(20_000), (id) => repository.append(id, 0, one), { concurrency: 200 })

      const before = yield* pagesRead
      yield* work("late")
      expect((yield* pagesRead) - before).toBeLessThan(120)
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
