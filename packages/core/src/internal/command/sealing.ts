/**
 * A command works with its personal values in the clear, and they are encrypted as its commit leaves for the store. So a
 * group of commands asks for its keys once, and nothing waits between a decision and its place in a group.
 *
 * The keys are read after the epochs that the commit names. An erasure raises those, so a commit that has used a key
 * either comes before the key's erasure, or is refused. The commit names its keys too, since a failover may lose them.
 */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import { type Append, type Commit, type Outcome, storedEventsOf, streamVersionsOf } from "../../Commit.ts"
import { type DuplicateEventId, InvalidEvent, type StorageError, type VersionConflict } from "../../Errors.ts"
import { type EventStore, type NewEvent, readAll, type StoredEvent } from "../../EventStore.ts"
import type { SubjectId } from "../../KeyStore.ts"
import { executionAggregate, sealedTextOf } from "../codec/personal/executions.ts"
import type { Opened } from "../codec/personal/sealed.ts"
import { describeSubject, type Key, type Tombstone } from "../keys/values.ts"
import { distinctSubjects, type KeysOf } from "../personal/keys.ts"
import { seal } from "../personal/seal.ts"
import type { Split } from "../personal/split.ts"
import { indexRowsFor, indexRowsOf, isOwnSubject } from "../personal/subjects.ts"
import type { WriterKeys } from "../personal/writerKeys.ts"
import { type Salt, salted } from "./fingerprints.ts"

/** A new event. If it has personal values, its `payload` is blank until it has been sealed. */
export interface Sealable extends NewEvent {
  payload: string
  readonly personal?: { readonly split: Split; readonly plaintext: string } | undefined
}

/** It has `keys` if any of its events has personal values. */
export interface SealableAppend extends Append {
  readonly events: ReadonlyArray<Sealable>
  readonly keys?: WriterKeys | undefined
  /** If its command has a fingerprint, and personal values in any stream. */
  salt?: Salt | undefined
}

/** An append's events as folds and inline followers read them, before it is sealed. */
export const openedEventsOf = (append: SealableAppend): Array<StoredEvent & Opened> => {
  const stored = storedEventsOf(append)
  if (append.keys === undefined) return stored
  return append.events.map(({ personal }, index) =>
    Object.assign(stored[index]!, { plaintext: personal && Result.succeed(personal.plaintext) })
  )
}

/** Some of those events once their commit has been sent, with the payloads that it has stored. */
export const asSent = (
  { appends }: Commit,
  events: ReadonlyArray<StoredEvent & Opened>
): ReadonlyArray<StoredEvent> => {
  if (events.every(({ plaintext }) => plaintext === undefined)) return events
  const payloads = new Map(appends.flatMap(({ events }) => events.map(({ id, payload }) => [id, payload])))
  return events.map((event) => ({ ...event, payload: payloads.get(event.id)! }))
}

type Refusal = VersionConflict | DuplicateEventId | InvalidEvent | StorageError
type Events = EventStore["Service"]

const isStored = (store: Events, { events, expectedVersion: after, stream }: Append) =>
  readAll(store, stream, { after, until: after + events.length }).pipe(
    Stream.filter(({ id, version }) => id === events[version - after - 1]?.id),
    Stream.runCount,
    Effect.map((count) => count === events.length),
    Effect.catchTag("UnreadableEvent", () => Effect.succeed(false))
  )

/**
 * The value may have come from a state that was cached before the erasure, or this may be the resend of an append from
 * back then. So the refusal stands only if all that the commit rests on still holds.
 */
const refuseForgotten = (
  store: Events,
  commit: Commit,
  event: string,
  subject: SubjectId
): Effect.Effect<Outcome, Refusal> => {
  const [streamsRead, rowsRead] = [streamVersionsOf(commit), [...commit.rowsRead, ...commit.rows]]
  const problem = `it has personal data of ${describeSubject(subject)}, who has been forgotten. Someone who comes back needs a new id`
  return store.commit({ ...commit, appends: [], rows: [], streamsRead, rowsRead, onlyChecks: true }).pipe(
    Effect.filterOrFail(
      (outcome) => outcome !== "committed",
      () => new InvalidEvent({ event, problem, reason: "SubjectForgotten" })
    ),
    Effect.catchTag("VersionConflict", (conflict) =>
      Effect.flatMap(
        Effect.forEach(commit.appends, (append) => isStored(store, append)),
        (stored) => (stored.every(Boolean) ? Effect.succeed("repeated" as const) : Effect.fail(conflict))
      )
    )
  )
}

