/**
 * What an operator does, as one service. The CLI calls it, and so can an admin route or a script. An input or a result
 * that is more than a name or a number has a schema here, in `Health`, `Listings`, `Failures` or `Verification`.
 */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type * as Stream from "effect/Stream"
import type * as Aggregate from "./Aggregate.ts"
import type { ErasureOperations } from "./Erasures.ts"
import * as Errors from "./Errors.ts"
import type { ParkedKey } from "./Failures.ts"
import * as FailureStore from "./FailureStore.ts"
import type * as Follower from "./Follower.ts"
import type * as Health from "./Health.ts"
import { events as acts, OutOfLine, type WaitOptions } from "./History.ts"
import {
  ExecutionEnded,
  NotConfigured,
  NotFound,
  StillDefined,
  UnknownName,
  WrongKind
} from "./internal/operations/errors.ts"
import { LoggedEvent, StoredEvent } from "./internal/operations/eventSchemas.ts"
import { make } from "./internal/operations/service.ts"
import type { ListingOperations } from "./Listings.ts"
import type { ExportOptions, ImportOptions, ImportResult } from "./Moving.ts"
import { Progress, type RunOptions } from "./Projector.ts"
import type { RepairOperations } from "./Repairs.ts"
import type * as Storage from "./Storage.ts"
import type * as Verification from "./Verification.ts"

export {
  ExecutionEnded,
  LoggedEvent,
  NotConfigured,
  NotFound,
  Progress,
  StillDefined,
  StoredEvent,
  UnknownName,
  WrongKind
}

/** The errors that only operations have. Each says what is wrong with the request. */
export const Refusal = Schema.Union([UnknownName, WrongKind, NotConfigured, StillDefined, NotFound, ExecutionEnded])
/** The type of `Refusal`. */
export type Refusal = typeof Refusal.Type

/** The errors of the rest of the library that an operation passes on. */
export const LibraryError = Schema.Union([
  Errors.DuplicateEventId,
  Errors.FollowerFailed,
  Errors.FollowerMismatch,
  Errors.FollowerPaused,
  Errors.IdempotencyKeyReused,
  Errors.InvalidDefinition,
  Errors.InvalidEvent,
  Errors.InvalidInput,
  Errors.InvalidSetting,
  Errors.LimitExceeded,
  Errors.LogRewound,
  Errors.NotAllowed,
  Errors.StorageError,
  Errors.TenantMissing,
  Errors.UnreadableEvent,
  Errors.VersionConflict,
  Errors.ViewUnavailable,
  OutOfLine
])
/** The type of `LibraryError`. */
export type LibraryError = typeof LibraryError.Type

/** Every error of an operation. */
export type OperationError = Refusal | LibraryError

/** Absent or `""` for the data of no tenant. The tenant of the caller plays no part. */
const tenant = Schema.optional(Schema.String)

/** Gives personal values in the clear. By default they stay encrypted. */
const decrypt = Schema.optional(Schema.Boolean)

/** One of the application's aggregates. */
export const AggregateInfo = Schema.Struct({ name: Schema.String, hasTenants: Schema.Boolean })
/** The type of `AggregateInfo`. */
export type AggregateInfo = typeof AggregateInfo.Type

/** One of the application's followers. `hasTenants` is true for a view that keeps each tenant's rows apart. */
export const FollowerInfo = Schema.Struct({
  name: Schema.String,
  version: Schema.Int,
  kind: Schema.Literals(["view", "projection", "subscriber", "relay"]),
  hasTenants: Schema.Boolean
})
/** The type of `FollowerInfo`. */
export type FollowerInfo = typeof FollowerInfo.Type

/** Some of the application's followers. No names means all of them. */
export const FollowerNames = Schema.Struct({ names: Schema.optional(Schema.Array(Schema.String)) })
/** The type of `FollowerNames`. */
export type FollowerNames = typeof FollowerNames.Type

/** The followers to run, and the name under which this worker holds their leases. */
export const FollowInput = Schema.Struct({ ...FollowerNames.fields, worker: Schema.optional(Schema.String) })
/** The type of `FollowInput`. */
export type FollowInput = typeof FollowInput.Type

/** How one follower's catch-up ended. If it has an `error`, its `position` and `head` are null. */
export const CatchUpResult = Schema.Struct({
  name: Schema.String,
  position: Schema.NullOr(Schema.Int),
  head: Schema.NullOr(Schema.Int),
  error: Schema.NullOr(LibraryError),
  /** A subscriber's open failures. */
  failures: Schema.Int
})
/** The type of `CatchUpResult`. */
export type CatchUpResult = typeof CatchUpResult.Type

