/** The database goes back in time while the engine stays up. */
import { describe, expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Latch, Layer, Logger, Schema, type Scope } from "effect"
import { SqlClient } from "effect/sql"
import { DurableDeferred, Workflow } from "effect/workflow"
import { type Commit, EventStore, Personal, type Storage } from "eventfold"
import { SqlStorage } from "eventfold/sql"
import { mysqlScratch, mysqlUrl, postgresScratch, postgresUrl, sqliteScratch } from "../../../test/support/databases.ts"
import { eventually } from "../../../test/support/processes.ts"
import * as Rewinds from "../../../test/support/rewinds.ts"
import { Answer, answer, define, engine, lastOf, makeSteps, start, withStore } from "./support.ts"

const [Main, Child] = [define("main"), define("child")]

type Body = () => Generator<
  Effect.Effect<unknown, unknown, Storage.Services | SqlClient.SqlClient | Scope.Scope>,
  void,
  never
>

/** Each storage here has one connection, so the engine writes nothing during a backup or a restore. */
const backUp = SqlClient.SqlClient.use((sql) => sql.withTransaction(Rewinds.backUp))

/** Holds up a step until the test opens it. */
const makeGate = () => {
  const [reached, opened] = [Deferred.makeUnsafe<void>(), Deferred.makeUnsafe<void>()]
  return {
    pass: Effect.andThen(Deferred.succeed(reached, undefined), Deferred.await(opened)),
    reached: Deferred.await(reached),
    open: Deferred.succeed(opened, undefined)
  }
}

/** Waits until the start of a slow step is stored, after which its run has nothing to write. */
const inStep = <E>(events: Effect.Effect<ReadonlyArray<string>, E>) =>
  eventually(
    Effect.map(events, (all) => all.at(-1)),
    "step-started"
  )

/** While the latch is closed, an engine gets no head, and so hears of no rewind. */
const withHeadsBehind = (latch: Latch.Latch) =>
  Effect.updateService(EventStore.EventStore, (store) => ({
    ...store,
    head: latch.whenOpen(store.head),
    markedHead: latch.whenOpen(store.markedHead)
  }))

