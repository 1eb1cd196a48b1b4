/** Programs that use only `effect/workflow`. Each reports what it saw, which must be the same on every engine. */
import { Deferred, Effect, Exit, Layer, Logger, Option, Schedule, Schema, type Scope } from "effect"
import { Activity, DurableClock, DurableDeferred, Workflow, WorkflowEngine } from "effect/workflow"
import { Tcc } from "eventfold/workflow"
import { eventually } from "../../../test/support/processes.ts"
import {
  Answer,
  answer,
  define,
  durableSleep,
  type Flow,
  lastOf,
  makeSteps,
  outcomeOf,
  start,
  tokenOf
} from "./support.ts"

type Steps = ReturnType<typeof makeSteps>
type Engine = WorkflowEngine.WorkflowEngine
type Body = Effect.Effect<string, string, Engine | WorkflowEngine.WorkflowInstance | Scope.Scope>

interface Scenario {
  readonly name: string
  readonly run: (steps: Steps) => Effect.Effect<unknown, unknown, Engine>
  readonly result: unknown
  readonly ran: ReadonlyArray<string>
}

const [Main, Child] = [define("main"), define("child")]
const Patient = define("patient").annotate(Workflow.SuspendOnFailure, true)

const resultOf = (flow: Flow = Main) => outcomeOf(flow.execute({ key: "k" }))
const suspends = (flow: Flow, id: string) => eventually(flow.poll(id), { value: { _tag: "Suspended" } })
const startUntilSuspended = (flow: Flow = Main) => Effect.tap(start(flow), (id) => suspends(flow, id))
const given = (body: Body, flow: Flow = Main) => Effect.provide(flow.toLayer(() => body))
const awaited = DurableDeferred.await(Answer)

/** Fails the first so many times. */
const flaky = (failures: number) => Effect.suspend(() => (failures-- > 0 ? Effect.fail("not yet") : Effect.void))

const party = (
  { ran }: Steps,
  name: string,
  work: Partial<Record<"try" | "confirm", Effect.Effect<unknown, string>>> = {}
) => {
  const note = (text: string) => Effect.sync(() => ran.push(text))
  return Tcc.participant({
    name,
    success: Schema.String,
    error: Schema.String,
    try: Effect.as(Effect.andThen(note(`try ${name}`), work.try ?? Effect.void), name.toUpperCase()),
    confirm: (value) => Effect.andThen(note(`confirm ${value}`), work.confirm ?? Effect.void),
    cancel: (value) => note(`cancel ${Option.getOrElse(value, () => `untried ${name}`)}`)
  })
}

/** Runs `Main`, and acts while it is within the step that `build` puts the gate in. */
const whileInStep = (
  build: (gate: Effect.Effect<void>) => Body,
  act: (id: string) => Effect.Effect<unknown, never, Engine>
) =>
  Effect.gen(function* () {
    const [entered, released] = [yield* Deferred.make<void>(), yield* Deferred.make<void>()]
    const gate = Effect.andThen(Deferred.succeed(entered, undefined), Deferred.await(released))
    return yield* Effect.tap(start(Main), Deferred.await(entered)).pipe(
      Effect.flatMap(act),
      Effect.andThen(Deferred.succeed(released, undefined)),
      Effect.andThen(resultOf()),
      given(build(gate))
    )
  })

