/** Every metric of the library. */
import * as Metric from "effect/Metric"

const counter = (name: string, description: string): Metric.Counter<number> =>
  Metric.counter(`eventfold_${name}_total`, { description, incremental: true })

/** By `aggregate`. */
export const commands = counter("commands", "Calls of execute, save and append")
export const conflicts = counter("conflicts", "Appends that met a version conflict")
export const appended = counter("events_appended", "Events appended")

/** By `follower`. */
export const batches = counter("batches", "Batches that a follower committed")
export const handled = counter("events_handled", "Events that a follower handled")
export const failures = counter("follower_failures", "Failures that restarted a follower")
export const handlerFailures = counter("handler_failures", "Failures of subscribers' handlers, after their retries")
export const lag = Metric.gauge("eventfold_follower_lag", { description: "Positions between a follower and the head" })
