/**
 * The workflow journal's door to the loop. The journal holds the state of each stream that it uses, however large, and
 * has to hear of every change to it. So for those streams it takes the place of the cache.
 */
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import type * as Aggregate from "../../Aggregate.ts"
import type { KeyVersion } from "../../Commit.ts"
import { type StreamId, streamKey } from "../../Envelope.ts"
import type { StorageError } from "../../Errors.ts"
import type * as Event from "../../Event.ts"
import { EventStore } from "../../EventStore.ts"
import type { ReadError, WriteError } from "../../Repository.ts"
import { SnapshotStore } from "../../SnapshotStore.ts"
import type { Services } from "../../Storage.ts"
import type * as View from "../../View.ts"
import type { Field } from "../catalog/personalFields.ts"
import { keyAccess } from "../keys/keyring.ts"
import { asCommandOn } from "./calls.ts"
import type { Command, StreamPart } from "./command.ts"
import { type Loaded, makeLoader } from "./loader.ts"
import type { Model } from "./model.ts"
import { runCommand } from "./run.ts"
import { makeSnapshots } from "./snapshots.ts"
import { makeStreams, type Streams } from "./streams.ts"

/** A stream as of one version. */
export interface Held<State> extends Loaded {
  readonly state: State
}

/** The model of states that nothing changes in place, so that they need no copies. */
export type Fold<State, Ev extends Event.Tagged> = Omit<Model<State, Ev>, "copy" | "copyToFold">

const modelOf = <State, Ev extends Event.Tagged>(fold: Fold<State, Ev>): Model =>
  ({ ...fold, copy: identity, copyToFold: identity }) as Model // the loop only hands it its own states and its aggregate's events

/** Gives a function that reads a stream, going on from a state if that is still part of it. This writes nothing. */
export const makeHeldReader = Effect.fnUntraced(function* <State, Ev extends Event.Tagged>(
  aggregate: Aggregate.Any,
  fold: Fold<State, Ev>
) {
  const snapshots = makeSnapshots(aggregate, yield* SnapshotStore, "")
  const { load, resume } = makeLoader(aggregate, modelOf(fold), yield* EventStore, yield* keyAccess, snapshots)
  return (stream: StreamId, from?: Held<State>) =>
    (from === undefined ? load(stream) : resume(stream, from)) as Effect.Effect<Held<State>, ReadError> // `fold` made its state
})

/** Its keys are those of `streamKey`. */
export interface Holder<State> {
  readonly get: (key: string) => Held<State> | undefined
  /** Told of each state that has been committed. */
  readonly keep: (key: string, held: Held<State>) => void
  /** The stream as it is now, for when a commit has found what is held to be out of date. */
  readonly read: (key: string) => Effect.Effect<Held<State>, ReadError>
}

/** The events for each stream, and the keys that have encrypted values in them. */
export interface HeldDecision<Ev> {
  readonly events: ReadonlyArray<ReadonlyArray<Ev>>
  readonly keys: ReadonlyArray<KeyVersion>
}

export interface HeldWriter<State, Ev> {
  /** A state that was loaded in another epoch has to be loaded again from the start. */
  readonly epoch: () => number
  /** The personal fields that may not be stored in the clear in this epoch. */
  readonly guarded: () => ReadonlyArray<Field>
  /** The repository's cache, for the states that are no longer held. */
  readonly cache: Pick<Streams["cache"], "keep"> & { readonly last: Holder<State>["get"] }
  /** Decides on streams that are held, until the events are committed. It gives the states after that. */
  readonly write: (
    streams: ReadonlyArray<StreamId>,
    decide: (states: ReadonlyArray<State>) => Effect.Effect<HeldDecision<Ev>, StorageError>
  ) => Effect.Effect<ReadonlyArray<{ readonly state: State }>, WriteError>
}

/** Like `Repository.make`, it records the aggregate and builds its inline view. */
export const makeHeldWriter = Effect.fnUntraced(function* <State, Ev extends Event.Tagged>(
  aggregate: Aggregate.Any,
  view: View.Any,
  fold: Fold<State, Ev>,
  holder: Holder<State>
) {
  type Writer = HeldWriter<State, Ev>
  // Only an inline projection would need other services.
  const plain = yield* makeStreams(aggregate, { inline: [view] }, modelOf(fold)) as Effect.Effect<
    Streams,
    Effect.Error<ReturnType<typeof makeStreams>>,
    Services
  >
  const { committer, listed } = plain
  const epoch = (): number => committer.bases.of(aggregate.name)!.epoch
  const guarded = () => committer.bases.of(aggregate.name)!.guarded
  const read = (stream: StreamId) => holder.read(streamKey(stream))
  /** A stream that nothing is known of is taken to be new, so that its first write needs no read. */
  const get = (key: string): Loaded | undefined => {
    const held = holder.get(key)
    return held?.version === 0 ? { ...held, epoch: epoch() } : held
  }
  // The casts are those between `State` and the loop's `unknown`.
  const streams = {
    ...plain,
    // A commit that fails is followed by a read anyway, so doubts need not be kept.
    cache: { get, last: holder.get, keep: holder.keep, doubt: () => {} },
    loader: { ...plain.loader, load: read, resume: read }
  } as Streams

  const partOf = (stream: StreamId): StreamPart => ({
    streams,
    stream,
    key: streamKey(stream),
    loads: "latest",
    expectedVersion: undefined,
    create: true
  })
  const write: Writer["write"] = (ids, decide) => {
    let keys: ReadonlyArray<KeyVersion> = []
    const decideEvents = (states: ReadonlyArray<State>) => {
      // A decision that fails has used none.
      keys = []
      return Effect.map(decide(states), (decision) => ((keys = decision.keys), decision.events))
    }
    const command: Command = {
      committer,
      streams: ids.map(partOf),
      rows: [],
      listed,
      decide: decideEvents as Command["decide"],
      keysUsed: () => keys,
      guards: false,
      isPatient: true,
      options: {}
    }
    // Neither the decision nor the view needs a service, or has other errors than a write has.
    return asCommandOn("execute", streams, ids[0]!.id, runCommand(command)) as unknown as ReturnType<Writer["write"]>
  }
  return { epoch, guarded, cache: plain.cache, write } as Writer
})
