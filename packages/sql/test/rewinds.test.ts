// The database goes back in time while a process stays up.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Latch, Layer, Logger, Option, Schedule, Stream } from "effect"
import { SqlClient } from "effect/sql"
import { EventLog, EventStore, Failures, Health, Projector, Repository, Subscriber, View } from "eventfold"
import { SqlStorage } from "eventfold/sql"
import { mysqlScratch, mysqlUrl, postgresScratch, postgresUrl, sqliteScratch } from "../../../test/support/databases.ts"
import { backUp } from "../../../test/support/rewinds.ts"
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

const span = (first: number, last: number) => Array.from({ length: last - first + 1 }, (_, n) => first + n)

/** One event for each amount, each on a stream of its own. */
const payEach = (amounts: ReadonlyArray<number>) =>
  Effect.flatMap(accounts, ({ append }) =>
    Effect.forEach(amounts, (cents) => append(`a${cents}`, 0, [Deposited.make({ cents })]))
  )

const [kept, lost, later] = [span(101, 110), span(201, 230), span(301, 340)]

/** Stores ten events, takes a backup and stores thirty more. Gives the effect that restores the backup. */
const withLostEvents = Effect.gen(function* () {
  yield* Effect.andThen(payEach(kept), EventLog.head)
  const restore = yield* backUp
  yield* payEach(lost)
  return restore
})

const byAnotherProcess = Effect.provide(SqlStorage.layer(), { local: true })

const eventually = (holds: () => boolean) =>
  Effect.repeat(Effect.void, { until: holds, schedule: Schedule.spaced("10 millis") })

const paidIn = Effect.map(View.list(PaidIn, { limit: 1000 }), (page) => page.rows.map(({ value }) => value))

const warnings = () => {
  const lines: Array<string> = []
  return { lines, logger: Logger.layer([Logger.make(({ message }) => void lines.push(String(message)))]) }
}

