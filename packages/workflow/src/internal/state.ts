/** The state of an execution, as a pure fold that also holds its rules. */
import * as HashMap from "effect/HashMap"
import * as HashSet from "effect/HashSet"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { ExecutionEvent } from "../ExecutionEvent.ts"
import { blank, summarize, Summary } from "./summary.ts"

export const State = Schema.Struct({
  summary: Summary,
  /** `null` before the start. */
  payload: Schema.NullOr(Schema.String),
  correlationId: Schema.NullOr(Schema.String),
  /** By `stepKey`: when an attempt last started, or else its exit. */
  steps: Schema.HashMap(Schema.String, Schema.Union([Schema.Int, Schema.String])),
  signals: Schema.HashMap(Schema.String, Schema.String),
  attributeCalls: Schema.HashSet(Schema.String),
  parents: Schema.Array(Schema.String),
  requests: Schema.Int,
  /** `requested` lets a step in flight finish, and the body too if it has no more steps. `certain` does not. */
  interrupt: Schema.Literals(["none", "requested", "certain"]),
  /** Whether a worker lost it while it ran, so that a step may have had its effect and left no result. */
  wasCutOff: Schema.Boolean,
  result: Schema.NullOr(Schema.String)
})
export type State = typeof State.Type

export const initial: State = {
  summary: blank,
  payload: null,
  correlationId: null,
  steps: HashMap.empty(),
  signals: HashMap.empty(),
  attributeCalls: HashSet.empty(),
  parents: [],
  requests: 0,
  interrupt: "none",
  wasCutOff: false,
  result: null
}

interface Step {
  readonly step: string
  readonly attempt: number
}

const stepKey = ({ attempt, step }: Step): string => `${attempt}/${step}`

export const exitOfStep = ({ steps }: State, step: Step): string | undefined => {
  const entry = Option.getOrUndefined(HashMap.get(steps, stepKey(step)))
  return typeof entry === "string" ? entry : undefined
}

export const exitOfSignal = ({ signals }: State, name: string): string | undefined =>
  Option.getOrUndefined(HashMap.get(signals, name))

/** The name of the signal that a child's parents get. */
export const childSignal = (stream: string): string => `Child/${stream}`

/** What an event changes besides the summary, or `false` if it has come too late or has come before. */
const changes = (state: State, event: ExecutionEvent): Partial<State> | false => {
  if (state.result !== null) return event._tag === "eventfold.workflow.deleted" && state.summary.status !== null && {}
  if (event._tag === "eventfold.workflow.signal-received")
    return !HashMap.has(state.signals, event.name) && { signals: HashMap.set(state.signals, event.name, event.exit) }
  if (event._tag === "eventfold.workflow.started")
    return state.payload === null && { payload: event.payload, correlationId: event.correlationId }
  if (state.payload === null) return false

  switch (event._tag) {
    case "eventfold.workflow.status-changed":
      return event.status === "running" ? {} : { wasCutOff: event.status === "pending" }
    case "eventfold.workflow.step-started":
    case "eventfold.workflow.step-recorded": {
      const [key, next] = [stepKey(event), "exit" in event ? event.exit : event.at]
      const last = Option.getOrUndefined(HashMap.get(state.steps, key))
      return typeof last !== "string" && last !== next && { steps: HashMap.set(state.steps, key, next) }
    }
    case "eventfold.workflow.timer-set":
      return (
        !HashMap.has(state.signals, event.name) && !state.summary.timers.some(({ name }) => name === event.name) && {}
      )
    case "eventfold.workflow.attributes-changed":
      if (event.call === null) return {}
      return (
        !HashSet.has(state.attributeCalls, event.call) && {
          attributeCalls: HashSet.add(state.attributeCalls, event.call)
        }
      )
    case "eventfold.workflow.requested": {
      const requests = state.requests + 1
      if (event.action === "resume" || state.interrupt === "certain") return { requests }
      return { requests, interrupt: event.action === "interrupt" ? "requested" : "certain" }
    }
    case "eventfold.workflow.interrupting":
      return state.interrupt !== "certain" && { interrupt: "certain" }
    case "eventfold.workflow.parent-joined":
      return !state.parents.includes(event.stream) && { parents: [...state.parents, event.stream] }
    case "eventfold.workflow.finished":
      return { result: event.exit }
    case "eventfold.workflow.deleted":
      return false
  }
}

/**
 * Gives the same object for an event that does not count, such as a second result of one step. Those are never stored,
 * which makes it safe to propose an event again when a reply was lost.
 */
export const evolve = (state: State, event: ExecutionEvent): State => {
  const changed = changes(state, event)
  return changed === false ? state : { ...state, ...changed, summary: summarize(state.summary, event) }
}
