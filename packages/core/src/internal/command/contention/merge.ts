/** Makes one commit of several, each of which was decided on the results of those before it. */
import {
  type Commit,
  type Epoch,
  type FollowerState,
  rowKey,
  type RowVersion,
  type RowWrite,
  type StreamVersion
} from "../../../Commit.ts"
import { streamKey } from "../../../Envelope.ts"

/** What decides whether commits can be merged. */
export interface Needs {
  /** Event ids and idempotency keys, which two commits cannot both have. */
  readonly names: Set<string>
  /** Epochs and the states of followers, in which they have to agree. */
  readonly assumptions: Map<string, number | string>
  commits: number
  characters: number
}

const limits = { commits: 128, characters: 1024 * 1024 }

export const needsOf = ({ appends, epochs, followers }: Commit): Needs => {
  const needs: Needs = { names: new Set(), assumptions: new Map(), commits: 1, characters: 0 }
  for (const { command, events, metadata, stream } of appends) {
    if (command !== undefined) needs.names.add(`${streamKey(stream)}\0${command.key}`)
    for (const { id, payload } of events) {
      needs.names.add(id)
      needs.characters += payload.length + metadata.length
    }
  }
  for (const { aggregate, epoch } of epochs) needs.assumptions.set(`\0${aggregate}`, epoch)
  for (const { generation, state } of followers) needs.assumptions.set(generation, state)
  return needs
}

export const addNeeds = (needs: Needs, more: Needs): void => {
  for (const name of more.names) needs.names.add(name)
  for (const [subject, value] of more.assumptions) needs.assumptions.set(subject, value)
  needs.commits += more.commits
  needs.characters += more.characters
}

const clash = (a: Needs, b: Needs): boolean => {
  for (const name of b.names) if (a.names.has(name)) return true
  for (const [subject, value] of b.assumptions) if ((a.assumptions.get(subject) ?? value) !== value) return true
  return false
}

export const canMerge = (all: ReadonlyArray<Needs>): boolean =>
  all.length === 1 ||
  (all.reduce((sum, { commits }) => sum + commits, 0) <= limits.commits &&
    all.reduce((sum, { characters }) => sum + characters, 0) <= limits.characters &&
    all.every((later, index) => all.slice(0, index).every((earlier) => !clash(earlier, later))))

/** One write with the effect of two. */
const overwrite = (first: RowWrite, second: RowWrite): RowWrite => ({
  ...second,
  expectedStamp: first.expectedStamp,
  clearedIndexes: first.expectedStamp === 0 ? [] : [...new Set([...first.clearedIndexes, ...second.clearedIndexes])],
  entries: [...first.entries.filter(([index]) => !second.clearedIndexes.includes(index)), ...second.entries]
})

export const merge = (commits: ReadonlyArray<Commit>): Commit => {
  if (commits.length === 1) return commits[0]!
  const appends = commits.flatMap(({ appends }) => appends)
  const streamsRead = new Map<string, StreamVersion>()
  const [rows, rowsRead] = [new Map<string, RowWrite>(), new Map<string, RowVersion>()]
  const [epochs, followers] = [new Map<string, Epoch>(), new Map<string, FollowerState>()]
  for (const commit of commits) {
    for (const read of commit.streamsRead) streamsRead.set(streamKey(read.stream), read)
    for (const read of commit.rowsRead) rowsRead.set(rowKey(read.generation, read), read)
    for (const row of commit.rows) {
      const id = rowKey(row.generation, row)
      const earlier = rows.get(id)
      // No store could notice this, and it would lose an update.
      if (earlier !== undefined && earlier.stamp !== row.expectedStamp)
        throw new Error("A group's writes of a row are not in line")
      rows.set(id, earlier === undefined ? row : overwrite(earlier, row))
    }
    for (const epoch of commit.epochs) epochs.set(epoch.aggregate, epoch)
    for (const follower of commit.followers) followers.set(follower.generation, follower)
  }
  // The first write of a stream or a row checks the version that the reads before it saw. Later reads saw that write.
  if (streamsRead.size > 0) for (const { stream } of appends) streamsRead.delete(streamKey(stream))
  for (const [id, row] of rows) {
    rowsRead.delete(id)
    if (row.expectedStamp !== 0 || row.stamp !== 0) continue
    // It was made and removed again.
    rows.delete(id)
    rowsRead.set(id, row)
  }
  return {
    appends,
    streamsRead: [...streamsRead.values()],
    rows: [...rows.values()],
    rowsRead: [...rowsRead.values()],
    epochs: [...epochs.values()],
    followers: [...followers.values()],
    keys: commits.flatMap(({ keys }) => keys),
    onlyChecks: commits.every(({ onlyChecks }) => onlyChecks)
  }
}
