/** What views, projections, subscribers and relays have in common: they follow the global stream, and one runner drives them. */
import type { CheckpointStore } from "./CheckpointStore.ts"
import type * as Errors from "./Errors.ts"
import type { Decoder, Selection } from "./EventCodec.ts"
import type { FailureStore } from "./FailureStore.ts"
import type { Projection } from "./Projection.ts"
import type { Relay } from "./Relay.ts"
import type { Subscriber } from "./Subscriber.ts"
import type * as View from "./View.ts"
import type { ViewStore } from "./ViewStore.ts"

/** The options that every follower has. */
export interface BaseOptions<Events extends Selection> {
  /** The name under which its checkpoint is stored. */
  readonly name: string
  /** Raise it when the same events should give other rows. The read model is then built anew. */
  readonly version: number
  readonly events: Events
  /** The names of events that this version once handled and handles no more. */
  readonly dropped?: ReadonlyArray<string> | undefined
}

/** The part of a definition that every follower has. */
export interface Base<Ev> {
  readonly name: string
  readonly version: number
  readonly decoder: Decoder<Ev>
  readonly dropped: ReadonlyArray<string>
}

/** A follower that can be rebuilt, or be inline, and whose code needs no more than the services `R`. */
export type ReadModel<R = unknown> = View.Any | Projection<any, unknown, R> // events go in and out, which only `any` admits

/** Any follower whose own code needs no more than the services `R`. */
export type Any<R = unknown> = ReadModel<R> | Subscriber<R> | Relay<R>

/** The services that a follower needs besides the storage. */
export type Services<F> = F extends Projection<any, unknown, infer R> | Subscriber<infer R>
  ? R
  : F extends Relay<infer R>
    ? R
    : never

/** How running a follower can fail. */
export type RunError =
  | Errors.FollowerFailed
  | Errors.FollowerMismatch
  | Errors.UnreadableEvent
  | Errors.NotAllowed
  | Errors.InvalidSetting
  | Errors.StorageError

/** What an inline follower adds to the errors of a write. */
export type InlineError<F> =
  F extends Projection<any, infer E, unknown>
    ? E | Errors.FollowerMismatch
    : F extends View.Any
      ? Errors.FollowerFailed
      : never

/** What an inline follower adds to the errors of `Repository.make`. */
export type InlineSetupError<F> = F extends Any ? RunError | Errors.InvalidDefinition : never

/** What an inline follower adds to the services of `Repository.make`. */
export type InlineServices<F> = F extends Any ? Services<F> | CheckpointStore | ViewStore | FailureStore : never
