import { describe, expect, it } from "@effect/vitest"
import { DateTime, Duration, Effect, Fiber, Latch, Layer, Logger, Option, Stream } from "effect"
import { SqlClient } from "effect/sql"
import { EventLog, EventStore, Health, Lock, Projection, Projector, Repository, Storage, View } from "eventfold"
import { execFileSync, spawnSync } from "node:child_process"
import {
  mysql,
  mysqlAfter,
  mysqlArguments,
  mysqlScratch,
  postgres,
  postgresScratch,
  servers,
  terminateOthers
} from "../../../test/support/databases.ts"
import { eventually } from "../../../test/support/processes.ts"
import {
  Account,
  accounts,
  createStatement,
  deposit,
  Deposited,
  PaidIn,
  pay,
  rows,
  Statement,
  statement,
  storageOn
} from "./bank.ts"
import { paidInOptions } from "../../core/test/account.ts"
import { lossyProxy } from "./proxy.ts"
import * as Raw from "./rawCommits.ts"

const quiet = Effect.provide(Logger.layer([]))
const neverPoll = { pollInterval: "1 hour", waitTimeout: "30 seconds" } as const

const particulars = {
  PostgreSQL: {
    connect: (url: string) => postgres(url),
    /** A client whose statements can be read on the wire. */
    legible: (url: string) => postgres(url, { prepare: false }),
    pool: (maxConnections?: number) => postgresScratch({ maxConnections }),
    serializable: postgresScratch({ startupParameters: { default_transaction_isolation: "serializable" } }),
    inKathmandu: postgresScratch({ startupParameters: { TimeZone: "Asia/Kathmandu" } }),
    repeatableRead: "BEGIN ISOLATION LEVEL REPEATABLE READ",
    betweenProcesses: neverPoll,
    dumper: "pg_dump",
    copy: (from: string, to: string) =>
      execFileSync("psql", ["--quiet", "--set=ON_ERROR_STOP=1", to], { input: execFileSync("pg_dump", [from]) })
  },
  MySQL: {
    connect: (url: string) => mysql(url),
    legible: (url: string) => mysql(url),
    pool: (maxConnections?: number) => mysqlScratch({ maxConnections }),
    serializable: mysqlAfter("SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE"),
    inKathmandu: mysqlAfter("SET time_zone = '+05:45'"),
    repeatableRead: "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    // It carries no wake-ups.
    betweenProcesses: { ...neverPoll, pollInterval: "50 millis" },
    dumper: "mariadb-dump",
    copy: (from: string, to: string) =>
      execFileSync("mariadb", mysqlArguments(to), { input: execFileSync("mariadb-dump", mysqlArguments(from)) })
  }
} as const

