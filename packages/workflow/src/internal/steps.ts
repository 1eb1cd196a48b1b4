/** The steps of a pass. Each is answered from the record, or is done and recorded. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Activity from "effect/workflow/Activity"
import * as Workflow from "effect/workflow/Workflow"
import { WorkflowInstance } from "effect/workflow/WorkflowEngine"
import { AttributesChanged, type Origin, StepRecorded, StepStarted } from "../ExecutionEvent.ts"
import { type AnyExit, decodeExit, defectExit, encodeExit, type ExitSchemas, isSuccess } from "./codecs.ts"
import { oneCommandPerKey } from "./keys.ts"
import { attributeBytes, within } from "./limits.ts"
import type { Pass } from "./pass.ts"
import { loseAgain, noteResult, Races, racesOf } from "./races.ts"
import { interruptSelf } from "./recorder.ts"
import { exclusively, noteUse, refuseRepeat } from "./repeats.ts"
import { describeKey, entryOf, evolve, type Outcome, outcomeOf, stepKey } from "./state.ts"
import { withAttributes } from "./summary.ts"
import { now } from "./time.ts"
import type { Turn } from "./timeline.ts"

export type AnyActivity = Pick<Activity.Any, "name"> &
  ExitSchemas & { readonly execute: Effect.Effect<unknown, unknown, unknown> }

const InActivity = Context.Reference<boolean>("eventfold/workflow/InActivity", { defaultValue: () => false })

/** Whether the caller is a handler that runs because its branch is being suspended. A later pass may not run it. */
const isUnwinding = (pass: Pass, context: Context.Context<never>): boolean =>
  pass.instance.suspended ||
  (pass.phase === "body" && Context.getOrUndefined(context, WorkflowInstance)?.suspended === true)

/**
 * Where the caller is, if every replay has to get there. A step need not run the same way twice, and an earlier result
 * that another branch has yet to get may end this branch sooner.
 */
export const originOf = (pass: Pass): Effect.Effect<{ readonly origin?: Origin }> =>
  Effect.withFiberSucceed((fiber) => {
    if (fiber.getRef(InActivity) || isUnwinding(pass, fiber.context) || pass.timeline.isBehind()) return {}
    const races = racesOf(fiber).map(({ name }) => name)
    return { origin: pass.finalizers === undefined ? { races } : { races, finalizers: pass.finalizers } }
  })

const awaitTurn = (pass: Pass, kind: Turn["kind"], place: number, followsMilestones: boolean): Effect.Effect<void> =>
  Effect.withFiber((fiber) => {
    const settled = kind === "start" ? racesOf(fiber).find(({ rerun }) => rerun !== undefined) : undefined
    if (settled !== undefined) return loseAgain(pass, settled)
    if (isUnwinding(pass, fiber.context)) return Effect.void
    const turn = { kind, place, followsMilestones: followsMilestones && !fiber.getRef(InActivity) }
    // A transaction may hold up the branches whose turn comes first, so it takes its results at once.
    return Effect.flatMap(pass.inTransaction, (isOpen) =>
      !isOpen ? pass.timeline.awaitTurn(turn) : kind === "start" ? pass.timeline.awaitMilestones(turn) : Effect.void
    )
  })

/**
 * Waits until the code has reached all that is on record, before the caller does something new or suspends. A step
 * that an earlier pass began is nothing new, so it only waits for the other branches' results.
 */
export const awaitEndOfRecord = (pass: Pass, step?: string): Effect.Effect<void> =>
  awaitTurn(pass, "start", Infinity, step === undefined || entryOf(pass.recorder.state(), step) === undefined)

/** An outcome that is only noted, or within a transaction, has no place yet. */
export const justRecorded = ({ recorder }: Pass, key: string, exit: string): Outcome =>
  outcomeOf(recorder.state(), key) ?? { exit, place: recorder.state().places }

/** Gives a branch a recorded exit in its turn. To fail on one that no longer decodes would skip compensations. */
export const deliver = Effect.fnUntraced(function* (
  pass: Pass,
  key: string,
  schemas: ExitSchemas,
  { exit: text, place }: Outcome,
  kind: "step" | "signal"
) {
  const exit = yield* Effect.catch(decodeExit(schemas, text), (problem) =>
    Effect.andThen(
      pass.recorder.depart(`The result of ${describeKey(key)} no longer fits its schema: ${problem}.`),
      interruptSelf
    )
  )
  yield* awaitTurn(pass, kind === "signal" ? kind : isSuccess(text) ? "success" : "failure", place, true)
  // A parked branch suspends the workflow once no other is within a step. The runtime may pause a busy fiber anywhere,
  // so each pauses here instead, while it still counts as within one.
  if (pass.isParked && kind === "step") yield* Effect.yieldNow
  yield* noteResult(pass, key)
  return exit
})

