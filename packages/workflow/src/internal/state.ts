/** The state of an execution, as a pure fold that also holds its rules. */
import * as HashMap from "effect/HashMap"
import * as HashSet from "effect/HashSet"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { type ExecutionEvent, Origin } from "../ExecutionEvent.ts"
import { blank, summarize, Summary } from "./summary.ts"

/** What is on record of one attempt of a step, or of one signal. Places number beginnings and results in their order. */
const Entry = Schema.Struct({
  begun: Schema.optionalKey(
    Schema.Struct({
      at: Schema.Int,
      place: Schema.Int,
      /** How long its worker had had the execution by then, in milliseconds. */
      lead: Schema.Int,
      origin: Schema.optionalKey(Origin)
    })
  ),
  /** The place of its result. A timer has it from when it was due, which may be before it fired. */
  place: Schema.optionalKey(Schema.Int),
  exit: Schema.optionalKey(Schema.String),
  branchResults: Schema.optionalKey(Schema.Array(Schema.String))
})
type Entry = typeof Entry.Type

export const State = Schema.Struct({
  summary: Summary,
  /** `null` before the start. */
  payload: Schema.NullOr(Schema.String),
  /** By `stepKey` or `signalKey`. */
  entries: Schema.HashMap(Schema.String, Entry),
  /** How many places are taken. */
  places: Schema.Int,
  /** How many signals have come. */
  signals: Schema.Int,
  claimedAt: Schema.Int,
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
  entries: HashMap.empty(),
  places: 0,
  signals: 0,
  claimedAt: 0,
  attributeCalls: HashSet.empty(),
  parents: [],
  requests: 0,
  interrupt: "none",
  wasCutOff: false,
  result: null
}

export interface Step {
  readonly step: string
  readonly attempt: number
}

export const stepKey = ({ attempt, step }: Step): string => `${attempt}/${step}`

export const signalKey = (name: string): string => `signal/${name}`

/** The name of the signal that a child's parents get. */
export const childSignal = (stream: string): string => `Child/${stream}`

export const timerSignal = (name: string): string => `DurableClock/${name}`

export const raceSignal = (name: string): string => `raceAll/${name}`

/** The name under which a step's cancellation is stored. It holds the step's races, since a loser may be run after them. */
export const cancellationName = (step: string, races: ReadonlyArray<string>): string =>
  ["Cancelled", ...races, step].join("/")

export const isTimer = (name: string): boolean => name.startsWith(timerSignal(""))

/** Names a step or a signal as its workflow's author knows it. */
export const describeKey = (key: string): string => {
  const name = key.slice(key.indexOf("/") + 1)
  const prefixes = { timer: timerSignal(""), race: raceSignal(""), child: childSignal("") }
  const [kind, prefix] = Object.entries(prefixes).find(([, prefix]) => name.startsWith(prefix)) ?? [
    key === signalKey(name) ? "signal" : "step",
    ""
  ]
  return `${kind} ${JSON.stringify(name.slice(prefix.length))}`
}

export const entryOf = ({ entries }: State, key: string): Entry | undefined =>
  Option.getOrUndefined(HashMap.get(entries, key))

export interface Outcome {
  readonly exit: string
  readonly place: number
}

export const outcomeOf = (state: State, key: string): Outcome | undefined => {
  const { exit, place } = entryOf(state, key) ?? {}
  return exit === undefined || place === undefined ? undefined : { exit, place }
}

/** What a replay has to reach: a timer, a finished step or race, or a step that was cut off with its worker. */
export interface Milestone {
  readonly key: string
  /** The place of its beginning. */
  readonly place: number
  readonly lead: number
  readonly origin: Origin
}

/** Whether the body has cancelled a step since it last began. */
const wasCancelled = (state: State, { key, origin, place }: Milestone): boolean => {
  const nameAt = key.indexOf("/") + 1
  const marker = key.slice(0, nameAt) + cancellationName(key.slice(nameAt), origin.races)
  return (outcomeOf(state, marker)?.place ?? -1) > place
}

/** Latest first. */
export const milestonesOf = (state: State): Array<Milestone> =>
  Array.from(state.entries)
    .flatMap(([key, { begun, exit }]) => {
      if (begun?.origin === undefined) return []
      const milestone = { key, place: begun.place, lead: begun.lead, origin: begun.origin }
      const isUnfinishedStep = exit === undefined && !key.startsWith(signalKey(""))
      return !isUnfinishedStep || (state.wasCutOff && !wasCancelled(state, milestone)) ? [milestone] : []
    })
    .sort((a, b) => b.place - a.place)

/** The names of the timers that are due and have not fired, earliest first. Another process's clock may have said so. */
export const dueTimers = (state: State, now: number): Array<string> =>
  state.summary.timers
    .filter(({ dueAt, name }) => dueAt <= now || entryOf(state, signalKey(name))?.place !== undefined)
    .sort((a, b) => a.dueAt - b.dueAt)
    .map(({ name }) => name)

const withEntry = (state: State, key: string, fields: (nextPlace: number) => Entry): State => ({
  ...state,
  entries: HashMap.set(state.entries, key, { ...entryOf(state, key), ...fields(state.places) }),
  places: state.places + 1
})

const withBeginning = (state: State, key: string, { at, origin }: { readonly at: number; readonly origin?: Origin }) =>
  withEntry(state, key, (place) => ({
    begun: { at, place, lead: Math.max(0, at - state.claimedAt), ...(origin && { origin }) }
  }))

const withPlace = (state: State, key: string, fields: Entry = {}): State =>
  withEntry(state, key, (next) => ({ ...fields, place: entryOf(state, key)?.place ?? next }))

/** Timers that came due before a result go ahead of it, even if no worker was there to fire them. */
const withResult = (state: State, key: string, at: number, fields: Entry): State =>
  withPlace(
    dueTimers(state, at).reduce((state, name) => withPlace(state, signalKey(name)), state),
    key,
    fields
  )

/** What an event changes besides the summary, or `false` if it has come too late or has come before. */
const changes = (state: State, event: ExecutionEvent): Partial<State> | false => {
  if (state.result !== null) return event._tag === "eventfold.workflow.deleted" && state.summary.status !== null && {}
  if (event._tag === "eventfold.workflow.signal-received") {
    const { at, branchResults, exit, name, origin } = event
    const key = signalKey(name)
    if (outcomeOf(state, key) !== undefined) return false
    const begun = origin === undefined ? state : withBeginning(state, key, event)
    return {
      ...withResult(begun, key, at, { exit, ...(branchResults && { branchResults }) }),
      signals: state.signals + 1
    }
  }
  if (event._tag === "eventfold.workflow.started") return state.payload === null && { payload: event.payload }
  if (state.payload === null) return false

  switch (event._tag) {
    case "eventfold.workflow.status-changed":
      if (event.status === "running") return { claimedAt: event.at }
      // A run that an error has stopped may not have got to the step that was cut off.
      return { wasCutOff: event.status === "pending" || (event.error !== null && state.wasCutOff) }
    case "eventfold.workflow.step-started": {
      const { begun, exit } = entryOf(state, stepKey(event)) ?? {}
      return exit === undefined && begun?.at !== event.at && withBeginning(state, stepKey(event), event)
    }
    case "eventfold.workflow.step-recorded":
      return (
        outcomeOf(state, stepKey(event)) === undefined &&
        withResult(state, stepKey(event), event.at, { exit: event.exit })
      )
    case "eventfold.workflow.timer-set":
      return entryOf(state, signalKey(event.name)) === undefined && withBeginning(state, signalKey(event.name), event)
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
