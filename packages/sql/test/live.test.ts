// Live reads on real databases: what they cost in statements, and how they fare when the database goes back in time.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Option, PubSub, References, Schedule, Stream } from "effect"
import { type SqlClient, Statement } from "effect/sql"
import { TestClock } from "effect/testing"
import { EventLog, Projector, Repository, Storage, View, ViewStore } from "eventfold"
import { SqlStorage } from "eventfold/sql"
import {
  mysqlScratch,
  mysqlUrl,
  postgres,
  query,
  scratchDatabase,
  postgresUrl,
  sqliteScratch
} from "../../../test/support/databases.ts"
import { eventually } from "../../../test/support/processes.ts"
import { backUp, withLaggingReplica } from "../../../test/support/rewinds.ts"
import { Account, accounts, deposit, PaidIn, pay, storageOn } from "./bank.ts"

const range = (length: number) => Array.from({ length }, (_, n) => n)

const consume = Effect.fnUntraced(function* <A, E, R>(stream: Stream.Stream<A, E, R>) {
  const seen: Array<A> = []
  const fiber = yield* Effect.forkScoped(Stream.runForEach(stream, (each) => Effect.succeed(seen.push(each))))
  const sees = (...expected: Array<A>) =>
    Effect.raceFirst(eventually(Effect.succeed(seen), expected), Fiber.join(fiber))
  return { seen, sees, failure: Effect.flip(Fiber.join(fiber)) }
})

const watch = (key: string) => consume(Stream.map(View.watch(PaidIn, key), Option.getOrNull))
const subscribe = (repository: Pick<Effect.Success<typeof accounts>, "subscribe">, id: string) =>
  consume(Stream.map(repository.subscribe(id), ({ event }) => ("cents" in event ? event.cents : 0)))

const sent: Array<string> = []
const recording = Layer.succeed(Statement.CurrentTransformer, (statement) =>
  Effect.sync(() => (statement.compile()[0].includes("FROM pg_notify") || sent.push(statement.compile()[0]), statement))
)

/** Waits in real time until no statement has been sent for a while. */
const atRest = TestClock.withLive(
  Effect.gen(function* () {
    for (let before = -1; before < sent.length; yield* Effect.sleep("100 millis")) before = sent.length
  })
)

const statementsOf = Effect.fnUntraced(function* <E, R>(effect: Effect.Effect<unknown, E, R>) {
  yield* atRest
  const before = sent.length
  yield* Effect.andThen(effect, atRest)
  return sent.slice(before)
})

const until = (holds: () => boolean) =>
  TestClock.withLive(Effect.repeat(Effect.void, { until: holds, schedule: Schedule.spaced("10 millis") }))

const poll = Effect.andThen(TestClock.adjust("1 second"), atRest)

/** Workers and commands read rows too, so the watchers get a store of their own, which counts its calls. */
const countRowReads = ViewStore.ViewStore.useSync((store) => {
  const counted = new Proxy(store, {
    get: (store: any, name) =>
      typeof store[name] === "function"
        ? (...args: Array<unknown>) => (reads.count++, store[name](...args))
        : store[name]
  })
  const reads = { count: 0, watch: (key: string) => Effect.provideService(watch(key), ViewStore.ViewStore, counted) }
  return reads
})

const byAnotherProcess = Effect.provide(SqlStorage.layer(), { local: true })

/** Wake-ups reach a whole database, so in a shared one the commits of other tests would be counted too. */
const postgresApart = () => Layer.unwrap(Effect.map(scratchDatabase(), (url) => postgres(url)))

type Body = () => Generator<Effect.Effect<unknown, unknown, any>, void, never>

