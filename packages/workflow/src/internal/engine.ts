/** Effect's `WorkflowEngine`, on the journal. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Workflow from "effect/workflow/Workflow"
import * as WorkflowEngine from "effect/workflow/WorkflowEngine"
import { InvalidInput, NotAllowed } from "eventfold/Errors"
import * as Metadata from "eventfold/Metadata"
import { partOf } from "#core/codec/personal/executions"
import { isSealed } from "#core/codec/personal/sealed"
import { isRewound } from "#core/log/rewinds"
import { ParentJoined, Requested, SignalReceived, Started, StepRecorded, StepStarted } from "../ExecutionEvent.ts"
import { noteSuccess, replayRollback, requireWrites, withClaim } from "./execution/attempts.ts"
import { CurrentPass, type Pass } from "./execution/pass.ts"
import { currentRaces } from "./execution/races.ts"
import { deliver } from "./execution/results.ts"
import { type AnyDeferred, readSignal, sendSignal, setTimer, sleepInMemory } from "./execution/signals.ts"
import { withoutSpan } from "./execution/spans.ts"
import { type AnyActivity, executeActivity } from "./execution/steps.ts"
import { awaitEndOfRecord, awaitOutcome, justRecorded, originOf, park } from "./execution/turns.ts"
import type { Copy } from "./journal/copies.ts"
import type { Journal, JournalError } from "./journal/journal.ts"
import { persistently } from "./journal/retry.ts"
import { now } from "./journal/time.ts"
import { decodeExit, encodeExit, encodePayload, isPlain, noSchemas, shapeOf, voidExit } from "./model/codecs.ts"
import type { Ref } from "./model/definitions.ts"
import { childSignal, isTimer, outcomeOf, signalKey, type State, type Step, stepKey } from "./model/state.ts"
import { checkDefinition, listedBy, partsOf, whyNotStarted } from "./model/workflows.ts"
import type { Worker } from "./scheduling/worker.ts"

type Result = Workflow.Result<unknown, unknown>
type Call = Parameters<WorkflowEngine.Encoded["execute"]>[1]
type Completion = Parameters<WorkflowEngine.Encoded["deferredDone"]>[0]
type Service = WorkflowEngine.WorkflowEngine["Service"]

const suspended = ({ summary: { error } }: State): Workflow.Suspended =>
  new Workflow.Suspended(error === null ? {} : { failed: true, cause: Cause.die(new Error(error)) })

/** The engine's methods have no error channel, so a value that does not fit its schema is a defect. */
const orInvalid = <A>(input: string, coding: Effect.Effect<A, string>): Effect.Effect<A> =>
  Effect.catch(coding, (problem) => Effect.die(new InvalidInput({ input, problem })))

const isAtRest = ({ result, summary }: State): boolean => result !== null || summary.status === "suspended"

/** Any other error may pass, or be unknown to a worker with newer code. */
const isCallersFault = ({ _tag }: JournalError): boolean =>
  ["InvalidInput", "InvalidEvent", "LimitExceeded", "NotAllowed"].includes(_tag)

/** The result that a child's caller gets: that of the start, or the child's own. */
const resultKey = ({ discard }: Call, { stream }: Ref, step: Step): string =>
  discard ? stepKey(step) : signalKey(childSignal(stream))

/** The pass that the caller is part of. A fiber that has outlived its pass calls like any other. */
const callersPass = Effect.map(CurrentPass, (pass) => (pass?.phase === "over" ? undefined : pass))

const inPass = <A>(operation: string, use: (pass: Pass) => Effect.Effect<A>): Effect.Effect<A> =>
  Effect.flatMap(callersPass, (pass) =>
    pass === undefined ? Effect.die(new NotAllowed({ operation, problem: "outside a running workflow" })) : use(pass)
  )

