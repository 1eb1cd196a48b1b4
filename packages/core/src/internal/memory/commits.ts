/** `EventStore.commit` and the epochs in memory. One operation runs at a time, so a commit checks and then writes. */
import * as Effect from "effect/Effect"
import {
  type Answer,
  type Commit,
  empty,
  explainTakenIds,
  type FollowerState,
  lostTenant,
  manyMarks,
  marksOf,
  type RowVersion,
  type RowWrite,
  storedEventsOf,
  type StreamVersion
} from "../../Commit.ts"
import { streamKey } from "../../Envelope.ts"
import { StorageError, VersionConflict } from "../../Errors.ts"
import type { Copy, EventStore } from "../../EventStore.ts"
import { refuse } from "../model/limits.ts"
import { isWrittenByCommits } from "../model/storedDefinition.ts"
import { type Database, type OnRollback, put } from "./database.ts"
import { bytesOf, idKey, lastPosition, type Tables } from "./tables.ts"
import { putRow, rowKey } from "./views.ts"

export const makeCommits = (
  { run }: Database,
  { byId, checkpoints, commands, generations, keys, log, streams }: Tables
): Pick<EventStore["Service"], "commit" | "insert" | "findIds" | "surroundings" | "raiseEpochs"> => {
  /** The key `undefined` counts for every aggregate. */
  const raises = new Map<string | undefined, number>()
  const epochOf = (aggregate: string): number => (raises.get(aggregate) ?? 0) + (raises.get(undefined) ?? 0)

  const countMarks = (generation: string): number => generations.get(marksOf(generation))?.size ?? 0
  const isLost = (generation: string): boolean =>
    [...(generations.get(marksOf(generation))?.values() ?? [])].some(({ tenant }) => tenant === lostTenant)
  const stateHolds = ({ generation, state }: FollowerState): boolean =>
    state === "behind" || (state === "lost" ? isLost(generation) : countMarks(generation) === 0)

  const rowHolds = (row: RowVersion): boolean =>
    (generations.get(row.generation)?.get(rowKey(row))?.stamp ?? 0) === row.expectedStamp

  const streamHolds = ({ expectedVersion, follows, followsRecordedAt, stream }: StreamVersion): boolean => {
    const last = streams.get(streamKey(stream))?.at(-1)
    return (
      (last?.version ?? 0) === expectedVersion &&
      (follows ?? last?.id) === last?.id &&
      (followsRecordedAt ?? last?.recordedAt) === last?.recordedAt
    )
  }

  const findConflict = ({ appends, streamsRead }: Commit): VersionConflict | undefined => {
    const seen = new Set<string>()
    const misplaced =
      appends.find((append) => {
        const key = streamKey(append.stream)
        const isFirst = seen.size < seen.add(key).size
        return (isFirst && !streamHolds(append)) || (append.command && commands.has(`${key}\0${append.command.key}`))
      }) ?? streamsRead.find((read) => !streamHolds(read))
    if (misplaced === undefined) return undefined
    const { expectedVersion: expected, stream } = misplaced
    return new VersionConflict({ stream, expected, actual: streams.get(streamKey(stream))?.length ?? 0 })
  }

  const whyRefused = (commit: Commit): Answer | undefined => {
    const taken = commit.appends.flatMap(({ events, stream }) =>
      events.flatMap(({ id }) => byId.get(idKey(stream, id)) ?? [])
    )
    if (taken.length > 0) return explainTakenIds(commit, taken)
    const conflict = findConflict(commit)
    if (conflict !== undefined) return conflict
    const epochsHold = commit.epochs.every(({ aggregate, epoch }) => epochOf(aggregate) === epoch)
    const keysHold = commit.keys.every(({ start, subject }) => keys.get({ subject })?.value.startsWith(start))
    if (!epochsHold || !keysHold || !commit.followers.every(stateHolds)) return "epoch changed"
    return commit.rows.every(rowHolds) && commit.rowsRead.every(rowHolds) ? undefined : "row changed"
  }

  const writeAppend = (append: Copy, onRollback: OnRollback): void => {
    const { command, expectedVersion, stream } = append
    const key = streamKey(stream)
    const [existing, length] = [streams.get(key) ?? [], log.length]
    onRollback(() => ([log.length, existing.length] = [length, expectedVersion]))
    put(streams, key, existing, onRollback)
    const first = append.position ?? lastPosition(log) + 1
    for (const [index, stored] of storedEventsOf(append).entries()) {
      const bytes = bytesOf(stored.payload, stored.metadata)
      const begun = index === 0 && command ? { ...command, events: append.events.length } : undefined
      const entry = { ...stored, position: first + index, bytes, command: begun }
      log.push(entry)
      existing.push(entry)
      put(byId, idKey(stream, entry.id), entry, onRollback)
    }
    if (command === undefined) return
    const outcome = { after: expectedVersion, until: existing.length, fingerprint: command.fingerprint }
    put(commands, `${key}\0${command.key}`, outcome, onRollback)
  }

  const writeRow = (write: RowWrite, onRollback: OnRollback): void => {
    const { clearedIndexes, entries, fullKey, generation, key, stamp, tenant, value } = write
    const old = generations.get(generation)?.get(rowKey(write))?.entries ?? []
    const kept = old.filter(([index]) => !clearedIndexes.includes(index))
    const row = { tenant, key, fullKey, value, stamp, entries: [...kept, ...entries] }
    putRow(generations, generation, write, stamp === 0 ? undefined : row, onRollback)
  }

  return {
    commit: (commit) =>
      run((onRollback) => {
        const refusal = whyRefused(commit)
        if (refusal !== undefined) return refusal
        for (const append of commit.appends) writeAppend(append, onRollback)
        for (const row of commit.rows) writeRow(row, onRollback)
        return "committed" as const
      }).pipe(
        Effect.flatMap((outcome) => (typeof outcome === "string" ? Effect.succeed(outcome) : Effect.fail(outcome)))
      ),

    insert: (appends, turn) =>
      Effect.andThen(
        turn,
        run((onRollback) => {
          const clash = whyRefused({ ...empty, appends })
          if (clash === undefined) for (const append of appends) writeAppend(append, onRollback)
          return clash
        })
      ).pipe(
        Effect.flatMap((clash) =>
          refuse(clash && new StorageError({ reason: "Failed", problem: "an event is stored already" }))
        )
      ),

    findIds: (wanted) =>
      run(() =>
        wanted.map(({ id, stream }) => {
          const entry = byId.get(idKey(stream, id))
          return entry && (entry.command === undefined ? {} : { command: entry.command })
        })
      ),

    surroundings: (aggregate) =>
      run(() => ({
        aggregate,
        epoch: epochOf(aggregate),
        followers: [...checkpoints.values()]
          .filter(isWrittenByCommits)
          .map((live) => ({ ...live, marks: Math.min(manyMarks, countMarks(live.id)), isLost: isLost(live.id) }))
      })),

    // A rollback leaves them raised, so that an epoch which a transaction has seen is not given out again.
    raiseEpochs: (aggregates) =>
      run(() => {
        for (const aggregate of aggregates ?? [undefined]) raises.set(aggregate, (raises.get(aggregate) ?? 0) + 1)
      })
  }
}
