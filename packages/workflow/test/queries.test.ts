import { expect, it } from "@effect/vitest"
import { Clock, DateTime, type Duration, Effect, Option } from "effect"
import { TestClock } from "effect/testing"
import { DurableClock, DurableDeferred } from "effect/workflow"
import { CheckpointStore, MemoryStorage, ViewStore } from "eventfold"
import { Executions } from "eventfold/workflow"
import { eventually } from "../../../test/support/processes.ts"
import { Answer, answer, define, engine, lastOf, makeSteps, onEachStorage, outcomeOf, start } from "./support.ts"

const [Main, Other] = [define("main"), define("other")]
const minute = (n: number) => new Date(n * 60_000)
const sleep = (name: string, duration: Duration.Input) => DurableClock.sleep({ name, duration })

/** One execution of each kind, started a minute apart on the test clock. */
const populated = Effect.gen(function* () {
  const { ran, step } = makeSteps()
  const endings = {
    done: step("done"),
    failed: Effect.fail("no"),
    stuck: step("stuck", Effect.never),
    sleeping: sleep("t", "1 hour"),
    waiting: DurableDeferred.await(Answer)
  }
  const worker = yield* engine(
    Main.toLayer(({ key }) =>
      lastOf(Executions.setAttributes({ key, long: key.length > 5, n: 1 }), endings[key as keyof typeof endings])
    )
  )
  const keys = new Map<string, string>()
  for (const key of Object.keys(endings)) {
    const id = yield* worker.here(start(Main, key))
    keys.set(id, key)
    yield* key === "stuck"
      ? TestClock.withLive(eventually(worker.events(id), { length: 4 }))
      : worker.executions.settled(id)
    yield* TestClock.adjust("1 minute")
  }
  keys.set(yield* worker.here(start(Other)), "unknown")
  const named = <E>(page: Effect.Effect<Executions.Page, E>) =>
    Effect.map(page, ({ executions }) => executions.map(({ id }) => keys.get(id)))
  const idOf = (key: string) => [...keys].find((entry) => entry[1] === key)![0]
  return { ...worker, idOf, named, ran }
})

onEachStorage(({ onTestClock }) => {
  onTestClock("queries find executions by id, status, progress, time and attributes", function* () {
    const { executions, idOf, named } = yield* populated
    const sorted = <E>(page: Effect.Effect<Executions.Page, E>) => Effect.map(named(page), (keys) => keys.toSorted())
    const check = Effect.gen(function* () {
      expect(Option.getOrThrow(yield* executions.get(idOf("sleeping")))).toEqual({
        id: idOf("sleeping"),
        workflow: "main",
        status: "suspended",
        worker: null,
        error: null,
        parent: null,
        attributes: { key: "sleeping", long: true, n: 1 },
        startedAt: DateTime.makeUnsafe(minute(3)),
        progressAt: DateTime.makeUnsafe(minute(3)),
        dueAt: DateTime.makeUnsafe(minute(63)),
        finishedAt: null
      })
      expect(yield* named(executions.list())).toEqual(["unknown", "waiting", "sleeping", "stuck", "failed", "done"])
      const { next } = yield* executions.list({ workflow: "main", limit: 2 })
      expect(yield* named(executions.list({ workflow: "main", limit: 2, after: next }))).toEqual(["stuck", "failed"])
      expect(yield* named(executions.list({ workflow: "main", status: "suspended" }))).toEqual(["waiting", "sleeping"])
      expect(yield* named(executions.inFlight())).toEqual(["unknown", "waiting", "sleeping", "stuck"])
      expect(yield* named(executions.stale(minute(2)))).toEqual([])
      expect(yield* named(executions.stale(minute(9)))).toEqual(["stuck"])
      expect(yield* named(executions.due(minute(62)))).toEqual(["unknown"])
      expect(yield* named(executions.due(minute(63)))).toEqual(["unknown", "sleeping"])
      expect(yield* sorted(executions.search({ long: true, n: 1 }))).toEqual(["failed", "sleeping", "waiting"])
      expect(yield* sorted(executions.search({ long: true, key: "failed" }))).toEqual(["failed"])
      expect(yield* sorted(executions.search({ n: 1 }, { status: "running" }))).toEqual(["stuck"])
      expect(yield* sorted(executions.search({ n: "1" }))).toEqual([])
      expect(yield* executions.counts()).toEqual({
        pending: 1,
        running: 1,
        suspended: 2,
        completed: 1,
        failed: 1,
        interrupted: 0
      })
    })
    yield* check

    // The same again, from the events alone.
    const [checkpoints, views] = [yield* CheckpointStore.CheckpointStore, yield* ViewStore.ViewStore]
    for (const { id } of yield* checkpoints.list("eventfold.workflows")) yield* views.drop(id)
    expect(yield* named(executions.list())).toEqual([])
    yield* Effect.andThen(TestClock.withLive(executions.rebuild), check)

    expect(yield* Effect.flip(executions.list({ status: "due" as never }))).toMatchObject({ _tag: "InvalidInput" })
    expect(yield* Effect.flip(executions.cleanup(new Date("soon")))).toMatchObject({ _tag: "InvalidInput" })
  })

  onTestClock("a tombstone hides an execution, keeps its events, and lets nothing run again", function* () {
    const { events, executions, here, idOf, named, ran } = yield* populated
    expect(yield* executions.cleanup(minute(1))).toBe(1)
    expect(yield* executions.get(idOf("done"))).toEqual(Option.none())
    expect((yield* events(idOf("done"))).slice(-3)).toEqual(["step-recorded", "finished", "deleted"])
    expect(yield* here(Main.execute({ key: "done" }))).toBe("done")

    expect(yield* Effect.flip(executions.remove(idOf("stuck")))).toMatchObject({ _tag: "NotAllowed" })
    const abandon = executions.remove(idOf("stuck"), { skipCompensations: true })
    expect([yield* abandon, yield* abandon]).toEqual([true, false])
    expect(yield* here(outcomeOf(Main.execute({ key: "stuck" })))).toBe("interrupted")
    expect(yield* executions.cleanup(minute(99))).toBe(1)
    expect(yield* named(executions.list())).toEqual(["unknown", "waiting", "sleeping"])
    expect(ran).toEqual(["done", "stuck"])
  })

  onTestClock("each step counts as progress", function* () {
    const { ran, step } = makeSteps()
    const { executions, here } = yield* engine(
      Main.toLayer(() => lastOf(step("a", Effect.sleep("5 minutes")), step("b", Effect.never)))
    )
    const id = yield* here(start(Main))
    const reaches = (name: string) =>
      TestClock.withLive(
        eventually(
          Effect.sync(() => ran.at(-1)),
          name
        )
      )
    yield* Effect.all([reaches("a"), TestClock.adjust("5 minutes"), reaches("b")])
    expect((yield* executions.stale(minute(4))).executions).toEqual([])
    expect((yield* executions.stale(minute(6))).executions).toMatchObject([{ id }])
  })

  onTestClock("a replay keeps a timer's first deadline", function* () {
    const { executions, here } = yield* engine(Main.toLayer(() => lastOf(sleep("t", "1 hour"))))
    const id = yield* Effect.tap(here(start(Main)), executions.settled)
    yield* Effect.all([TestClock.adjust("59 minutes"), here(Main.resume(id)), executions.settled(id)])
    yield* TestClock.adjust("1 minute")
    expect(yield* executions.settled(id)).toMatchObject({ value: { status: "completed" } })
  })

  onTestClock("a replay does not set attributes back", function* () {
    const set = (stage: string | null) => Executions.setAttributes({ stage })
    const { executions, here } = yield* engine(
      Main.toLayer(() =>
        lastOf(
          set("a"),
          makeSteps().step("s", set("b")),
          sleep("t", "1 hour"),
          DurableDeferred.await(Answer),
          set("a"),
          sleep("u", "1 hour"),
          set(null)
        )
      )
    )
    const id = yield* here(start(Main))
    const attributes = Effect.map(executions.settled(id), (found) => Option.getOrThrow(found).attributes)
    const anHourLater = Effect.andThen(TestClock.adjust("1 hour"), attributes)
    expect([yield* attributes, yield* anHourLater]).toEqual([{ stage: "b" }, { stage: "b" }])
    yield* here(answer(Main, id, ""))
    expect([yield* attributes, yield* anHourLater]).toEqual([{ stage: "a" }, {}])
  })
})

