/** A report on the storage and its followers, for a health route or an operator. */
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as Schema from "effect/Schema"
import type { Checkpoint } from "./CheckpointStore.ts"
import { describeError } from "./Errors.ts"
import type * as Follower from "./Follower.ts"
import { select } from "./internal/checkpoints.ts"
import { covers, isReadModel, startsNow } from "./internal/definition.ts"
import { leaseName } from "./internal/lease.ts"
import * as metrics from "./internal/metrics.ts"
import { stores } from "./internal/stores.ts"
import { Lock } from "./Lock.ts"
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
  /** A subscriber's open failures. */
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

type Subject = Pick<Checkpoint, "name" | "role" | "position" | "error"> & {
  readonly definition: Pick<Checkpoint["definition"], "kind" | "version" | "inline">
}

/** A follower that has no checkpoint for its version stands where it would begin. */
const subjectOf = (follower: Follower.Any, all: ReadonlyArray<Checkpoint>): Subject => {
  const { kind, name, version } = follower
  const own = all.filter((checkpoint) => checkpoint.name === name)
  const checkpoint = select(follower, own)
  if (checkpoint !== undefined && covers(follower, checkpoint.definition)) return checkpoint
  if (checkpoint?.definition.version === version) {
    return { ...checkpoint, role: "building", error: "Its checkpoint was made for other events or indexes" }
  }
  const role = kind === "view" && own.length > 0 ? "building" : "live"
  const fresh = startsNow(follower) ? Infinity : 0
  const position = checkpoint === undefined ? fresh : isReadModel(follower) ? 0 : checkpoint.position
  return { name, role, position, error: null, definition: { kind, version, inline: [] } }
}

const inspect = Effect.fnUntraced(function* (followers: ReadonlyArray<Follower.Any> | undefined) {
  const { checkpoints, events, failures, settings } = yield* stores
  const lock = yield* Lock
  const all = (yield* checkpoints.list()).filter(({ role }) => role !== "retired")
  const head = yield* events.head
  const subjects: ReadonlyArray<Subject> =
    followers?.map((follower) => subjectOf(follower, all)) ??
    all.toSorted((a, b) => a.name.localeCompare(b.name) || a.definition.version - b.definition.version)

  const reports: Array<FollowerReport> = []
  const problems: Array<string> = []
  for (const { definition, error, name, role, ...checkpoint } of subjects) {
    const { inline, kind, version } = definition
    const mode = role === "building" ? "building" : inline.length > 0 ? "inline" : "async"
    const position = mode === "inline" || checkpoint.position === Infinity ? head : checkpoint.position
    const lag = Math.max(0, head - position)
    reports.push({
      name,
      version,
      kind,
      mode,
      position,
      lag,
      owner: (yield* lock.owner(leaseName(name, version))) ?? null,
      error,
      failures: kind === "subscriber" ? yield* failures.count({ subscriber: name }) : 0
    })

    // Unless the caller has named it, a checkpoint counts only if it is the newest that readers see.
    const isLive = (other: Subject): boolean => other.name === name && other.role === "live"
    const counts =
      followers !== undefined ||
      (role === "live" && !all.some((other) => isLive(other) && other.definition.version > version))
    if (!counts) continue
    yield* Metric.update(Metric.withAttributes(metrics.lag, { follower: name }), lag)
    if (mode === "building") problems.push(`Version ${version} of "${name}" has not been built yet`)
    else if (lag > settings.maxLag)
      problems.push(`"${name}" is ${lag} events behind, and the limit is ${settings.maxLag}`)
  }
  return { problems, head, followers: reports }
})

/**
 * Reports on these followers, or on every one that has a checkpoint. It never fails: a storage that does not answer in
 * five seconds is unhealthy, as is a follower further behind than the setting `maxLag`.
 */
export const check = (followers?: ReadonlyArray<Follower.Any>): Effect.Effect<Report, never, Projector.Services> => {
  const unreachable = (problem: string) => Effect.succeed({ problems: [problem], head: null, followers: [] })
  return inspect(followers).pipe(
    Effect.catch((error) => unreachable(describeError(error))),
    Effect.timeoutOrElse({
      duration: "5 seconds",
      orElse: () => unreachable("The storage did not answer in 5 seconds")
    }),
    Effect.map((report) => ({ healthy: report.problems.length === 0, ...report }))
  )
}
