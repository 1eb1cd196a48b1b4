// What followers and those who wait for them cost the database, counted in statements.
import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Latch, Layer, Stream } from "effect"
import { type SqlClient, Statement } from "effect/sql"
import { TestClock } from "effect/testing"
import { CheckpointStore, EventLog, EventStore, Lock, Projector, Storage, Subscriber } from "eventfold"
import {
  mysqlScratch,
  mysqlUrl,
  postgres,
  postgresUrl,
  scratchDatabase,
  sqliteScratch
} from "../../../test/support/databases.ts"
import { accounts, Deposited, Opened, PaidIn, storageOn } from "./bank.ts"

const one = [Deposited.make({ cents: 1 })]
const together = { concurrency: "unbounded" } as const

/** More than the calls that a statement of the command path takes. */
const many = 150

/** On a busy machine, a few calls may just miss a statement and take the next. */
const slack = 6

const range = (length: number) => Array.from({ length }, (_, n) => n)

const sent: Array<string> = []
const recording = Layer.succeed(Statement.CurrentTransformer, (statement) =>
  Effect.sync(() => (statement.compile()[0].includes("FROM pg_notify") || sent.push(statement.compile()[0]), statement))
)

/** Waits in real time until no statement has been sent for a while. */
const atRest = TestClock.withLive(
  Effect.gen(function* () {
    for (let before = -1; before < sent.length; yield* Effect.sleep("80 millis")) before = sent.length
  })
)

const statementsOf = Effect.fnUntraced(function* <E, R>(effect: Effect.Effect<unknown, E, R>) {
  yield* atRest
  const before = sent.length
  yield* Effect.andThen(effect, atRest)
  return sent.slice(before)
})

/** Leases run out by the database's clock, so they are long enough to outlast a test on a busy machine. */
const settings = { pollInterval: "1 minute", leaseDuration: "9 minutes" } as const

/** With the last of them comes one renewal of the leases. */
const threePolls = Effect.replicateEffect(Effect.andThen(TestClock.adjust(settings.pollInterval), atRest), 3)

/** Subscribers to an event that is never appended. */
const idlers = range(many).map((n) =>
  Subscriber.make({ name: `idle-${n}`, from: "start", events: [Opened], handle: () => Effect.void })
)

const run = Effect.fnUntraced(function* (followers: ReadonlyArray<any>, status: string) {
  const worker = yield* Layer.build(
    Projector.layer(followers) as Layer.Layer<Projector.Projector, unknown, Storage.Services>
  )
  const hasSettled = Stream.filter(Projector.changes, (all) => all.every((each) => each.status === status))
  yield* Effect.provide(Stream.runHead(hasSettled), worker)
})

/** A database of its own, since the wake-ups of other tests would reach a schema in a shared one. */
const postgresApart = () => Layer.unwrap(Effect.map(scratchDatabase(), (url) => postgres(url)))

