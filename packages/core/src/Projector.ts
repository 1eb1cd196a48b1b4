/** Runs followers: supervised by `layer`, or by hand. Any number of processes may do either at once. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type { CheckpointStore } from "./CheckpointStore.ts"
import type { StreamId } from "./Envelope.ts"
import * as Errors from "./Errors.ts"
import type { EventStore } from "./EventStore.ts"
import type { FailureStore } from "./FailureStore.ts"
import type * as Follower from "./Follower.ts"
import { outsideTransaction, type Stores, stores } from "./internal/context/stores.ts"
import { byHand as runByHand } from "./internal/follow/byHand.ts"
import * as generations from "./internal/follow/generations.ts"
import { policyToRun } from "./internal/follow/kinds/index.ts"
import * as pauses from "./internal/follow/pauses.ts"
import type { Policy } from "./internal/follow/policy.ts"
import * as removal from "./internal/follow/removal.ts"
import * as runner from "./internal/follow/runner.ts"
import { superviseAll } from "./internal/follow/supervisor.ts"
import * as waits from "./internal/follow/waitFor.ts"
import type { Lock } from "./Lock.ts"
import type * as Settings from "./Settings.ts"
import type { Storage } from "./Storage.ts"
import type * as View from "./View.ts"
import type { ViewStore } from "./ViewStore.ts"

/** The stores that followers run on. Every storage layer provides them. */
export type Services = Storage | EventStore | CheckpointStore | ViewStore | FailureStore | Lock

/** How far a follower has come. It has caught up when `position` equals `head`. */
export const Progress = Schema.Struct({ position: Schema.Int, head: Schema.Int })
/** The type of `Progress`. */
export interface Progress extends Schema.Schema.Type<typeof Progress> {}

/** What a supervised follower is doing. While it is standing by, another worker has its lease. */
export type State =
  | { readonly status: "catching-up" | "live" | "standing-by" | "paused" }
  | { readonly status: "failing"; readonly error: string }

/** The state of one follower in this process. */
export type Status = State & { readonly name: string; readonly version: number }

/** The followers that `layer` supervises. */
export class Projector extends Context.Service<
  Projector,
  {
    readonly status: Effect.Effect<ReadonlyArray<Status>>
    /** The present status, then every change. */
    readonly changes: Stream.Stream<ReadonlyArray<Status>>
  }
>()("eventfold/Projector") {}

/** What each supervised follower is doing. */
export const status: Effect.Effect<ReadonlyArray<Status>, never, Projector> = Projector.use(({ status }) => status)

/** The present `status`, then every change of it. */
export const changes: Stream.Stream<ReadonlyArray<Status>, never, Projector> = Stream.unwrap(
  Effect.map(Projector, ({ changes }) => changes)
)

/** Options of `layer`. The settings override the storage's. */
export interface Options extends Pick<Settings.Options, "batchSize" | "pollInterval" | "leaseDuration"> {
  /** Names this worker as the owner of its leases. A random suffix keeps it unique. */
  readonly worker?: string | undefined
}

/**
 * One supervised fiber for each follower. A failure stops only that follower, which retries with back-off. Closing the
 * layer rolls back any unfinished batch and hands the leases over.
 */
export const layer = <F extends Follower.Any>(
  followers: ReadonlyArray<F>,
  options: Options = {}
): Layer.Layer<
  Projector,
  Errors.InvalidSetting | Errors.InvalidDefinition | Errors.StorageError,
  Services | Follower.Services<F>
> => Layer.effect(Projector, superviseAll(followers as ReadonlyArray<Follower.Any<Follower.Services<F>>>, options))

/** Restates a follower's type in terms of its services, which TypeScript cannot do for a conditional type. */
const needs = <F extends Follower.Any>(follower: F) => follower as Follower.Any<Follower.Services<F>>

const byHand = <A, E, R>(operation: string, run: (stores: Stores) => Effect.Effect<A, E, R>) =>
  Effect.flatMap(stores, (stores) =>
    Effect.andThen(outsideTransaction(stores.storage, `Projector.${operation}`), run(stores))
  )