describe.each([
  ["SQLite", sqliteScratch, true],
  ["PostgreSQL", () => postgresScratch({ maxConnections: 1 }), postgresUrl !== undefined],
  ["MySQL", () => mysqlScratch({ maxConnections: 1 }), mysqlUrl !== undefined]
] as const)("on %s", (_, client, available) => {
  const test = (title: string, body: Body) =>
    it.live.skipIf(!available)(title, () => {
      const database = client() as Layer.Layer<SqlClient.SqlClient, unknown>
      const storage = Layer.provideMerge(SqlStorage.layer({ pollInterval: "50 millis" }), database)
      return Effect.provide(Effect.scoped(Effect.gen(body)), Layer.provideMerge(storage, Logger.layer([])))
    })

  test("a caller sees an execution finish at a lower version than its copy had", function* () {
    const { ran, step } = makeSteps()
    const [first, last] = [makeGate(), makeGate()]
    const body = Effect.gen(function* () {
      const isLong = (yield* Effect.as(step("choose", first.pass), ran.length)) === 0
      if (isLong) yield* lastOf(step("a"), step("b"), step("c"), step("stuck", Effect.andThen(last.pass, Effect.never)))
      return "done"
    })
    const [worker, caller] = [yield* engine(Main.toLayer(() => body)), yield* engine()]
    const id = yield* worker.here(start(Main))
    yield* first.reached
    const restore = yield* backUp
    yield* Effect.all([first.open, last.reached, inStep(worker.events(id))])
    const waiting = yield* Effect.forkChild(caller.here(Main.execute({ key: "k" })))
    yield* Effect.sleep("300 millis")
    yield* restore
    expect(yield* Fiber.join(waiting)).toBe("done")
    expect(ran).toEqual(["choose", "a", "b", "c", "stuck", "choose"])
    expect(yield* caller.status(id)).toBe("completed")
  })

  test("a caller starts an execution again whose start was lost before any head had it", function* () {
    const heads = Latch.makeUnsafe(true)
    const caller = yield* withHeadsBehind(heads)(engine())
    // With this one, the engine follows the log already.
    yield* Effect.forkChild(caller.here(Child.execute({ key: "other" })))
    yield* Effect.andThen(Effect.sleep("200 millis"), heads.close)
    const restore = yield* backUp
    const waiting = yield* Effect.forkChild(caller.here(Main.execute({ key: "k" })))
    yield* eventually(caller.status(yield* Main.executionId({ key: "k" })), "pending")
    yield* Effect.andThen(restore, heads.open)
    yield* engine(Main.toLayer(() => Effect.succeed("done")))
    expect(yield* Fiber.join(waiting)).toBe("done")
  })

  test("a caller that waits for a suspended execution outlasts the loss of all of it", function* () {
    const { executions, here, status } = yield* engine(Main.toLayer(() => DurableDeferred.await(Answer)))
    const restore = yield* backUp
    const waiting = yield* Effect.forkChild(here(Main.execute({ key: "k" })))
    const id = yield* Main.executionId({ key: "k" })
    yield* eventually(status(id), "suspended")
    yield* restore
    yield* eventually(status(id), "suspended")
    yield* executions.signal(id, Answer, "yes")
    expect(yield* Fiber.join(waiting)).toBe("yes")
  })

  test("a run appends nothing to a stream that has grown back to its version", function* () {
    const heads = Latch.makeUnsafe(true)
    const { ran, step } = makeSteps()
    const [first, second] = [makeGate(), makeGate()]
    const worker = yield* withHeadsBehind(heads)(
      engine(Main.toLayer(() => lastOf(step("a", first.pass), step("b", second.pass))))
    )
    const id = yield* worker.here(start(Main))
    yield* first.reached
    const restore = yield* backUp
    yield* Effect.all([first.open, second.reached, inStep(worker.events(id))])
    const { length } = yield* worker.events(id)
    yield* Effect.andThen(heads.close, restore)
    const other = yield* engine()
    while ((yield* worker.events(id)).length < length) yield* other.executions.resume(id)
    yield* Effect.all([second.open, Effect.sleep("300 millis"), heads.open])
    yield* eventually(worker.status(id), "completed")
    expect(ran).toEqual(["a", "b", "a", "b"])
    expect((yield* worker.events(id)).filter((name) => name === "step-recorded")).toHaveLength(2)
  })

  test("a signal that was lost does not count, and another takes its place", function* () {
    const { step } = makeSteps()
    const gate = makeGate()
    const body = Effect.tap(DurableDeferred.await(Answer), step("use", gate.pass))
    const { events, here, status } = yield* engine(Main.toLayer(() => body))
    const id = yield* here(start(Main))
    yield* eventually(status(id), "suspended")
    const restore = yield* backUp
    yield* Effect.all([here(answer(Main, id, "lost")), inStep(events(id))])
    yield* restore
    yield* Effect.andThen(here(answer(Main, id, "kept")), gate.open)
    expect(yield* here(Main.execute({ key: "k" }))).toBe("kept")
  })

  test("a parent starts a child again whose start was lost", function* () {
    const { step } = makeSteps()
    const [before, inChild] = [makeGate(), makeGate()]
    const { events, here } = yield* engine(
      Layer.merge(
        Main.toLayer(() => Effect.andThen(step("before", before.pass), Child.execute({ key: "c" }))),
        Child.toLayer(() => step("in child", inChild.pass))
      )
    )
    const waiting = yield* Effect.forkChild(here(Main.execute({ key: "k" })))
    yield* before.reached
    const restore = yield* backUp
    const child = yield* Child.executionId({ key: "c" })
    yield* Effect.all([before.open, inStep(events(child)), restore, inChild.open])
    expect(yield* Fiber.join(waiting)).toBe("in child")
  })

  test("a parent does not copy a child's personal result that was lost with its key, and runs the child again", function* () {
    const email = Personal.of(Schema.String, { kind: "customer", idField: "id" })
    const success = Schema.Struct({ id: Schema.String, email })
    const flow = (name: string) =>
      Workflow.make(name, { payload: { key: Schema.String }, idempotencyKey: ({ key }) => key, success })
    const [Parent, Lookup] = [flow("parent"), flow("lookup")]
    const other = yield* engine(Lookup.toLayer(({ key }) => Effect.succeed({ id: key, email: "ann@example.com" })))
    const [started, copying] = [makeGate(), makeGate()]
    const has = ({ appends }: Commit.Commit, ending: string) =>
      appends.some(({ events }) => events.some(({ name }) => name.endsWith(ending)))
    const { here } = yield* engine(Parent.toLayer((payload) => Lookup.execute(payload))).pipe(
      withStore((store) => ({
        commit: (commit, waits) =>
          (has(commit, "signal-received") ? copying.pass : Effect.void).pipe(
            Effect.andThen(store.commit(commit, waits)),
            Effect.tap(has(commit, "step-started") ? started.pass : Effect.void)
          )
      }))
    )
    const waiting = yield* Effect.forkChild(here(Parent.execute({ key: "ann" })))
    const restore = yield* Effect.andThen(started.reached, backUp)
    yield* other.here(Lookup.execute({ key: "ann" }))
    yield* Effect.all([started.open, copying.reached, restore, copying.open])
    expect(yield* Fiber.join(waiting)).toEqual({ id: "ann", email: "ann@example.com" })
  })
})