/** What a follower is doing in this process. It has an `error` while it is failing. */
export const FollowerStatus = Schema.Struct({
  name: Schema.String,
  version: Schema.Int,
  status: Schema.Literals(["catching-up", "live", "standing-by", "paused", "failing"]),
  error: Schema.optionalKey(Schema.String)
})
/** The type of `FollowerStatus`. */
export type FollowerStatus = typeof FollowerStatus.Type

/** Selects the open failures that have all of the given fields. */
export const FailureFilter = Schema.Struct({
  subscriber: Schema.optional(Schema.String),
  position: Schema.optional(Schema.Int),
  handler: Schema.optional(Schema.String)
})
/** The type of `FailureFilter`. */
export type FailureFilter = typeof FailureFilter.Type

/** Names a subscriber. */
export const SubscriberInput = Schema.Struct({ subscriber: Schema.String })
/** The type of `SubscriberInput`. */
export type SubscriberInput = typeof SubscriberInput.Type

/** Selects failures of one subscriber. */
export const RetryInput = Schema.Struct({ ...FailureFilter.fields, subscriber: Schema.String })
/** The type of `RetryInput`. */
export type RetryInput = typeof RetryInput.Type

/** Selects failures of one subscriber. Without a position or a handler, `all` must be true. */
export const DismissInput = Schema.Struct({ ...RetryInput.fields, all: Schema.optional(Schema.Boolean) })
/** The type of `DismissInput`. */
export type DismissInput = typeof DismissInput.Type

/** How many of the retried failures were closed, and how many stay open. */
export const RetryResult = Schema.Struct({ succeeded: Schema.Int, failed: Schema.Int })
/** The type of `RetryResult`. */
export type RetryResult = typeof RetryResult.Type

/** One handler's failure on one event. */
export const Failure = Schema.Struct({ ...FailureStore.Failure.fields, failedAt: Schema.DateTimeUtc })
/** The type of `Failure`. */
export type Failure = typeof Failure.Type

/** Names a stream. */
export const StreamInput = Schema.Struct({ aggregate: Schema.String, id: Schema.String, tenant, decrypt })
/** The type of `StreamInput`. */
export type StreamInput = typeof StreamInput.Type

/** Which part of the log to read. */
export const TailInput = Schema.Struct({
  /** The position to start after. By default it is ten before the head. */
  after: Schema.optional(Schema.Natural),
  /** Waits for new events. By default the stream ends at the head. */
  follow: Schema.optional(Schema.Boolean),
  tenant,
  allTenants: Schema.optional(Schema.Boolean),
  decrypt
})
/** The type of `TailInput`. */
export type TailInput = typeof TailInput.Type

/** Which acts to list. By default they are those on every tenant, and on the data of none. */
export const ActFilter = Schema.Struct({ tenant: Schema.optional(Schema.String) })
/** The type of `ActFilter`. */
export type ActFilter = typeof ActFilter.Type

/** An operator's act, with the tenant whose history it has changed. */
export const RecordedAct = Schema.Struct({
  position: Schema.Int,
  recordedAt: Schema.DateTimeUtc,
  tenant: Schema.String,
  act: Schema.Union(acts)
})
/** The type of `RecordedAct`. */
export type RecordedAct = typeof RecordedAct.Type

/** The aggregates whose streams to verify. No names means all of them. */
export const VerifyInput = Schema.Struct({ aggregates: Schema.optional(Schema.Array(Schema.String)) })
/** The type of `VerifyInput`. */
export type VerifyInput = typeof VerifyInput.Type

/** A workflow's execution. */
export const Execution = Schema.Struct({
  id: Schema.String,
  workflow: Schema.String,
  status: Schema.Literals(["pending", "running", "suspended", "completed", "failed", "interrupted"]),
  /** Who runs it. */
  worker: Schema.NullOr(Schema.String),
  /** The failure that has suspended it. It then waits to be resumed or interrupted. */
  error: Schema.NullOr(Schema.String),
  /** The id of the execution that started it. */
  parent: Schema.NullOr(Schema.String),
  attributes: Schema.Record(Schema.String, Schema.Union([Schema.String, Schema.Finite, Schema.Boolean])),
  startedAt: Schema.DateTimeUtc,
  /** When a step last began or ended, or the status changed, in whole seconds. */
  progressAt: Schema.DateTimeUtc,
  /** When its next timer fires, or since when it is pending. */
  dueAt: Schema.NullOr(Schema.DateTimeUtc),
  finishedAt: Schema.NullOr(Schema.DateTimeUtc)
})
/** The type of `Execution`. */
export type Execution = typeof Execution.Type