const withPolicy = <F extends Follower.Any, A, E, R>(
  operation: string,
  follower: F,
  run: (stores: Stores, policy: Policy<Follower.Services<F>>) => Effect.Effect<A, E, R>
) =>
  byHand(operation, (stores) => Effect.flatMap(policyToRun(stores, needs(follower)), (policy) => run(stores, policy)))

/** Options of a run by hand. */
export interface RunOptions {
  /** Called after each batch. */
  readonly onProgress?: ((progress: Progress) => Effect.Effect<void>) | undefined
}

/** Handles everything that is committed now. */
export const catchUp = <F extends Follower.Any>(
  follower: F,
  { onProgress = runner.silent }: RunOptions = {}
): Effect.Effect<Progress, Follower.RunError, Services | Follower.Services<F>> =>
  withPolicy("catchUp", follower, (stores, policy) => runByHand(stores, policy, onProgress))

/** Handles one batch. */
export const step = <F extends Follower.Any>(
  follower: F
): Effect.Effect<Progress, Follower.RunError, Services | Follower.Services<F>> =>
  withPolicy("step", follower, (stores, policy) => runByHand(stores, policy, runner.silent, 1))

/**
 * Builds a read model anew from the start of the log. A view is built beside the live one and swapped in whole. A
 * projection is reset and caught up; an inline one in a single transaction, for which its writers wait.
 */
export const rebuild = <F extends Follower.Any>(
  follower: F,
  { onProgress = runner.silent }: RunOptions = {}
): Effect.Effect<Progress, Follower.RunError, Services | Follower.Services<F>> =>
  withPolicy("rebuild", follower, (stores, { rebuild }) => {
    const problem = `for ${follower.kind} "${follower.name}", since it would act on every event again`
    return rebuild?.(stores, onProgress) ?? Effect.fail(new Errors.NotAllowed({ operation: "A rebuild", problem }))
  })

/** Drops the rows of a view's lower versions and earlier folds, once this one is live. Gives the number of generations dropped. */
export const prune = (
  view: View.Any
): Effect.Effect<number, Errors.NotAllowed | Errors.InvalidSetting | Errors.StorageError, Services> =>
  byHand("prune", (stores) => generations.prune(stores, view))

/**
 * Forgets a follower that no code runs any more: its checkpoints, a view's rows and a subscriber's failures. Gives the
 * number of checkpoints. It is refused while a worker runs the follower.
 */
export const remove = (
  name: string
): Effect.Effect<number, Errors.NotAllowed | Errors.InvalidSetting | Errors.StorageError, Services> =>
  byHand("remove", (stores) => removal.remove(stores, name))

/**
 * Stops a follower in every process until it is resumed, whatever is restarted or deployed meanwhile. Once this has
 * returned, a view or a projection commits nothing more. A subscriber or a relay finishes its present turn, and gets no
 * event that is committed later. Gives false if it was paused already.
 */
export const pause = (
  follower: Follower.Any | string
): Effect.Effect<boolean, Follower.RunError | Errors.InvalidInput | Errors.LimitExceeded, Services> =>
  byHand("pause", (stores) => pauses.pause(stores, follower))

/** Lets a paused follower go on from where it stopped. Gives false if it was not paused. */
export const resume = (
  follower: Follower.Any | string
): Effect.Effect<
  boolean,
  Errors.NotAllowed | Errors.InvalidInput | Errors.LimitExceeded | Errors.InvalidSetting | Errors.StorageError,
  Services
> => byHand("resume", (stores) => pauses.resume(stores, follower))

/**
 * Returns once the follower has handled a write, in whichever process. Give it the write's receipt. If a pause is in the
 * way, it fails at once with a `WaitTimeout` whose reason is `Paused`.
 */
export const waitFor = (
  follower: Follower.Any,
  write: { readonly stream: StreamId; readonly version: number },
  options?: { readonly timeout?: Settings.DurationInput | undefined }
): Effect.Effect<
  void,
  Errors.WaitTimeout | Errors.NotAllowed | Errors.InvalidSetting | Errors.StorageError,
  Services
> =>
  byHand("waitFor", (stores) =>
    waits.waitFor(stores, follower, write.stream, write.version, options?.timeout ?? stores.settings.waitTimeout)
  )
