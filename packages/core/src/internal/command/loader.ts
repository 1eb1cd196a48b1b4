/** Folds a stream into its state, from a snapshot or a trail where there is one, and takes snapshots. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fnv1a from "effect/encoding/Fnv1a"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import type * as Stream from "effect/Stream"
import * as Aggregate from "../../Aggregate.ts"
import { describeStream, type Envelope, type StreamId } from "../../Envelope.ts"
import { describeError, type StorageError, type UnreadableEvent } from "../../Errors.ts"
import type * as Event from "../../Event.ts"
import { type EventStore, type Range, readAll, type StoredEvent } from "../../EventStore.ts"
import type { Snapshot, SnapshotStore } from "../../SnapshotStore.ts"
import { codecOf, threw } from "../codec/codec.ts"
import { decodeEach, decodeStream } from "../log/decode.ts"
import { firstMissing } from "../log/missing.ts"
import { lastVersion } from "../log/pages.ts"
import { limits, overBytes, refuse } from "../model/limits.ts"
import { extend, type Recent, type Trail, trailOf } from "./recent.ts"

/** The version that an append builds on. */
export interface Base {
  readonly version: number
  /** The version of the snapshot that its load began at, or 0. */
  readonly snapshotVersion: number
  /** All that the load folded, unless that was more than a page. */
  readonly trail: Trail | undefined
  /** The event at `version`, if it is known. An append requires that it is still there, whatever was restored since. */
  readonly last: { readonly id: string; readonly recordedAt?: number } | undefined
}

export interface Loaded<State> extends Base {
  readonly state: State
  readonly last: StoredEvent | undefined
}

type Load<State> = Effect.Effect<Loaded<State>, UnreadableEvent | StorageError>

export interface Loader<State, Ev> {
  /** The state at version `until`, or at the stream's end if that comes first. */
  readonly load: (stream: StreamId, until?: number) => Load<State>
  /** The state at the end of a trail, with no reading. The stream may have come further. */
  readonly guess: (trail: Trail) => Load<State>
  /** The current state, reading only what follows a trail. */
  readonly resume: (stream: StreamId, trail: Trail | undefined) => Load<State>
  readonly history: (stream: StreamId, range: Range) => Stream.Stream<Envelope<Ev>, UnreadableEvent | StorageError>
  /**
   * The work of taking a snapshot, if one is due after an append that took the stream from `before` to `version`. It
   * folds the stream anew, so that a snapshot never holds a state that a caller has had in hand.
   */
  readonly snapshotIfDue: (stream: StreamId, before: Base, version: number) => Effect.Effect<void> | undefined
}

/**
 * Equal for two definitions only if each may use the other's snapshots. The events' schemas are part of it, since code
 * that passes over a field, or cannot read an event, comes to another state.
 */
export const shapeOf = ({ events, schema, snapshot }: Aggregate.Any, foldId: string): string => {
  const describe = (schema: Schema.Codec<unknown, unknown>): string => codecOf(schema).shape.description
  const versions = events
    .map(({ name, versions }) => `${name}${versions.map(({ payload }) => describe(payload))}`)
    .sort()
  return `${snapshot.version}:${foldId}:${Fnv1a.hash64(`${versions}${describe(schema)}`).toString(16)}`
}

/** An id that the caller chose may be stored again after a restore, behind other events than before. */
export const isSameEvent = (a: StoredEvent | undefined, b: StoredEvent | undefined): boolean =>
  a?.id === b?.id && a?.recordedAt === b?.recordedAt

export const sealOf = (event: StoredEvent, state: string): string =>
  Fnv1a.hash32(state, Fnv1a.hash32(event.id)).toString(16)

const warn = (stream: StreamId, problem: string): Effect.Effect<undefined> =>
  Effect.as(Effect.logWarning(`A snapshot of ${describeStream(stream)} ${problem}`), undefined)

const describeCause = (cause: Cause.Cause<unknown>): string =>
  (Cause.hasFails(cause) ? describeError : threw)(Cause.squash(cause))