/** Which page of executions to read. */
export const ExecutionFilter = Schema.Struct({
  tenant,
  workflow: Schema.optional(Schema.String),
  status: Schema.optional(Execution.fields.status),
  /** 100 by default, 1000 at most. */
  limit: Schema.optional(Schema.Int),
  /** The `next` of the page before. */
  after: Schema.optional(Schema.String)
})
/** The type of `ExecutionFilter`. */
export type ExecutionFilter = typeof ExecutionFilter.Type

/** A page of executions. The last page has no `next`. */
export const ExecutionPage = Schema.Struct({
  executions: Schema.Array(Execution),
  next: Schema.optional(Schema.String)
})
/** The type of `ExecutionPage`. */
export type ExecutionPage = typeof ExecutionPage.Type

/** Names an execution. */
export const ExecutionInput = Schema.Struct({ id: Schema.String, tenant })
/** The type of `ExecutionInput`. */
export type ExecutionInput = typeof ExecutionInput.Type

/** Names an execution. Without `decrypt`, a placeholder stands for each personal value in its payload and its results. */
export const TimelineInput = Schema.Struct({ ...ExecutionInput.fields, decrypt })
/** The type of `TimelineInput`. */
export type TimelineInput = typeof TimelineInput.Type

/** One event of an execution, with a summary for a person. */
export const TimelineEntry = Schema.Struct({
  at: Schema.DateTimeUtc,
  /** The last part of the event's name, such as `step-started`. */
  kind: Schema.String,
  /** What the event is about, such as the name of a step. */
  subject: Schema.NullOr(Schema.String),
  detail: Schema.NullOr(Schema.String),
  event: Schema.Json
})
/** The type of `TimelineEntry`. */
export type TimelineEntry = typeof TimelineEntry.Type

/** Selects the executions that finished before a time. */
export const CleanUpInput = Schema.Struct({
  before: Schema.DateTimeUtc,
  workflow: Schema.optional(Schema.String),
  tenant
})
/** The type of `CleanUpInput`. */
export type CleanUpInput = typeof CleanUpInput.Type

/** The operations on workflows. They need no workflow's definition: they read events, and append requests for workers. */
export interface ExecutionOperations<R = never> {
  /** Newest first. */
  readonly listExecutions: (filter?: ExecutionFilter) => Effect.Effect<ExecutionPage, OperationError, R>
  /** Gives null for an execution that was removed, which still has its timeline. */
  readonly getExecution: (input: ExecutionInput) => Effect.Effect<Execution | null, OperationError, R>
  /** Oldest first. */
  readonly readTimeline: (input: TimelineInput) => Stream.Stream<TimelineEntry, OperationError, R>
  /** Asks a worker to stop the execution and run its compensations. */
  readonly interruptExecution: (input: ExecutionInput) => Effect.Effect<void, OperationError, R>
  /** Asks a worker to go on with a suspended execution. */
  readonly resumeExecution: (input: ExecutionInput) => Effect.Effect<void, OperationError, R>
  /** Removes finished executions from queries, and gives their number. Their events stay. */
  readonly cleanUpExecutions: (input: CleanUpInput) => Effect.Effect<number, OperationError, R>
}

/** The workflow package's part of the service. `eventfold/workflow/WorkflowOperations` implements it. */
export interface Workflows extends ExecutionOperations<Storage.Services> {
  /** The aggregate that executions are stored as, for `verify`. */
  readonly aggregate: () => Aggregate.Any
  /** The engine's own views, for `waitForHistory`. */
  readonly views: () => ReadonlyArray<Follower.ReadModel<never>>
}

