/**
 * A follower with partitions has a cursor for each, stored like a checkpoint beside that of its generation. This file
 * joins them into one checkpoint, and says which events that checkpoint has yet to handle for a key.
 */
import * as Fnv1a from "effect/encoding/Fnv1a"
import type { Checkpoint, KeySample, Partition, Split } from "../../CheckpointStore.ts"
import { InvalidInput } from "../../Errors.ts"

/** Stored cursors depend on this function, so it never changes. The prime mixes the hash's weak low bits. */
export const hashOf = (key: string): number => Fnv1a.hash32(key) % 65_521

/** Throws unless the application's key function has given a string. */
export const checkedKey = (given: unknown): string => {
  if (typeof given === "string") return given
  const problem = `expected a string, but the function gave ${given === null ? "null" : typeof given}`
  throw new InvalidInput({ input: "key", problem })
}

/** Only a partition's cursor may be given. */
export const partitionOf = ({ definition }: Checkpoint): Partition => definition.partition!

export const countOf = ({ split }: Pick<Checkpoint, "split">): number => split?.partitions.length || 1

/** The stored cursors that move with this checkpoint. */
export const cursorsOf = ({ only, partitions, row }: Omit<Split, "found">): ReadonlyArray<Checkpoint> => {
  if (partitions.length === 0) return [row]
  return only === undefined ? partitions : [partitions[only]!]
}

const slowestOf = (cursors: ReadonlyArray<Checkpoint>): Checkpoint =>
  cursors.reduce((slowest, cursor) => (cursor.position < slowest.position ? cursor : slowest))

/** The checkpoint that stands for these rows. It is as far as the slowest cursor, and failing if any cursor is. */
export const assemble = (split: Split): Checkpoint => {
  const { definition, id, name, pausedAt, role } = split.row
  const cursors = cursorsOf(split)
  const { movedAt, position } = slowestOf(cursors)
  const failing = cursors.filter(({ error }) => error !== null)
  const { error, failingSince } = slowestOf(failing.length > 0 ? failing : cursors)
  const revision = split.partitions.reduce((sum, each) => sum + each.revision, split.row.revision)
  const stillCounting = [...cursors, ...split.former.filter((each) => each.position > position)]
  const loss = stillCounting.some(({ isAheadOfLog }) => isAheadOfLog) && { isAheadOfLog: true }
  const generation = { id, name, role, definition, ...(pausedAt !== undefined && { pausedAt }) }
  return { ...generation, position, revision, error, movedAt, failingSince, ...loss, split }
}

/** Gives one checkpoint for each generation among the rows of a store. Partitions' ids sort by their indexes. */
export const gather = (rows: ReadonlyArray<Checkpoint>): ReadonlyArray<Checkpoint> => {
  const byGeneration = Map.groupBy(rows, ({ definition }) => definition.partition?.generation)
  return (byGeneration.get(undefined) ?? []).map((row) => {
    const found = byGeneration.get(row.id)?.sort((a, b) => (a.id < b.id ? -1 : 1))
    if (found === undefined) return row
    const partitions = found.filter(({ role }) => role === "partition")
    return assemble({ row, partitions, former: found.filter(({ role }) => role !== "partition"), found })
  })
}

/** The checkpoint of one partition, unless the follower no longer has that number of them. */
export const narrow = (checkpoint: Checkpoint, { count, index }: Share): Checkpoint | undefined => {
  if (countOf(checkpoint) !== count) return undefined
  return count === 1 ? checkpoint : assemble({ ...checkpoint.split!, only: index })
}

/** The present state of a checkpoint that was read earlier, if it still has the same cursors. */
export const findAgain = (all: ReadonlyArray<Checkpoint>, { id, split }: Checkpoint): Checkpoint | undefined => {
  const present = all.find((each) => each.id === id)
  if (present === undefined || present.split?.found[0]!.id !== split?.found[0]!.id) return undefined
  return split?.only === undefined ? present : assemble({ ...present.split!, only: split.only })
}

/** One of so many partitions. */
export type Share = Pick<Partition, "index" | "count">

export const whole: Share = { index: 0, count: 1 }

export const sharesOf = (checkpoint: Pick<Checkpoint, "split">): Array<Share> => {
  const count = countOf(checkpoint)
  return Array.from({ length: count }, (_, index) => ({ index, count }))
}

/** The partition that holds a checkpoint back. */
export const slowestShare = ({ split }: Pick<Checkpoint, "split">): Share =>
  (split && slowestOf(cursorsOf(split)).definition.partition) ?? whole

/** No event above this position has been handled, for any key. */
export const furthestOf = ({ position, split }: Checkpoint): number =>
  split === undefined ? position : Math.max(position, ...[...split.partitions, ...split.former].map((c) => c.position))

const maxSamples = 32

/** The samples of the cursor that has come furthest. */
const keySamplesOf = ({ split }: Checkpoint): ReadonlyArray<KeySample> => {
  const furthest = split?.found.reduce((a, b) => (b.position > a.position ? b : a))
  return split?.keySamples ?? (furthest && partitionOf(furthest).keySamples) ?? []
}

/** Those of the slowest cursor too. The events that it has yet to pass are the ones that another key could lose. */
export const keySamplesToCheck = (checkpoint: Checkpoint): ReadonlyArray<KeySample> => {
  const partitions = checkpoint.split?.partitions ?? []
  const ofSlowest = partitions.length === 0 ? [] : (partitionOf(slowestOf(partitions)).keySamples ?? [])
  return [...new Map([...ofSlowest, ...keySamplesOf(checkpoint)])]
}

/** Notes some of a batch's keys, spread evenly over it. The oldest samples make room for them. */
export const withKeySamples = (
  checkpoint: Checkpoint,
  keys: ReadonlyArray<readonly [position: number, key: string]>
): Checkpoint => {
  const stride = Math.ceil(keys.length / maxSamples)
  const added = keys.filter((_, index) => index % stride === 0).map(([at, key]): KeySample => [at, hashOf(key)])
  const keySamples = [...new Map([...keySamplesOf(checkpoint), ...added])].slice(-maxSamples)
  return { ...checkpoint, split: { ...checkpoint.split!, keySamples } }
}

/** Whether the events of a key are this checkpoint's to handle. */
export const owns = (checkpoint: Checkpoint, key: string): boolean => {
  const only = checkpoint.split?.only
  return only === undefined || hashOf(key) % countOf(checkpoint) === only
}

/**
 * The position up to which a key's events have been handled. That is further than the checkpoint if a cursor that is,
 * or once was, in charge of the key has come further.
 */
export const reachedFor = ({ position, split }: Checkpoint, key: string): number => {
  const hash = hashOf(key)
  let reached = position
  for (const cursor of split?.found ?? []) {
    const { count, index } = partitionOf(cursor)
    if (cursor.position > reached && hash % count === index) reached = cursor.position
  }
  return reached
}

/** Whether the event at a position above the checkpoint is for the checkpoint to handle, as far as one key goes. */
export type IsDue = (key: string, position: number) => boolean

/** Gives `undefined` if every event above the checkpoint is due. */
export const dueAfter = (checkpoint: Checkpoint): IsDue | undefined => {
  const { position: reached, split } = checkpoint
  if (split === undefined) return undefined
  const isAlone = split.only !== undefined
  const ahead = (isAlone ? split.former : split.found).filter(({ position }) => position > reached)
  if (ahead.length === 0) return isAlone ? (key) => owns(checkpoint, key) : undefined
  const withAhead = { ...checkpoint, split: { ...split, found: ahead } }
  return (key, position) => owns(checkpoint, key) && position > reachedFor(withAhead, key)
}
