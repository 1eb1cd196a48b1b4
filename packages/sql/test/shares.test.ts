import { describe, expect, it } from "@effect/vitest"
import { Duration, Effect, Fiber, Latch, Layer, Option, Schema } from "effect"
import { SqlClient } from "effect/sql"
import { Activity, Workflow } from "effect/workflow"
import { Health, Lock, Projection, Projector, Repository, Storage, View } from "eventfold"
import { SqlStorage } from "eventfold/sql"
import { EventSourcedEngine } from "eventfold/workflow"
import { mysqlScratch, mysqlUrl, postgresScratch, postgresUrl } from "../../../test/support/databases.ts"
import { eventually } from "../../../test/support/processes.ts"
import { Account, deposit, Deposited, PaidIn, pay, rows, storageOn } from "./bank.ts"

const upTo = (count: number) => Array.from({ length: count }, (_, index) => index)

/** Work that keeps its transaction open until it is let go, and counts its runs. */
const makeHeld = () => {
  const [latch, runs] = [Latch.makeUnsafe(), { count: 0 }]
  return {
    work: Effect.suspend(() => (runs.count++, latch.await)),
    runs: Effect.sync(() => runs.count),
    atLeast: (count: number) =>
      eventually(
        Effect.sync(() => runs.count >= count),
        true
      ),
    letGo: latch.open
  }
}

const singleStatementsWork = Effect.gen(function* () {
  expect(yield* (yield* Lock.Lock).acquire("lease", "me", Duration.seconds(1))).toBe(true)
  expect(yield* pay("plain", 1)).toMatchObject({ version: 1 })
  yield* eventually(Health.liveness(), { healthy: true })
})

const slowProjections = (count: number, work: Effect.Effect<unknown>) =>
  upTo(count).map((n) =>
    Projection.make({ name: `slow-${n}`, version: 1, events: [Deposited], handle: () => work, reset: Effect.void })
  )

