/** What the engine sends to the event store. */
import { expect, it } from "@effect/vitest"
import { Deferred, Effect, Fiber, Layer } from "effect"
import { type Commit, EventStore, MemoryStorage, Storage } from "eventfold"
import { eventually } from "../../../test/support/processes.ts"
import { define, engine, lastOf, makeSteps, onEachStorage, start } from "./support.ts"

const [Main, Child] = [define("main"), define("child")]

const range = (length: number) => Array.from({ length }, (_, index) => `${index}`)

const namesIn = ({ events }: Commit.Append) => events.map(({ name }) => name.replace("eventfold.workflow.", ""))

/** An engine that notes its commits, and its reads of executions. It never polls, so no step counts as slow. */
const watchedEngine = Effect.fnUntraced(function* <R>(flows: Layer.Layer<never, never, R>) {
  const seen = { commits: [] as Array<Commit.Commit & { inTransaction: boolean }>, reads: 0 }
  const storage = yield* Storage.Storage
  const settings = { ...storage.settings, pollInterval: storage.settings.leaseDuration }
  const only = yield* engine(flows).pipe(
    Effect.provideService(Storage.Storage, { ...storage, settings }),
    Effect.updateService(EventStore.EventStore, (store) => ({
      ...store,
      readStream: (...given) => Effect.suspend(() => (seen.reads++, store.readStream(...given))),
      commit: (commit, waits) =>
        Effect.flatMap(storage.inTransaction, (inTransaction) => {
          if (commit.appends.length > 0 || commit.onlyChecks) seen.commits.push({ ...commit, inTransaction })
          return store.commit(commit, waits)
        })
    }))
  )
  return { ...only, seen }
})

onEachStorage(({ test }) => {
  for (const count of [1, 10])
    test(`a workflow of ${count} steps takes ${count + 2} commits, and none is in a transaction`, function* () {
      const { step } = makeSteps()
      const { here, seen } = yield* watchedEngine(Main.toLayer(() => lastOf(...range(count).map((name) => step(name)))))
      yield* here(Main.execute({ key: "k" }))
      expect(seen.commits.map(({ appends }) => appends.flatMap(namesIn))).toEqual([
        ["started", "status-changed"],
        ...range(count).map(() => ["step-started", "step-recorded"]),
        ["finished"]
      ])
      expect(seen.commits.filter(({ inTransaction }) => inTransaction)).toEqual([])
      expect(seen.commits.flatMap(({ followers }) => followers).filter(({ state }) => state !== "current")).toEqual([])
    })

  test("a child's result and the signals of all its parents are one commit", function* () {
    const { step } = makeSteps()
    const gate = yield* Deferred.make<void>()
    const { events, here, seen } = yield* watchedEngine(
      Layer.merge(
        Main.toLayer(() => Child.execute({ key: "c" })),
        Child.toLayer(() => step("done", Deferred.await(gate)))
      )
    )
    const all = Effect.forEach(range(3), (key) => Main.execute({ key }), { concurrency: "unbounded" })
    const parents = yield* Effect.forkChild(here(all))
    const childEvents = events(yield* Child.executionId({ key: "c" }))
    yield* eventually(
      Effect.map(childEvents, (names) => names.filter((name) => name === "parent-joined").length),
      3
    )
    yield* Deferred.succeed(gate, undefined)
    expect(yield* Fiber.join(parents)).toEqual(["done", "done", "done"])
    const end = seen.commits.find(({ appends }) => appends.flatMap(namesIn).includes("finished"))!
    expect(end.appends.map(namesIn)).toEqual([["finished"], ...range(3).map(() => ["signal-received"])])
    expect(end.inTransaction).toBe(false)
  })

  test("a rebuild of the views does not stop a step in flight", function* () {
    const { ran, step } = makeSteps()
    const [reached, gate] = [yield* Deferred.make<void>(), yield* Deferred.make<void>()]
    const slow = step("b", Effect.andThen(Deferred.succeed(reached, undefined), Deferred.await(gate)))
    const { executions, here, status } = yield* engine(Main.toLayer(() => lastOf(step("a"), slow, step("c"))))
    const id = yield* here(start(Main))
    yield* Effect.all([Deferred.await(reached), executions.rebuild, Deferred.succeed(gate, undefined)])
    expect([yield* here(Main.execute({ key: "k" })), yield* status(id), ran]).toEqual([
      "c",
      "completed",
      ["a", "b", "c"]
    ])
  })
})

it.live("an execution is not read for each step, even without a cache", () =>
  Effect.gen(function* () {
    const { step } = makeSteps()
    const { here, seen } = yield* watchedEngine(Main.toLayer(() => lastOf(...range(100).map((name) => step(name)))))
    yield* here(Main.execute({ key: "k" }))
    // Whoever begins to wait checks its copy once.
    expect(seen.reads).toBeLessThanOrEqual(2)
  }).pipe(Effect.scoped, Effect.provide(MemoryStorage.layerWith({ cacheBytes: 0 })))
)

it.live("a write that keeps losing outlasts conflictRetries", () =>
  Effect.gen(function* () {
    const rival = yield* engine()
    const id = yield* rival.here(start(Main))
    let losses = 0
    const loser = yield* Effect.updateService(engine(), EventStore.EventStore, (store) => ({
      ...store,
      commit: (commit, waits) =>
        Effect.suspend(() => (losses++ < 5 ? Effect.orDie(rival.executions.resume(id)) : Effect.void)).pipe(
          Effect.andThen(store.commit(commit, waits))
        )
    }))
    losses = 0
    const requests = Effect.map(rival.events(id), (names) => names.filter((name) => name === "requested").length)
    const before = yield* requests
    expect(yield* loser.executions.interrupt(id)).toBe(true)
    expect((yield* requests) - before).toBe(6)
  }).pipe(Effect.scoped, Effect.provide(MemoryStorage.layerWith({ conflictRetries: 0 })))
)
