/** Decides what a follower's code does with the checkpoints that it finds. `follow/checkpoints.ts` carries the plan out. */
import * as Data from "effect/Data"
import type { Checkpoint, Definition, Generation } from "../../CheckpointStore.ts"
import { type FollowerMismatch, FollowerPaused } from "../../Errors.ts"
import type * as Follower from "../../Follower.ts"
import { traitsOf } from "./followerTraits.ts"
import {
  definitionOf,
  describeLoss,
  editionOf,
  hasLayout,
  type Host,
  isInline,
  isWrittenBy,
  matches,
  mismatch,
  outdated,
  overtaken,
  type Sources
} from "./storedDefinition.ts"

/** Why a checkpoint is wanted. */
export type Purpose =
  /** To follow the log, in a run that begins now. */
  | "start"
  /** To follow the log, in a run that has used the checkpoint before. */
  | "continue"
  | "rebuild"
  /** To be written by each append to this aggregate. */
  | { readonly inlineFor: Host }

export type Plan = Data.TaggedEnum<{
  /** Go on from the checkpoint as it is. */
  Use: { readonly checkpoint: Checkpoint }
  /** Add a checkpoint, and retire the unfinished generations that it `replaces`. */
  Create: {
    readonly definition: Definition
    readonly role: Generation["role"]
    readonly replaces: ReadonlyArray<Checkpoint>
    /** A new generation of a paused view is paused too. */
    readonly pausedAt?: number
  }
  /** Record a new definition and keep the position. A read model may not have passed an event that this adds. */
  Widen: { readonly checkpoint: Checkpoint; readonly definition: Definition }
  /** Record a new definition and go back to the start of the log. */
  Rewind: { readonly checkpoint: Checkpoint; readonly definition: Definition; readonly role: Generation["role"] }
  Refuse: { readonly checkpoint: Checkpoint; readonly error: FollowerMismatch | FollowerPaused }
}>

const { Create, Refuse, Rewind, Use, Widen } = Data.taggedEnum<Plan>()

/** Those of a follower's checkpoints that are in use for this code. */
export const ofVersion = <G extends Generation>(follower: Follower.Any, all: ReadonlyArray<G>): Array<G> =>
  all.filter(({ definition, role }) => {
    const areSideBySide = traitsOf(definition).hasGenerations && traitsOf(follower).hasGenerations
    const isSameCode = definition.version === follower.version && editionOf(definition) === follower.edition
    return (role === "live" || role === "building") && (isSameCode || !areSideBySide)
  })

/** The checkpoint that a worker moves: the live one, or else the one that is to become the first. */
export const select = (follower: Follower.Any, all: ReadonlyArray<Checkpoint>): Checkpoint | undefined => {
  const own = ofVersion(follower, all)
  return own.find(({ role }) => role === "live") ?? own[0]
}

const findPaused = <G extends Generation>(all: ReadonlyArray<G>): G | undefined =>
  all.find(({ pausedAt, role }) => pausedAt !== undefined && role !== "retired")

/** When the follower with these checkpoints was paused, if it is. */
export const pausedSince = (all: ReadonlyArray<Generation>): number | undefined => findPaused(all)?.pausedAt

/** The error for whoever would run this generation, if it is paused. */
export const whyPaused = ({ name, pausedAt }: Generation): FollowerPaused | undefined =>
  pausedAt === undefined ? undefined : new FollowerPaused({ follower: name, pausedAt })

/** A read model that is ahead of its log holds what the lost events did. */
export const hasLostEvents = (checkpoint: Pick<Checkpoint, "definition" | "isAheadOfLog">): boolean =>
  checkpoint.isAheadOfLog === true && traitsOf(checkpoint.definition).isReadModel

const changedLayout = (follower: Follower.Any): FollowerMismatch =>
  mismatch(follower, "Changed", "its indexes or tenancy have changed. Raise its version")

/** Why a worker cannot go on from this checkpoint, if it cannot. */
const whyUnfit = (follower: Follower.Any, checkpoint: Checkpoint): FollowerMismatch | undefined => {
  const { definition } = checkpoint
  const old = outdated(follower, definition)
  if (old !== undefined || definition.version < follower.version) return old
  if (!hasLayout(follower, definition)) return changedLayout(follower)
  if (hasLostEvents(checkpoint)) return mismatch(follower, "Rewound", describeLoss(checkpoint))
  if (!isInline(definition)) return undefined
  // A worker only repairs an inline view. A projection would get its events twice.
  if (!traitsOf(follower).hasGenerations) {
    const problem = "it is inline, so appends write it. To run it in a worker instead, raise its version"
    return mismatch(follower, "Changed", problem)
  }
  return matches(follower, definition)
    ? undefined
    : mismatch(follower, "Changed", "it is inline, and its events have changed. Rebuild it")
}

