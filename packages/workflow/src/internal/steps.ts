/** What a workflow asks of the engine during a pass. Each call is answered from the record, or is done and recorded. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberMap from "effect/FiberMap"
import * as Option from "effect/Option"
import type * as Activity from "effect/workflow/Activity"
import type { DurableClock } from "effect/workflow/DurableClock"
import * as Workflow from "effect/workflow/Workflow"
import { WorkflowInstance } from "effect/workflow/WorkflowEngine"
import { describeError } from "eventfold/Errors"
import { AttributesChanged, SignalReceived, StepRecorded, StepStarted, TimerSet } from "../ExecutionEvent.ts"
import { type AnyExit, type Codec, signalCodec, stepCodec, voidExit } from "./codecs.ts"
import { attributeBytes, within } from "./limits.ts"
import type { Pass } from "./pass.ts"
import { evolve, exitOfSignal, exitOfStep } from "./state.ts"
import { withAttributes } from "./summary.ts"
import { now, sleepUntil } from "./time.ts"

const InActivity = Context.Reference<boolean>("eventfold/workflow/InActivity", { defaultValue: () => false })

/**
 * A parked branch suspends the workflow once no other is within a step. The runtime may pause a busy fiber anywhere, so
 * each pauses here instead, while it still counts as within one.
 */
const letOthersLook = (pass: Pass): Effect.Effect<void> => (pass.isParked ? Effect.yieldNow : Effect.void)

/** A failure ends the branches beside it. In a replay they first get as far as they had, to rebuild their compensations. */
const letOthersReplay = Effect.fnUntraced(function* (pass: Pass) {
  for (let seen = -1; seen !== pass.replayed; yield* Effect.yieldNow) seen = pass.replayed
})

/** Gives a branch an exit that was on record. */
export const replay = Effect.fnUntraced(function* (pass: Pass, codec: Codec<AnyExit>, text: string) {
  const exit = yield* Effect.orDie(codec.decode(text))
  if (exit._tag === "Success") pass.replayed++
  yield* exit._tag === "Success" ? letOthersLook(pass) : letOthersReplay(pass)
  return exit
})

export const park = (pass: Pass, suspended = new Workflow.Suspended({})): Workflow.Suspended => {
  pass.isParked = true
  return suspended
}

/**
 * Compensations keep their order, so none starts after one that has suspended. Before that, an interrupt lets no step
 * start, except one that may be half done: it has to finish, to be compensated.
 */
const mayStart = ({ instance, isRedoing, phase, recorder }: Pass): boolean => {
  if (phase === "ending") return !instance.suspended
  const { interrupt } = recorder.state()
  return interrupt === "none" || (interrupt === "requested" && isRedoing)
}

/** An exit that cannot be stored is recorded as a defect, or else the step would run for ever. */
const recorded = Effect.fnUntraced(function* ({ recorder }: Pass, step: string, attempt: number, exit: AnyExit) {
  const at = yield* now
  const eventOf = (exit: AnyExit) =>
    Effect.map(stepCodec.encode(exit), (exit) => StepRecorded.make({ at, step, attempt, exit }))
  return yield* eventOf(exit).pipe(
    Effect.tap(recorder.fits),
    Effect.catch((error) =>
      eventOf(Exit.die(new Error(`The step's result cannot be stored. ${describeError(error)}`)))
    ),
    Effect.orDie
  )
})

export const executeActivity = Effect.fnUntraced(function* (pass: Pass, activity: Activity.Any, attempt: number) {
  const { failures, recorder } = pass
  const step = activity.name
  let exit = exitOfStep(failures.reduce(evolve, yield* recorder.current), { step, attempt })
  if (exit === undefined) {
    if (!mayStart(pass)) return park(pass)
    const started = StepStarted.make({ at: yield* now, step, attempt })
    // A failure that was only noted is stored before anything is done about it.
    yield* failures.length === 0 ? recorder.note(started) : recorder.record(started)
    const { executionId, interrupted, workflow } = pass.instance
    const result = yield* (activity.executeEncoded as Effect.Effect<unknown, unknown>).pipe(
      // The caller's types have asked for the services of the activity.
      Workflow.intoResult,
      Effect.provideService(WorkflowInstance, { ...WorkflowInstance.initial(workflow, executionId), interrupted }),
      Effect.provideService(InActivity, true)
    )
    if (result._tag === "Suspended") return park(pass, result)
    // An interrupted step has no result, and runs again.
    if (result.exit._tag === "Failure" && Cause.hasInterruptsOnly(result.exit.cause)) return result
    const event = yield* recorded(pass, step, attempt, result.exit)
    const inTransaction = yield* pass.inTransaction
    yield* inTransaction ? recorder.recordOnce(event) : recorder.record(event)
    if (inTransaction && result.exit._tag === "Failure") {
      failures.push(event)
      yield* recorder.note(event)
    }
    if (!(yield* InActivity)) pass.isRedoing = false
    // If two branches ran one step, the first result counts for both.
    exit = exitOfStep(recorder.state(), event) ?? event.exit
  }
  return new Workflow.Complete({ exit: yield* replay(pass, stepCodec, exit) })
})

export const readSignal = Effect.fnUntraced(function* (pass: Pass, name: string) {
  const exit = exitOfSignal(pass.recorder.state(), name)
  if (exit !== undefined) return Option.some(yield* replay(pass, signalCodec, exit))
  pass.missed.add(name)
  // A race looks for its winner without waiting for it.
  pass.isParked ||= pass.instance.awaitedDeferreds.has(name)
  return Option.none()
})

/** The last time that a `Date` can hold. */
const never = 8.64e15

/** A replay keeps the first deadline. The timer fires here if the pass lasts that long. */
export const setTimer = Effect.fnUntraced(function* (
  { recorder, timers }: Pass,
  { deferred: { name }, duration }: DurableClock
) {
  if (exitOfSignal(recorder.state(), name) !== undefined) return
  const at = yield* now
  const earlier = recorder.state().summary.timers.find((timer) => timer.name === name)
  const dueAt = earlier?.dueAt ?? Math.min(never, at + Math.ceil(Duration.toMillis(duration)))
  // It is stored with the suspension that follows, or else with the next write.
  if (earlier === undefined) yield* recorder.note(TimerSet.make({ at, name, dueAt }))
  const fire = Effect.flatMap(now, (at) => recorder.record(SignalReceived.make({ at, name, exit: voidExit })))
  yield* FiberMap.run(timers, name, Effect.andThen(sleepUntil(dueAt), fire), { onlyIfMissing: true })
})

export const setAttributes = Effect.fnUntraced(function* (
  { attributeCalls, recorder }: Pass,
  attributes: typeof AttributesChanged.Type.attributes
) {
  const text = JSON.stringify(attributes)
  // A replay skips a finished activity, so only the body's own calls come again.
  const count = (yield* InActivity) ? undefined : (attributeCalls.get(text) ?? 0) + 1
  if (count !== undefined) attributeCalls.set(text, count)
  const event = AttributesChanged.make({
    at: yield* now,
    attributes,
    call: count === undefined ? null : `${count}${text}`
  })
  const state = recorder.state()
  if (evolve(state, event) === state) return
  yield* Effect.orDie(within("an execution's attributes", withAttributes(state.summary, attributes), attributeBytes))
  yield* recorder.record(event)
})
