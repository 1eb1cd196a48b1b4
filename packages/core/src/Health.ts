/** A report on the storage and its followers, for a health route or an operator. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Metric from "effect/Metric"
import * as Schema from "effect/Schema"
import type { Checkpoint } from "./CheckpointStore.ts"
import { describeError } from "./Errors.ts"
import { EventStore } from "./EventStore.ts"
import type * as Follower from "./Follower.ts"
import { findEdition } from "./internal/catalog/editions.ts"
import * as metrics from "./internal/context/metrics.ts"
import { type Stores, stores } from "./internal/context/stores.ts"
import { now } from "./internal/follow/attempts.ts"
import { leaseName } from "./internal/follow/lease.ts"
import { presenceAt, workerOf } from "./internal/follow/presence.ts"
import { traitsOf } from "./internal/model/followerTraits.ts"
import { byGeneration, labelOf, ofCheckpoint, ofFollower } from "./internal/operations/health/subjects.ts"
import { isAbandoned, judge } from "./internal/operations/health/verdicts.ts"
import { engineProblems, isEngines, missingAgendas } from "./internal/operations/health/workflows.ts"
import { Lock } from "./Lock.ts"
import type * as Projector from "./Projector.ts"
import { Storage } from "./Storage.ts"

/** One follower, as its checkpoint and its lease show it. */
export const FollowerReport = Schema.Struct({
  name: Schema.String,
  version: Schema.Int,
  /** Tells apart the folds that one version of a view has had. Absent for the first, and 0 for one that has never run. */
  edition: Schema.optionalKey(Schema.Int),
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

/** Options of `check`. */
export interface Options {
  /** Also covers the followers that the list leaves out, if a worker runs or retries them, or they have open failures. */
  readonly others?: boolean | undefined
}

const failuresOf = ({ failures }: Stores, { definition, name }: Pick<Checkpoint, "name" | "definition">) =>
  traitsOf(definition).recordsFailures ? failures.count({ subscriber: name }) : Effect.succeed(0)

const isInUse = Effect.fnUntraced(function* (own: Stores, checkpoint: Checkpoint) {
  const presence = yield* presenceAt(yield* Lock, leaseName(checkpoint.name, checkpoint.definition))
  return workerOf(presence) !== null || (yield* failuresOf(own, checkpoint)) > 0
})

const checkWritable = Storage.use(({ checkWritable }) => checkWritable ?? Effect.void)

const inspect = Effect.fnUntraced(function* (listed: ReadonlyArray<Follower.Any> | undefined, { others }: Options) {
  const own = yield* stores
  yield* checkWritable
  const all = (yield* own.checkpoints.list()).filter(({ role }) => role !== "retired")
  const moment = { stores: own, head: yield* own.events.head, now: yield* now }
  const covered = yield* Effect.filter(all, (checkpoint) => {
    if (listed === undefined || isEngines(checkpoint)) return Effect.succeed(true)
    const isOther = others === true && !listed.some(({ name }) => name === checkpoint.name)
    return isOther ? isInUse(own, checkpoint) : Effect.succeed(false)
  })
  const unlisted = [...covered.map(ofCheckpoint), ...(yield* missingAgendas(moment, all))].sort(byGeneration)
  const identified = yield* Effect.forEach(listed ?? [], (follower) => findEdition(own.events, follower))
  const subjects = [...identified.map((follower) => ofFollower(follower, all)), ...unlisted]
  // On a busy pool each statement waits its turn, and one after another they would not be done in time.
  const verdicts = yield* Effect.forEach(subjects, (subject) => judge(moment, subject), { concurrency: 16 })

  const followers: Array<FollowerReport> = []
  const problems: Array<string> = []
  for (const verdict of verdicts) {
    const { lag, mode, position, presence, problem, subject } = verdict
    const { definition, error, name } = subject
    const { edition = 1, kind, version } = definition
    const state = { kind, mode, position, lag, owner: presence.owner, error, failures: yield* failuresOf(own, subject) }
    followers.push({ name, version, ...(edition !== 1 && { edition }), ...state })
    if (isAbandoned(verdict, verdicts)) continue
    if (problem !== undefined) problems.push(`${labelOf(subject, subjects)} ${problem}`)
    if (subject.isListed || mode !== "building")
      yield* Metric.update(Metric.withAttributes(metrics.lag, { follower: name }), lag)
  }
  return { problems: [...problems, ...(yield* engineProblems(moment, all))], head: moment.head, followers }
})

const toReport = <E, R>(findings: Effect.Effect<Omit<Report, "healthy">, E, R>): Effect.Effect<Report, never, R> => {
  const unreachable = (problem: string) => Effect.succeed({ problems: [problem], head: null, followers: [] })
  // Cancelling a statement on a silent connection takes seconds more, which the report does not wait for.
  const inBackground = Effect.acquireUseRelease(Effect.forkDetach(findings), Fiber.join, (fiber) =>
    Effect.sync(() => fiber.interruptUnsafe())
  )
  return inBackground.pipe(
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
 * report is unhealthy if the storage does not answer in five seconds or is read-only, or if a follower has been failing or stalled for a
 * lease's length, or is further behind than the setting `maxLag`.
 */
export const check = (
  followers?: ReadonlyArray<Follower.Any>,
  options: Options = {}
): Effect.Effect<Report, never, Projector.Services> => toReport(inspect(followers, options))

/** Asks only whether the storage answers and takes writes. Use it for a probe that restarts a process or takes it out of service. */
export const liveness = (): Effect.Effect<Report, never, Storage | EventStore> =>
  checkWritable.pipe(
    Effect.andThen(EventStore.use((events) => events.head)),
    Effect.map((head) => ({ problems: [], head, followers: [] })),
    toReport
  )