export const park = (pass: Pass, suspended = new Workflow.Suspended({})): Workflow.Suspended => {
  pass.isParked = true
  // A compensation from within a race would suspend only that race's copy of the instance.
  if (pass.phase === "ending") pass.instance.suspended = true
  return suspended
}

/**
 * Compensations keep their order, so none starts after one that has suspended. Before that, an interrupt lets no step
 * start, except one that may be half done: it has to finish, to be compensated.
 */
const isAllowed = ({ instance, isRedoing, phase, recorder }: Pass): boolean => {
  if (phase === "ending") return !instance.suspended
  const { interrupt } = recorder.state()
  return interrupt === "none" || (interrupt === "requested" && isRedoing)
}

/** Waits for the turn of a step that has no result, and says whether it is to run. */
export const mayStart = (pass: Pass, key: string): Effect.Effect<boolean> =>
  Effect.map(awaitEndOfRecord(pass, isAllowed(pass) ? key : undefined), () => isAllowed(pass))

/** An exit that cannot be stored is recorded as a defect, or else the step would run for ever. */
const recorded = Effect.fnUntraced(function* (
  { recorder }: Pass,
  activity: AnyActivity,
  attempt: number,
  exit: AnyExit
) {
  const at = yield* now
  const eventOf = (exit: string) => StepRecorded.make({ at, step: activity.name, attempt, exit })
  return yield* Effect.map(encodeExit(activity, exit), eventOf).pipe(
    Effect.tap((event) => Effect.mapError(recorder.fits(event), ({ message }) => message)),
    Effect.catch((problem) => Effect.map(defectExit(`The step's result cannot be stored: ${problem}`), eventOf))
  )
})

/** Gives the outcome once it is recorded, or else what the caller gets in its place. */
const perform = Effect.fnUntraced(function* (pass: Pass, activity: AnyActivity, attempt: number, key: string) {
  const { failures, recorder } = pass
  if (!(yield* mayStart(pass, key))) return park(pass)
  const started = StepStarted.make({ at: yield* now, step: activity.name, attempt, ...(yield* originOf(pass)) })
  // A failure that was only noted is stored before anything is done about it.
  yield* failures.length === 0 ? recorder.note(started) : recorder.record(started)
  const { executionId, interrupted, workflow } = pass.instance
  const result = yield* (activity.execute as Effect.Effect<unknown, unknown>).pipe(
    // The caller's types have asked for the services of the activity.
    oneCommandPerKey(executionId),
    Workflow.intoResult,
    Effect.provideContext(
      Context.make(WorkflowInstance, { ...WorkflowInstance.initial(workflow, executionId), interrupted }).pipe(
        Context.add(InActivity, true),
        Context.add(Races, [])
      )
    )
  )
  if (result._tag === "Suspended") return park(pass, result)
  // An interrupted step has no result, and runs again.
  if (result.exit._tag === "Failure" && Cause.hasInterruptsOnly(result.exit.cause)) return result
  const event = yield* recorded(pass, activity, attempt, result.exit)
  const inTransaction = yield* pass.inTransaction
  yield* inTransaction ? recorder.recordOnce(event) : recorder.record(event)
  if (inTransaction && result.exit._tag === "Failure") {
    failures.push(event)
    yield* recorder.note(event)
  }
  if (!(yield* InActivity)) pass.isRedoing = false
  return justRecorded(pass, key, event.exit)
})

export const executeActivity = Effect.fnUntraced(function* (pass: Pass, activity: AnyActivity, attempt: number) {
  const key = stepKey({ step: activity.name, attempt })
  yield* refuseRepeat(pass, key)
  pass.timeline.reach(key)
  const outcome =
    outcomeOf(pass.failures.reduce(evolve, yield* pass.recorder.current), key) ??
    (yield* exclusively(pass, key, perform(pass, activity, attempt, key)))
  if (!("place" in outcome)) return outcome
  const exit = yield* deliver(pass, key, activity, outcome, "step")
  yield* noteUse(pass, key)
  return new Workflow.Complete({ exit })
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
