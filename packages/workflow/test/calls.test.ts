import { expect } from "@effect/vitest"
import { Array as Arr, Deferred, Duration, Effect, Fiber, Layer, Option, Result, Schema, Stream } from "effect"
import { Activity, DurableDeferred, Workflow, WorkflowEngine } from "effect/workflow"
import {
  Aggregate,
  Event,
  EventLog,
  EventStore,
  Message,
  Metadata,
  Repository,
  Storage,
  TenantResolver
} from "eventfold"
import { Executions, Saga, Tcc } from "eventfold/workflow"
import { eventually } from "../../../test/support/processes.ts"
import {
  Answer,
  answer,
  define,
  durableSleep,
  engine,
  lastOf,
  makeSteps,
  onEachStorage,
  outcomeOf,
  start
} from "./support.ts"

const [Main, Other] = [define("main"), define("other")]
const result = outcomeOf(Main.execute({ key: "k" }))
const rolledBack = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.flip(Storage.transaction(Effect.andThen(effect, Effect.fail("rollback"))))

const Ticked = Event.make("ticked", {})
const counter = <Tenancy extends boolean>(tenancy: Tenancy) =>
  Aggregate.make({
    name: "counter",
    events: [Ticked],
    schema: Schema.Int,
    initial: 0,
    evolve: { ticked: (n) => n + 1 },
    tenancy
  })
const tick = () => Result.succeed([Ticked.make({})])