export const makeLoader = <State, Ev extends Event.Tagged>(
  aggregate: Aggregate.Aggregate<State, Ev>,
  store: EventStore["Service"],
  snapshots: SnapshotStore["Service"],
  shape: string,
  recent: Recent
): Loader<State, Ev> => {
  const { every, keep } = aggregate.snapshot
  const read = (stream: StreamId, after: number, until: number) =>
    Effect.tap(store.readStream(stream, { after, until }, limits.pageRows), ({ events }) =>
      refuse(firstMissing(events, after))
    )

  /** Folds those of the events that are above the version of `from`. */
  const foldOn = (
    from: Omit<Loaded<State>, "trail">,
    events: ReadonlyArray<StoredEvent>,
    trail?: Trail
  ): Load<State> => {
    const unfolded = events.filter(({ version }) => version > from.version)
    const last = events.at(-1) ?? from.last
    return Effect.flatMap(decodeEach(aggregate.codec.decodeEvent, unfolded), (decoded): Load<State> => {
      let { state } = from
      for (const event of decoded) {
        if (event._tag === "Failure") return Effect.fail(event.failure)
        state = aggregate.evolve(state, event.success)
      }
      return Effect.succeed({ state, version: last?.version ?? 0, snapshotVersion: from.snapshotVersion, last, trail })
    })
  }

  const guess: Loader<State, Ev>["guess"] = (trail) => {
    const { events, snapshot } = trail
    const state =
      snapshot === undefined ? aggregate.initial : Result.getOrThrow(Aggregate.decodeState(aggregate, snapshot.state))
    const version = snapshot?.version ?? 0
    return foldOn({ state, version, snapshotVersion: version, last: undefined }, events, trail)
  }

  const isStillStored = (event: StoredEvent | undefined) =>
    event === undefined
      ? Effect.succeed(true)
      : Effect.map(read(event.stream, event.version - 1, event.version), ({ events }) => isSameEvent(events[0], event))

  /**
   * Folds the pages that follow. It holds none while it waits for the next, since many loads may be waiting. If the
   * database has gone back in time between two pages, it starts again.
   */
  const foldRest = (stream: StreamId, until: number, from: Loaded<State>): Load<State> =>
    Effect.flatMap(read(stream, from.version, until), ({ events, more }) =>
      Effect.flatMap(foldOn(from, events), (loaded) =>
        Effect.flatMap(isStillStored(events.length === 0 ? undefined : from.last), (isIntact) =>
          !isIntact ? load(stream, until) : more ? foldRest(stream, until, loaded) : Effect.succeed(loaded)
        )
      )
    )

  /** Folds a trail and then, if `more` follows it, the rest of the stream. */
  const foldAll = (stream: StreamId, until: number, trail: Trail, more: boolean): Load<State> =>
    more
      ? Effect.flatMap(guess(trail), (loaded) => foldRest(stream, until, { ...loaded, trail: undefined }))
      : guess(trail)

  const isSound = ({ seal, state, version }: Snapshot, event: StoredEvent | undefined): boolean =>
    event?.version === version &&
    seal === sealOf(event, state) &&
    Result.isSuccess(Aggregate.decodeState(aggregate, state))

  /** The first read includes the snapshot's own event, to check its seal against. */
  const loadFrom = (stream: StreamId, until: number, snapshot: Snapshot | undefined): Load<State> =>
    Effect.flatMap(read(stream, Math.max(0, (snapshot?.version ?? 0) - 1), until), ({ events, more }) =>
      snapshot === undefined || isSound(snapshot, events[0])
        ? foldAll(stream, until, trailOf(snapshot, events), more)
        : Effect.andThen(warn(stream, "is damaged, and was ignored"), loadFrom(stream, until, undefined))
    )

  const load: Loader<State, Ev>["load"] = (stream, until = lastVersion) =>
    every === 0
      ? loadFrom(stream, until, undefined)
      : snapshots.latest(stream, shape, until).pipe(
          Effect.catchCause((cause) => warn(stream, `could not be read. ${describeCause(cause)}`)),
          Effect.flatMap((snapshot) => loadFrom(stream, until, snapshot))
        )

  const resume: Loader<State, Ev>["resume"] = (stream, trail) => {
    const last = trail?.events.at(-1)
    if (trail === undefined || last === undefined) return load(stream)
    // The trail's last event is read again, in case the database was restored to a time before it.
    return Effect.flatMap(read(stream, last.version - 1, lastVersion), ({ events, more }) =>
      !isSameEvent(events[0], last) || more ? load(stream) : guess(extend(trail, events.slice(1)))
    )
  }

  let lastWasKept = true

  const takeSnapshot = Effect.fnUntraced(function* (stream: StreamId) {
    const { last, snapshotVersion, state: value, version } = yield* resume(stream, recent.get(stream))
    if (last === undefined || version === snapshotVersion) return
    lastWasKept = false
    const state = yield* Effect.fromResult(Aggregate.encodeState(aggregate, value))
    yield* refuse(overBytes("a snapshot", state, limits.valueBytes))
    const snapshot = { version, shape, seal: sealOf(last, state), state }
    yield* snapshots.save(stream, snapshot, keep)
    recent.set(stream, trailOf(snapshot, [last]))
    lastWasKept = true
  })

  return {
    load,
    guess,
    resume,
    history: (stream, range) => decodeStream(aggregate.codec.decode, readAll(store, stream, range)),
    snapshotIfDue: (stream, before, version) => {
      if (every === 0) return undefined
      const passedMultiple = Math.floor(version / every) > Math.floor(before.version / every)
      const overdue = lastWasKept && before.version - before.snapshotVersion >= every
      if (!passedMultiple && !overdue) return undefined
      return Effect.catchCause(takeSnapshot({ ...stream }), (cause) =>
        warn(stream, `was not kept. ${describeCause(cause)}`)
      )
    }
  }
}
