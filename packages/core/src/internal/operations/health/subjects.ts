/** Chooses what a health check looks at: the followers that it is given, or every checkpoint. */
import type { Checkpoint, Definition } from "../../../CheckpointStore.ts"
import type * as Follower from "../../../Follower.ts"
import { pausedSince, plan } from "../../model/checkpointPlan.ts"
import { covers, definitionOf, editionOf, startsNow } from "../../model/storedDefinition.ts"

/** A checkpoint, or the stand-in for one that does not exist yet. */
export interface Subject extends Omit<Checkpoint, "id" | "revision"> {
  /** Whether the caller has named this very version. */
  readonly isListed: boolean
  /** True if it has never run and will start at the head, so that it has no lag but misses every event until then. */
  readonly startsAtHead: boolean
}

export const ofCheckpoint = (checkpoint: Checkpoint): Subject => ({
  ...checkpoint,
  isListed: false,
  startsAtHead: false
})

export const neverStarted = (name: string, definition: Definition): Subject => ({
  name,
  definition,
  role: "live",
  position: 0,
  error: null,
  movedAt: null,
  failingSince: null,
  isListed: false,
  startsAtHead: false
})

const subjectOf = (follower: Follower.Any, own: ReadonlyArray<Checkpoint>): Subject => {
  const planned = plan(follower, own, "start")
  const unstarted = neverStarted(follower.name, definitionOf(follower))
  if (planned._tag === "Create") return { ...unstarted, role: planned.role, startsAtHead: startsNow(follower) }
  if (planned._tag === "Rewind") return unstarted

  const { checkpoint } = planned
  const { kind, version } = checkpoint.definition
  if (kind !== follower.kind) return { ...unstarted, role: "building", error: `Its name belongs to a ${kind}` }
  if (version !== follower.version || covers(follower, checkpoint.definition)) return ofCheckpoint(checkpoint)
  return { ...ofCheckpoint(checkpoint), role: "building", error: "Its checkpoint was made for other events or indexes" }
}

/** The subject for a follower that the caller has listed. */
export const ofFollower = (follower: Follower.Any, all: ReadonlyArray<Checkpoint>): Subject => {
  const own = all.filter(({ name }) => name === follower.name)
  const pausedAt = pausedSince(own)
  return { ...subjectOf(follower, own), ...(pausedAt !== undefined && { pausedAt }), isListed: true }
}

export const byGeneration = (a: Subject, b: Subject): number =>
  a.name.localeCompare(b.name) ||
  a.definition.version - b.definition.version ||
  editionOf(a.definition) - editionOf(b.definition)

/** How a problem names its follower. The version is added where a report has several generations of one view. */
export const labelOf = ({ definition, name }: Subject, all: ReadonlyArray<Subject>): string => {
  if (all.filter((other) => other.name === name).length === 1) return `"${name}"`
  const edition = editionOf(definition)
  return `"${name}" (version ${definition.version}${edition > 1 ? `, edition ${edition}` : ""})`
}