/** It reaches every tenant's data and checks no permissions, so whoever exposes it has to. */
export class Operations extends Context.Service<
  Operations,
  ExecutionOperations &
    ErasureOperations &
    ListingOperations &
    RepairOperations & {
      readonly aggregates: ReadonlyArray<AggregateInfo>
      readonly followers: ReadonlyArray<FollowerInfo>
      /** Asks only whether the storage answers and takes writes. */
      readonly liveness: Effect.Effect<Health.Report>
      /** Covers the application's followers and any others that are in use, or all if the application has none. */
      readonly health: Effect.Effect<Health.Report>
      /** A report whose `followers` are only these. */
      readonly healthOf: (input: FollowerNames) => Effect.Effect<Health.Report, UnknownName>

      /** The report on every checkpoint. Its `followers` also has those of the application that have none yet. */
      readonly listFollowers: Effect.Effect<Health.Report>
      /** The projections that appends write. `catchUp` and `follow` leave them out, unless they are named. */
      readonly inlineProjections: Effect.Effect<ReadonlyArray<string>, Errors.StorageError>
      /** Handles all that is committed now. A follower that fails or is paused has that error in its result, and stops no other. */
      readonly catchUp: (input?: FollowerNames) => Effect.Effect<ReadonlyArray<CatchUpResult>, OperationError>
      /** Runs followers for as long as the stream is read. It gives each one's status, and then every change. */
      readonly follow: (input?: FollowInput) => Stream.Stream<FollowerStatus, OperationError>
      /** Builds a read model anew from the start of the log. A name with several versions means the highest. */
      readonly rebuild: (name: string, options?: RunOptions) => Effect.Effect<Progress, OperationError>
      /** Stops a follower in every process; see `Projector.pause`. Gives false if it was paused already. */
      readonly pause: (name: string) => Effect.Effect<boolean, OperationError>
      /** Lets a paused follower go on. Gives false if it was not paused. */
      readonly resume: (name: string) => Effect.Effect<boolean, OperationError>
      /** Drops a view's earlier generations, and gives their number. */
      readonly prune: (name: string) => Effect.Effect<number, OperationError>
      /** Forgets a follower that the application no longer has, and gives the number of its checkpoints. */
      readonly remove: (name: string) => Effect.Effect<number, OperationError>

      readonly listFailures: (filter?: FailureFilter) => Stream.Stream<Failure, OperationError>
      /** The keys of a subscriber that have parked events. */
      readonly listParked: (input: SubscriberInput) => Stream.Stream<ParkedKey, OperationError>
      /** Runs each failure's handler on its event again. A position or a handler without a failure is `NotFound`. */
      readonly retryFailures: (input: RetryInput) => Effect.Effect<RetryResult, OperationError>
      /** Gives up on failures, and gives their number. If there are none, it fails with `NotFound`. */
      readonly dismissFailures: (input: DismissInput) => Effect.Effect<number, OperationError>

      /** One stream's history. It needs no definition of the aggregate. */
      readonly readStream: (input: StreamInput) => Stream.Stream<StoredEvent, OperationError>
      readonly tail: (input?: TailInput) => Stream.Stream<LoggedEvent, OperationError>
      /** See `Verification.run`. */
      readonly verify: (input?: VerifyInput) => Stream.Stream<Verification.Page, OperationError>
      /** See `Catalog.acknowledgeTenancy`. */
      readonly acknowledgeTenancy: (aggregate: string) => Effect.Effect<void, OperationError>

      /** Who has changed history, oldest first. It searches the whole log. */
      readonly listActs: (filter?: ActFilter) => Stream.Stream<RecordedAct, OperationError>
      /** `History.waitFor`, with the application's followers and the workflow engine's views. */
      readonly waitForHistory: (options?: Omit<WaitOptions, "followers">) => Effect.Effect<void, OperationError>

      /** Everything, a tenant or a stream, as lines of JSON that each end in a line break. It is consistent while writers run. */
      readonly exportEvents: (options?: ExportOptions) => Stream.Stream<string, OperationError>
      /** Checks all of an export, which may be cut into chunks anywhere, and stores what is new. Run it again to resume. */
      readonly importEvents: <E = never>(
        input: Stream.Stream<Uint8Array | string, E>,
        options?: ImportOptions<E>
      ) => Effect.Effect<ImportResult, E | OperationError>
      /** Gives up a partial import that has stopped. What it has stored stays, and its streams can be written again. */
      readonly abandonImport: Effect.Effect<void, OperationError>
    }
>()("eventfold/Operations") {}

/** The members of `Operations`. */
export type Service = Operations["Service"]

/** The application. An operation that needs a part which is left out fails with `NotConfigured` or `UnknownName`. */
export interface Options<F extends Follower.Any> {
  readonly aggregates?: ReadonlyArray<Aggregate.Any> | undefined
  readonly followers?: ReadonlyArray<F> | undefined
  /** The `workflows` of `eventfold/workflow/WorkflowOperations`. */
  readonly workflows?: Workflows | undefined
}

/** Building it reads and writes nothing, and starts no follower. */
export const layer = <F extends Follower.Any = never>(
  options: Options<F>
): Layer.Layer<Operations, never, Storage.Services | Follower.Services<F>> => Layer.effect(Operations, make(options))
