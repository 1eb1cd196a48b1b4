import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Exit, Fiber, Latch, Layer, Logger, Option, Scope, Stream } from "effect"
import { SqlClient } from "effect/sql"
import { EventLog, Health, Lock, Projection, Projector, Repository, Storage, View } from "eventfold"
import type { SqlStorage } from "eventfold/sql"
import {
  mysql,
  mysqlUrl,
  pgBouncerUrl,
  postgres,
  postgresUrl,
  query,
  scratchDatabase,
  scratchMysql,
  terminateOthers,
  throughPgBouncer
} from "../../../test/support/databases.ts"
import { ownMariaDb } from "../../../test/support/ownServers.ts"
import { eventually } from "../../../test/support/processes.ts"
import { Account, accounts, deposit, Deposited, PaidIn, pay, rows, storageOn } from "./bank.ts"
import { lossyProxy } from "./proxy.ts"

const quiet = Effect.provide(Logger.layer([]))
const unavailable = { _tag: "StorageError", reason: "Unavailable" }

/** Without prepared statements, each statement can be read on the wire. */
const client = (url: string, maxConnections = 4): Layer.Layer<SqlClient.SqlClient, unknown> =>
  url.startsWith("postgres")
    ? postgres(url, { maxConnections, prepare: false, connectTimeout: "3 seconds" })
    : mysql(`${url}?connectTimeout=3000`, { maxConnections })

const quick = { replyTimeout: "1500ms", leaseDuration: "2s", pollInterval: "100ms", waitTimeout: "50s" } as const
const on = (url: string, options: SqlStorage.Options = {}, connections?: number) =>
  Effect.provide(storageOn(client(url, connections), { ...quick, ...options }), { local: true })

const fillPool = (connections: number) =>
  Effect.scoped(SqlClient.SqlClient.use((sql) => Effect.replicateEffect(sql.reserve, connections)))

/** Keeps an account locked in an open transaction, and gives the effect that commits it. */
const holdAccount = Effect.fnUntraced(function* (url: string, id: string) {
  const [held, commit] = [yield* Latch.make(), yield* Latch.make()]
  const body = Effect.all([pay(id, 1), held.open, commit.await])
  const holder = yield* Effect.forkScoped(
    on(url, { leaseDuration: "1m", replyTimeout: "1m" })(Storage.transaction(body))
  )
  yield* held.await
  return Effect.andThen(commit.open, Fiber.join(holder))
})

const targets = [
  { name: "PostgreSQL", available: postgresUrl !== undefined, scratch: scratchDatabase(), sleep: "pg_sleep(4)::text" },
  { name: "MySQL", available: mysqlUrl !== undefined, scratch: scratchMysql, sleep: "sleep(4)" }
] as const