onEachStorage(({ hasOneWriter, test }) => {
  test("a start and a signal join a transaction, and nothing runs before it commits", function* () {
    const { ran, step } = makeSteps()
    const { events, here, executions } = yield* engine(
      Main.toLayer(() => lastOf(step("a"), DurableDeferred.await(Answer)))
    )
    const id = yield* Main.executionId({ key: "k" })
    const unhurried = <A, R>(effect: Effect.Effect<A, never, R>) => Effect.andThen(effect, Effect.sleep(120))

    yield* here(rolledBack(unhurried(start(Main))))
    expect(yield* events(id)).toEqual([])
    yield* here(Storage.transaction(Effect.map(unhurried(start(Main)), () => expect(ran).toEqual([]))))
    expect(yield* executions.settled(id)).toMatchObject({ value: { status: "suspended" } })

    yield* here(rolledBack(unhurried(answer(Main, id, "dropped"))))
    yield* here(Storage.transaction(answer(Main, id, "kept")))
    expect(yield* here(result)).toBe("success kept")
    expect(ran).toEqual(["a"])
  })

  test("waiting for a workflow inside a transaction is refused at once", function* () {
    const { here } = yield* engine(
      Main.toLayer(() => Effect.as(Effect.orDie(Storage.transaction(durableSleep("t", 1))), ""))
    )
    expect(yield* here(Storage.transaction(result))).toMatch(
      /^defect Waiting for a workflow is not allowed inside a transaction/
    )
    expect(yield* here(result)).toMatch(/^defect A durable sleep is not allowed inside a transaction/)
  })

  test("a step inside a transaction commits its result with its effect, or neither", function* () {
    const { ran, step } = makeSteps()
    const counters = yield* Repository.make(counter(false))
    const count = step("count", Effect.orDie(counters.execute("c", tick, { create: true })))
    let passes = 0
    const body = Effect.suspend(() => (passes++ === 0 ? Effect.ignore(rolledBack(count)) : Effect.void))
    const { here } = yield* engine(
      Main.toLayer(() =>
        lastOf(body, Effect.orDie(Storage.transaction(count)), Effect.as(durableSleep("t", 1), "count"))
      )
    )
    expect(yield* here(result)).toBe("success count")
    expect([ran, (yield* counters.get("c")).state]).toEqual([["count", "count"], 1])
  })

  test("a step's failure outlives the transaction that it rolls back, so a replay takes the same path", function* () {
    const { ran, step } = makeSteps()
    const onlyOnce = Effect.suspend(() => (ran.includes("undo a") ? Effect.void : Effect.fail("no")))
    const flow = (work: Effect.Effect<void>) =>
      Main.toLayer(() =>
        lastOf(
          Workflow.withCompensation(step("a"), () => Effect.asVoid(Effect.orDie(step("undo a", work)))),
          Effect.mapError(Storage.transaction(step("b", onlyOnce)), String)
        )
      )
    // From the compensation on, nothing more of this worker is stored.
    const first = yield* engine(flow(Effect.never)).pipe(
      Effect.updateService(EventStore.EventStore, (store) => ({
        ...store,
        commit: (...given) => (ran.includes("undo a") ? Effect.die("killed") : store.commit(...given))
      }))
    )
    yield* first.here(start(Main))
    yield* eventually(
      Effect.sync(() => ran.at(-1)),
      "undo a"
    )
    yield* first.stop
    expect(yield* (yield* engine(flow(Effect.void))).here(result)).toBe("failure no")
    expect(ran).toEqual(["a", "b", "undo a", "undo a"])
  })

  test("a step that has failed in a transaction does not run again, in that pass or a later one", function* () {
    const { ran, step } = makeSteps()
    const failing = Effect.ignore(Storage.transaction(step("a", Effect.fail("no"))))
    const { here } = yield* engine(Main.toLayer(() => lastOf(failing, failing, durableSleep("t", 20))))
    yield* here(result)
    expect(ran).toEqual(["a"])
  })

  test("a transaction that is sent again after a lost reply does not repeat its step", function* () {
    const { ran, step } = makeSteps()
    const counters = yield* Repository.make(counter(false))
    const count = step("count", Effect.orDie(counters.execute("c", tick, { create: true })))
    const body = lastOf(Storage.transaction(count), Storage.transaction(count))
    // Whoever does not hear of a commit does not do what follows one.
    const { here } = yield* engine(Main.toLayer(() => Effect.orDie(body))).pipe(
      Effect.updateService(Storage.Storage, (own) => ({
        ...own,
        afterCommit: (effect) => Effect.flatMap(own.inTransaction, (open) => (open ? Effect.void : effect))
      }))
    )
    expect(yield* here(result)).toBe("success count")
    expect([ran, (yield* counters.get("c")).state]).toEqual([["count"], 1])
  })

  test("of two transactions that run one step at once, at most one commits, and the execution is suspended", function* () {
    const { step } = makeSteps()
    const counters = yield* Repository.make(counter(false))
    const count = (id: string) =>
      Storage.transaction(
        step("count", Effect.andThen(Effect.sleep(50), Effect.orDie(counters.execute(id, tick, { create: true }))))
      )
    const { executions, here } = yield* engine(
      Main.toLayer(() => Effect.orDie(lastOf(Effect.all([count("a"), count("b")], { concurrency: 2 }))))
    ).pipe(
      Effect.updateService(Storage.Storage, (own) => ({
        ...own,
        settings: { ...own.settings, leaseDuration: Duration.seconds(1) }
      }))
    )
    yield* eventually(executions.get(yield* here(start(Main))), { value: { error: expect.stringContaining("twice") } })
    expect(Arr.getSomes([yield* counters.find("a"), yield* counters.find("b")]).length).toBeLessThan(2)
  })

  if (!hasOneWriter)
    test("an open transaction that holds one due execution delays no other", function* () {
      const client = yield* engine()
      const held = yield* client.here(start(Main, "held"))
      const [holding, release] = [yield* Deferred.make<void>(), yield* Deferred.make<void>()]
      const hold = Effect.all([answer(Main, held, ""), Deferred.succeed(holding, undefined), Deferred.await(release)])
      const open = yield* Effect.forkChild(client.here(Storage.transaction(hold)))
      yield* Deferred.await(holding)

      yield* engine(Main.toLayer(({ key }) => Effect.as(durableSleep("t", 20), key)))
      expect(yield* client.here(result)).toBe("success k")
      yield* Effect.andThen(Deferred.succeed(release, undefined), Fiber.join(open))
      yield* eventually(client.status(held), "completed")
    })

  test("a result that is too large, or does not fit its schema, is a defect that is compensated", function* () {
    const { ran, undoable } = makeSteps()
    const huge = "é".repeat(30_000)
    const giving = (value: unknown) =>
      Activity.make({ name: "give", success: Schema.Any, execute: Effect.sync(() => (ran.push("give"), value)) })
    const endings: Record<string, Effect.Effect<string, string, Effect.Services<ReturnType<typeof giving>>>> = {
      largeStep: giving(huge),
      oddStep: giving(1n),
      largeResult: Effect.succeed(huge),
      oddResult: Effect.succeed(7 as never),
      largeError: Effect.fail(huge)
    }
    const { events, here } = yield* engine(Main.toLayer(({ key }) => Effect.andThen(undoable("a"), endings[key]!)))
    for (const key of Object.keys(endings)) {
      const outcome = yield* here(outcomeOf(Main.execute({ key })))
      expect(outcome, key).toMatch(key.startsWith("large") ? /^defect .*maxEventBytes/ : /^defect .*cannot be stored/)
      expect(ran.splice(0), key).toEqual(key.endsWith("Step") ? ["a", "give", "undo a"] : ["a", "undo a"])
      const steps = Object.groupBy(yield* events(yield* Main.executionId({ key })), (name) => name)
      expect(steps["step-recorded"], key).toHaveLength(steps["step-started"]!.length)
    }
    expect(yield* here(outcomeOf(start(Main, huge)))).toMatch(/^defect .*maxEventBytes/)
    expect(yield* here(outcomeOf(answer(Main, "any", huge)))).toMatch(/^defect .*maxEventBytes/)
  })

  test("any text is an id, a name or an attribute", function* () {
    const texts = ["", "a", "A", "a ", "\0", "\ud800", "__proto__", "'; --", "x".repeat(3000), `${"x".repeat(3000)}y`]
    const { step } = makeSteps()
    const Odd = define("\0 odd ".repeat(100))
    const { executions, here } = yield* engine(
      Odd.toLayer((_, id) => lastOf(Executions.setAttributes({ [id]: id }), durableSleep(id, 1), step(id)))
    )
    const run = (workflow: typeof Odd, executionId: string) =>
      here(WorkflowEngine.WorkflowEngine.use(({ execute }) => execute(workflow, { executionId, payload: { key: "" } })))
    expect(yield* Effect.forEach(texts, (id) => run(Odd, id), { concurrency: 10 })).toEqual(texts)
    for (const id of texts) {
      expect(yield* executions.get(id)).toMatchObject({ value: { id, status: "completed" } })
      expect((yield* executions.search({ [id]: id }, { workflow: Odd._tag })).executions).toMatchObject([{ id }])
    }
    expect(yield* outcomeOf(run(Main, "a"))).toMatch(/^defect Invalid execution id: it belongs to workflow/)
  })

  test("events are not published, and a step's commands have the starter's correlation id", function* () {
    const counters = yield* Repository.make(counter(false))
    const count = makeSteps().step("count", Effect.orDie(counters.execute("c", tick, { create: true })))
    const client = yield* engine()
    yield* client.here(Metadata.provide({ correlationId: "request-1", userId: "ada" })(start(Main)))
    yield* (yield* engine(Main.toLayer(() => count))).here(result)
    const log = yield* Stream.runCollect(EventLog.stream({ events: "all" }))
    expect(log.filter(({ metadata }) => metadata[Message.unpublished] === undefined)).toMatchObject([
      { event: { _tag: "ticked" }, metadata: { correlationId: "request-1" } }
    ])
  })

  test("one id is an execution for each tenant, whose steps and children get it back on another worker", function* () {
    const counters = yield* Repository.make(counter(true))
    const count = makeSteps().step("count", Effect.orDie(counters.execute("c", tick, { create: true })))
    const flows = Layer.merge(
      Main.toLayer(() => Effect.tap(DurableDeferred.await(Answer), Other.execute({ key: "k" }))),
      Other.toLayer(() => count)
    )
    const tenanted = (layer?: typeof flows) => Effect.provide(engine(layer, { tenancy: true }), TenantResolver.layer)
    const [acme, globex] = [TenantResolver.withTenant("acme"), TenantResolver.withTenant("globex")]

    const first = yield* tenanted(flows)
    const id = yield* acme(first.here(start(Main)))
    expect(yield* globex(first.executions.get(id))).toEqual(Option.none())
    expect(yield* globex(first.executions.interrupt(id))).toBe(false)
    expect(yield* globex(first.here(start(Main)))).toBe(id)
    yield* first.stop

    const client = yield* tenanted()
    yield* acme(client.here(answer(Main, id, "for acme")))
    yield* tenanted(flows)
    expect(yield* acme(client.here(result))).toBe("success for acme")
    expect(yield* acme(client.executions.counts())).toMatchObject({ completed: 2, suspended: 0 })
    yield* eventually(globex(client.executions.list()), { executions: [{ id, status: "suspended" }] })
    expect(yield* globex(client.events(id))).not.toContain("finished")
    const counts = Effect.all([acme(counters.find("c")), globex(counters.find("c"))])
    expect(yield* Effect.provide(counts, TenantResolver.layer)).toEqual([
      Option.some({ state: 1, version: 1 }),
      Option.none()
    ])

    expect(yield* Effect.flip(client.executions.list())).toMatchObject({ _tag: "TenantMissing" })
    expect(yield* client.here(result)).toMatch(/^defect No tenant is set/)
  })

  test("an engine that has not declared its tenancy refuses a tenant's call", function* () {
    const flow = Main.toLayer(() => Effect.succeed("shared"))
    const asTenant = Effect.provide(result, TenantResolver.layerFixed("acme"))
    expect(yield* (yield* engine(flow)).here(asTenant)).toMatch(/^defect .*declares tenancy/)
    for (const tenancy of [false, "shared"] as const)
      expect(yield* (yield* engine(flow, { tenancy })).here(asTenant)).toBe("success shared")
  })

  test("steps, compensations and children act for the starter, whoever builds, signals or awaits", function* () {
    const counters = yield* Repository.make(counter(false))
    const count = (id: string) => makeSteps().step(id, Effect.orDie(counters.execute(id, tick, { create: true })))
    const flows = Layer.merge(
      Main.toLayer(() =>
        lastOf(
          Workflow.withCompensation(count("step"), () => Effect.ignore(count("compensation"))),
          DurableDeferred.await(Answer),
          Other.execute({ key: "k" }),
          Effect.fail("no")
        )
      ),
      Other.toLayer(() => count("child"))
    )
    const as = (userId: string) => Metadata.provide({ userId, [userId]: "was here" })
    const built = engine(flows, { tenancy: "shared" }).pipe(as("builder"), TenantResolver.withTenant("acme"))
    const first = yield* built
    const id = yield* Effect.tap(first.here(as("ada")(start(Main))), first.executions.settled)
    yield* first.stop
    const next = yield* built
    yield* next.here(as("bob")(Effect.andThen(answer(Main, id, ""), result)))

    const startOf = (id: string) => Effect.map(Stream.runCollect(next.executions.history(id)), ([first]) => first!.id)
    const [parent, child] = [yield* startOf(id), yield* startOf(yield* Other.executionId({ key: "k" }))]
    const log = yield* Stream.runCollect(EventLog.stream({ events: [Ticked] }))
    const from = (causationId: string) => ({ userId: "ada", ada: "was here", correlationId: id, causationId })
    expect(log.map(({ metadata, stream }) => [stream.id, { ...metadata, traceparent: undefined }])).toEqual([
      ["step", from(parent)],
      ["child", from(child)],
      ["compensation", from(parent)]
    ])
  })

  test("a second command on one stream under a step's key is refused, however the key was got", function* () {
    const counters = yield* Repository.make(counter(false))
    const twice = (idempotencyKey: string) =>
      Effect.forEach([1, 2], () => counters.execute("c", tick, { idempotencyKey, create: true })).pipe(
        Effect.orDie,
        Effect.asVoid
      )
    const ownKey = Effect.flatMap(Activity.idempotencyKey("pay"), twice)
    const ways = {
      saga: Saga.step({ name: "pay", execute: ({ idempotencyKey }) => twice(idempotencyKey) }),
      activity: Activity.make({ name: "pay", execute: ownKey }),
      transaction: Effect.orDie(Storage.transaction(Activity.make({ name: "pay", execute: ownKey }))),
      compensation: Workflow.addFinalizer(() => ownKey)
    }
    const { here } = yield* engine(Main.toLayer(({ key }) => lastOf(ways[key as keyof typeof ways])))
    for (const key of Object.keys(ways))
      expect(yield* here(outcomeOf(Main.execute({ key }))), key).toMatch(/^defect .*an earlier command/)
  })

  test("a confirm that is retried replays its command and its inner steps", function* () {
    const counters = yield* Repository.make(counter(false))
    const { ran, step } = makeSteps()
    let failures = 1
    const confirm = Activity.idempotencyKey("confirm").pipe(
      Effect.flatMap((idempotencyKey) => counters.execute("c", tick, { idempotencyKey, create: true })),
      Effect.andThen(step("inner")),
      Effect.andThen(Effect.suspend(() => (failures-- > 0 ? Effect.fail("not yet") : Effect.void)))
    )
    const party = Tcc.participant({ name: "a", try: Effect.void, confirm: () => confirm, cancel: () => Effect.void })
    const { here } = yield* engine(Main.toLayer(() => Effect.as(Tcc.run([party]), "done")))
    expect([yield* here(result), ran, (yield* counters.get("c")).state]).toEqual(["success done", ["inner"], 1])
  })

  test("a checked signal reports an unknown execution, and another tenant's", function* () {
    const flow = Main.toLayer(() => DurableDeferred.await(Answer))
    const { events, executions, here } = yield* Effect.provide(engine(flow, { tenancy: true }), TenantResolver.layer)
    const [acme, globex] = [TenantResolver.withTenant("acme"), TenantResolver.withTenant("globex")]
    const id = yield* acme(here(start(Main)))
    const signal = executions.signal(id, Answer, "yes")
    for (const astray of [globex(signal), acme(executions.signal("typo", Answer, "yes"))])
      expect(yield* Effect.flip(astray)).toMatchObject({ _tag: "AggregateNotFound" })
    expect(yield* globex(events(id))).toEqual([])
    expect(yield* acme(Effect.all([signal, signal, here(result)]))).toEqual([true, false, "success yes"])
  })

  test("a fiber that has outlived its step can still send a signal", function* () {
    const send = yield* Deferred.make<void>()
    const later = (id: string) => Effect.forkDetach(Effect.andThen(Deferred.await(send), answer(Main, id, "later")))
    const { executions, here } = yield* engine(
      Main.toLayer((_, id) => lastOf(makeSteps().step("fork", later(id)), DurableDeferred.await(Answer)))
    )
    yield* Effect.flatMap(here(start(Main)), executions.settled)
    yield* Deferred.succeed(send, undefined)
    expect(yield* here(result)).toBe("success later")
  })

  test("a suspended execution holds none of its resources, and runs none of its finalizers", function* () {
    const seen: Array<string> = []
    const note = (text: string) => Effect.sync(() => void seen.push(text))
    const resource = Workflow.provideScope(Effect.acquireRelease(note("open"), () => note("close")))
    const { executions, here } = yield* engine(
      Main.toLayer(() =>
        lastOf(
          resource,
          Workflow.addFinalizer(() => note("final")),
          DurableDeferred.await(Answer)
        )
      )
    )
    const id = yield* Effect.tap(here(start(Main)), executions.settled)
    expect(seen).toEqual(["open", "close"])
    yield* here(Effect.andThen(answer(Main, id, ""), result))
    expect(seen.slice(2)).toEqual(["open", "final", "close"])
  })
})
