import { describe, expect, it } from "@effect/vitest"
import { DateTime, Effect, Fiber, Latch, Layer, Logger, Option, Stream } from "effect"
import { SqlClient } from "effect/sql"
import { EventLog, Health, Projection, Projector, Repository, Storage, View } from "eventfold"
import { execFileSync, spawnSync } from "node:child_process"
import { postgres, postgresScratch, postgresUrl, query, scratchDatabase } from "../../../test/support/databases.ts"
import { eventually } from "../../../test/support/processes.ts"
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
import { paidInOptions } from "../../core/test/account.ts"
import { lossyProxy } from "./proxy.ts"

const pay = (id: string, cents: number) =>
  Effect.flatMap(accounts, ({ execute }) => execute(id, deposit(cents), { create: true }))
const quiet = Effect.provide(Logger.layer([]))
const neverPoll = { pollInterval: "1 hour", waitTimeout: "30 seconds" } as const
const terminateOthers = (url: string) =>
  query(
    url,
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
  )

describe.skipIf(postgresUrl === undefined)("on PostgreSQL", () => {
  it.live("an append whose reply is lost is stored once, and succeeds", () =>
    Effect.gen(function* () {
      const proxy = yield* lossyProxy(yield* scratchDatabase())
      yield* Effect.gen(function* () {
        const [plain, inline] = [yield* accounts, yield* Repository.make(Account, { inline: [PaidIn] })]
        proxy.loseReplyTo("111")
        expect(yield* plain.execute("a", deposit(111), { create: true })).toMatchObject({ version: 1, replayed: false })
        proxy.loseReplyTo("222", "COMMIT")
        expect(yield* inline.execute("a", deposit(222))).toMatchObject({ version: 2, replayed: false })
        expect([proxy.lost(), yield* EventLog.head, yield* View.get(PaidIn, "a")]).toEqual([2, 2, Option.some(333)])
      }).pipe(Effect.provide(storageOn(postgres(proxy.url, { prepare: false }))))
    })
  )

  it.live("the caller's transaction is not run again when the reply to its commit is lost", () =>
    Effect.gen(function* () {
      const proxy = yield* lossyProxy(yield* scratchDatabase())
      yield* Effect.gen(function* () {
        proxy.loseReplyTo("111", "COMMIT")
        expect(yield* Effect.flip(Storage.transaction(pay("a", 111)))).toMatchObject({
          _tag: "StorageError",
          reason: "Unavailable"
        })
        expect(yield* EventLog.head).toBe(1)
      }).pipe(Effect.provide(storageOn(postgres(proxy.url, { prepare: false }))))
    })
  )

  it.live("another process's commit wakes a worker, also after its connections were terminated", () =>
    Effect.gen(function* () {
      const url = yield* scratchDatabase()
      const elsewhere = <A, E>(effect: Effect.Effect<A, E, Storage.Services>) =>
        Effect.provide(effect, storageOn(postgres(url), neverPoll))
      const worker = yield* Layer.build(
        Layer.provideMerge(Projector.layer([PaidIn]), storageOn(postgres(url), neverPoll))
      )
      for (const total of [1, 2, 3]) {
        yield* eventually(Effect.provide(Projector.status, worker), [{ status: "live" }])
        if (total > 1) yield* terminateOthers(url)
        // The writer is gone as soon as it has appended.
        const receipt = yield* elsewhere(pay("a", 1))
        expect(yield* elsewhere(Effect.andThen(Projector.waitFor(PaidIn, receipt), View.get(PaidIn, "a")))).toEqual(
          Option.some(total)
        )
      }
    }).pipe(quiet)
  )

  it.live("a batch whose connection is terminated is rolled back, and handled again", () =>
    Effect.gen(function* () {
      const url = yield* scratchDatabase()
      let cuts = 0
      const Cut = Projection.make({
        ...Statement,
        events: [Deposited],
        handle: (envelope) =>
          Effect.andThen(Statement.handler.handle!(envelope), () =>
            envelope.event.cents === 2 && cuts++ === 0 ? terminateOthers(url) : Effect.void
          )
      })
      yield* Effect.gen(function* () {
        yield* createStatement
        const receipt = yield* (yield* accounts).save(
          "a",
          0,
          [1, 2, 3].map((cents) => Deposited.make({ cents }))
        )
        yield* Effect.provide(Projector.waitFor(Cut, receipt), Projector.layer([Cut]))
        expect([yield* statement, cuts]).toEqual([[1, 2, 3], 2])
      }).pipe(Effect.provide(storageOn(postgres(url), { waitTimeout: "30 seconds" })))
    }).pipe(quiet)
  )

  it.live.each([1, 3])("a pool of %i serves more followers than that", (maxConnections) =>
    Effect.gen(function* () {
      const views = [1, 2, 3, 4, 5].map((n) => View.make({ ...paidInOptions, name: `paid-in-${n}` }))
      yield* Layer.build(Projector.layer(views))
      const receipt = yield* pay("a", 1)
      for (const view of views) yield* Projector.waitFor(view, receipt)
      expect((yield* Health.check()).followers).toMatchObject(Array(5).fill({ lag: 0 }))
    }).pipe(Effect.provide(storageOn(postgresScratch({ maxConnections }), neverPoll)))
  )

  it.live("a batch that fails only at its commit stops at its event, with the database's reason", () =>
    Effect.gen(function* () {
      yield* rows("CREATE TABLE statement (cents integer UNIQUE DEFERRABLE INITIALLY DEFERRED)")
      for (const cents of [1, 2, 3, 2, 5]) yield* pay("a", cents)
      expect(yield* Effect.flip(Projector.catchUp(Statement))).toMatchObject({
        position: 4,
        message: expect.stringContaining("duplicate key")
      })
      yield* rows("DROP TABLE statement")
      expect((yield* Effect.flip(Projector.catchUp(Statement))).message).toContain(`"statement" does not exist`)
    }).pipe(Effect.provide(storageOn(postgresScratch())))
  )

  it.live("a backlog larger than one round of numbering keeps each stream's order, around a late commit", () =>
    Effect.gen(function* () {
      const [repository, commit] = [yield* accounts, yield* Latch.make()]
      const append = (id: string, version: number) => repository.append(id, version, [Deposited.make({ cents: 1 })])
      const appended = yield* Latch.make()
      const late = yield* Effect.forkChild(
        Storage.transaction(Effect.all([append("late", 0), appended.open, commit.await]))
      )
      yield* appended.await
      yield* Effect.forEach(Array(10_100).keys(), (n) => append(`a${n}`, 0), { concurrency: 200 })
      expect(yield* EventLog.head).toBe(10_100)

      yield* Effect.all([commit.open, Fiber.join(late), append("late", 1)])
      const { envelopes } = yield* EventLog.read({ events: "all", after: 10_100 })
      expect(envelopes).toMatchObject([1, 2].map((version) => ({ stream: { id: "late" }, version })))
    }).pipe(Effect.provide(storageOn(postgresScratch())))
  )

  it.live("a handler that is slower than the lease is not taken for dead", () =>
    Effect.gen(function* () {
      yield* pay("a", 1)
      const Slow = Projection.make({ ...Statement, events: [Deposited], handle: () => Effect.sleep("1500 millis") })
      expect(yield* Projector.catchUp(Slow)).toEqual({ position: 1, head: 1 })
    }).pipe(Effect.provide(storageOn(postgresScratch(), { leaseDuration: "900 millis" })))
  )

  it.live("in a caller's REPEATABLE READ transaction a hidden rival is a conflict, and the transaction goes on", () =>
    Effect.gen(function* () {
      const [sql, { detach }] = [yield* SqlClient.SqlClient, yield* Storage.Storage]
      yield* pay("a", 1)
      const body = Effect.gen(function* () {
        yield* rows("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield* pay("b", 1)
        yield* detach(pay("a", 10))
        expect(yield* (yield* accounts).get("a")).toMatchObject({ version: 1 })
        expect(yield* Effect.flip(pay("a", 100))).toMatchObject({ _tag: "VersionConflict", expected: 1, actual: 2 })
      })
      yield* sql.withTransaction(body)
      expect(yield* EventLog.head).toBe(3)
    }).pipe(Effect.provide(storageOn(postgresScratch())))
  )

  it.live("a deadlock fails all of a caller's own transaction, even one that catches it", () =>
    Effect.gen(function* () {
      const [sql, first, second] = [yield* SqlClient.SqlClient, yield* Latch.make(), yield* Latch.make()]
      const transfer = (from: string, to: string, mine: Latch.Latch, theirs: Latch.Latch) =>
        Effect.isSuccess(
          sql.withTransaction(Effect.all([pay(from, -1), mine.open, theirs.await, Effect.ignore(pay(to, 1))]))
        )
      const committed = yield* Effect.all([transfer("a", "b", first, second), transfer("b", "a", second, first)], {
        concurrency: 2
      })
      expect([committed.toSorted(), yield* EventLog.head]).toEqual([[false, true], 2])
    }).pipe(Effect.provide(storageOn(postgresScratch())))
  )

  it.live("a server whose default is SERIALIZABLE loses and doubles nothing", () =>
    Effect.gen(function* () {
      const reader = Stream.runCollect(Stream.take(EventLog.subscribe({ events: "all" }), 80))
      const readers = yield* Effect.forkChild(Effect.all([reader, reader, reader], { concurrency: 3 }))
      yield* Effect.forEach([1, 2, 3, 4], (n) => Effect.replicateEffect(pay(`a${n}`, 1), 20), { concurrency: 4 })
      const [first, ...others] = yield* Fiber.join(readers)
      expect(others).toEqual([first, first])
      expect(first.map(({ position }) => position)).toEqual(Array.from({ length: 80 }, (_, index) => index + 1))
    }).pipe(
      Effect.provide(
        storageOn(postgresScratch({ startupParameters: { default_transaction_isolation: "serializable" } }))
      )
    )
  )

  it.live("the recorded time is the true instant, whatever the time zones", () =>
    Effect.gen(function* () {
      const zone = process.env["TZ"]
      yield* Effect.addFinalizer(() =>
        Effect.sync(() => (zone === undefined ? delete process.env["TZ"] : (process.env["TZ"] = zone)))
      )
      process.env["TZ"] = "America/St_Johns"
      const before = Date.now()
      yield* pay("a", 1)
      const { recordedAt } = (yield* EventLog.read({ events: "all" })).envelopes[0]!
      expect(DateTime.toEpochMillis(recordedAt)).toSatisfy((time: number) => time >= before && time <= Date.now())
    }).pipe(Effect.provide(storageOn(postgresScratch({ startupParameters: { TimeZone: "Asia/Kathmandu" } }))))
  )

  const canDump =
    spawnSync("pg_dump", ["--version"]).status === 0 || process.env["EVENTFOLD_TEST_REQUIRE_SERVERS"] !== undefined
  it.live.skipIf(!canDump)("after a dump and a restore, followers resume where they were", () =>
    Effect.gen(function* () {
      const [from, to] = [yield* scratchDatabase(), yield* scratchDatabase()]
      const before = Effect.all([
        createStatement,
        pay("a", 1),
        Projector.catchUp(Statement),
        pay("a", 2),
        EventLog.head,
        pay("b", 3)
      ])
      yield* Effect.provide(before, storageOn(postgres(from)))
      execFileSync("psql", ["--quiet", "--set=ON_ERROR_STOP=1", to], { input: execFileSync("pg_dump", [from]) })

      const after = Effect.all([pay("a", 4), Projector.catchUp(Statement), statement])
      expect(yield* Effect.provide(after, storageOn(postgres(to)))).toMatchObject([
        { version: 3 },
        { position: 4 },
        [1, 2, 3, 4]
      ])
    })
  )
})