describe.concurrent.each(targets)("on $name", ({ available, name, scratch, sleep }) => {
  const test = it.live.skipIf(!available)
  const proxied = Effect.flatMap(scratch, (url) => Effect.map(lossyProxy(url), (proxy) => ({ proxy, url })))

  test("a command whose reply never comes is stored once, whichever of its statements that is", () =>
    Effect.gen(function* () {
      const { proxy } = yield* proxied
      yield* Effect.gen(function* () {
        const [plain, inline] = [yield* accounts, yield* Repository.make(Account, { inline: [PaidIn] })]
        proxy.silenceReplyTo("111")
        yield* Effect.uninterruptible(plain.execute("a", deposit(111), { create: true }))
        proxy.silenceReplyTo("BEGIN")
        yield* Storage.transaction(inline.execute("a", deposit(222)))
        proxy.silenceReplyTo("333")
        yield* inline.execute("a", deposit(333))
        expect([proxy.lost(), yield* EventLog.head, yield* View.get(PaidIn, "a")]).toEqual([3, 3, Option.some(666)])
      }).pipe(on(proxy.url))
    }).pipe(quiet))

  it.live.skipIf(!available || name !== "PostgreSQL")("so is a command where the default isolation is higher", () =>
    Effect.gen(function* () {
      const { proxy, url } = yield* proxied
      const database = new URL(url).pathname.slice(1)
      yield* query(url, `ALTER DATABASE ${database} SET default_transaction_isolation = 'repeatable read'`)
      yield* Effect.gen(function* () {
        yield* pay("a", 1)
        proxy.silenceReplyTo("11111")
        yield* Effect.timeout(pay("a", 11111), "30 seconds")
        expect([proxy.lost(), yield* EventLog.head]).toEqual([1, 2])
      }).pipe(on(proxy.url))
    }).pipe(quiet)
  )

  test("a transaction ends when its rollback, a statement of its body or a savepoint gets no reply", () =>
    Effect.gen(function* () {
      const { proxy } = yield* proxied
      yield* Effect.gen(function* () {
        proxy.silenceReplyTo("ROLLBACK")
        expect(yield* Effect.flip(Storage.transaction(Effect.fail("refused")))).toBe("refused")
        proxy.silenceReplyTo("SELECT 111")
        expect(yield* Effect.flip(Storage.transaction(rows("SELECT 111")))).toMatchObject({ _tag: "SqlError" })
        const { append } = yield* accounts
        const inOwn = (yield* SqlClient.SqlClient).withTransaction(
          Storage.transaction(append("a", 0, [Deposited.make({ cents: 1 })]))
        )
        proxy.silenceReplyTo("SAVEPOINT")
        expect(yield* Effect.isFailure(Effect.sandbox(inOwn))).toBe(true)
        expect([proxy.lost(), yield* EventLog.head]).toEqual([3, 0])
      }).pipe(on(proxy.url))
    }).pipe(quiet))

  test("a start goes on when a reply never comes", () =>
    Effect.gen(function* () {
      const { proxy } = yield* proxied
      proxy.silenceReplyTo(name === "MySQL" ? "VARIABLES" : "server_encoding")
      expect(yield* on(proxy.url)(pay("a", 1))).toMatchObject({ version: 1 })
      expect(proxy.lost()).toBe(1)
    }).pipe(quiet))

  test("a follower goes on when the reply to the head's query, or to a renewal, never comes", () =>
    Effect.gen(function* () {
      const { proxy } = yield* proxied
      yield* Effect.gen(function* () {
        yield* Layer.build(Projector.layer([PaidIn]))
        const texts = [name === "MySQL" ? "0 AS seq" : "FROM eventfold_number", "INSERT INTO eventfold_leases"]
        for (const [index, text] of texts.entries()) {
          proxy.silenceReplyTo(text)
          yield* eventually(Effect.sync(proxy.lost), index + 1)
          yield* Projector.waitFor(PaidIn, yield* pay("a", 1))
        }
        expect(yield* View.get(PaidIn, "a")).toEqual(Option.some(2))
      }).pipe(Effect.scoped, on(proxy.url))
    }).pipe(quiet))

  test("when every connection of the pool has gone silent, the next command succeeds", () =>
    Effect.gen(function* () {
      const { proxy } = yield* proxied
      yield* Effect.gen(function* () {
        yield* fillPool(8)
        proxy.silenceAll()
        expect(yield* pay("a", 1)).toMatchObject({ version: 1 })
      }).pipe(on(proxy.url, { replyTimeout: "2s" }, 8))
    }).pipe(quiet))

  test("while the network is down, calls fail and a worker stops; afterwards calls work again", () =>
    Effect.gen(function* () {
      const { proxy } = yield* proxied
      yield* Effect.gen(function* () {
        const [repository, worker, handling] = [yield* accounts, yield* Scope.make(), yield* Latch.make()]
        const handle = () => Effect.andThen(handling.open, Effect.never)
        const Stuck = Projection.make({ name: "stuck", version: 1, events: [Deposited], handle, reset: Effect.void })
        yield* Layer.buildWithScope(Projector.layer([PaidIn, Stuck]), worker)
        yield* Effect.andThen(pay("a", 1), handling.await)

        proxy.goDown()
        const outcomes = [Effect.flip(repository.get("a")), Health.liveness(), Scope.close(worker, Exit.void)] as const
        expect(yield* Effect.all(outcomes, { concurrency: 3 })).toMatchObject([
          unavailable,
          { healthy: false },
          undefined
        ])
        proxy.comeBack()
        yield* eventually(repository.get("a"), { version: 1 })
      }).pipe(on(proxy.url, { replyTimeout: "1s" }))
    }).pipe(quiet))

  test("a call fails when the application never gives the pool's connections back", () =>
    Effect.gen(function* () {
      const [sql, lock] = [yield* SqlClient.SqlClient, yield* Lock.Lock]
      yield* sql.reserve
      const calls = [lock.acquire("lease", "me", Duration.seconds(1)), Storage.transaction(Effect.void)]
      const errors = yield* Effect.forEach(calls, (call) => Effect.uninterruptible(Effect.flip(call)), {
        concurrency: 2
      })
      expect(errors).toMatchObject([unavailable, unavailable])
    }).pipe(Effect.scoped, (body) => Effect.flatMap(scratch, (url) => on(url, { replyTimeout: "1s" }, 1)(body))))

  test("a long statement, and a long wait for another writer, are not cut off, though they fill the pool", () =>
    Effect.gen(function* () {
      const url = yield* scratch
      const commit = yield* holdAccount(url, "a")
      yield* Effect.gen(function* () {
        const waiting = yield* Effect.forkChild(Storage.transaction(pay("a", 1)))
        yield* Storage.transaction(rows(`SELECT ${sleep}`))
        expect(waiting.pollUnsafe()).toBeUndefined()
        yield* commit
        expect(yield* Fiber.join(waiting)).toMatchObject({ version: 2 })
      }).pipe(on(url, { replyTimeout: "3s" }, 2))
    }))

  test("inline commands that wait for another writer hold no connection, and so stall no other stream", () =>
    Effect.gen(function* () {
      const url = yield* scratch
      yield* Effect.gen(function* () {
        const repository = yield* Repository.make(Account, { inline: [PaidIn] })
        const payInline = (id: string) => repository.execute(id, deposit(1), { create: true })
        const commit = yield* holdAccount(url, "a")
        const waiting = yield* Effect.forkChild(Effect.replicateEffect(payInline("a"), 5, { concurrency: 5 }))
        yield* Effect.sleep("500 millis")
        expect(yield* payInline("b")).toMatchObject({ version: 1 })
        yield* Effect.andThen(commit, Fiber.join(waiting))
        expect(yield* View.get(PaidIn, "a")).toEqual(Option.some(6))
      }).pipe(on(url))
    }))

  test("an inline handler waits for locks as long as usual", () =>
    Effect.gen(function* () {
      const limit = rows(name === "MySQL" ? "SELECT @@innodb_lock_wait_timeout" : "SHOW lock_timeout")
      const seen: Array<unknown> = []
      const handle = () => Effect.map(limit, (found) => void seen.push(found))
      const Looks = Projection.make({ name: "looks", version: 1, events: [Deposited], handle, reset: Effect.void })
      yield* (yield* Repository.make(Account, { inline: [Looks] })).execute("a", deposit(1), { create: true })
      expect(seen).toEqual([yield* limit])
    }).pipe((body) => Effect.flatMap(scratch, (url) => on(url)(body))))

  test("a transaction whose host has vanished frees its stream, and a slow one that is alive keeps it", () =>
    Effect.gen(function* () {
      const { proxy, url } = yield* proxied
      const patient = { replyTimeout: "1h" } as const
      const slow = Storage.transaction(Effect.tap(pay("slow", 1), Effect.sleep("3500 millis")))
      yield* on(url)(Effect.void)
      const alive = yield* Effect.forkChild(on(url, { leaseDuration: "3s" })(slow))

      const vanishing = Effect.suspend(() => (proxy.silenceAt("111", "COMMIT"), Storage.transaction(pay("a", 111))))
      // It ends when the proxy does.
      yield* Effect.forkDetach(on(proxy.url, patient)(vanishing))
      yield* eventually(Effect.sync(proxy.lost), 1)
      expect(yield* on(url, patient)(pay("a", 1))).toMatchObject({ version: 1 })
      expect(yield* Fiber.join(alive)).toMatchObject({ version: 1 })
    }))

  test("a transaction may read a stream as slowly as it likes", () =>
    Effect.gen(function* () {
      const sql = yield* SqlClient.SqlClient
      const read = Stream.runForEach(sql`SELECT 1`.stream, () => Effect.sleep("4 seconds"))
      expect(yield* Storage.transaction(Effect.andThen(read, pay("a", 1)))).toMatchObject({ version: 1 })
    }).pipe((body) => Effect.flatMap(scratch, (url) => on(url, { leaseDuration: "3s" })(body))))

  test("the limits of a transaction end with it", () =>
    Effect.gen(function* () {
      const limit = rows(name === "MySQL" ? "SELECT @@wait_timeout" : "SHOW idle_in_transaction_session_timeout")
      const before = yield* limit
      expect(yield* Storage.transaction(limit)).not.toEqual(before)
      yield* Effect.flip(Storage.transaction(rows("SELECT no_such_column")))
      expect(yield* limit).toEqual(before)
    }).pipe((body) => Effect.flatMap(scratch, (url) => on(url, {}, 1)(body))))

  test("a server that is read-only for a while is unavailable and unhealthy, and its connections are dropped", () =>
    Effect.gen(function* () {
      const url = name === "MySQL" ? (yield* ownMariaDb()).url : yield* scratch
      // Either setting holds for the sessions that begin under it, as if those had reached a replica.
      const setReadOnly = (value: "ON" | "OFF") =>
        name === "MySQL"
          ? query(url, `SET GLOBAL tx_read_only = ${value}`)
          : query(
              postgresUrl!,
              `ALTER DATABASE ${new URL(url).pathname.slice(1)} SET default_transaction_read_only = ${value}`
            )
      yield* Effect.gen(function* () {
        const repository = yield* accounts
        const command = repository.execute("a", deposit(1), { create: true })
        yield* Effect.all([setReadOnly("ON"), terminateOthers(url)])
        const outcomes = [
          Effect.flip(command),
          Effect.flip(Storage.transaction(command)),
          Health.liveness(),
          Health.check()
        ]
        const unhealthy = { healthy: false }
        expect(yield* Effect.all(outcomes, { concurrency: 4 })).toMatchObject([
          unavailable,
          unavailable,
          unhealthy,
          unhealthy
        ])

        yield* Effect.andThen(Effect.retry(fillPool(4), { times: 10 }), setReadOnly("OFF"))
        expect(yield* command).toMatchObject({ version: 1 })
        yield* eventually(Health.check(), { healthy: true })
      }).pipe(on(url, { replyTimeout: "10s" }))
    }))
})