describe.each([
  ["SQLite", sqliteScratch, true],
  ["PostgreSQL", postgresApart, postgresUrl !== undefined],
  ["MySQL", mysqlScratch, mysqlUrl !== undefined]
] as const)("on %s", (name, client, available) => {
  const test = (title: string, body: () => Generator<Effect.Effect<unknown, unknown, any>, void, never>, runs = true) =>
    it.effect.skipIf(!available || !runs)(title, () => {
      const storage = storageOn(client() as Layer.Layer<SqlClient.SqlClient, unknown>, settings)
      const layer = TestClock.withLive(Layer.build(Layer.provideMerge(storage, recording)))
      return Effect.flatMap(layer, (context) =>
        Effect.provide(Effect.scoped(Effect.gen(body)), context)
      ) as Effect.Effect<void>
    })

  test("idle followers, standbys and subscriptions share their statements, and send none once they stop", function* () {
    const repository = yield* accounts
    const checkpoints = yield* CheckpointStore.CheckpointStore
    yield* Effect.andThen(repository.append("first", 0, one), EventLog.head)
    yield* Effect.gen(function* () {
      yield* Effect.andThen(run(idlers, "live"), run(idlers, "standing-by"))
      for (const n of range(many))
        yield* Effect.forkScoped(Stream.runDrain(EventLog.subscribe({ events: [Deposited], tenant: `t${n}` })))

      // Each poll reads the head, the checkpoints and the leases' owners. One more statement renews the leases.
      const idle = yield* statementsOf(threePolls)
      expect(idle.length).toBeLessThanOrEqual(10 + slack)
      expect(idle.filter((text) => text.includes("INSERT INTO eventfold_leases"))).not.toEqual([])

      const allMoved = Effect.repeat(Effect.andThen(atRest, checkpoints.list()), {
        until: (all) => all.every(({ position }) => position === 2)
      })
      const append = yield* statementsOf(Effect.andThen(repository.append("a", 0, one), allMoved))
      // The test itself is the one that lists all checkpoints.
      expect(append.filter((text) => !text.endsWith("WHERE true")).length).toBeLessThanOrEqual(9 + slack)
    }).pipe(Effect.scoped)
    expect(yield* statementsOf(threePolls)).toEqual([])
  })

  test("followers of an empty log share their statements too", function* () {
    yield* run(idlers, "live")
    // Each poll also looks whether an import has begun.
    expect((yield* statementsOf(threePolls)).length).toBeLessThanOrEqual(10 + slack)
  })

  test("paused followers write nothing, and share one read of the checkpoints", function* () {
    for (const idler of idlers) yield* Projector.pause(idler)
    yield* run(idlers, "paused")
    const waiting = yield* statementsOf(threePolls)
    expect(waiting.length).toBeLessThanOrEqual(3 + slack)
    expect(waiting.filter((text) => !/^\s*SELECT.*eventfold_checkpoints/s.test(text))).toEqual([])
  })

  test(
    "between a commit and its view lie the head, the view's rows unless they are new or just stored, and one write",
    function* () {
      const [repository, checkpoints] = [yield* accounts, yield* CheckpointStore.CheckpointStore]
      yield* Effect.andThen(repository.append("first", 0, one), run([PaidIn], "live"))
      const callsAfter = Effect.fnUntraced(function* (id: string, version: number, position: number) {
        const isHandled = Effect.map(checkpoints.list(), ([checkpoint]) => checkpoint!.position === position)
        const handled = Effect.repeat(Effect.andThen(atRest, isHandled), { until: (is) => is })
        const statements = yield* statementsOf(Effect.andThen(repository.append(id, version, one), handled))
        // A spurious wake-up may add a look at the head and the checkpoints, at any time.
        return statements
          .filter((text) => !/FROM eventfold_checkpoints|number_and_read/.test(text))
          .map((text) => /eventfold_(\w+)\(/.exec(text)?.[1])
      })
      expect(yield* callsAfter("a", 0, 2)).toEqual(["commit_one", "advance_view"])
      expect(yield* callsAfter("first", 1, 3)).toEqual(["commit_one", "measure_rows", "advance_view"])
      expect(yield* callsAfter("first", 2, 4)).toEqual(["commit_one", "advance_view"])
    },
    name === "PostgreSQL"
  )

  test("those who wait for a follower share their statements", function* () {
    const repository = yield* accounts
    yield* Projector.catchUp(PaidIn)
    const receipts = yield* Effect.forEach(range(many), (n) => repository.save(`a${n}`, 0, one), together)
    const waits = Effect.forEach(
      receipts,
      (receipt) => Projector.waitFor(PaidIn, receipt, { timeout: "1 hour" }),
      together
    )
    const waiting = yield* Effect.forkChild(Effect.delay(waits, 1))
    // They read the checkpoint and the head, find their positions in two statements, and then poll the checkpoint.
    expect((yield* statementsOf(threePolls)).length).toBeLessThanOrEqual(6 + slack)
    expect(waiting.pollUnsafe()).toBeUndefined()
    const ending = yield* statementsOf(Effect.andThen(Projector.catchUp(PaidIn), Fiber.join(waiting)))
    expect(ending.length).toBeLessThanOrEqual(11 + slack)
  })

  test("a position that cannot be looked up fails none of those that are looked up with it", function* () {
    const [store, { stream }] = [yield* EventStore.EventStore, yield* (yield* accounts).save("a", 0, one)]
    yield* store.head
    const good = store.positionOf(stream, 1, 0)
    for (const bad of [store.positionOf(stream, Infinity, 0), store.positionOf({ ...stream, id: "a\0" }, 1, 0)])
      expect((yield* Effect.all([Effect.exit(bad), good], together))[1]).toBe(1)
  })

  test(
    "a checkpoint that an open transaction holds stops neither those that move with it, nor the log",
    function* () {
      const [repository, store, isHeld] = [yield* accounts, yield* CheckpointStore.CheckpointStore, Latch.makeUnsafe()]
      const followers = idlers.slice(0, 3)
      yield* Effect.andThen(repository.append("first", 0, one), run(followers, "live"))
      const holding = Effect.all([store.lock("idle-1", Duration.seconds(1)), isHeld.open, Effect.never])
      yield* Effect.andThen(Effect.forkScoped(Storage.transaction(holding)), isHeld.await)
      for (const id of ["a", "b", "c"]) {
        const receipt = yield* repository.save(id, 0, one)
        for (const free of [followers[0]!, followers[2]!])
          yield* TestClock.withLive(Projector.waitFor(free, receipt, { timeout: "20 seconds" }))
      }
      expect(yield* store.list("idle-1")).toMatchObject([{ position: 1 }])
    },
    name !== "SQLite"
  )

  test(
    "a lease whose row an open transaction holds delays the others only briefly",
    function* () {
      const [lock, isHeld, hour] = [yield* Lock.Lock, Latch.makeUnsafe(), Duration.hours(1)]
      const holding = Effect.all([lock.acquire("held", "one", hour), isHeld.open, Effect.never])
      yield* Effect.andThen(Effect.forkScoped(Storage.transaction(holding)), isHeld.await)
      const blocked = yield* Effect.forkScoped(lock.acquire("held", "two", hour), { startImmediately: true })
      expect(yield* lock.acquire("other", "two", hour)).toBe(true)
      expect(blocked.pollUnsafe()).toBeUndefined()
    },
    name !== "SQLite"
  )
})
