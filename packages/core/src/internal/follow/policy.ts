/** What the runner needs to know of a follower. Each file in `kinds` gives the answers for one kind. */
import type * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type * as Aggregate from "../../Aggregate.ts"
import type { Checkpoint, Generation } from "../../CheckpointStore.ts"
import type { Positioned, StreamId } from "../../Envelope.ts"
import type { FollowerFailed, FollowerMismatch, StorageError, UnreadableEvent } from "../../Errors.ts"
import type * as Event from "../../Event.ts"
import type { Mark, Range } from "../../EventStore.ts"
import type * as Follower from "../../Follower.ts"
import type { Lock } from "../../Lock.ts"
import type { Progress } from "../../Projector.ts"
import type { Stores } from "../context/stores.ts"
import type { DecodedPage } from "../log/pages.ts"
import type { Act } from "../model/acts.ts"
import type { Host } from "../model/storedDefinition.ts"
import type { Failing } from "./attempts.ts"
import type { Moved } from "./checkpoints.ts"

export type Batch = ReadonlyArray<Positioned<Event.Tagged>>

/** A batch that is handed over for good. Whoever gets it may empty it, to let go of the events early. */
export type OwnBatch = Array<Batch[number]>

export type BatchError = FollowerFailed | FollowerMismatch | UnreadableEvent | StorageError | Moved

export type OnProgress = (progress: Progress) => Effect.Effect<void>

/** A follower on its way from its checkpoint to a head of the log. */
export interface Run<R> {
  readonly stores: Stores
  readonly policy: Policy<R>
  /** Whether a key belongs to this run's partition. Absent if all keys do. */
  readonly owns?: ((key: string) => boolean) | undefined
  /** Each committed batch replaces it. */
  checkpoint: Checkpoint
  /** The positions to read next. Slow handlers get through few in one turn, and the rest would be read in vain. */
  size: number
  /** The last position at which it has seen an act, and the one up to which it has dealt with them all. */
  readonly acts: { seenAt: number; settledUntil: number }
  /** Whether to read the next page while this one is handled. */
  readonly readsAhead: boolean
  ahead: { readonly range: Range; readonly page: Fiber.Fiber<DecodedPage<Event.Tagged>, StorageError> } | undefined
}

/** Where a follower that has no checkpoint begins. */
export interface Start {
  readonly position: number
  /** The head that the position was taken from. The log must still have it when the checkpoint is stored. */
  readonly mark?: Mark
  /** Whether it has to be reset first, since it may have handled the log's events under another name. */
  readonly mayHaveRows?: boolean
}

/** How a batch reaches a follower. `deliveries.ts` has the two ways. */
export interface Delivery<R> {
  /** With the batch, both are in one transaction, so each event counts exactly once. After it, at least once. */
  readonly checkpointMoves: "with the batch" | "after the batch"
  /** Handles a batch that reaches up to `position`, or the start of it, and moves the checkpoint as far. */
  readonly commit: (run: Run<R>, batch: OwnBatch, position: number) => Effect.Effect<void, BatchError, R>
}

/** How a read model comes to be written by the commits to an aggregate. The writing itself is in `command/inline`. */
export interface Inline<R> {
  /** Why the commits to this aggregate cannot write it, if they cannot. */
  readonly whyNot: (aggregate: Aggregate.Any) => string | undefined
  /** Builds it from the history, unless commits have been writing it all along. */
  readonly setUp: (stores: Stores, host: Host) => Effect.Effect<void, Follower.RunError, R>
  /** Whether its readers see every event that is committed. */
  readonly isComplete: (stores: Stores, generation: Pick<Generation, "id">) => Effect.Effect<boolean, StorageError>
}

/** Events that the checkpoint has passed, and that are still to be handled. Their handlers run between batches too. */
export interface Backlog<R> {
  /**
   * Wraps all that is done under one hold of the lease. No handler outlives it. By hand, it ends only when each event
   * is handled or blocked.
   */
  readonly during: <A, E, R2>(
    hold: { readonly lock: Lock["Service"]; readonly isByHand: boolean },
    work: Effect.Effect<A, E, R2>
  ) => Effect.Effect<A, E | Follower.RunError, R | R2>
  /** Begins each step, also one at the head. It may replace `run.checkpoint`. With nothing to do, it sends no statement. */
  readonly tend: (run: Run<R>) => Effect.Effect<void, BatchError, R>
  /** Waits until `tend` has something to do. An idle worker then takes a step, although the log has not grown. */
  readonly due: Effect.Effect<void>
  /** Present while handlers are being retried on their own schedules, and none has succeeded since the first failed. */
  readonly failing: Effect.Effect<Failing | undefined>
  /** Whether each of its events up to a position waits behind a failure, so that no worker is busy with any. */
  readonly isAtRest: (stores: Stores, until: number) => Effect.Effect<boolean, StorageError>
  /** Whether it has an event of this stream, up to this version. It loses one only with a change of the checkpoint's revision. */
  readonly has: (stores: Stores, stream: StreamId, version: number) => Effect.Effect<boolean, StorageError>
}

/** How a read model is brought in line with the acts that change history. `acts.ts` says when. */
export interface Mending<R> {
  /** Comes before the transaction of `mend`. */
  readonly prepare: (stores: Stores, checkpoint: Checkpoint) => Effect.Effect<unknown, StorageError>
  /** Deals with acts in place, in `exclusively`. It gives false if only a rebuild will do. */
  readonly mend: (
    stores: Stores,
    checkpoint: Checkpoint,
    acts: ReadonlyArray<Act>
  ) => Effect.Effect<boolean, BatchError, R>
  /**
   * Does the rebuild that a checkpoint is marked for, or helps whoever has begun it. A projection that a worker runs is
   * only rewound. It gives false if there was nothing to do.
   */
  readonly renew: (stores: Stores, onProgress: OnProgress) => Effect.Effect<boolean, Follower.RunError, R>
}

export interface Policy<R> {
  /** It has its edition. */
  readonly follower: Follower.Any<R>
  /** `startedAt` is the position at which this run found the checkpoint, if the database has lost it since. */
  readonly start: (stores: Stores, startedAt: number | undefined) => Effect.Effect<Start, StorageError>
  readonly delivery: Delivery<R>
  /** Only a subscriber has one. */
  readonly backlog?: Backlog<R>
  /** The key within which an envelope of a batch stays in order. It runs the application's code, so it may throw. */
  readonly keyOf?: (envelope: Batch[number]) => string
  /** Makes a checkpoint live that is `building`: before its first batch, or once it has reached the head. */
  readonly goLive?: {
    readonly when: "before the first batch" | "at the head"
    readonly run: (run: Run<R>) => Effect.Effect<void, BatchError, R>
  }
  /** Only a read model has the last three. */
  readonly rebuild?: (stores: Stores, onProgress: OnProgress) => Effect.Effect<Progress, Follower.RunError, R | Lock>
  readonly inline?: Inline<R>
  readonly history?: Mending<R>
}