it.effect("the test clock fires a year of timers, each at its time", () =>
  Effect.gen(function* () {
    const days: Array<number> = []
    const note = Effect.map(Clock.currentTimeMillis, (now) => days.push(now / 86_400_000))
    const month = (n: number) => Effect.andThen(sleep(`${n}`, "30 days"), makeSteps().step(`${n}`, note))
    const { executions, here } = yield* engine(
      Main.toLayer(() => lastOf(...Array.from({ length: 12 }, (_, n) => month(n))))
    )
    const id = yield* Effect.tap(here(start(Main)), executions.settled)
    for (let n = 0; n < 24; n++) yield* Effect.andThen(TestClock.adjust("15 days"), executions.settled(id))
    expect(days).toEqual(Array.from({ length: 12 }, (_, n) => 30 * (n + 1)))
    expect(yield* executions.settled(id)).toMatchObject({ value: { status: "completed" } })
  }).pipe(Effect.provide(MemoryStorage.layer))
)

it.effect("sleeping executions hold no timer each, and an idle worker reads one row of them", () =>
  Effect.gen(function* () {
    const rows: Array<number> = []
    const { executions, here } = yield* engine(Main.toLayer(() => lastOf(sleep("t", "1 day")))).pipe(
      Effect.updateService(ViewStore.ViewStore, (views): ViewStore.ViewStore["Service"] => ({
        ...views,
        listIfCurrent: (...args) =>
          Effect.tap(views.listIfCurrent(...args), (found = []) => Effect.sync(() => rows.push(found.length)))
      }))
    )
    for (let n = 0; n < 100; n++) yield* Effect.flatMap(here(start(Main, `${n}`)), executions.settled)
    yield* TestClock.withLive(Effect.sleep(100))
    rows.length = 0
    yield* TestClock.withLive(
      eventually(
        Effect.sync(() => rows.length > 5),
        true
      )
    )
    // One more than the limit is read, to see whether there is a next page.
    expect(Math.max(...rows)).toBeLessThanOrEqual(2)
    expect(
      (yield* TestClock.testClockWith((clock) => Effect.sync(clock.stateUnsafe))).sleeps.length
    ).toBeLessThanOrEqual(1)
  }).pipe(Effect.provide(MemoryStorage.layerWith({ pollInterval: "20 millis" })))
)
