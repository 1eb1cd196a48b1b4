/** When a branch of the body gets a recorded result, and when it may start something new. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Workflow from "effect/workflow/Workflow"
import { WorkflowInstance } from "effect/workflow/WorkflowEngine"
import type { Origin } from "../ExecutionEvent.ts"
import { decodeExit, type ExitSchemas, isSuccess } from "./codecs.ts"
import type { Pass } from "./pass.ts"
import { loseAgain, noteResult, racesOf } from "./races.ts"
import { interruptSelf } from "./recorder.ts"
import { describeKey, entryOf, type Outcome, outcomeOf, signalKey } from "./state.ts"
import type { Turn } from "./timeline.ts"

export const InActivity = Context.Reference<boolean>("eventfold/workflow/InActivity", { defaultValue: () => false })

/** Whether the caller is a handler that runs because its branch is being suspended. A later pass may not run it. */
export const isUnwinding = (pass: Pass, context: Context.Context<never>): boolean =>
  pass.instance.suspended ||
  (pass.phase === "body" && Context.getOrUndefined(context, WorkflowInstance)?.suspended === true)

const isBefore = ({ recorder }: Pass, signal: string, place: number): boolean =>
  (entryOf(recorder.state(), signalKey(signal))?.place ?? Infinity) < place

/** Whether a child that a parked branch waits for finished before this place. */
const hasMissedChild = (pass: Pass, place: number): boolean =>
  [...pass.missedChildren].some(([name, races]) => races.every(({ isOpen }) => isOpen) && isBefore(pass, name, place))

/**
 * Where the caller is in the code, if every replay has to get there. That is not so inside a step, which need not run
 * the same way twice. Nor is it while another branch has yet to get an earlier result, which may end this branch sooner.
 */
export const originOf = (pass: Pass): Effect.Effect<{ readonly origin?: Origin }> =>
  Effect.withFiberSucceed((fiber) => {
    const isBehind = pass.timeline.isBehind() || (pass.phase === "body" && hasMissedChild(pass, Infinity))
    if (fiber.getRef(InActivity) || isUnwinding(pass, fiber.context) || isBehind) return {}
    const races = racesOf(fiber).map(({ name }) => name)
    return { origin: pass.finalizers === undefined ? { races } : { races, finalizers: pass.finalizers } }
  })

const awaitTurn = (pass: Pass, kind: Turn["kind"], place: number, followsMilestones: boolean): Effect.Effect<void> =>
  Effect.withFiber((fiber) => {
    const settled = kind === "start" ? racesOf(fiber).find(({ rerun }) => rerun !== undefined) : undefined
    if (settled !== undefined) return loseAgain(pass, settled)
    if (isUnwinding(pass, fiber.context)) return Effect.void
    const turn = { kind, place, followsMilestones: followsMilestones && !fiber.getRef(InActivity) }
    return Effect.flatMap(pass.inTransaction, (isOpen) => {
      if (!isOpen) return pass.timeline.awaitTurn(turn)
      // A transaction may hold up the branches whose turn comes first. So it takes its results at once, and waits for
      // their turns after the commit.
      if (kind === "start") return pass.timeline.awaitMilestones(turn)
      return pass.afterCommit(Effect.asVoid(Effect.exit(Effect.interruptible(pass.timeline.awaitTurn(turn)))))
    })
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

/**
 * Whether something that a parked branch waits for happened before this place, so that only a replay gives it its turn.
 * The two branches may be in an `Effect.race`, which the engine cannot see. A replay cuts off the steps in flight. For a
 * child, that is avoided by leaving the replay to the last of them.
 */
const needsReplay = (pass: Pass, place: number): boolean =>
  pass.phase === "body" &&
  ([...pass.missed].some((name) => pass.instance.awaitedDeferreds.has(name) && isBefore(pass, name, place)) ||
    (pass.running.size === 0 && hasMissedChild(pass, place)))

/** A sleep that was due before this place goes first, although it may not have woken yet. */
const awaitDueSleeps = Effect.fnUntraced(function* (pass: Pass, place: number) {
  if (yield* pass.inTransaction) return
  for (const [name, ended] of pass.sleeps) if (isBefore(pass, name, place)) yield* ended.await
})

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
  if (pass.sleeps.size > 0) yield* awaitDueSleeps(pass, place)
  yield* awaitTurn(pass, kind === "signal" ? kind : isSuccess(text) ? "success" : "failure", place, true)
  if (needsReplay(pass, place)) return yield* Effect.andThen(Effect.sync(pass.preempt), interruptSelf)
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
