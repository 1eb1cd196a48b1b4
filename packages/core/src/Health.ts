/** A report on the storage and its followers, for a health route or an operator. */
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as Schema from "effect/Schema"
import { describeError } from "./Errors.ts"
import { EventStore } from "./EventStore.ts"
import type * as Follower from "./Follower.ts"
import { now } from "./internal/attempts.ts"
import { findEdition } from "./internal/catalog/editions.ts"
import { ofCheckpoint, ofFollower } from "./internal/health/subjects.ts"
import { isAbandoned, judge } from "./internal/health/verdicts.ts"
import { engineProblems, isEngines, missingAgendas } from "./internal/health/workflows.ts"
import * as metrics from "./internal/metrics.ts"
import { stores } from "./internal/stores.ts"
import type * as Projector from "./Projector.ts"

/** One follower, as its checkpoint and its lease show it. */
export const FollowerReport = Schema.Struct({
  name: Schema.String,
  version: Schema.Int,
  kind: Schema.Literals(["view", "projection", "subscriber", "relay"]),
  /** `building`: this version has no rows for readers yet. */
  mode: Schema.Literals(["async", "inline", "building"]),
  position: Schema.Int,
  lag: Schema.Int,
  /** The worker that holds its lease. */
  owner: Schema.NullOr(Schema.String),
  error: Schema.NullOr(Schema.String),
  /** A subscriber's open failures. They do not make a report unhealthy. */
  failures: Schema.Int
})
/** The type of `FollowerReport`. */
export type FollowerReport = typeof FollowerReport.Type

/** The whole report. It is plain JSON. */
export const Report = Schema.Struct({
  healthy: Schema.Boolean,
  /** Why it is not healthy. */
  problems: Schema.Array(Schema.String),
  /** `null` if the storage did not answer. */
  head: Schema.NullOr(Schema.Int),
  followers: Schema.Array(FollowerReport)
})
/** The type of `Report`. */
export type Report = typeof Report.Type

const inspect = Effect.fnUntraced(function* (listed: ReadonlyArray<Follower.Any> | undefined) {
  const own = yield* stores
  const all = (yield* own.checkpoints.list()).filter(({ role }) => role !== "retired")
  const moment = { stores: own, head: yield* own.events.head, now: yield* now }
  const unlisted = [
    ...(listed === undefined ? all : all.filter(isEngines)).map(ofCheckpoint),
    ...(yield* missingAgendas(moment, all))
  ].sort((a, b) => a.name.localeCompare(b.name) || a.definition.version - b.definition.version)
  const identified = yield* Effect.forEach(listed ?? [], (follower) => findEdition(own.events, follower))
  const subjects = [...identified.map((follower) => ofFollower(follower, all)), ...unlisted]
  const verdicts = yield* Effect.forEach(subjects, (subject) => judge(moment, subject))

  const followers: Array<FollowerReport> = []
  const problems: Array<string> = []
  for (const verdict of verdicts) {
    const { lag, mode, position, presence, problem, subject } = verdict
    const {
      definition: { kind, version },
      error,
      name
    } = subject
    const failures = kind === "subscriber" ? yield* own.failures.count({ subscriber: name }) : 0
    followers.push({ name, version, kind, mode, position, lag, owner: presence.owner, error, failures })
    if (isAbandoned(verdict, verdicts)) continue
    if (problem !== undefined) problems.push(problem)
    if (subject.isListed || mode !== "building")
      yield* Metric.update(Metric.withAttributes(metrics.lag, { follower: name }), lag)
  }
  return { problems: [...problems, ...(yield* engineProblems(moment, all))], head: moment.head, followers }
})

const toReport = <E, R>(findings: Effect.Effect<Omit<Report, "healthy">, E, R>): Effect.Effect<Report, never, R> => {
  const unreachable = (problem: string) => Effect.succeed({ problems: [problem], head: null, followers: [] })
  return findings.pipe(
    Effect.catch((error) => unreachable(describeError(error))),
    Effect.timeoutOrElse({
      duration: "5 seconds",
      orElse: () => unreachable("The storage did not answer in 5 seconds")
    }),
    Effect.map((report) => ({ healthy: report.problems.length === 0, ...report }))
  )
}

/**
 * Reports on these followers, or on every one that has a checkpoint, and on the workflow engine. It never fails. A
 * report is unhealthy if the storage does not answer in five seconds, or if a follower has been failing or stalled for a
 * lease's length, or is further behind than the setting `maxLag`.
 */
export const check = (followers?: ReadonlyArray<Follower.Any>): Effect.Effect<Report, never, Projector.Services> =>
  toReport(inspect(followers))

/** Asks only whether the storage answers. Use it for a probe that restarts a process or takes it out of service. */
export const liveness = (): Effect.Effect<Report, never, EventStore> =>
  toReport(EventStore.use((events) => Effect.map(events.head, (head) => ({ problems: [], head, followers: [] }))))