const subjectsIn = ({ personal }: Sealable): Array<SubjectId> =>
  personal?.split.parts.map(({ subject }) => subject) ?? []

/** Gives the appends of one command their salt, if they need one. */
export const addSalt = (appends: ReadonlyArray<SealableAppend>, streams: Salt["streams"]): void => {
  const subjects = distinctSubjects(appends.flatMap(({ events }) => events.flatMap(subjectsIn)))
  if (subjects.length > 0) for (const append of appends) append.salt = { streams, subjects }
}

const sealAndCommit = Effect.fnUntraced(function* (
  store: Events,
  keys: WriterKeys,
  commit: Commit,
  waits: boolean
): Effect.fn.Return<Outcome, Refusal> {
  const appends: ReadonlyArray<SealableAppend> = commit.appends
  const subjects: Array<SubjectId> = []
  const aboutOthers = new Set<Append>()
  for (const append of appends)
    for (const event of append.events)
      for (const subject of subjectsIn(event)) {
        subjects.push(subject)
        if (!isOwnSubject(append.stream, subject)) aboutOthers.add(append)
      }

  const seemNew = appends.every(({ expectedVersion }) => expectedVersion === 0)
  const { keyOf, versions } = yield* keys.find({ subjects, seemNew })
  for (const { events } of appends)
    for (const event of events) {
      const subject = subjectsIn(event).find((each) => keyOf(each)._tag === "Tombstone")
      if (subject !== undefined) return yield* refuseForgotten(store, commit, event.name, subject)
      if (event.personal !== undefined) event.payload = seal(event.personal.split, keyOf)
    }

  // Their subjects are known here, which saves parsing the payloads for them.
  const indexed = [...aboutOthers].flatMap(({ events, recordedAt, stream }: SealableAppend) =>
    events.map((event) => ({ id: event.id, recordedAt, stream, subjects: subjectsIn(event) }))
  )
  const rows = commit.rows.concat(indexRowsFor(indexed))
  const sealed = appends.map((append) => withoutPlaintext(append, keyOf))
  return yield* store.commit({ ...commit, appends: sealed, rows, keys: commit.keys.concat(versions) }, waits)
})

/** A store may keep or log the objects that it is given. */
const withoutPlaintext = (
  { command, salt, ...append }: SealableAppend,
  keyOf: KeysOf<Key | Tombstone>
): SealableAppend => ({
  ...append,
  command:
    command?.fingerprint && salt
      ? { ...command, fingerprint: salted(command.fingerprint, salt.streams, salt.subjects.map(keyOf)) }
      : command,
  keys: undefined,
  events: append.events.map(({ id, name, occurredAt, payload, schemaVersion }) => ({
    id,
    name,
    schemaVersion,
    payload,
    occurredAt
  }))
})

/** The workflow engine has sealed its values itself, and they only need their rows in the index. */
const withExecutionsIndexed = (commit: Commit): Commit => {
  const sealed = commit.appends.filter(
    ({ events, stream }) =>
      stream.aggregate === executionAggregate && events.some(({ payload }) => sealedTextOf({ payload, stream }))
  )
  return sealed.length === 0
    ? commit
    : { ...commit, rows: commit.rows.concat(indexRowsOf(sealed.flatMap(storedEventsOf))) }
}

/** `EventStore.commit`, which also refuses the personal data of a subject who has been forgotten. */
export const commitSealed = (store: Events, commit: Commit, waits: boolean): Effect.Effect<Outcome, Refusal> => {
  for (const { keys } of commit.appends as ReadonlyArray<SealableAppend>)
    if (keys !== undefined) return sealAndCommit(store, keys, commit, waits)
  return store.commit(withExecutionsIndexed(commit), waits)
}