describe.concurrent.each([
  ["PostgreSQL", postgresScratch, postgresUrl !== undefined],
  ["MySQL", mysqlScratch, mysqlUrl !== undefined]
] as const)("on %s", (name, scratch, available) => {
  const test = it.live.skipIf(!available)
  const onPool = (connections: number, listeners = name === "PostgreSQL" ? 1 : 0) => {
    const client: Layer.Layer<SqlClient.SqlClient, unknown> = scratch({ maxConnections: connections + listeners })
    return Effect.provide(storageOn(client, { pollInterval: "100ms", waitTimeout: "30s" }))
  }

  test("slow projections and transactional steps leave connections for leases, health and every kind of command", () =>
    Effect.gen(function* () {
      const [steps, handlers] = [makeHeld(), makeHeld()]
      const inline = yield* Repository.make(Account, { inline: [PaidIn] })
      const Slow = Workflow.make("slow", { payload: { n: Schema.Int }, idempotencyKey: ({ n }) => `${n}` })
      const step = Effect.orDie(Storage.transaction(Activity.make({ name: "step", execute: steps.work })))
      const engine = yield* Layer.build(
        Layer.provideMerge(
          Slow.toLayer(() => step),
          EventSourcedEngine.layer
        )
      )
      const executions = yield* Effect.forEach(upTo(20), (n) => Slow.execute({ n }), { concurrency: 20 }).pipe(
        Effect.provide(engine),
        Effect.forkScoped
      )
      yield* steps.atLeast(6)

      const slow = slowProjections(9, handlers.work)
      yield* Layer.build(Projector.layer(slow))
      const receipt = yield* inline.execute("a", deposit(1), { create: true })
      yield* handlers.atLeast(1)

      yield* singleStatementsWork
      yield* inline.execute("a", deposit(1))
      yield* Storage.transaction(inline.execute("a", deposit(1)))
      expect(yield* View.get(PaidIn, "a")).toEqual(Option.some(3))

      yield* Effect.all([steps.letGo, handlers.letGo, Fiber.join(executions)])
      for (const projection of slow) yield* Projector.waitFor(projection, receipt)
      expect(yield* steps.runs).toBe(20)
    }).pipe(Effect.scoped, onPool(9)))

  test("the stuck partitions of one projection hold up no other projection", () =>
    Effect.gen(function* () {
      const [held, options] = [makeHeld(), { version: 1, events: [Deposited], reset: Effect.void } as const]
      const Stuck = Projection.make({
        ...options,
        name: "stuck",
        key: ({ stream }) => stream.id,
        partitions: 8,
        handle: () => held.work
      })
      const Quick = Projection.make({ ...options, name: "quick", handle: () => Effect.void })
      yield* Effect.forEach(upTo(60), (n) => pay(`a${n}`, 1))
      yield* Layer.build(Projector.layer([Stuck, Quick]))
      yield* held.atLeast(5)
      yield* Projector.waitFor(Quick, yield* pay("last", 1))
      expect(yield* held.runs).toBe(5)
      yield* held.letGo
    }).pipe(Effect.scoped, onPool(9)))

  test("followers that fill their share can be paused", () =>
    Effect.gen(function* () {
      const held = makeHeld()
      const slow = slowProjections(3, held.work)
      yield* Projector.catchUp(PaidIn)
      yield* Effect.andThen(Layer.build(Projector.layer(slow)), pay("a", 1))
      yield* held.atLeast(3)
      yield* Projector.pause(PaidIn)
      expect((yield* Health.check([PaidIn])).followers).toMatchObject([{ pausedAt: expect.anything() }])
      yield* held.letGo
    }).pipe(Effect.scoped, onPool(5)))

  test("storages on one client do not each take a connection for listening", () =>
    Effect.gen(function* () {
      for (const tablePrefix of ["a_", "b_", "c_"]) {
        const storage = Layer.fresh(SqlStorage.layer({ tablePrefix }))
        yield* Layer.build(Layer.provide(Layer.fresh(Projector.layer([PaidIn])), storage))
      }
      yield* Effect.sleep("300 millis")
      yield* singleStatementsWork
    }).pipe(Effect.scoped, onPool(2, 1)))

  test("the application's slow transactions leave a connection for single statements", () =>
    Effect.gen(function* () {
      const held = makeHeld()
      const all = yield* Effect.forkScoped(
        Effect.forEach(upTo(12), () => Storage.transaction(held.work), { concurrency: 12 })
      )
      yield* held.atLeast(4)
      yield* singleStatementsWork
      yield* Effect.andThen(held.letGo, Fiber.join(all))
    }).pipe(Effect.scoped, onPool(5)))

  test("transactions that fill their share can each wait for a detached one", () =>
    Effect.gen(function* () {
      const [held, { detach }] = [makeHeld(), yield* Storage.Storage]
      const outer = (n: number) =>
        Storage.transaction(Effect.andThen(held.work, detach(Storage.transaction(pay(`a${n}`, 1)))))
      const all = yield* Effect.forkScoped(Effect.forEach(upTo(4), outer, { concurrency: 4 }))
      yield* Effect.andThen(held.atLeast(4), held.letGo)
      expect(yield* Fiber.join(all)).toMatchObject(Array(4).fill({ version: 1 }))
    }).pipe(Effect.scoped, onPool(5)))

  test("what runs after a commit is in no transaction, and can have the only connection", () =>
    Effect.gen(function* () {
      const [sql, { inTransaction }] = [yield* SqlClient.SqlClient, yield* Storage.Storage]
      const seen: Array<unknown> = []
      const later = Effect.map(
        Effect.orDie(Effect.all([inTransaction, rows("SELECT 1")])),
        (all) => void seen.push(...all)
      )
      yield* Storage.transaction(sql.afterCommit(later))
      expect(seen).toEqual([false, [[1]]])
    }).pipe(onPool(1, 0)))
})
