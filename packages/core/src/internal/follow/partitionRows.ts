/** Writes a checkpoint to the store, where it is several rows if the follower has partitions. */
import * as SecureRandom from "effect/crypto/SecureRandom"
import * as Effect from "effect/Effect"
import type { Checkpoint, Split } from "../../CheckpointStore.ts"
import type { StorageError } from "../../Errors.ts"
import type { Stores } from "../context/stores.ts"
import type { Layout } from "../model/partitionPlan.ts"
import { assemble, cursorsOf, type Share, whole } from "../model/partitions.ts"

/** The checkpoint as it is now stored, or `undefined` if someone else has changed one of its rows. */
type Written = Effect.Effect<Checkpoint | undefined, StorageError>

type Replacement = readonly [expected: Checkpoint, next: Checkpoint]

/** Rows are written in the order of their ids, which is the order in which the follower's exclusive lock takes them. */
const replace = Effect.fnUntraced(function* ({ checkpoints }: Stores, split: Split, all: ReadonlyArray<Replacement>) {
  for (const [expected, next] of all) if (!(yield* checkpoints.compareAndSet(expected, next))) return undefined
  const replacements = new Map(all)
  const updated = (row: Checkpoint): Checkpoint => replacements.get(row) ?? row
  return assemble({ ...split, row: updated(split.row), partitions: split.partitions.map(updated) })
})

const replaceOne = ({ checkpoints }: Stores, from: Checkpoint, next: Checkpoint): Written =>
  Effect.map(checkpoints.compareAndSet(from, next), (isWritten) => (isWritten ? next : undefined))

/** A stored row with the notes of `next`, whose revision has grown as much as that of `next`. */
const following = (row: Checkpoint, from: Checkpoint, next: Checkpoint): Checkpoint => {
  const { error, failingSince, movedAt } = next
  // The error of one partition is not spread to the others.
  const isUnchanged = error === from.error && failingSince === from.failingSince && movedAt === from.movedAt
  return {
    ...row,
    ...(!isUnchanged && { error, failingSince, movedAt }),
    revision: row.revision + next.revision - from.revision
  }
}

/**
 * Stores a checkpoint's new position or notes. A partition that was found further on is left alone. Outside a
 * transaction some partitions may move and others not, which is right where they pass no event that is due.
 */
export const writeCursor = (stores: Stores, from: Checkpoint, next: Checkpoint): Written => {
  const { split } = from
  if (split === undefined) return replaceOne(stores, from, next)
  const { keySamples } = split
  const replacements = cursorsOf(split).flatMap((cursor): Array<Replacement> => {
    // A batch that ends early moves its checkpoint back, but no partition goes behind where it was found.
    const foundAt = split.found.find(({ id }) => id === cursor.id)?.position ?? 0
    if (foundAt > next.position && cursor.position === foundAt) return []
    const { partition } = cursor.definition
    const definition =
      partition && keySamples ? { ...cursor.definition, partition: { ...partition, keySamples } } : cursor.definition
    return [[cursor, { ...following(cursor, from, next), definition, position: Math.max(foundAt, next.position) }]]
  })
  return replace(stores, split, replacements)
}

/** Stores a new role, definition or pause, so that every partition's worker has to look at it. Call it in a transaction. */
export const writeGeneration = (stores: Stores, from: Checkpoint, next: Checkpoint): Written => {
  const { split } = from
  if (split === undefined) return replaceOne(stores, from, next)
  const { pausedAt: _, ...row } = following(split.row, from, next)
  const { definition, pausedAt, role } = next
  return replace(stores, split, [
    [split.row, { ...row, definition, role, ...(pausedAt !== undefined && { pausedAt }) }],
    ...split.partitions.map((cursor): Replacement => [cursor, following(cursor, from, next)])
  ])
}

/** Stores a checkpoint as a single row, and forgets how far its partitions were. Call it in `exclusively`. */
export const writeUnsplit = Effect.fnUntraced(function* (stores: Stores, from: Checkpoint, next: Checkpoint) {
  if (from.split === undefined) return yield* replaceOne(stores, from, next)
  const { former, partitions, row } = from.split
  for (const { id } of [...partitions, ...former]) yield* stores.checkpoints.remove(id)
  const { definition, position, role } = next
  return yield* replaceOne(stores, row, { ...following(row, from, next), definition, position, role })
})

/**
 * Replaces a checkpoint's cursors by new ones, which all start at the slowest. The old ones stay as former partitions
 * until the new ones have passed them. Call it in `exclusively`.
 */
export const writeLayout = Effect.fnUntraced(function* (stores: Stores, from: Checkpoint, layout: Layout) {
  const { count, hasSameKey, key } = layout
  const { checkpoints } = stores
  const { error, failingSince, id: generation, movedAt, name, position: start } = from
  const definition = { ...from.definition, partitions: count }
  if ((yield* writeUnsplit(stores, from, { ...from, definition, revision: from.revision + 1 })) === undefined)
    return false

  const prefix = `${generation}/${SecureRandom.randomHexUnsafe(4)}`
  let added = 0
  const add = (role: Checkpoint["role"], share: Share, position: number) => {
    const id = `${prefix}/${String(added++).padStart(4, "0")}`
    const partition = {
      generation,
      index: share.index,
      count: share.count,
      ...(key.edition && { keyEdition: key.edition, keySamples: key.samples })
    }
    const row = { id, name, role, definition: { ...from.definition, partition }, position, revision: 0 }
    return checkpoints.create({ ...row, error, failingSince, movedAt })
  }

  if (count > 1) for (let index = 0; index < count; index++) yield* add("partition", { index, count }, start)
  const { former = [], partitions = [] } = from.split ?? {}
  const old = [...partitions, ...former].filter(({ position }) => position >= start)
  // One cursor is enough for each share of the keys, so frequent changes do not pile them up.
  const byShare = Map.groupBy(old, ({ definition: { partition } }) => `${partition!.index}/${partition!.count}`)
  for (const cursors of byShare.values()) {
    const position = hasSameKey ? Math.max(...cursors.map((cursor) => cursor.position)) : start
    yield* add("former-partition", cursors[0]!.definition.partition!, position)
  }
  if (partitions.length === 0 && !byShare.has("0/1")) yield* add("former-partition", whole, start)
  return true
})