describe.concurrent("on one kind of server", () => {
  it.live.skipIf(mysqlUrl === undefined)("each of MySQL's errors for a read-only server drops the connection", () =>
    Effect.gen(function* () {
      const refusal = (errno: number) =>
        `CREATE TRIGGER refuse BEFORE INSERT ON eventfold_events FOR EACH ROW SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = ${errno}`
      for (const errno of [1290, 1792, 1836, 1047]) {
        yield* rows(`DROP TRIGGER IF EXISTS refuse; ${refusal(errno)}`)
        const before = yield* rows("SELECT connection_id()")
        expect(yield* Effect.flip(Storage.transaction(pay("a", 1)))).toMatchObject(unavailable)
        expect(yield* rows("SELECT connection_id()")).not.toEqual(before)
      }
    }).pipe((body) => Effect.flatMap(scratchMysql, (url) => on(url, { replyTimeout: "10s" }, 1)(body)))
  )

  it.live.skipIf(mysqlUrl === undefined)("a silent MySQL connection does not keep a finished process alive", () =>
    Effect.gen(function* () {
      const proxy = yield* lossyProxy(yield* scratchMysql)
      const connections = yield* on(proxy.url)(Effect.tap(fillPool(4), Effect.sync(proxy.goDown)))
      const areClosed = Effect.sync(() => connections.map((each) => Object(each).conn.stream.destroyed))
      yield* eventually(areClosed, [true, true, true, true])
    }).pipe(quiet)
  )

  it.live.skipIf(postgresUrl === undefined)("wake-ups come again after PostgreSQL's listener has gone silent", () =>
    Effect.gen(function* () {
      const url = yield* scratchDatabase()
      const proxy = yield* lossyProxy(url)
      const worker = storageOn(postgres(proxy.url), { replyTimeout: "1s", pollInterval: "1h", leaseDuration: "1h" })
      proxy.silenceAt("LISTEN", "UNLISTEN")
      yield* Layer.build(Layer.provide(Projector.layer([PaidIn]), worker))
      yield* eventually(Effect.sync(proxy.lost), 1)
      yield* on(url)(Effect.flatMap(pay("a", 1), (receipt) => Projector.waitFor(PaidIn, receipt)))
      expect(yield* on(url)(View.get(PaidIn, "a"))).toEqual(Option.some(1))
    }).pipe(quiet)
  )

  it.live.skipIf(postgresUrl === undefined)("a long statement is not cut off in a session that assumes a role", () =>
    Effect.gen(function* () {
      // The built-in role owns the schema, but may not see the statements of the login.
      const url = yield* scratchDatabase()
      yield* query(url, "ALTER SCHEMA public OWNER TO pg_signal_backend")
      const long = Storage.transaction(rows("SELECT current_user::text FROM pg_sleep(5)"))
      const asRole = on(`${url}?options=-c%20role%3Dpg_signal_backend`, { replyTimeout: "3s" })
      expect(yield* asRole(long)).toEqual([["pg_signal_backend"]])
    })
  )

  it.live.skipIf(pgBouncerUrl === undefined)("behind PgBouncer, a long statement is told from a silent one", () =>
    Effect.gen(function* () {
      const proxy = yield* lossyProxy(throughPgBouncer(yield* scratchDatabase()))
      yield* Effect.gen(function* () {
        const long = yield* Effect.forkChild(Storage.transaction(rows("SELECT 1 FROM pg_sleep(5)")))
        proxy.silenceReplyTo("111")
        expect(yield* pay("a", 111)).toMatchObject({ version: 1 })
        expect([proxy.lost(), yield* Fiber.join(long)]).toEqual([1, [[1]]])
      }).pipe(on(proxy.url, { replyTimeout: "3s" }))
    }).pipe(quiet)
  )
})
