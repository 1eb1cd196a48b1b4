import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fnv1a from "effect/encoding/Fnv1a"
import { memoize } from "effect/Function"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import * as Aggregate from "../Aggregate.ts"
import { describeStream, type Envelope, type StreamId } from "../Envelope.ts"
import { describeError, type StorageError, type UnreadableEvent } from "../Errors.ts"
import type * as Event from "../Event.ts"
import { type EventStore, type Range, readAll } from "../EventStore.ts"
import type { Snapshot, SnapshotStore } from "../SnapshotStore.ts"
import { codecOf } from "./codec.ts"
import { lastVersion } from "./history.ts"
import { limits, overBytes, refuse } from "./limits.ts"

/** The version that an append builds on. */
export interface Base {
  readonly version: number
  /** The version of the snapshot that its load began at, or 0. */
  readonly snapshotVersion: number
}

export interface Loaded<State> extends Base {
  readonly state: State
  /** The id of the event at `version`. */
  readonly lastId: string
}

export interface Loader<State, Ev> {
  /** The state at version `until`, or at the stream's end if that comes first. */
  readonly load: (stream: StreamId, until?: number) => Effect.Effect<Loaded<State>, UnreadableEvent | StorageError>
  readonly history: (stream: StreamId, range: Range) => Stream.Stream<Envelope<Ev>, UnreadableEvent | StorageError>
  /**
   * The work of taking a snapshot, if one is due after an append that took the stream from `before` to `version`. It
   * loads the stream anew, so that a snapshot never holds a state that a caller has had in hand.
   */
  readonly snapshotIfDue: (stream: StreamId, before: Base, version: number) => Effect.Effect<void> | undefined
}

/** The events are part of it, or code that cannot read an event could pass over it by way of a snapshot. */
const shapeOf = memoize(({ events, schema, snapshot }: Aggregate.Any): string => {
  const versions = events.map(({ name, versions }) => `${name}@${versions.length}`).sort()
  return `${snapshot.version}:${Fnv1a.hash64(`${versions}${codecOf(schema).shape.description}`).toString(16)}`
})

const sealOf = (lastId: string, state: string): string => Fnv1a.hash32(state, Fnv1a.hash32(lastId)).toString(16)

const warn = (stream: StreamId, problem: string): Effect.Effect<undefined> =>
  Effect.as(Effect.logWarning(`A snapshot of ${describeStream(stream)} ${problem}`), undefined)

export const makeLoader = <State, Ev extends Event.Tagged>(
  aggregate: Aggregate.Aggregate<State, Ev>,
  events: EventStore["Service"],
  snapshots: SnapshotStore["Service"]
): Loader<State, Ev> => {
  const { every, keep } = aggregate.snapshot

  /** Folds on from `snapshot`. The first read includes the snapshot's own event, to check the seal against. */
  const replay = Effect.fnUntraced(function* (
    stream: StreamId,
    until: number,
    snapshot: Snapshot | undefined
  ): Effect.fn.Return<Loaded<State>, UnreadableEvent | StorageError> {
    const snapshotVersion = snapshot?.version ?? 0
    let page = yield* events.readStream(stream, { after: Math.max(0, snapshotVersion - 1), until }, limits.pageRows)
    const start =
      snapshot === undefined
        ? Result.succeed(aggregate.initial)
        : page.events[0]?.version === snapshotVersion && snapshot.seal === sealOf(page.events[0].id, snapshot.state)
          ? Aggregate.decodeState(aggregate, snapshot.state)
          : Result.failVoid
    if (start._tag === "Failure")
      return yield* replay(stream, until, yield* warn(stream, "is damaged, and was ignored"))

    let [state, version, lastId] = [start.success, 0, ""]
    while (true) {
      for (const stored of page.events) {
        ;({ id: lastId, version } = stored)
        if (version <= snapshotVersion) continue
        const decoded = aggregate.codec.decode(stored)
        if (decoded._tag === "Failure") return yield* decoded.failure
        state = aggregate.evolve(state, decoded.success.event)
      }
      if (!page.more) return { state, version, lastId, snapshotVersion }
      page = yield* events.readStream(stream, { after: version, until }, limits.pageRows)
    }
  })

  const load: Loader<State, Ev>["load"] = (stream, until = lastVersion) =>
    every === 0
      ? replay(stream, until, undefined)
      : snapshots.latest(stream, shapeOf(aggregate), until).pipe(
          Effect.catchCause((cause) => warn(stream, `could not be read. ${describeError(Cause.squash(cause))}`)),
          Effect.flatMap((snapshot) => replay(stream, until, snapshot))
        )

  let lastWasKept = true

  const snapshot = Effect.fnUntraced(function* (stream: StreamId) {
    const { lastId, snapshotVersion, state: value, version } = yield* load(stream)
    if (version === snapshotVersion) return
    lastWasKept = false
    const state = yield* Effect.fromResult(Aggregate.encodeState(aggregate, value))
    yield* refuse(overBytes("a snapshot", state, limits.valueBytes))
    yield* snapshots.save(stream, { version, shape: shapeOf(aggregate), seal: sealOf(lastId, state), state }, keep)
    lastWasKept = true
  })

  return {
    load,
    history: (stream, range) =>
      Stream.mapEffect(readAll(events, stream, range), (stored) => Effect.fromResult(aggregate.codec.decode(stored))),
    snapshotIfDue: (stream, before, version) => {
      if (every === 0) return undefined
      const passedMultiple = Math.floor(version / every) > Math.floor(before.version / every)
      const overdue = lastWasKept && before.version - before.snapshotVersion >= every
      if (!passedMultiple && !overdue) return undefined
      return Effect.catchCause(snapshot({ ...stream }), (cause) =>
        warn(stream, `was not kept. ${describeError(Cause.squash(cause))}`)
      )
    }
  }
}