describe.each([
  ["SQLite", sqliteScratch, true],
  ["PostgreSQL", postgresApart, postgresUrl !== undefined],
  ["MySQL", mysqlScratch, mysqlUrl !== undefined]
] as const)("live reads on %s", (_, client, available) => {
  const storage = (options?: SqlStorage.Options) =>
    storageOn(client() as Layer.Layer<SqlClient.SqlClient, unknown>, options)

  /** It polls only when the test's clock is moved. */
  const counting = (title: string, body: Body) =>
    it.effect.skipIf(!available)(
      title,
      () =>
        Effect.flatMap(TestClock.withLive(Layer.build(Layer.provideMerge(storage(), recording))), (context) =>
          Effect.provide(Effect.scoped(Effect.gen(body)), context)
        ) as Effect.Effect<void>
    )

  const test = (title: string, body: Body) =>
    it.live.skipIf(!available)(
      title,
      () =>
        Effect.scoped(Effect.gen(body)).pipe(
          Effect.provide(storage({ pollInterval: "20 millis" })),
          Effect.provideService(References.MinimumLogLevel, "None")
        ) as Effect.Effect<void>
    )

  counting("a thousand cost no more than one, idle or at an event, and nothing once they have left", function* () {
    const repository = yield* Repository.make(Account, { inline: [PaidIn] })
    const payInto = (id: string) => repository.execute(id, deposit(1), { create: true })
    // Half of them share the row and the stream that get the event.
    const ids = range(1000).map((n) => (n % 2 === 0 ? "a0" : `a${n}`))
    yield* Effect.forEach(new Set([...ids, "other"]), payInto, { concurrency: "unbounded" })

    const costsOf = Effect.fnUntraced(function* (ids: ReadonlyArray<string>, paidBefore: number) {
      const reads = yield* countRowReads
      const pairs = yield* Effect.forEach(ids, (id) => Effect.all([reads.watch(id), subscribe(repository, id)]))
      const haveSeen = (paid: number) =>
        until(() =>
          pairs.every(([row, events], n) => {
            const expected = ids[n] === "a0" ? paid : 1
            return row.seen.at(-1) === expected && events.seen.length === expected
          })
        )
      yield* Effect.andThen(haveSeen(paidBefore), poll)
      reads.count = 0
      const idle = yield* statementsOf(poll)
      const unwatched = yield* statementsOf(payInto("other"))
      const watched = yield* statementsOf(Effect.andThen(payInto("a0"), haveSeen(paidBefore + 1)))
      expect(reads.count).toBe(1)
      return { idle: idle.length, events: unwatched.length + watched.length }
    }, Effect.scoped)

    const [ofOne, ofMany] = [yield* costsOf(["a0"], 1), yield* costsOf(ids, 2)]
    // A poll reads the head and the checkpoints. On a busy machine, a call may just miss a statement and take another.
    expect(ofMany.idle).toBeLessThanOrEqual(2 + 1)
    expect(ofMany.events).toBeLessThanOrEqual(ofOne.events + 4)
    expect(yield* statementsOf(poll)).toEqual([])
  })

  counting("a worker's batch costs a read only if it concerns a watched row", function* () {
    const catchUp = Projector.catchUp(PaidIn)
    yield* Effect.andThen(pay("other", 1), catchUp)
    const reads = yield* countRowReads
    const watchers = yield* Effect.forEach(range(100), (n) => reads.watch(`a${n % 50}`))
    yield* until(() => watchers.every(({ seen }) => seen.length === 1))

    reads.count = 0
    yield* Effect.all([pay("other", 1), catchUp, atRest, pay("a0", 1), atRest])
    expect(reads.count).toBe(0)
    yield* Effect.all([catchUp, until(() => watchers[50]!.seen.length === 2), atRest])
    expect(reads.count).toBe(1)
    expect(watchers.map(({ seen }) => seen)).toEqual(range(100).map((n) => (n % 50 === 0 ? [null, 1] : [null])))
  })

  test("they see what another process writes and folds", function* () {
    yield* Projector.catchUp(PaidIn)
    const [row, events] = [yield* watch("a"), yield* subscribe(yield* accounts, "a")]
    yield* row.sees(null)
    yield* byAnotherProcess(Effect.andThen(pay("a", 5), Projector.catchUp(PaidIn)))
    yield* Effect.all([row.sees(null, 5), events.sees(5)])
  })

  test("after a restore a watcher gets the row as it is again, and a subscriber learns if it saw too much", function* () {
    const repository = yield* accounts
    yield* Effect.all([pay("a", 1), pay("b", 1), Projector.catchUp(PaidIn)])
    const restore = yield* backUp
    const [row, a, b] = [yield* watch("a"), yield* subscribe(repository, "a"), yield* subscribe(repository, "b")]
    yield* row.sees(1)
    yield* Effect.all([pay("a", 10), Projector.catchUp(PaidIn), row.sees(1, 11), a.sees(1, 10)])

    yield* Effect.andThen(restore, row.sees(1, 11, 1))
    expect(yield* a.failure).toMatchObject({ _tag: "StreamRewound", version: 2 })
    yield* Effect.all([pay("a", 2), pay("b", 2), Projector.catchUp(PaidIn), row.sees(1, 11, 1, 3), b.sees(1, 2)])
  })

  test("a watcher follows a view that a restore has taken back, although the log has lost nothing", function* () {
    yield* Effect.all([pay("a", 1), Projector.catchUp(PaidIn), pay("a", 2), EventLog.head])
    const restore = yield* backUp
    yield* Projector.catchUp(PaidIn)
    const row = yield* watch("a")
    yield* Effect.all([row.sees(3), restore, row.sees(3, 1), Projector.catchUp(PaidIn), row.sees(3, 1, 3)])
  })

  counting("a subscriber notices that its last event was replaced, although the log never had it", function* () {
    // Without a wake-up or a poll, nobody asks for the head, and so an event gets no position.
    const silence = yield* PubSub.unbounded<void>()
    const repository = yield* Effect.updateService(accounts, Storage.Storage, (storage) => ({
      ...storage,
      listen: () => PubSub.subscribe(silence)
    }))
    yield* Effect.all([pay("a", 1), pay("other", 1)])
    yield* TestClock.withLive((yield* subscribe(repository, "other")).sees(1))
    yield* atRest
    const restore = yield* backUp
    yield* pay("a", 10)
    const a = yield* subscribe(repository, "a")
    yield* TestClock.withLive(a.sees(1, 10))
    yield* Effect.all([restore, pay("a", 2), pay("a", 3), Effect.forkScoped(Effect.forever(poll))])
    expect(yield* a.failure).toMatchObject({ _tag: "StreamRewound", version: 2 })
    expect(a.seen).toEqual([1, 10])
  })
})

