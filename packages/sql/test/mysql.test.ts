import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Latch, Layer, Logger, Option, Schema, Stream } from "effect"
import { SqlClient, Statement as Sql } from "effect/sql"
import {
  Aggregate,
  Commit,
  Event,
  EventLog,
  EventStore,
  Projection,
  Projector,
  Repository,
  Storage,
  View
} from "eventfold"
import { SqlStorage } from "eventfold/sql"
import { inspect } from "node:util"
import { mysql, mysqlAfter, mysqlScratch, mysqlUrl, query, scratchMysql } from "../../../test/support/databases.ts"
import { eventually } from "../../../test/support/processes.ts"
import { paidInOptions } from "../../core/test/account.ts"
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

const stored = Effect.provide(Layer.merge(storageOn(mysqlScratch()), Logger.layer([])))
const one = [Deposited.make({ cents: 1 })]
const ids = (count: number) => Array.from({ length: count }, (_, index) => `a${index}`)
const ownTransaction = <A, E, R>(body: Effect.Effect<A, E, R>) =>
  SqlClient.SqlClient.use((sql) => sql.withTransaction(body))
const detached = <A, E, R>(body: Effect.Effect<A, E, R>) => Storage.Storage.use(({ detach }) => detach(body))
const record = (cents: number) => rows(`INSERT INTO statement VALUES (${cents})`)
const Ranked = View.make({ ...paidInOptions, name: "ranked", indexes: { total: (total) => total } })

/** Runs `body` in a transaction that stays open until `end` is run, and then rolls back. */
const holdOpen = Effect.fnUntraced(function* <A, E, R>(body: Effect.Effect<A, E, R>) {
  const done = yield* Latch.make()
  const fiber = yield* Effect.forkScoped(Storage.transaction(Effect.all([body, done.open, Effect.never])))
  return { done: done.await, end: Fiber.interrupt(fiber) }
})

/** Until one of this database's connections is in the middle of a statement of the library's on `events`. */
const someoneWaits = eventually(
  detached(
    rows(`SELECT count(*) FROM information_schema.processlist
    WHERE db = database() AND id <> connection_id() AND time >= 1 AND info LIKE '%eventfold_events%'`)
  ),
  [[1]]
)