export const scenarios: ReadonlyArray<Scenario> = [
  {
    name: "steps run once, however often the execution is asked for",
    run: ({ step }) =>
      Effect.all([Effect.all([resultOf(), resultOf()], { concurrency: 2 }), resultOf()]).pipe(
        given(lastOf(step("a"), step("b")))
      ),
    result: [["success b", "success b"], "success b"],
    ran: ["a", "b"]
  },
  {
    name: "values keep their types through payloads, steps, signals and results",
    run: () => {
      const Value = Schema.Struct({ at: Schema.Date, big: Schema.BigInt, maybe: Schema.Option(Schema.String) })
      const Typed = Workflow.make("typed", { payload: Value, idempotencyKey: () => "k", success: Schema.Array(Value) })
      const Echo = DurableDeferred.make("echo", { success: Value })
      const layer = Typed.toLayer((value) =>
        Effect.all([
          Activity.make({ name: "echo", success: Value, execute: Effect.succeed(value) }),
          Effect.andThen(DurableDeferred.into(Effect.succeed(value), Echo), DurableDeferred.await(Echo)),
          Effect.as(durableSleep("replay", 1), value)
        ])
      )
      return Effect.provide(Typed.execute({ at: new Date(5), big: 2n ** 70n, maybe: Option.some("\0\ud800") }), layer)
    },
    result: Array.from({ length: 3 }, () => ({ at: new Date(5), big: 2n ** 70n, maybe: Option.some("\0\ud800") })),
    ran: []
  },
  {
    name: "an activity is retried, and a replay repeats no attempt",
    run: ({ step }) =>
      given(lastOf(Activity.retry(step("a", flaky(2)), { times: 5 }), durableSleep("t", 5), step("b")))(resultOf()),
    result: "success b",
    ran: ["a", "a", "a", "b"]
  },
  {
    name: "retries on a schedule run out",
    run: ({ step }) =>
      given(Activity.retry(step("a", flaky(9)), { schedule: Schedule.spaced(1), times: 2 }))(resultOf()),
    result: "failure not yet",
    ran: ["a", "a", "a"]
  },
  {
    name: "a failure is compensated in reverse, across a suspension",
    run: ({ undoable }) =>
      given(lastOf(undoable("a"), durableSleep("t", 5), undoable("b"), undoable("c", Effect.fail("no"))))(resultOf()),
    result: "failure no",
    ran: ["a", "b", "c", "undo b", "undo a"]
  },
  {
    name: "a defect is compensated, and is the result",
    run: ({ step, undoable }) => given(lastOf(undoable("a"), step("b", Effect.die(new Error("bug")))))(resultOf()),
    result: "defect bug",
    ran: ["a", "b", "undo a"]
  },
  {
    name: "a defect that is not captured reaches the caller",
    run: ({ step, undoable }) => {
      const Bare = define("bare").annotate(Workflow.CaptureDefects, false)
      return given(lastOf(undoable("a"), step("b", Effect.die(new Error("bug")))), Bare)(resultOf(Bare))
    },
    result: "defect bug",
    ran: ["a", "b", "undo a"]
  },
  {
    name: "a finalizer runs at the end, and a suspension compensates nothing",
    run: ({ ran, undoable }) =>
      given(
        lastOf(
          undoable("a"),
          durableSleep("t", 5),
          Workflow.addFinalizer((exit) => Effect.sync(() => void ran.push(exit._tag)))
        )
      )(resultOf()),
    result: "success undefined",
    ran: ["a", "Success"]
  },
  {
    name: "steps run side by side",
    run: ({ step }) =>
      given(
        Effect.map(
          Effect.forEach([..."abc"], (name) => step(name, Effect.sleep(5)), { concurrency: 3 }),
          String
        )
      )(resultOf()),
    result: "success a,b,c",
    ran: ["a", "b", "c"]
  },
  {
    name: "a short sleep is a step",
    run: ({ step }) => given(lastOf(DurableClock.sleep({ name: "t", duration: 5 }), step("a")))(resultOf()),
    result: "success a",
    ran: ["a"]
  },
  {
    name: "the first signal wakes it, and a second changes nothing",
    run: ({ step }) =>
      startUntilSuspended().pipe(
        Effect.tap((id) => Effect.all([answer(Main, id, "first"), answer(Main, id, "second")])),
        Effect.andThen(resultOf()),
        given(lastOf(step("a"), awaited))
      ),
    result: "success first",
    ran: ["a"]
  },
  {
    name: "a signal may come before the start",
    run: () =>
      Effect.flatMap(Main.executionId({ key: "k" }), (id) => answer(Main, id, "early")).pipe(
        Effect.andThen(resultOf()),
        given(awaited)
      ),
    result: "success early",
    ran: []
  },
  {
    name: "a signal may be a failure or a defect",
    run: () =>
      Effect.forEach([Exit.fail("no"), Exit.die(new Error("bug"))], (exit, index) =>
        Effect.flatMap(start(Main, `${index}`), (id) =>
          DurableDeferred.done(Answer, { token: tokenOf(Main, id), exit })
        ).pipe(Effect.andThen(outcomeOf(Main.execute({ key: `${index}` }))))
      ).pipe(given(awaited)),
    result: ["failure no", "defect bug"],
    ran: []
  },
  {
    name: "a signal that comes while the execution is suspending wakes it",
    run: ({ step }) =>
      Effect.flatMap(Main.executionId({ key: "k" }), (id) =>
        given(
          lastOf(
            step("a"),
            Effect.onInterrupt(awaited, () => answer(Main, id, "late"))
          )
        )(resultOf())
      ),
    result: "success late",
    ran: ["a"]
  },
  {
    name: "a timer wins a race against a signal that never comes",
    run: () =>
      given(
        DurableDeferred.raceAll({
          name: "race",
          success: Schema.String,
          error: Schema.String,
          effects: [awaited, Effect.as(durableSleep("t", 20), "timed out")]
        })
      )(resultOf()),
    result: "success timed out",
    ran: []
  },
  {
    name: "a timer wins a race against a step that never ends",
    run: ({ step }) =>
      given(
        DurableDeferred.raceAll({
          name: "race",
          success: Schema.String,
          error: Schema.String,
          effects: [Effect.as(durableSleep("t", 100), "timed out"), step("slow", Effect.never)]
        })
      )(resultOf()),
    result: "success timed out",
    ran: ["slow"]
  },
  {
    name: "the winner of a race of steps is kept",
    run: ({ step }) =>
      given(Effect.tap(Activity.raceAll("race", [step("slow", Effect.never), step("quick")]), durableSleep("t", 5)))(
        resultOf()
      ),
    result: "success quick",
    ran: ["slow", "quick"]
  },
  {
    name: "poll shows nothing, then the suspension, then the result",
    run: () =>
      Effect.gen(function* () {
        const unknown = yield* Main.poll("unknown")
        const id = yield* startUntilSuspended()
        yield* Effect.andThen(answer(Main, id, "yes"), resultOf())
        return [unknown, yield* Main.poll(id)]
      }).pipe(given(awaited)),
    result: [Option.none(), Option.some(new Workflow.Complete({ exit: Exit.succeed("yes") }))],
    ran: []
  },
  {
    name: "an interrupt compensates a suspended execution",
    run: ({ step, undoable }) =>
      Effect.flatMap(startUntilSuspended(), (id) => Main.interrupt(id)).pipe(
        Effect.andThen(resultOf()),
        given(lastOf(undoable("a"), undoable("b"), awaited, step("c")))
      ),
    result: "interrupted",
    ran: ["a", "b", "undo b", "undo a"]
  },
  {
    name: "an interrupt lets the step in flight finish, and compensates it",
    run: ({ step, undoable }) =>
      whileInStep(
        (gate) => lastOf(undoable("a", gate), step("b")),
        (id) => Main.interrupt(id)
      ),
    result: "interrupted",
    ran: ["a", "undo a"]
  },
  {
    name: "an interrupt during the last step comes too late",
    run: ({ undoable }) =>
      whileInStep(
        (gate) => undoable("a", gate),
        (id) => Main.interrupt(id)
      ),
    result: "success a",
    ran: ["a"]
  },
  {
    name: "an unsafe interrupt cuts the step in flight off",
    run: ({ step, undoable }) =>
      whileInStep(
        (gate) => lastOf(undoable("a"), step("b", Effect.andThen(gate, Effect.never))),
        (id) => WorkflowEngine.WorkflowEngine.use((engine) => engine.interruptUnsafe(Main, id))
      ),
    result: "interrupted",
    ran: ["a", "b", "undo a"]
  },
  {
    name: "an interrupt or a resume of what has finished, or is unknown, does nothing",
    run: ({ undoable }) =>
      Effect.gen(function* () {
        const id = yield* Main.executionId({ key: "k" })
        const poke = Effect.all([Main.interrupt(id), Main.resume(id)])
        return [yield* Effect.andThen(poke, resultOf()), yield* Effect.andThen(poke, resultOf())]
      }).pipe(given(undoable("a"))),
    result: ["success a", "success a"],
    ran: ["a"]
  },
  {
    name: "a failure suspends on request, a signal does not wake it, and a resume runs the failed step again",
    run: ({ step, undoable }) =>
      Effect.gen(function* () {
        const id = yield* startUntilSuspended(Patient)
        yield* Effect.andThen(answer(Patient, id, "ignored"), Effect.sleep(50))
        yield* eventually(Patient.poll(id), { value: { _tag: "Suspended", failed: true } })
        yield* Patient.resume(id)
        return yield* resultOf(Patient)
      }).pipe(given(lastOf(undoable("a"), step("b", flaky(1))), Patient)),
    result: "success b",
    ran: ["a", "b", "b"]
  },
  {
    name: "an interrupt compensates an execution that a failure has suspended",
    run: ({ step, undoable }) =>
      Effect.flatMap(startUntilSuspended(Patient), (id) => Patient.interrupt(id)).pipe(
        Effect.andThen(resultOf(Patient)),
        given(lastOf(undoable("a"), step("b", flaky(9))), Patient)
      ),
    result: "interrupted",
    ran: ["a", "b", "undo a"]
  },
  {
    name: "a workflow that suspends itself goes on when resumed",
    run: ({ step }) => {
      let passes = 0
      const once = WorkflowEngine.WorkflowInstance.use((self) =>
        passes++ === 0 ? Workflow.suspend(self) : Effect.void
      )
      return Effect.flatMap(startUntilSuspended(), (id) => Main.resume(id)).pipe(
        Effect.andThen(resultOf()),
        given(lastOf(step("a"), once, step("b")))
      )
    },
    result: "success b",
    ran: ["a", "b"]
  },
  {
    name: "a parent gets the results of children that sleep",
    run: ({ step }) =>
      resultOf().pipe(
        given(
          Effect.map(
            Effect.forEach([..."xyz"], (key) => Child.execute({ key }), { concurrency: 3 }),
            String
          )
        ),
        Effect.provide(Child.toLayer(({ key }) => lastOf(durableSleep("t", 20), step("work"), Effect.succeed(key))))
      ),
    result: "success x,y,z",
    ran: ["work", "work", "work"]
  },
  {
    name: "a child's failure is compensated in its parent",
    run: ({ undoable }) =>
      resultOf().pipe(
        given(lastOf(undoable("parent"), Child.execute({ key: "k" }))),
        given(lastOf(undoable("child"), Effect.fail("no")), Child)
      ),
    result: "failure no",
    ran: ["parent", "child", "undo child", "undo parent"]
  },
  {
    name: "a child that had finished before gives its result, in a replay too",
    run: ({ step }) =>
      Effect.andThen(resultOf(Child), resultOf()).pipe(
        given(Effect.tap(Child.execute({ key: "k" }), durableSleep("t", 5))),
        given(step("work"), Child)
      ),
    result: "success work",
    ran: ["work"]
  },
  {
    name: "two parents wait for one child",
    run: () =>
      Effect.gen(function* () {
        for (const key of "ab") yield* Effect.flatMap(start(Main, key), (id) => suspends(Main, id))
        yield* answer(Child, yield* Child.executionId({ key: "k" }), "shared")
        return yield* Effect.forEach([..."ab"], (key) => Main.execute({ key }))
      }).pipe(given(Child.execute({ key: "k" })), given(awaited, Child)),
    result: ["shared", "shared"],
    ran: []
  },
  {
    name: "a step may wait for a child",
    run: ({ step }) => resultOf().pipe(given(step("outer", Child.execute({ key: "k" }))), given(step("inner"), Child)),
    result: "success outer",
    ran: ["outer", "inner"]
  },
  {
    name: "an interrupt reaches a child, but not a detached one",
    run: () =>
      Effect.gen(function* () {
        yield* Effect.flatMap(startUntilSuspended(), (id) => Main.interrupt(id))
        const outcomes = [yield* resultOf(), yield* resultOf(Child)]
        yield* answer(Child, yield* Child.executionId({ key: "free" }), "lives")
        return [...outcomes, yield* Child.execute({ key: "free" })]
      }).pipe(
        given(lastOf(Child.execute({ key: "free" }, { discard: true, detached: true }), Child.execute({ key: "k" }))),
        given(awaited, Child)
      ),
    result: ["interrupted", "interrupted", "lives"],
    ran: []
  },
  {
    name: "an interrupted child is a defect in its parent",
    run: () =>
      Effect.andThen(
        startUntilSuspended(),
        Effect.flatMap(Child.executionId({ key: "k" }), (id) => Child.interrupt(id))
      ).pipe(
        Effect.andThen(resultOf()),
        given(Effect.catchDefect(Child.execute({ key: "k" }), () => Effect.succeed("recovered"))),
        given(awaited, Child)
      ),
    result: "success recovered",
    ran: []
  },
  {
    name: "TCC confirms all after every try, and retries a confirm",
    run: (steps) =>
      given(Effect.map(Tcc.run([party(steps, "a", { confirm: flaky(1) }), party(steps, "b")]), String))(resultOf()),
    result: "success A,B",
    ran: ["try a", "try b", "confirm A", "confirm A", "confirm B"]
  },
  {
    name: "TCC cancels those that were tried, at once",
    run: (steps) =>
      Tcc.run([party(steps, "a"), party(steps, "b", { try: Effect.fail("full") }), party(steps, "c")]).pipe(
        Effect.catch((error) => steps.step(`after ${error}`)),
        (body) => given(Effect.map(body, String))(resultOf())
      ),
    result: "success after full",
    ran: ["try a", "try b", "cancel untried b", "cancel A", "after full"]
  },
  {
    name: "TCC cancels when interrupted while trying",
    run: (steps) =>
      whileInStep(
        (gate) => lastOf(Tcc.run([party(steps, "a", { try: gate }), party(steps, "b")])),
        (id) => Main.interrupt(id)
      ),
    result: "interrupted",
    ran: ["try a", "cancel untried b", "cancel A"]
  },
  {
    name: "TCC goes on confirming when interrupted, and cancels nothing",
    run: (steps) =>
      whileInStep(
        (gate) => lastOf(Tcc.run([party(steps, "a", { confirm: gate }), party(steps, "b")])),
        (id) => Main.interrupt(id)
      ),
    result: "interrupted",
    ran: ["try a", "try b", "confirm A", "confirm B"]
  },
  {
    name: "TCC cancels nothing that it has confirmed after a suspension",
    run: (steps) => {
      const sleepy = party(steps, "b")
      const parties = [party(steps, "a"), { ...sleepy, try: Effect.andThen(durableSleep("t", 20), sleepy.try) }]
      return given(Effect.map(Tcc.run(parties), String))(resultOf())
    },
    result: "success A,B",
    ran: ["try a", "try b", "confirm A", "confirm B"]
  }
]

export const observe = ({ run }: Scenario, engine: Layer.Layer<Engine, unknown>) =>
  Effect.suspend(() => {
    const steps = makeSteps()
    return Effect.map(Effect.provide(run(steps), [engine, Logger.layer([])]), (result) => ({ result, ran: steps.ran }))
  })