it.live.skipIf(postgresUrl === undefined)("live reads go on when a PostgreSQL replica is promoted", () =>
  Effect.gen(function* () {
    const server = yield* withLaggingReplica
    yield* Effect.gen(function* () {
      const repository = yield* Repository.make(Account, { inline: [PaidIn] })
      const payInto = (id: string, cents: number) => repository.execute(id, deposit(cents), { create: true })
      yield* Effect.all([payInto("a", 1), payInto("b", 1)])
      const [row, a, b] = [yield* watch("a"), yield* subscribe(repository, "a"), yield* subscribe(repository, "b")]
      yield* Effect.all([row.sees(1), server.stopReplicating, payInto("a", 10), row.sees(1, 11), a.sees(1, 10)])

      yield* Effect.andThen(server.switchOver, query(server.url, "SELECT pg_promote()"))
      yield* Effect.andThen(Effect.retry(EventLog.head, Schedule.spaced("20 millis")), row.sees(1, 11, 1))
      expect(yield* a.failure).toMatchObject({ _tag: "StreamRewound", version: 2 })
      yield* Effect.all([payInto("a", 2), payInto("b", 2), row.sees(1, 11, 1, 3), b.sees(1, 2)])
    }).pipe(Effect.scoped, Effect.provide(storageOn(postgres(server.url), { pollInterval: "20 millis" })))
  }).pipe(Effect.provideService(References.MinimumLogLevel, "None"))
)