describe.skipIf(mysqlUrl === undefined)("on MySQL", () => {
  describe("after a deadlock", () => {
    /** Two transactions each take one thing, and then the other's. They swallow the deadlock and go on. */
    const cross = Effect.fnUntraced(function* (
      transaction: typeof ownTransaction | typeof Storage.transaction,
      take: (thing: number) => Effect.Effect<unknown, unknown, Storage.Services | SqlClient.SqlClient>,
      goOn: (side: number) => Effect.Effect<unknown, unknown, Storage.Services | SqlClient.SqlClient>
    ) {
      yield* createStatement
      yield* rows("CREATE TABLE things (id integer PRIMARY KEY); INSERT INTO things VALUES (0), (1)")
      const ready = [yield* Latch.make(), yield* Latch.make()]
      const side = (n: number) =>
        Effect.all([
          take(n),
          ready[n]!.open,
          ready[1 - n]!.await,
          Effect.all([Effect.ignore(take(1 - n)), Effect.ignore(goOn(n))], { concurrency: 2 }),
          Effect.ignore(goOn(n))
        ])
      const results = yield* Effect.forEach(
        [0, 1],
        (n) => Effect.result((transaction as typeof ownTransaction)(side(n))),
        { concurrency: 2 }
      )
      return { results, winners: [0, 1].filter((n) => results[n]!._tag === "Success") }
    })
    const lockThing = (id: number) => rows(`SELECT 1 FROM things WHERE id = ${id} FOR UPDATE`)

    it.live("in an append, none of the caller's own statements commits, and its error holds no payload", () =>
      Effect.gen(function* () {
        const { results, winners } = yield* cross(ownTransaction, (n) => pay(`a${n}`, 424242), record)
        expect([winners.length, yield* statement, yield* EventLog.head]).toEqual([1, [...winners, ...winners], 2])
        expect(results[1 - winners[0]!]).toMatchObject({ failure: { reason: { _tag: "DeadlockError" } } })
        expect(inspect(results[1 - winners[0]!], { depth: 9 })).not.toContain("424242")
      }).pipe(stored)
    )

    it.live("in the caller's own statement, before the library took part, no append commits", () =>
      Effect.gen(function* () {
        const { winners } = yield* cross(ownTransaction, lockThing, (n) => Effect.delay(pay(`a${n}`, 1), 1))
        expect([winners.length, yield* EventLog.head]).toEqual([1, 2])
      }).pipe(stored)
    )

    it.live("in the caller's own statement, Storage.transaction runs again, and commits everything once", () =>
      Effect.gen(function* () {
        const { winners } = yield* cross(Storage.transaction, (n) => Effect.andThen(record(7), lockThing(n)), record)
        expect([winners, yield* statement]).toEqual([
          [0, 1],
          [0, 0, 1, 1, 7, 7, 7, 7]
        ])
      }).pipe(stored)
    )
  })

  it.live("an append that fails half-way cannot be committed", () =>
    Effect.gen(function* () {
      yield* rows("ALTER TABLE eventfold_pending ADD CHECK (size < 2)")
      const repository = yield* accounts
      const half = Effect.ignore(repository.append("a", 0, [...one, ...one]))
      expect(yield* Effect.isFailure(ownTransaction(half))).toBe(true)
      yield* half
      // A savepoint takes the half back, and the transaction goes on.
      yield* ownTransaction(
        Effect.all([Effect.ignore(ownTransaction(Effect.andThen(half, Effect.fail("no")))), pay("b", 1)])
      )
      expect(yield* rows("SELECT count(*) FROM eventfold_events")).toEqual([[1]])
    }).pipe(stored)
  )

  it.live("a statement that would commit the transaction is refused, as in a reset", () =>
    Effect.gen(function* () {
      yield* Effect.all([createStatement, pay("a", 1), Projector.catchUp(Statement)])
      const Truncating = Projection.make({
        ...Statement,
        events: [Deposited],
        handle: Statement.handler.handle!,
        reset: Effect.asVoid(rows("TRUNCATE statement"))
      })
      expect((yield* Effect.flip(Projector.rebuild(Truncating))).message).toContain("use DELETE")
      yield* Effect.flip(ownTransaction(Effect.all([pay("a", 2), rows("create table more (n integer)")])))
      expect([yield* statement, yield* EventLog.head]).toEqual([[1], 1])
    }).pipe(stored)
  )

  it.live("so is one after a comment or another statement, but not the same word in a text or a comment", () =>
    Effect.gen(function* () {
      yield* createStatement
      const rolledBack = (text: string) =>
        Effect.flip(Storage.transaction(Effect.all([pay("a", 1), rows(text), Effect.fail("no")])))
      for (const text of [
        "-- it's stale\nTRUNCATE statement",
        "/* reset */ TRUNCATE statement",
        "DELETE FROM statement WHERE '#' = '\\''; TRUNCATE statement",
        "ANALYZE TABLE statement",
        "OPTIMIZE TABLE statement",
        "START TRANSACTION",
        "begin;"
      ])
        expect(String(yield* rolledBack(text))).toContain("would commit the open transaction")
      for (const text of [
        `SELECT '; DROP', "; DROP" AS \`; DROP\` # ; DROP`,
        "SELECT 1 FROM statement\nLOCK IN SHARE MODE",
        "CREATE TEMPORARY TABLE scratch (n integer); DROP TEMPORARY TABLE scratch"
      ])
        expect(yield* rolledBack(text)).toBe("no")
      expect(yield* EventLog.head).toBe(0)
    }).pipe(stored)
  )

  it.live("50 of the caller's own transactions each create a different stream at once", () =>
    Effect.gen(function* () {
      const repository = yield* Repository.make(Account, { inline: [PaidIn, Ranked] })
      const create = (id: string) =>
        Effect.andThen(
          repository.execute(id, deposit(1), { create: true, idempotencyKey: "key" }),
          Effect.sleep("5 millis")
        )
      yield* Effect.forEach(ids(50), (id) => ownTransaction(create(id)), { concurrency: "unbounded" })
      expect([yield* EventLog.head, yield* View.count(Ranked, { where: { total: 1 } })]).toEqual([50, 50])
    }).pipe(stored)
  )

  it.live("a transaction whose snapshot is older than a rebuild does not write the old generation", () =>
    Effect.gen(function* () {
      const repository = yield* Repository.make(Account, { inline: [PaidIn] })
      const command = repository.execute("a", deposit(1), { create: true })
      const stale = ownTransaction(Effect.all([repository.find("a"), detached(Projector.rebuild(PaidIn)), command]))
      expect(yield* Effect.flip(stale)).toMatchObject({ _tag: "StorageError", reason: "Deadlock" })
      yield* ownTransaction(command)
      expect(yield* View.get(PaidIn, "a")).toEqual(Option.some(1))
    }).pipe(stored)
  )

  it.live("nor does one whose snapshot is older than the repair of a row leave that row's entries behind", () =>
    Effect.gen(function* () {
      const repository = yield* Repository.make(Account, { inline: [Ranked] })
      const command = repository.execute("a", deposit(1))
      yield* pay("a", 1)
      const stale = ownTransaction(Effect.all([repository.find("a"), detached(Projector.catchUp(Ranked)), command]))
      expect(yield* Effect.flip(stale)).toMatchObject({ _tag: "StorageError", reason: "Deadlock" })
      yield* ownTransaction(command)
      expect(yield* Effect.forEach([1, 2], (total) => View.count(Ranked, { where: { total } }))).toEqual([0, 1])
    }).pipe(stored)
  )

  describe("a commit", () => {
    const streamAt = (id: string, expectedVersion: number) => ({
      stream: { tenant: "", aggregate: "account", id },
      expectedVersion
    })
    const append = (id: string, expectedVersion = 0) => ({
      ...streamAt(id, expectedVersion),
      events: [{ id: `${id}${expectedVersion}`, name: "noted", schemaVersion: 1, payload: "{}", occurredAt: null }],
      metadata: "{}",
      recordedAt: 0
    })
    const rowAt = (key: string, expectedStamp: number) => ({ generation: "g", tenant: "", key, expectedStamp })
    const row = (key: string, expectedStamp: number, stamp = expectedStamp + 1) => ({
      ...rowAt(key, expectedStamp),
      stamp,
      fullKey: null,
      value: "1",
      clearedIndexes: ["i"],
      entries: [["i", `${stamp}`] as const]
    })
    const send = (parts: Partial<Commit.Commit>, waits?: boolean) =>
      EventStore.EventStore.use((store) => store.commit({ ...Commit.empty, ...parts }, waits))
    const epochOf = (aggregate: string) => EventStore.EventStore.use((store) => store.surroundings(aggregate))
    const raise = (aggregate: string) =>
      EventStore.EventStore.use((store) => store.raiseEpochs([aggregate], Duration.seconds(30)))

    it.live("in a REPEATABLE READ transaction locks no gap beside what it reads, writes or deletes", () =>
      Effect.gen(function* () {
        yield* send({ appends: [append("b")], rows: [row("b", 0), row("f", 0), row("h", 0)] })
        const parts = {
          appends: [append("f")],
          streamsRead: [streamAt("b", 1), streamAt("d", 0)],
          rows: [row("f", 1), row("h", 1, 0), row("j", 0)],
          rowsRead: [rowAt("b", 1), rowAt("d", 0)]
        }
        const others = Effect.forEach("acegikbd", (id) =>
          send({ appends: [append(id, id === "b" ? 1 : 0)], rows: [row(id, id === "b" ? 1 : 0)] }, false)
        )
        const [, outcomes] = yield* ownTransaction(Effect.all([send(parts), detached(others)]))
        expect(outcomes).toEqual([...Array(6).fill("committed"), "blocked", "blocked"])
        expect(yield* rows("SELECT count(*) FROM eventfold_view_entries WHERE row_key IN ('f', 'h')")).toEqual([[1]])
      }).pipe(stored)
    )

    it.live("never passes on an epoch or a row that only its transaction's snapshot still has", () =>
      Effect.gen(function* () {
        yield* send({ rows: [row("a", 0)] })
        const cases = [
          [{ epochs: [yield* epochOf("account")] }, Storage.transaction(raise("account"))],
          [{ rowsRead: [rowAt("a", 1)] }, send({ rows: [row("a", 1)] })],
          [{ rows: [row("b", 0)] }, send({ rows: [row("b", 0)] })]
        ] as const
        for (const [parts, change] of cases) {
          const late = Effect.all([
            epochOf("account"),
            detached<unknown, unknown, Storage.Services>(change),
            send(parts)
          ])
          expect(yield* Effect.flip(ownTransaction(late))).toMatchObject({ reason: "Deadlock" })
        }
      }).pipe(stored)
    )

    it.live("that meets a raised epoch lets the rest of its batch pass", () =>
      Effect.gen(function* () {
        const epochs = yield* Effect.forEach(["account", "other"], epochOf)
        yield* (yield* holdOpen(raise("account"))).done
        const outcomes = yield* Effect.forEach(
          ids(6),
          (id, n) => send({ appends: [append(id)], epochs: [epochs[n % 2]!] }, false),
          { concurrency: "unbounded" }
        )
        expect(outcomes).toEqual(ids(3).flatMap(() => ["blocked", "committed"]))
      }).pipe(Effect.scoped, stored)
    )

    it.live("that leaves a follower behind gets its turn among those that find it current", () =>
      Effect.gen(function* () {
        const follower = { name: "view", generation: "g" }
        const write = Effect.fnUntraced(function* (id: string) {
          const followers = [{ ...follower, state: "current" as const }]
          for (let version = 0; ; version++)
            if ((yield* send({ appends: [append(id, version)], followers })) !== "committed") return
        })
        const writers = yield* Effect.forkScoped(
          Effect.forEach(ids(24), (id) => write(`${id}.`), { concurrency: "unbounded" })
        )
        yield* eventually(
          Effect.map(EventLog.head, (head) => head > 48),
          true
        )
        const mark = { ...row("mark", 0), generation: Commit.marksOf("g") }
        yield* send({ appends: [append("last")], rows: [mark], followers: [{ ...follower, state: "behind" }] })
        yield* Fiber.join(writers)
        yield* EventLog.head
        expect(yield* rows("SELECT stream_id = 'last' FROM eventfold_log ORDER BY position DESC LIMIT 1")).toEqual([
          [1]
        ])
      }).pipe(Effect.scoped, stored)
    )
  })

  it.live("a transaction that took over a stream from one that rolled back holds up no other stream", () =>
    Effect.gen(function* () {
      const first = yield* holdOpen(pay("b", 1))
      yield* first.done
      const second = yield* holdOpen(pay("b", 2))
      yield* Effect.all([someoneWaits, first.end, second.done])
      for (const id of ["a", "c"]) yield* Effect.timeout(pay(id, 1), "20 seconds")
      expect(yield* EventLog.head).toBe(2)
    }).pipe(Effect.scoped, stored)
  )

  it.live("an append that waits for an open transaction never waits on the server", () =>
    Effect.gen(function* () {
      const rival = yield* holdOpen(pay("a", 1))
      yield* rival.done
      const waiting = yield* Effect.forkChild(pay("a", 2))
      const running = rows(
        "SELECT count(*) FROM information_schema.processlist WHERE db = database() AND info LIKE 'INSERT%'"
      )
      const samples = yield* Effect.replicateEffect(Effect.delay(running, 10), 40)
      expect(samples.flat(2).filter((count) => count !== 0).length).toBeLessThan(20)
      yield* rival.end
      expect(yield* Fiber.join(waiting)).toMatchObject({ version: 1 })
    }).pipe(Effect.scoped, stored)
  )

  it.live.each([
    ["", "latin1"],
    ["NO_BACKSLASH_ESCAPES,ANSI", "utf8"],
    ["TRADITIONAL,PAD_CHAR_TO_FULL_LENGTH,ONLY_FULL_GROUP_BY", "gbk"]
  ] as const)("text stays text with sql_mode '%s' and the character set %s", ([mode, charset]) =>
    Effect.gen(function* () {
      const Said = Event.make("said", { text: Schema.String })
      const fold = {
        events: [Said],
        schema: Schema.String,
        initial: "",
        evolve: { said: (_: string, { text }: typeof Said.Type) => text }
      }
      const Last = View.make({
        ...fold,
        name: "last",
        version: 1,
        key: ({ stream }) => stream.id,
        indexes: { text: (text) => text }
      })
      const repository = yield* Repository.make(
        Aggregate.make({ ...fold, name: "speaker", snapshot: { version: 1, every: 1 } })
      )
      const texts = [
        "\\",
        "\\' OR 1 -- ",
        `"?"`,
        "縗'; DROP TABLE eventfold_log; #",
        "😀".repeat(128),
        "é",
        "e",
        "\uFEFFe",
        "e "
      ]
      for (const text of texts) {
        const command = repository.execute(text, () => Effect.succeed([Said.make({ text })]), {
          create: true,
          idempotencyKey: text
        })
        expect([yield* command, yield* command]).toMatchObject([{ replayed: false }, { replayed: true, state: text }])
      }
      yield* Projector.catchUp(Last)
      for (const text of texts) {
        expect(yield* repository.get(text)).toEqual({ state: text, version: 1 })
        expect((yield* View.list(Last, { where: { text } })).rows).toMatchObject([{ key: text, value: text }])
      }
    }).pipe(Effect.provide(storageOn(mysqlAfter(`SET sql_mode = '${mode}'`, { parameters: `?charset=${charset}` }))))
  )

  it.live("the application's connections keep their settings, whatever fails", () =>
    Effect.gen(function* () {
      const settings = rows(
        "SHOW VARIABLES WHERE variable_name REGEXP 'timeout|isolation|autocommit|sql_mode|time_zone'"
      )
      const before = yield* settings
      const inline = yield* Repository.make(Account, { inline: [PaidIn] })
      for (const step of [
        createStatement,
        pay("a", 1),
        Projector.catchUp(PaidIn),
        inline.execute("a", deposit(13)),
        Effect.flip(Projector.catchUp(Statement)),
        Projector.rebuild(PaidIn),
        rows("DROP TABLE eventfold_pending"),
        Effect.flip(pay("a", 1))
      ] as Array<Effect.Effect<unknown, unknown, Storage.Services | SqlClient.SqlClient>>) {
        yield* step
        expect(yield* settings).toEqual(before)
      }
      // This fails inside a transaction.
      yield* rows("SET TRANSACTION READ WRITE")
    }).pipe(
      Effect.provide(storageOn(mysqlAfter("SET wait_timeout = 777, innodb_lock_wait_timeout = 77", { connections: 1 })))
    )
  )

  describe("tables", () => {
    it.live("are made outside a caller's transaction, whose first command rolls back with it", () =>
      Effect.gen(function* () {
        yield* createStatement
        const first = Effect.provide(pay("a", 1), SqlStorage.layer())
        expect(yield* Effect.flip(ownTransaction(Effect.all([record(1), first, Effect.fail("no")])))).toBe("no")
        expect([yield* statement, yield* rows("SELECT * FROM eventfold_events")]).toEqual([[], []])
      }).pipe(Effect.provide(mysqlScratch()))
    )

    it.live("are finished by several starts at once, after a migration that stopped half-way", () =>
      Effect.gen(function* () {
        const url = yield* scratchMysql
        const crash: Sql.Transformer = (next) =>
          next.compile()[0].includes("eventfold_view_rows") ? Effect.die("crash") : Effect.succeed(next)
        yield* SqlStorage.migrate().pipe(
          Effect.provideService(Sql.CurrentTransformer, crash),
          Effect.provide(mysql(url)),
          Effect.exit
        )
        expect((yield* query(url, "SHOW TABLES")).length).toBe(7)
        expect(yield* Effect.flip(Layer.build(storageOn(mysql(url), { migrate: false })))).toMatchObject({
          reason: "Incompatible"
        })

        const start = (id: string) => Effect.provide(Effect.andThen(pay(id, 1), EventLog.head), storageOn(mysql(url)))
        yield* Effect.forEach(ids(6), start, { concurrency: "unbounded" })
        expect(yield* query(url, "SELECT migration_id FROM eventfold_migrations ORDER BY 1")).toEqual([[1], [2]])
      })
    )
  })

  it.live("32 appends at once share two commits", () =>
    Effect.gen(function* () {
      const [repository, commits] = [
        yield* accounts,
        Effect.map(rows("SHOW STATUS LIKE 'Com_insert'"), ([row]) => Number(row![1]) / 2)
      ]
      const before = yield* commits
      yield* Effect.forEach(ids(32), (id) => repository.append(id, 0, one), { concurrency: "unbounded" })
      expect((yield* commits) - before).toBeOneOf([1, 2])
    }).pipe(Effect.provide(storageOn(mysqlScratch({ maxConnections: 1 }))))
  )

  it.live("work does not grow with a stream, the log or a view, even on statistics from empty tables", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      for (const table of ["events", "pending", "log", "view_rows", "view_entries"])
        yield* rows(`ALTER TABLE eventfold_${table} STATS_AUTO_RECALC = 0; ANALYZE TABLE eventfold_${table}`)
      yield* repository.save("long", 0, Array(1600).fill(one[0]))
      yield* Effect.forEach(ids(1600), (id) => repository.append(id, 0, one), { concurrency: 200 })
      yield* Projector.catchUp(Ranked)

      // The pool has one connection, whose counters these are.
      const rowsRead = Effect.map(
        rows("SHOW STATUS WHERE variable_name REGEXP '^Handler_(read|icp_attempts)'"),
        (found) => found.reduce((sum, [, count]) => sum + Number(count), 0)
      )
      const pages = [undefined, { total: 1 }, { total: { gte: 1 } }].flatMap((where) =>
        [false, true].map((descending) => ({ where, order: descending ? ("desc" as const) : ("asc" as const) }))
      )
      const cursors = yield* Effect.forEach(pages, (page) => View.list(Ranked, { ...page, limit: 1000 }))
      const works = {
        command: repository.execute("long", deposit(1), { idempotencyKey: "key" }),
        conflict: Effect.flip(repository.append("long", 5, one)),
        load: repository.get("long"),
        loads: Effect.forEach(["long", "long", "a1"], (id) => repository.get(id), { concurrency: 3 }),
        tails: Effect.forEach([1590, 1595], (after) => Stream.runCollect(repository.history("long", { after })), {
          concurrency: 2
        }),
        follow: Effect.all([pay("a1", 1), pay("a900", 1), Projector.catchUp(Ranked)]),
        wait: Effect.flatMap(pay("a5", 1), (receipt) =>
          Effect.andThen(Projector.catchUp(Ranked), Projector.waitFor(Ranked, receipt))
        ),
        read: EventLog.read({ events: "all", after: 1000, limit: 5 }),
        get: View.get(Ranked, "a1"),
        ...pages.map((page, n) => View.list(Ranked, { ...page, limit: 5, after: cursors[n]!.next }))
      }
      const heavy: Record<string, number> = {}
      for (const [name, work] of Object.entries(works) as Array<
        [string, Effect.Effect<unknown, unknown, Storage.Services>]
      >) {
        const before = yield* rowsRead
        yield* work
        const count = (yield* rowsRead) - before
        if (count > 500) heavy[name] = count
      }
      expect(heavy).toEqual({})
    }).pipe(Effect.provide(storageOn(mysqlScratch({ maxConnections: 1 }))))
  )
})
