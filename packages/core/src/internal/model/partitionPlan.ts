/** Decides whether a follower's code can go on with the partitions that it finds. */
import * as Data from "effect/Data"
import type { Checkpoint, KeySample } from "../../CheckpointStore.ts"
import type { FollowerMismatch } from "../../Errors.ts"
import type * as Follower from "../../Follower.ts"
import { traitsOf } from "./followerTraits.ts"
import { countOf, furthestOf, partitionOf } from "./partitions.ts"
import { isInline, mismatch } from "./storedDefinition.ts"

/** What is known of the key function of the code that is planning. */
export interface KeyFindings {
  /** Absent for a view, whose key belongs to the view's own edition, and for a key that is missing or erratic. */
  readonly edition: number | undefined
  /** Whether it gives the same keys as the code before it, for the events that the cursors have samples of. */
  readonly agrees: boolean
  readonly samples: ReadonlyArray<KeySample>
}

/** How a follower is to be split. */
export interface Layout {
  readonly count: number
  readonly key: KeyFindings
  /** Whether the present cursors were moved by the same key, so that what they have passed still counts as handled. */
  readonly hasSameKey: boolean
}

export type LayoutPlan = Data.TaggedEnum<{
  Keep: {}
  Change: Layout
  Refuse: { readonly error: FollowerMismatch }
}>

const { Change, Keep, Refuse } = Data.taggedEnum<LayoutPlan>()

export const planLayout = (
  follower: Follower.Any,
  key: KeyFindings,
  checkpoint: Checkpoint,
  purpose: "start" | "continue"
): LayoutPlan => {
  const { definition, position, split } = checkpoint
  const refuse = (reason: FollowerMismatch["reason"], problem: string): LayoutPlan =>
    Refuse({ error: mismatch(follower, reason, problem) })
  // Commits write an inline follower, so there is no work to share.
  if (isInline(definition)) return Keep()
  if (follower.partitions > 1 && key.edition === undefined && !traitsOf(follower).hasGenerations)
    return refuse(
      "Changed",
      "its key gives two results for one event, so no partition would know the event for its own"
    )

  const dependOnKey =
    split === undefined ? [] : [...split.partitions, ...split.former.filter((c) => c.position > position)]
  // A new version is the way to declare a change of the key that nothing has detected.
  const hasSameKey = dependOnKey.every(
    (cursor) =>
      key.agrees && partitionOf(cursor).keyEdition === key.edition && cursor.definition.version === follower.version
  )
  const decides = purpose === "start" || definition.partitions === undefined
  const count = decides ? follower.partitions : countOf(checkpoint)
  if (hasSameKey) return count === countOf(checkpoint) ? Keep() : Change({ count, key, hasSameKey })

  if (!decides)
    return refuse("Outdated", "other code has split it by another key. If that code is gone, restart this one")
  // A subscriber gets the events since its slowest partition again, which a projection may not.
  if (traitsOf(follower).isReadModel && furthestOf(checkpoint) > position) {
    const problem =
      "its key has changed while some partitions are further than others. Let the code with the old key catch up, or raise its version"
    return refuse("Changed", problem)
  }
  return Change({ count, key, hasSameKey })
}