export const makeEngine = (
  journal: Journal,
  worker: Worker,
  startScheduler: Effect.Effect<void>
): WorkflowEngine.WorkflowEngine["Service"] => {
  const { personal, storage } = journal

  const declare = (workflow: Workflow.Any) =>
    Effect.forEach(
      partsOf(workflow),
      ([fields, shape]) => personal.declare(workflow._tag, partOf(fields), shape?.ast),
      {
        discard: true
      }
    )

  const resultOf = Effect.fnUntraced(function* (workflow: Workflow.Any, { tenant }: Ref, state: State) {
    const [shape, stored] = [shapeOf(workflow), state.result]
    if (stored === null) return suspended(state)
    const { text } = isPlain(shape, stored)
      ? { text: stored }
      : yield* orInvalid("workflow result", Effect.fromResult(yield* personal.reveal(tenant, shape?.ast, stored)))
    return new Workflow.Complete({ exit: yield* orInvalid("workflow result", decodeExit(workflow, text)) })
  })

  /**
   * The engine has no error channel, so a failure of the storage is waited out. In a transaction it cannot be: there it
   * is a defect, or stops the calling run, so that it never becomes a workflow's result.
   */
  const withCopy = Effect.fnUntraced(function* <A>(id: string, use: (copy: Copy) => Effect.Effect<A, JournalError>) {
    const [pass, isOpen] = [yield* callersPass, yield* storage.inTransaction]
    const goOn = (): boolean => !isOpen && (pass?.recorder.isGoing() ?? true)
    return yield* Effect.catch(
      journal.using(yield* Effect.orDie(journal.locate(id)), (copy) => persistently(use(copy), goOn)),
      (error) => (pass === undefined || isCallersFault(error) ? Effect.die(error) : pass.recorder.halt(error))
    )
  })

  const outsideTransaction = (operation: string): Effect.Effect<void> =>
    Effect.flatMap(storage.inTransaction, (open) =>
      open
        ? Effect.die(new NotAllowed({ operation, problem: "inside a transaction, which would have to commit first" }))
        : Effect.void
    )

  /** Starts the execution unless it has been. */
  const start = Effect.fnUntraced(function* (copy: Copy, workflow: Workflow.Any, call: Call, pass?: Pass) {
    const payload = yield* orInvalid("workflow payload", encodePayload(workflow.payloadSchema, call.payload))
    const refusal = yield* whyNotStarted(workflow, call.payload, payload)
    // A copy may show a start that a rewind has taken.
    const known = refusal !== undefined || copy.known.version > 0 ? yield* journal.read(copy) : copy.known.state
    if (refusal !== undefined && known.payload === null)
      return yield* new InvalidInput({ input: "workflow payload", problem: refusal })
    yield* Effect.andThen(checkDefinition(workflow), declare(workflow))
    const { correlationId = null } = yield* Metadata.Current
    const fields = { id: call.executionId, workflow: workflow._tag, payload, correlationId }
    const isOwn = ({ payload, summary }: State): boolean => payload === null || summary.workflow === workflow._tag
    const state = yield* worker.change(copy, (state, at) => [
      Started.make({ ...fields, at, parent: pass?.instance.executionId ?? null }),
      ...(pass === undefined || call.detached || !isOwn(state)
        ? []
        : [ParentJoined.make({ at, stream: pass.copy.stream })])
    ])
    if (isOwn(state)) return state
    const problem = `it belongs to workflow ${JSON.stringify(state.summary.workflow)}`
    return yield* new InvalidInput({ input: "execution id", problem })
  })

  const signalOf = (child: Ref, exit: string, at: number) =>
    SignalReceived.make({ at, name: childSignal(child.stream), exit })

  /**
   * A rewind may take a child's start just before its parent records it, and the parent would then wait for ever. This
   * is run once that record is stored.
   */
  const childCheck = Effect.fnUntraced(function* (pass: Pass, workflow: Workflow.Any, call: Call, ref: Ref) {
    const child = yield* journal.using(ref, (copy) => start(copy, workflow, call, pass))
    const { result } = child
    if (result !== null && !call.detached) yield* journal.change(pass.copy, (_, at) => [signalOf(ref, result, at)])
    return child
  })

  const startChild = Effect.fnUntraced(function* (
    pass: Pass,
    workflow: Workflow.Any,
    call: Call,
    ref: Ref,
    step: Step
  ) {
    const { recorder } = pass
    // A run that has lost its execution gets no further.
    yield* recorder.record(StepStarted.make({ ...step, at: yield* now, ...(yield* originOf(pass)) }))
    pass.timeline.claim(resultKey(call, ref, step))
    let child = yield* withCopy(call.executionId, (copy) =>
      Effect.flatMap(start(copy, workflow, call, pass), (state) =>
        // A child that waits for room may be waiting for the parent's.
        call.discard ? Effect.succeed(state) : journal.until(copy, ({ summary }) => summary.status !== "running")
      )
    )
    const at = yield* now
    const isOpen = yield* storage.inTransaction
    // A child that had finished before sends no signal.
    if (child.result !== null && !call.detached) {
      const signal = signalOf(ref, child.result, at)
      // A failover may have lost a personal result along with its key. The recorder would offer the same text for ever.
      if (isOpen || !isSealed(child.result)) yield* recorder.record(signal)
      else {
        const copied = Effect.as(
          journal.change(pass.copy, () => [signal]),
          child
        )
        child = yield* recorder.fetch(Effect.catchIf(copied, isRewound, () => childCheck(pass, workflow, call, ref)))
      }
    }
    const done = StepRecorded.make({ ...step, at, exit: voidExit })
    // Beside other branches, the start is a result that has to take its turn, and only the record can say when that is.
    const needsPlace = call.discard && !pass.timeline.isSequential()
    yield* isOpen || needsPlace ? recorder.record(done) : recorder.note(done)
    if (isOpen) yield* noteSuccess(stepKey(step), voidExit)
    if (!isOpen && child.result === null)
      pass.childChecks.add(Effect.setContext(childCheck(pass, workflow, call, ref), yield* Effect.context()))
    return child
  })

  /** Starting a child is a step, and its result a signal, so a replay reads nothing. */
  const executeChild = Effect.fnUntraced(function* (pass: Pass, workflow: Workflow.Any, call: Call) {
    const ref = yield* Effect.orDie(journal.locate(call.executionId))
    const name = childSignal(ref.stream)
    const step = { step: call.detached ? `Detached${name}` : name, attempt: 1 }
    const key = resultKey(call, ref, step)
    pass.timeline.reach(stepKey(step))
    const isNew =
      (outcomeOf(pass.recorder.state(), stepKey(step)) ?? (yield* replayRollback(pass, stepKey(step)))) === undefined
    if (isNew) yield* Effect.andThen(requireWrites, awaitEndOfRecord(pass, stepKey(step)))
    const starting = isNew ? pass.timeline.stoppable(startChild(pass, workflow, call, ref, step)) : Effect.undefined
    const child = yield* withClaim(pass, key, starting)
    if (call.discard)
      return yield* Effect.asVoid(deliver(pass, key, noSchemas, justRecorded(pass, key, voidExit), "step"))
    const result = yield* awaitOutcome(pass, name)
    if (result === undefined) {
      pass.missedChildren.add({ name, races: yield* currentRaces })
      return park(pass, child && suspended(child))
    }
    return new Workflow.Complete({ exit: yield* deliver(pass, key, workflow, result, "signal") })
  })

  /** If a rewind takes the start, the caller starts the execution again. */
  const startAndAwait = Effect.fnUntraced(function* (copy: Copy, workflow: Workflow.Any, call: Call) {
    while (true) {
      yield* start(copy, workflow, call)
      if (call.discard) return undefined
      const state = yield* journal.until(copy, (state) => isAtRest(state) || state.payload === null)
      if (state.payload !== null) return yield* resultOf(workflow, copy, state)
    }
  })

  const execute = Effect.fnUntraced(function* (workflow: Workflow.Any, call: Call) {
    if (!call.discard) yield* outsideTransaction("Waiting for a workflow")
    const pass = yield* callersPass
    if (pass !== undefined) return yield* executeChild(pass, workflow, call)
    return yield* withCopy(call.executionId, (copy) => startAndAwait(copy, workflow, call))
  })

  const request = (action: typeof Requested.Type.action) => (workflow: Workflow.Any, id: string) =>
    withCopy(id, (copy) =>
      Effect.andThen(
        journal.read(copy),
        worker.change(copy, ({ summary }, at) =>
          summary.workflow === workflow._tag ? [Requested.make({ at, action })] : []
        )
      )
    ).pipe(Effect.asVoid)

  const activityExecute = (activity: AnyActivity, attempt: number) =>
    inPass("An activity", (pass): Effect.Effect<Result> =>
      isTimer(activity.name) ? sleepInMemory(pass, activity, attempt) : executeActivity(pass, activity, attempt)
    )

  const deferredResult = (deferred: AnyDeferred) => inPass("Awaiting a deferred", (pass) => readSignal(pass, deferred))

  const deferredDone = Effect.fnUntraced(
    function* (deferred: AnyDeferred, { deferredName: name, executionId: id, exit }: Completion) {
      const text = yield* orInvalid(`result of ${JSON.stringify(name)}`, encodeExit(deferred, exit))
      const signal = SignalReceived.make({ at: yield* now, name, exit: text })
      const pass = yield* callersPass
      if (pass?.instance.executionId === id) return yield* sendSignal(pass, deferred, signal)
      yield* withCopy(id, (copy) =>
        Effect.andThen(
          journal.read(copy),
          worker.change(copy, () => [signal])
        )
      )
    },
    (done, _, { deferredName: name, executionId }) =>
      Effect.withSpan(done, "WorkflowEngine.deferredDone", {
        attributes: { name, executionId },
        captureStackTrace: false
      })
  )

  const replaced = () => Effect.die("This method is replaced below")

  const base = WorkflowEngine.makeUnsafe({
    register: (workflow, execute) =>
      Effect.gen(function* () {
        yield* checkDefinition(workflow)
        const listed = listedBy(workflow).map(([fields, shape]) => [partOf(fields), shape?.ast] as const)
        yield* Effect.orDie(
          persistently(Effect.andThen(declare(workflow), personal.declareListed(workflow._tag, listed)))
        )
        yield* worker.register({
          workflow,
          execute: (payload, id) => Effect.provideService(execute(payload, id), WorkflowEngine.WorkflowEngine, engine)
        })
        yield* startScheduler
      }),
    execute: execute as WorkflowEngine.Encoded["execute"], // it gives `undefined` exactly for `discard`
    poll: (workflow, id) =>
      withCopy(id, (copy) =>
        Effect.flatMap(journal.read(copy), (state) =>
          isAtRest(state) && state.summary.workflow === workflow._tag
            ? Effect.asSome(resultOf(workflow, copy, state))
            : Effect.succeed(Option.none<Result>())
        )
      ),
    awaitComplete: (_, id) =>
      withCopy(id, (copy) =>
        Effect.andThen(
          journal.read(copy),
          journal.until(copy, ({ payload, result }) => result !== null || payload === null)
        )
      ).pipe(Effect.asVoid),
    interrupt: request("interrupt"),
    interruptUnsafe: request("interrupt-unsafe"),
    resume: request("resume"),
    activityExecute: replaced,
    deferredResult: replaced,
    deferredDone: replaced,
    scheduleClock: (_, { clock }) =>
      Effect.andThen(
        outsideTransaction("A durable sleep"),
        inPass("A durable sleep", (pass) => setTimer(pass, clock))
      )
  })

  // Effect would encode and decode for these three itself, without the checks that events have.
  const withOwnCodec = { activityExecute, deferredResult, deferredDone } as unknown as Service // their values fit the schemas
  const engine: Service = {
    ...base,
    ...withOwnCodec,
    // Runs inherit the services of this call, but not its trace or its transaction.
    register: (workflow, execute) => Effect.updateContext(storage.detach(base.register(workflow, execute)), withoutSpan)
  }
  return engine
}