const toFollow = (follower: Follower.Any, all: ReadonlyArray<Checkpoint>, isRunning: boolean): Plan => {
  const { hasGenerations, isReadModel } = traitsOf(follower)
  const [checkpoint, definition] = [select(follower, all), definitionOf(follower)]
  if (checkpoint === undefined) {
    // A view stays out of sight until it has caught up. A projection is reset if its name has been used before.
    const isBuilding = hasGenerations || (isReadModel && all.length > 0)
    const [role, pausedAt] = [isBuilding ? "building" : "live", pausedSince(all)] as const
    return Create({ definition, role, replaces: [], ...(pausedAt !== undefined && { pausedAt }) })
  }

  const stored = checkpoint.definition
  const error = whyUnfit(follower, checkpoint) ?? (isRunning ? overtaken(follower, stored) : undefined)
  if (error !== undefined) return Refuse({ checkpoint, error })
  if (matches(follower, stored)) return Use({ checkpoint })
  // The cursors stay as they are, and so does the record of their number.
  const widened = { ...definition, ...(stored.partitions && { partitions: stored.partitions }) }
  if (stored.version < follower.version)
    return isReadModel
      ? Rewind({ checkpoint, definition, role: "building" })
      : Widen({ checkpoint, definition: widened })
  const dropped = [...new Set([...stored.dropped, ...definition.dropped])]
  return Widen({ checkpoint, definition: { ...widened, dropped } })
}

/** Starts from nothing: in a new generation beside the live one, or else in the one checkpoint. */
const startOver = (follower: Follower.Any, all: ReadonlyArray<Checkpoint>, sources?: Sources): Plan => {
  const own = ofVersion(follower, all)
  for (const checkpoint of own) {
    const error = outdated(follower, checkpoint.definition)
    if (error !== undefined) return Refuse({ checkpoint, error })
  }
  const definition = definitionOf(follower, sources)
  if (traitsOf(follower).hasGenerations)
    return Create({ definition, role: "building", replaces: own.filter(({ role }) => role === "building") })
  // An inline projection is built in the transaction that carries out this plan, so it is live at once.
  const [checkpoint, role] = [own[0], isInline(definition) ? "live" : "building"] as const
  return checkpoint === undefined
    ? Create({ definition, role, replaces: [] })
    : Rewind({ checkpoint, definition, role })
}

const toRebuild = (follower: Follower.Any, all: ReadonlyArray<Checkpoint>): Plan => {
  const current = select(follower, all)
  const isInUse = current?.role === "live" && current.definition.version === follower.version
  return startOver(follower, all, isInUse ? current.definition : undefined)
}

/** The sources of a follower once an aggregate lists it. Those that it had before stay. */
const withHost = ({ aggregateNames, decoder }: Follower.Any, host: Host, before?: Definition): Sources => {
  if (aggregateNames !== undefined) return { inline: aggregateNames }
  const others = before?.inline.filter((name) => name !== host.name) ?? []
  const isOfOthers = (name: string): boolean =>
    others.length > 0 && before!.events.includes(name) && before!.foreign?.includes(name) !== true
  const foreign = decoder.names?.filter((name) => !host.events.includes(name) && !isOfOthers(name)) ?? []
  return { inline: [...others, host.name], foreign }
}

const toBeInline = (follower: Follower.Any, all: ReadonlyArray<Checkpoint>, aggregate: Host): Plan => {
  const isWritten = ({ definition }: Checkpoint): boolean => isWrittenBy(aggregate, follower, definition)
  const checkpoint = select(follower, all)
  const sources = withHost(follower, aggregate, checkpoint?.definition)
  if (checkpoint === undefined) return startOver(follower, all, sources)
  if (checkpoint.role === "live" && isWritten(checkpoint)) return Use({ checkpoint })

  if (!traitsOf(follower).hasGenerations) return startOver(follower, all, sources)

  const error = outdated(follower, checkpoint.definition)
  // Older code goes on without a view, whose rows newer code repairs.
  if (error?.reason === "Outdated" && checkpoint.role === "live") return Use({ checkpoint })
  if (error !== undefined) return Refuse({ checkpoint, error })
  // Old and new code would each rebuild it their own way at every start.
  if (!hasLayout(follower, checkpoint.definition)) return Refuse({ checkpoint, error: changedLayout(follower) })
  const begun = ofVersion(follower, all).find(isWritten)
  return begun === undefined ? startOver(follower, all, sources) : Use({ checkpoint: begun })
}

/** `all` are the checkpoints that have the follower's name. */
export const plan = (follower: Follower.Any, all: ReadonlyArray<Checkpoint>, purpose: Purpose): Plan => {
  // A paused follower still records new code, so that older code cannot pass that code's events once it is resumed.
  if (purpose === "start" || purpose === "continue") return toFollow(follower, all, purpose === "continue")
  const paused = findPaused(all)
  if (paused !== undefined) return Refuse({ checkpoint: paused, error: whyPaused(paused)! })
  return purpose === "rebuild" ? toRebuild(follower, all) : toBeInline(follower, all, purpose.inlineFor)
}
