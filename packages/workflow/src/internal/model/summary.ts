/** What queries and the scheduler know of an execution. It is a part of the state, and by itself the views' fold. */
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import { Attribute, type ExecutionEvent, type TimerSet } from "../../ExecutionEvent.ts"

export const statuses = ["pending", "running", "suspended", "completed", "failed", "interrupted"] as const

const Timer = Schema.Struct({ name: Schema.String, dueAt: Schema.Int })
export type Timer = typeof Timer.Type

export const Summary = Schema.Struct({
  id: Schema.String,
  workflow: Schema.String,
  /** `null` before the start and after the tombstone. */
  status: Schema.NullOr(Schema.Literals(statuses)),
  worker: Schema.NullOr(Schema.String),
  error: Schema.NullOr(Schema.String),
  parent: Schema.NullOr(Schema.String),
  startedAt: Schema.Int,
  /** In whole seconds, so that most steps leave the summary as it is, and need no write to its view. */
  progressAt: Schema.Int,
  finishedAt: Schema.NullOr(Schema.Int),
  /** Those that have not fired. One with an empty name stands for any number, and is due no later than they are. */
  timers: Schema.Array(Timer),
  attributes: Schema.Record(Schema.String, Attribute)
})
export type Summary = typeof Summary.Type

export const blank: Summary = {
  id: "",
  workflow: "",
  status: null,
  worker: null,
  error: null,
  parent: null,
  startedAt: 0,
  progressAt: 0,
  finishedAt: null,
  timers: [],
  attributes: {}
}

export const wholeSeconds = (millis: number): number => Math.floor(millis / 1000) * 1000

export const isInFlight = ({ finishedAt, status }: Summary): boolean => status !== null && finishedAt === null

/** From when it needs a worker, unless it has one or waits for others. */
export const dueAt = ({ error, progressAt, status, timers }: Summary): number | null => {
  if (status === "pending") return progressAt
  if (status !== "suspended" || error !== null || timers.length === 0) return null
  return timers.reduce((first, timer) => Math.min(first, timer.dueAt), Infinity)
}

/** A pending execution is due at once, even by the clock of a worker that is behind. */
export const isDue = (summary: Summary, now: number): boolean =>
  summary.status === "pending" || (dueAt(summary) ?? Infinity) <= now

export const withAttributes = (
  { attributes }: Summary,
  changes: Readonly<Record<string, typeof Attribute.Type | null>>
): Summary["attributes"] => Record.filter({ ...attributes, ...changes }, (value) => value !== null)

/** How many timers a summary lists by name. */
const listedTimers = 8

/**
 * A view's row must not grow with the number of timers, so all but the first few are merged, and a suspension says itself
 * when the next is due. A timer without an origin is always listed, as it is in the rows that version 0.1.0 stored.
 */
const withTimer = (summary: Summary, { dueAt, name, origin }: typeof TimerSet.Type): Summary => {
  const { timers } = summary
  if (timers.length < listedTimers || origin === undefined) return { ...summary, timers: [...timers, { name, dueAt }] }
  if (timers.some((timer) => timer.name === "" && timer.dueAt <= dueAt)) return summary
  return { ...summary, timers: [...timers.filter((timer) => timer.name !== ""), { name: "", dueAt }] }
}

/** Gives the same object if the event changes nothing. */
export const summarize = (summary: Summary, event: ExecutionEvent): Summary => {
  const progressAt = wholeSeconds(event.at)
  const woken = (): Summary => ({ ...summary, status: "pending", error: null, progressAt })
  switch (event._tag) {
    case "eventfold.workflow.started": {
      const { at: startedAt, id, parent, workflow } = event
      return { ...woken(), id, workflow, parent, startedAt }
    }
    case "eventfold.workflow.status-changed": {
      const { dueAt, error, status, worker } = event
      const timers = dueAt === undefined ? summary.timers : dueAt === null ? [] : [{ name: "", dueAt }]
      return { ...summary, status, worker, error, progressAt, timers }
    }
    case "eventfold.workflow.step-started":
    case "eventfold.workflow.step-recorded":
      return progressAt <= summary.progressAt ? summary : { ...summary, progressAt }
    case "eventfold.workflow.timer-set":
      return withTimer(summary, event)
    case "eventfold.workflow.signal-received": {
      const next = summary.status === "suspended" && summary.error === null ? woken() : summary
      const timers = summary.timers.filter(({ name }) => name === "" || name !== event.name)
      return timers.length === summary.timers.length ? next : { ...next, timers }
    }
    case "eventfold.workflow.attributes-changed":
      return { ...summary, attributes: withAttributes(summary, event.attributes) }
    case "eventfold.workflow.requested":
      return summary.status === "suspended" ? woken() : summary
    case "eventfold.workflow.interrupting":
    case "eventfold.workflow.parent-joined":
      return summary
    case "eventfold.workflow.finished":
      return {
        ...summary,
        status: event.status,
        worker: null,
        error: null,
        timers: [],
        progressAt,
        finishedAt: event.at
      }
    case "eventfold.workflow.deleted":
      return { ...summary, status: null }
  }
}