describe.each(servers)("on $name", ({ available, name, scratch }) => {
  const test = it.live.skipIf(!available)
  const { betweenProcesses, connect, copy, dumper, inKathmandu, legible, pool, repeatableRead, serializable } =
    particulars[name]

  test("an append whose reply is lost is stored once, and succeeds", () =>
    Effect.gen(function* () {
      const proxy = yield* lossyProxy(yield* scratch)
      yield* Effect.gen(function* () {
        const [plain, inline] = [yield* accounts, yield* Repository.make(Account, { inline: [PaidIn] })]
        proxy.loseReplyTo("111")
        expect(yield* plain.execute("a", deposit(111), { create: true })).toMatchObject({ version: 1, replayed: false })
        proxy.loseReplyTo("222")
        expect(yield* inline.execute("a", deposit(222))).toMatchObject({ version: 2, replayed: false })
        expect([proxy.lost(), yield* EventLog.head, yield* View.get(PaidIn, "a")]).toEqual([2, 2, Option.some(333)])
      }).pipe(Effect.provide(storageOn(legible(proxy.url))))
    }))

  test("a commit whose reply is lost counts as committed, although its rows have changed by its own hand", () =>
    Effect.gen(function* () {
      const proxy = yield* lossyProxy(yield* scratch)
      yield* Effect.gen(function* () {
        const withEvent = { appends: [Raw.append("a", 0, "a1")], rows: [Raw.row("a", 0, 111_111)] }
        proxy.loseReplyTo("111111")
        expect([yield* Raw.commit(withEvent, false), yield* Raw.commit(withEvent)]).toEqual(["committed", "repeated"])
        const rowAlone = { rows: [Raw.row("b", 0, 222_222)] }
        proxy.loseReplyTo("222222")
        expect([yield* Raw.commit(rowAlone, false), yield* Raw.commit(rowAlone)]).toEqual(["committed", "row changed"])
        expect([proxy.lost(), yield* EventLog.head]).toEqual([2, 1])
      }).pipe(Effect.provide(storageOn(legible(proxy.url))))
    }))

  test("a commit that may not wait does so all the same once a reply has been lost", () =>
    Effect.gen(function* () {
      const proxy = yield* lossyProxy(yield* scratch)
      yield* Effect.gen(function* () {
        const [held, release] = [yield* Latch.make(), yield* Latch.make()]
        const hold = Effect.all([Raw.commit({ streamsRead: [Raw.streamAt("a", 0)] }), held.open, release.await])
        yield* Effect.forkScoped(Storage.transaction(hold))
        yield* held.await
        const impatient = Raw.commit({ appends: [Raw.append("a", 0, "in-doubt")] }, false)
        expect(yield* impatient).toBe("blocked")

        proxy.loseReplyTo("in-doubt")
        const inDoubt = yield* Effect.forkScoped(impatient)
        yield* Effect.sleep("200 millis")
        expect([proxy.lost(), inDoubt.pollUnsafe()]).toEqual([1, undefined])
        yield* release.open
        expect(yield* Fiber.join(inDoubt)).toBe("committed")
      }).pipe(Effect.scoped, Effect.provide(storageOn(legible(proxy.url))))
    }))

  test("the caller's transaction is not run again when the reply to its commit is lost", () =>
    Effect.gen(function* () {
      const proxy = yield* lossyProxy(yield* scratch)
      yield* Effect.gen(function* () {
        proxy.loseReplyTo("111", "COMMIT")
        expect(yield* Effect.flip(Storage.transaction(pay("a", 111)))).toMatchObject({
          _tag: "StorageError",
          reason: "Unavailable"
        })
        expect(yield* EventLog.head).toBe(1)
      }).pipe(Effect.provide(storageOn(legible(proxy.url))))
    }))

  test("another process's commit reaches a worker, also after its connections were terminated", () =>
    Effect.gen(function* () {
      const url = yield* scratch
      const elsewhere = <A, E>(effect: Effect.Effect<A, E, Storage.Services>) =>
        Effect.provide(effect, storageOn(connect(url), betweenProcesses))
      const worker = yield* Layer.build(
        Layer.provideMerge(Projector.layer([PaidIn]), storageOn(connect(url), betweenProcesses))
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
    }).pipe(quiet))

  test("a batch whose connection is terminated is rolled back, and handled again", () =>
    Effect.gen(function* () {
      const url = yield* scratch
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
      }).pipe(Effect.provide(storageOn(connect(url), { waitTimeout: "30 seconds" })))
    }).pipe(quiet))

  for (const maxConnections of [1, 3])
    test(`a pool of ${maxConnections} serves more followers than that`, () =>
      Effect.gen(function* () {
        const views = [1, 2, 3, 4, 5].map((n) => View.make({ ...paidInOptions, name: `paid-in-${n}` }))
        yield* Layer.build(Projector.layer(views))
        const receipt = yield* pay("a", 1)
        for (const view of views) yield* Projector.waitFor(view, receipt)
        expect((yield* Health.check()).followers).toMatchObject(Array(5).fill({ lag: 0 }))
      }).pipe(Effect.provide(storageOn(pool(maxConnections), neverPoll))))

  test("a backlog larger than one round of numbering keeps each stream's order, around a late commit", () =>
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
    }).pipe(Effect.provide(storageOn(pool()))))

  test("a handler that is slower than the lease is not taken for dead", () =>
    Effect.gen(function* () {
      yield* createStatement
      yield* pay("a", 1)
      const Slow = Projection.make({ ...Statement, events: [Deposited], handle: () => Effect.sleep("1500 millis") })
      expect(yield* Projector.catchUp(Slow)).toEqual({ position: 1, head: 1 })
    }).pipe(Effect.provide(storageOn(pool(), { leaseDuration: "900 millis" }))))

  test("in a caller's REPEATABLE READ transaction a hidden rival is a conflict, and the transaction goes on", () =>
    Effect.gen(function* () {
      const [sql, { detach }] = [yield* SqlClient.SqlClient, yield* Storage.Storage]
      yield* pay("a", 1)
      const body = Effect.gen(function* () {
        yield* pay("b", 1)
        yield* detach(pay("a", 10))
        expect(yield* (yield* accounts).get("a")).toMatchObject({ version: 1 })
        expect(yield* Effect.flip(pay("a", 100))).toMatchObject({ _tag: "VersionConflict", expected: 1, actual: 2 })
      })
      yield* Effect.provideService(sql.withTransaction(body), SqlClient.BeginTransaction, repeatableRead)
      expect(yield* EventLog.head).toBe(3)
    }).pipe(Effect.provide(storageOn(pool()))))

  test("in a caller's REPEATABLE READ transaction, an epoch that only the snapshot still has does not hold", () =>
    Effect.gen(function* () {
      const [sql, store] = [yield* SqlClient.SqlClient, yield* EventStore.EventStore]
      const { detach } = yield* Storage.Storage
      const body = Effect.gen(function* () {
        const epochs = [yield* Raw.epochOf("account")]
        yield* detach(Storage.transaction(store.raiseEpochs(["account"], Duration.seconds(30))))
        return yield* Raw.commit({ appends: [Raw.append("a", 0, "a1")], epochs })
      })
      const outcome = yield* sql.withTransaction(body).pipe(
        Effect.provideService(SqlClient.BeginTransaction, repeatableRead),
        Effect.catchTag("StorageError", ({ reason }) => Effect.succeed(reason))
      )
      expect(["Deadlock", "epoch changed"]).toContain(outcome)
      expect(yield* EventLog.head).toBe(0)
    }).pipe(Effect.provide(storageOn(pool()))))

  test("a deadlock fails all of a caller's own transaction, even one that catches it", () =>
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
    }).pipe(Effect.provide(storageOn(pool()))))

  test("a server whose default is SERIALIZABLE loses and doubles nothing", () =>
    Effect.gen(function* () {
      const reader = Stream.runCollect(Stream.take(EventLog.subscribe({ events: "all" }), 80))
      const readers = yield* Effect.forkChild(Effect.all([reader, reader, reader], { concurrency: 3 }))
      yield* Effect.forEach([1, 2, 3, 4], (n) => Effect.replicateEffect(pay(`a${n}`, 1), 20), { concurrency: 4 })
      const [first, ...others] = yield* Fiber.join(readers)
      expect(others).toEqual([first, first])
      expect(first.map(({ position }) => position)).toEqual(Array.from({ length: 80 }, (_, index) => index + 1))
    }).pipe(Effect.provide(storageOn(serializable))))

  test("the recorded time is the true instant, whatever the time zones", () =>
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
      yield* (yield* Lock.Lock).acquire("lease", "me", Duration.zero)
      const [[expiry]] = (yield* rows("SELECT held_until FROM eventfold_leases")) as [[bigint | number]]
      expect(Math.abs(Number(expiry) - Date.now())).toBeLessThan(600_000)
    }).pipe(Effect.provide(storageOn(inKathmandu))))

  const canDump =
    spawnSync(dumper, ["--version"]).status === 0 || process.env["EVENTFOLD_TEST_REQUIRE_SERVERS"] !== undefined
  it.live.skipIf(!available || !canDump)("after a dump and a restore, followers resume where they were", () =>
    Effect.gen(function* () {
      const [from, to] = [yield* scratch, yield* scratch]
      const before = Effect.all([
        createStatement,
        pay("a", 1),
        Projector.catchUp(Statement),
        pay("a", 2),
        EventLog.head,
        pay("b", 3)
      ])
      yield* Effect.provide(before, storageOn(connect(from)))
      copy(from, to)

      const after = Effect.all([pay("a", 4), Projector.catchUp(Statement), statement])
      expect(yield* Effect.provide(after, storageOn(connect(to)))).toMatchObject([
        { version: 3 },
        { position: 4 },
        [1, 2, 3, 4]
      ])
    })
  )
})
