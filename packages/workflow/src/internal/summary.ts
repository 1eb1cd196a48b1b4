/** What queries and the scheduler know of an execution. It is a part of the state, and by itself the views' fold. */
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import { Attribute, type ExecutionEvent } from "../ExecutionEvent.ts"

export const statuses = ["pending", "running", "suspended", "completed", "failed", "interrupted"] as const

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
  /** Those that have not fired. */
  timers: Schema.Array(Schema.Struct({ name: Schema.String, dueAt: Schema.Int })),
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

/** Gives the same object if the event changes nothing. */
export const summarize = (summary: Summary, event: ExecutionEvent): Summary => {
  const progressAt = wholeSeconds(event.at)
  const woken = (): Summary => ({ ...summary, status: "pending", error: null, progressAt })
  switch (event._tag) {
    case "eventfold.workflow.started": {
      const { at: startedAt, id, parent, workflow } = event
      return { ...woken(), id, workflow, parent, startedAt }
    }
    case "eventfold.workflow.status-changed":
      return { ...summary, status: event.status, worker: event.worker, error: event.error, progressAt }
    case "eventfold.workflow.step-started":
    case "eventfold.workflow.step-recorded":
      return progressAt <= summary.progressAt ? summary : { ...summary, progressAt }
    case "eventfold.workflow.timer-set":
      return { ...summary, timers: [...summary.timers, { name: event.name, dueAt: event.dueAt }] }
    case "eventfold.workflow.signal-received": {
      const next = summary.status === "suspended" && summary.error === null ? woken() : summary
      const timers = summary.timers.filter(({ name }) => name !== event.name)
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