describe.each([
  ["SQLite", sqliteScratch, true],
  ["PostgreSQL", postgresScratch, postgresUrl !== undefined],
  ["MySQL", mysqlScratch, mysqlUrl !== undefined]
] as const)("on %s", (name, client, available) => {
  const test = <E>(title: string, body: (lines: Array<string>) => Effect.Effect<void, E, any>) =>
    it.live.skipIf(!available)(title, () => {
      const { lines, logger } = warnings()
      const storage = storageOn(client() as Layer.Layer<SqlClient.SqlClient, unknown>, { pollInterval: "20 millis" })
      return Effect.provide(body(lines), Layer.provideMerge(storage, logger)) as Effect.Effect<void, unknown>
    })

  // The other process gives the lost positions to new events before this one can notice.
  const writers: Record<string, Effect.Effect<unknown, unknown, any>> = {
    "this process": payEach(later),
    "another process": byAnotherProcess(Effect.andThen(payEach(later), EventLog.head))
  }
  for (const [who, regrow] of Object.entries(writers)) {
    for (const moment of ["before", "after"]) {
      test(`a restore ${moment} a page is read leaves read models right, when ${who} writes on`, (lines) =>
        Effect.gen(function* () {
          yield* createStatement
          const store = yield* EventStore.EventStore
          yield* Effect.all([payEach(kept), Projector.catchUp(PaidIn), Projector.catchUp(Statement)])
          const restore = yield* backUp
          for (const follower of [PaidIn, Statement]) {
            yield* Effect.andThen(restore, payEach(lost))
            const rewind = yield* Effect.cached(Effect.orDie(Effect.andThen(restore, regrow)))
            const readLog: typeof store.readLog = (...args) =>
              (moment === "before"
                ? Effect.andThen(rewind, store.readLog(...args))
                : Effect.tap(store.readLog(...args), rewind)) as never
            yield* Effect.provideService(Projector.catchUp(follower), EventStore.EventStore, { ...store, readLog })
            expect(yield* follower === PaidIn ? paidIn : statement).toEqual([...kept, ...later])
          }
          expect(String(lines)).toContain("gone back in time")
        }))
    }

    test(`a subscriber gets each new event, and keeps no failure of a lost one, when ${who} writes on`, () =>
      Effect.gen(function* () {
        const seen: Array<number> = []
        let rewind: Effect.Effect<unknown, unknown, any> = Effect.void
        const Mail = Subscriber.make({
          name: "mail",
          from: "start",
          onFailure: "record",
          events: [Deposited],
          handle: ({ event: { cents } }) =>
            cents === 205 ? Effect.andThen(rewind, Effect.fail("no")) : Effect.sync(() => void seen.push(cents))
        })
        yield* Effect.andThen(payEach(kept), Projector.catchUp(Mail))
        rewind = Effect.andThen(yield* backUp, regrow)
        yield* Effect.andThen(payEach(lost), Projector.catchUp(Mail))
        expect(seen).toEqual([...kept, ...span(201, 204), ...later])
        expect(yield* Stream.runCount(Failures.list({ subscriber: "mail" }))).toBe(0)
      }))

    test(`a page that was kept for a slow reader serves no reader of the new history, when ${who} writes on`, () =>
      Effect.gen(function* () {
        const [restore, goOn] = [yield* withLostEvents, Latch.makeUnsafe()]
        const [slow, fast] = [Array<number>(), Array<number>()]
        const subscribe = (seen: Array<number>, wait: Effect.Effect<void>) =>
          Stream.runForEach(EventLog.subscribe({ events: [Deposited], limit: 5 }), ({ event }) =>
            Effect.andThen(Effect.succeed(seen.push(event.cents)), wait)
          ).pipe(Effect.forkChild)
        yield* Effect.all([subscribe(slow, goOn.await), eventually(() => slow.length === 1)])
        yield* Effect.all([subscribe(fast, Effect.void), eventually(() => fast.length === 40)])
        yield* Effect.andThen(restore, regrow)
        yield* eventually(() => fast.includes(340))
        expect(fast).toEqual([...kept, ...lost, ...later])
      }))

    test(`a running view holds just the new history, when ${who} writes on`, () =>
      Effect.gen(function* () {
        const payAndWait = (amounts: ReadonlyArray<number>) =>
          Effect.flatMap(payEach(amounts), (receipts) => Projector.waitFor(PaidIn, receipts.at(-1)!))
        yield* Layer.build(Projector.layer([PaidIn]))
        yield* payAndWait(kept)
        const restore = yield* backUp
        yield* Effect.all([payAndWait(lost), restore, regrow, payAndWait([399])])
        expect(yield* paidIn).toEqual([...kept, ...later, 399])
      }).pipe(Effect.scoped))

    test(`a subscription gives each event once, when ${who} writes on`, () =>
      Effect.gen(function* () {
        const [restore, seen, paused] = [yield* withLostEvents, Array<number>(), Latch.makeUnsafe()]
        yield* EventLog.subscribe({ events: [Deposited] }).pipe(
          Stream.runForEach(({ event }) => (seen.push(event.cents) === 40 ? paused.await : Effect.void)),
          Effect.forkChild
        )
        yield* eventually(() => seen.length === 40)
        yield* Effect.all([restore, regrow, payEach([999]), paused.open])
        yield* eventually(() => seen.includes(999))
        expect(seen).toEqual([...kept, ...lost, ...later, 999])
      }))

    test(`a stream of the log fails, and mixes no two histories, when ${who} writes on`, () =>
      Effect.gen(function* () {
        const [restore, seen] = [yield* withLostEvents, Array<number>()]
        const reading = Stream.runForEach(EventLog.stream({ events: [Deposited], limit: 5 }), ({ event }) =>
          seen.push(event.cents) === 15 ? Effect.andThen(restore, regrow) : Effect.void
        )
        expect(yield* Effect.flip(reading)).toMatchObject({ _tag: "StorageError", reason: "Rewound" })
        expect(seen).toEqual([...kept, ...span(201, 205)])
      }))

    test(`a reader that names its last event cannot resume at a lost one, when ${who} writes on`, () =>
      Effect.gen(function* () {
        const restore = yield* withLostEvents
        const { envelopes } = yield* EventLog.read({ events: "all" })
        yield* Effect.andThen(restore, regrow)
        const resume = (n: number) =>
          EventLog.read({ events: "all", after: envelopes[n]!.position, afterId: envelopes[n]!.id })
        expect((yield* resume(9)).envelopes).toHaveLength(40)
        expect(yield* Effect.flip(resume(10))).toMatchObject({ _tag: "LogRewound", position: 11 })
      }))
  }

  test("no reader resumes at a lost position, in any process, even when the log has grown past it", (lines) =>
    Effect.gen(function* () {
      const restore = yield* withLostEvents
      expect(yield* EventLog.head).toBe(40)
      yield* restore
      const refusals = Effect.forEach([11, 25, 40, 5000], (after) =>
        Effect.forEach(
          [
            EventLog.read({ events: "all", after }),
            Stream.runDrain(EventLog.stream({ events: "all", after })),
            Stream.runDrain(EventLog.subscribe({ events: "all", after }))
          ],
          (call) =>
            Effect.map(Effect.flip(call), (error) =>
              expect(error).toMatchObject({ _tag: "LogRewound", position: after })
            )
        )
      )
      yield* Effect.all([byAnotherProcess(refusals), payEach(later), refusals, byAnotherProcess(refusals)])
      expect(lines).toEqual([expect.stringContaining("Positions 11 to 40 are lost")])

      // Pages never end among the lost positions.
      const seen: Array<number> = []
      for (let after = 0; after < (yield* EventLog.head);) {
        const page = yield* EventLog.read({ events: [Deposited], after, limit: 7 })
        seen.push(...page.envelopes.map(({ event }) => event.cents))
        after = page.position
      }
      expect(seen).toEqual([...kept, ...later])
    }))

  test("a subscription that began at a lost position fails", () =>
    Effect.gen(function* () {
      const [restore, seen] = [yield* withLostEvents, Array<unknown>()]
      const subscription = yield* EventLog.subscribe({ events: "all", after: 39 }).pipe(
        Stream.runForEach((envelope) => Effect.succeed(seen.push(envelope))),
        Effect.flip,
        Effect.forkChild
      )
      yield* Effect.andThen(
        eventually(() => seen.length === 1),
        restore
      )
      expect(yield* Fiber.join(subscription)).toMatchObject({ _tag: "LogRewound" })
    }))

  test("a subscription that has read far goes back only a part of the way", () =>
    Effect.gen(function* () {
      const [repository, seen] = [yield* accounts, Array<number>()]
      yield* repository.append("long", 0, Array(16_000).fill(Deposited.make({ cents: 1 })))
      const restore = yield* withLostEvents
      yield* EventLog.subscribe({ events: [Deposited] }).pipe(
        Stream.runForEachArray((page) => Effect.succeed(seen.push(...page.map(({ event }) => event.cents)))),
        Effect.forkChild
      )
      yield* Effect.all([
        eventually(() => seen.includes(230)),
        restore,
        payEach(later),
        eventually(() => seen.includes(340))
      ])
      expect(seen.slice(16_000)).toEqual([...kept, ...lost, ...later])
    }))

  test("events whose numbering alone was lost reach a subscription once", () =>
    Effect.gen(function* () {
      const seen: Array<number> = []
      yield* payEach(kept)
      const restore = yield* backUp
      yield* EventLog.subscribe({ events: [Deposited] }).pipe(
        Stream.runForEach(({ event }) => Effect.succeed(seen.push(event.cents))),
        Effect.forkChild
      )
      yield* Effect.all([
        eventually(() => seen.length === 10),
        restore,
        payEach([999]),
        eventually(() => seen.includes(999))
      ])
      expect(seen).toEqual([...kept, 999])
      expect(yield* Stream.runCount(EventLog.stream({ events: "all" }))).toBe(11)
    }))

  if (name === "PostgreSQL") {
    test("a restore that is committed in the middle of a numbering is noticed", (lines) =>
      Effect.gen(function* () {
        const [sql, restore, isLocked] = [yield* SqlClient.SqlClient, yield* withLostEvents, Latch.makeUnsafe()]
        yield* Effect.andThen(EventLog.head, payEach([999]))
        const numbering = yield* Effect.forkChild(Effect.andThen(isLocked.await, EventLog.head))
        const waiting = rows("SELECT 1 FROM pg_locks WHERE classid = 'eventfold_log'::regclass AND NOT granted")
        yield* Effect.all([
          rows("SELECT pg_advisory_xact_lock('eventfold_log'::regclass::oid::integer, 0)::text"),
          isLocked.open,
          Effect.repeat(waiting, { until: (found) => found.length > 0 }),
          restore
        ]).pipe(sql.withTransaction)
        expect(yield* Fiber.join(numbering)).toBe(41)
        expect(String(lines)).toContain("Positions 11 to 40 are lost")
      }))
  }

  test("a command is not stored on top of other events than those it was decided on", () =>
    Effect.gen(function* () {
      const repository = yield* accounts
      const restore = yield* backUp
      yield* repository.append("a", 0, [Deposited.make({ cents: 1000 })])
      const rewind = yield* Effect.cached(
        Effect.andThen(restore, repository.append("a", 0, [Deposited.make({ cents: 1 })]))
      )
      const receipt = yield* (yield* accounts).execute("a", () => Effect.as(rewind, [Deposited.make({ cents: 1 })]))
      expect(receipt.state.balance).toBe(2)
    }))

  test("a load of several pages mixes no two histories", () =>
    Effect.gen(function* () {
      const [repository, store] = [yield* accounts, yield* EventStore.EventStore]
      const append = (version: number, amounts: ReadonlyArray<number>) =>
        Effect.andThen(
          repository.append(
            "a",
            version,
            amounts.map((cents) => Deposited.make({ cents }))
          ),
          rows("DELETE FROM eventfold_snapshots")
        )
      yield* append(0, Array(999).fill(0))
      const restore = yield* backUp
      yield* append(999, [1000, 0])
      const rewind = yield* Effect.cached(Effect.orDie(Effect.andThen(restore, append(999, [1, 2]))))
      const readStream: typeof store.readStream = (...args) => Effect.tap(store.readStream(...args), rewind) as never
      const interrupted = yield* Effect.provideService(accounts, EventStore.EventStore, { ...store, readStream })
      expect((yield* interrupted.get("a")).state.balance).toBe(3)
    }))

  const withId = (id: string, cents: number) => ({ id, event: Deposited.make({ cents }) })

  for (const outcome of ["stored", "refused"]) {
    test(`a command that is ${outcome} trusts no cached state whose last event's id was stored again`, () =>
      Effect.gen(function* () {
        const [repository, restore] = [yield* accounts, yield* backUp]
        const lostEvents = [withId("lost", 1000), withId("sent-again", 5)]
        yield* repository.execute("a", () => Effect.succeed(lostEvents), { create: true })
        yield* Effect.andThen(restore, Effect.sleep("2 millis"))
        yield* (yield* accounts).append("a", 0, [withId("new", 2), withId("sent-again", 5)])
        const balance = yield* outcome === "stored"
          ? Effect.map(repository.execute("a", deposit(0)), ({ state }) => state.balance)
          : Effect.flip(repository.execute("a", ({ balance }) => Effect.fail(balance)))
        expect(balance).toBe(7)
      }))
  }

  test("a subscription gives a new event that has a lost one's id", () =>
    Effect.gen(function* () {
      const [repository, restore, seen] = [yield* accounts, yield* backUp, Array<number>()]
      yield* EventLog.subscribe({ events: [Deposited] }).pipe(
        Stream.runForEach(({ event }) => Effect.succeed(seen.push(event.cents))),
        Effect.forkChild
      )
      yield* repository.append("a", 0, [withId("a-1", 1000)])
      yield* Effect.all([eventually(() => seen.length === 1), restore, Effect.sleep("2 millis")])
      yield* repository.append("a", 0, [withId("a-1", 7), withId("a-2", 8)])
      yield* eventually(() => seen.includes(8))
      expect(seen).toEqual([1000, 7, 8])
    }))

  for (const from of ["start", "now"] as const) {
    test(`a running subscriber from "${from}" goes on when the backup is older than its checkpoint`, () =>
      Effect.gen(function* () {
        const [restore, seen] = [yield* withLostEvents, Array<number>()]
        const handle = ({ event }: { event: { cents: number } }) => Effect.sync(() => void seen.push(event.cents))
        const Mail = Subscriber.make({ name: "mail", from, events: [Deposited], handle })
        yield* Layer.build(Projector.layer([Mail]))
        yield* Effect.flatMap(payEach([777]), ([receipt]) => Projector.waitFor(Mail, receipt!))
        seen.length = 0
        yield* Effect.andThen(restore, payEach(later))
        yield* eventually(() => seen.includes(340))
        expect(seen).toEqual(from === "start" ? [...kept, ...later] : later)
      }).pipe(Effect.scoped))
  }

  test("what the catalog knew is put back", () =>
    Effect.gen(function* () {
      const restore = yield* backUp
      yield* Effect.andThen(payEach(lost), Projector.catchUp(PaidIn))
      const catalog = rows("SELECT * FROM eventfold_catalog ORDER BY subject, entry_index")
      const before = yield* catalog
      yield* Effect.andThen(restore, EventLog.head)
      expect([before.length > 1, yield* catalog]).toEqual([true, before])
    }))

  for (const alsoLog of name === "SQLite" ? [false] : [false, true]) {
    const what = alsoLog ? "events and their positions" : "events"
    const deleteNewest = Effect.andThen(
      rows("DELETE FROM eventfold_events WHERE stream_id LIKE 'a2%'"),
      alsoLog ? rows("DELETE FROM eventfold_log WHERE position > 10") : Effect.void
    )

    test(`after the newest ${what} are deleted by hand, read models stop until they are rebuilt`, (lines) =>
      Effect.gen(function* () {
        const seen: Array<number> = []
        const handle = ({ event }: { event: { cents: number } }) => Effect.sync(() => void seen.push(event.cents))
        const Mail = Subscriber.make({ name: "mail", from: "start", events: [Deposited], handle })
        yield* Effect.andThen(createStatement, payEach([...kept, ...lost]))
        for (const follower of [PaidIn, Statement, Mail]) yield* Projector.catchUp(follower)
        yield* deleteNewest

        yield* Effect.gen(function* () {
          const [receipt] = yield* payEach(later)
          for (const follower of [PaidIn, Statement]) {
            expect(yield* Effect.flip(Projector.catchUp(follower))).toMatchObject({ reason: "Rewound" })
            const wait = Projector.waitFor(follower, receipt!, { timeout: "50 millis" })
            expect(yield* Effect.flip(wait)).toMatchObject({ _tag: "WaitTimeout" })
            expect((yield* Health.check([follower])).problems).toEqual([expect.stringContaining("rebuild it")])
            yield* Projector.rebuild(follower)
          }
          yield* Projector.catchUp(Mail)
          expect([yield* paidIn, yield* statement]).toEqual(Array(2).fill([...kept, ...later]))
          expect(seen).toEqual([...kept, ...lost, ...later])
          expect(String(lines)).toContain(`"mail" has acted on events that are gone`)
          expect(yield* Health.check()).toMatchObject({ healthy: true })
        }).pipe(byAnotherProcess)
      }))
  }

  test("a higher version of a projection that is ahead of its log starts over, with no warning", (lines) =>
    Effect.gen(function* () {
      yield* Effect.andThen(createStatement, payEach([...kept, 201]))
      yield* Projector.catchUp(Statement)
      yield* rows("DELETE FROM eventfold_events WHERE stream_id = 'a201'")
      yield* byAnotherProcess(Projector.catchUp({ ...Statement, version: 2 }))
      expect(yield* statement).toEqual(kept)
      expect(String(lines)).not.toContain("has acted on events that are gone")
    }))

  test("an inline view is not written on top of events that were deleted from the end of a stream", () =>
    Effect.gen(function* () {
      const repository = yield* Repository.make(Account, { inline: [PaidIn] })
      for (const cents of [1, 1000, 1000]) yield* repository.execute("a", deposit(cents), { create: true })
      yield* rows("DELETE FROM eventfold_events WHERE version > 1")
      expect(yield* Effect.flip(repository.execute("a", deposit(2)))).toMatchObject({ cause: { reason: "Rewound" } })
      yield* Effect.andThen(Projector.rebuild(PaidIn), repository.execute("a", deposit(2)))
      expect(yield* View.get(PaidIn, "a")).toEqual(Option.some(3))
    }))
})

it.live.skipIf(mysqlUrl === undefined)("on MySQL, no restore comes between an append's look and its insert", () =>
  Effect.gen(function* () {
    const [repository, one] = [yield* accounts, [Deposited.make({ cents: 1 })]]
    yield* repository.append("a", 0, one)
    const restore = yield* backUp
    // The restore queues for the only connection, and each time gets it at another moment of the append.
    for (const turns of span(0, 12)) {
      yield* repository.append("a", 1, one)
      const soon = Effect.andThen(Effect.replicateEffect(Effect.yieldNow, turns), restore)
      yield* Effect.all([Effect.exit(repository.append("a", 2, one)), soon], { concurrency: 2 })
      expect(yield* rows("SELECT version FROM eventfold_events")).toHaveLength(1)
    }
  }).pipe(Effect.provide(storageOn(mysqlScratch({ maxConnections: 1 }))))
)
