/** The store of subscribers' failures. Applications use `Failures`; a storage implements this. */
import * as Context from "effect/Context"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { StreamId } from "./Envelope.ts"
import type { StorageError } from "./Errors.ts"

/** One handler's failure on one event. It holds nothing of the event but its name, stream and position. */
export const Failure = Schema.Struct({
  subscriber: Schema.String,
  position: Schema.Int,
  handler: Schema.String,
  event: Schema.String,
  stream: StreamId,
  /** The last error's tag and message. */
  error: Schema.String,
  /** When it last failed, in milliseconds since the epoch. */
  failedAt: Schema.Int,
  /** False once it was retried with success, or dismissed. */
  open: Schema.Boolean
})
/** The type of `Failure`. */
export interface Failure extends Schema.Schema.Type<typeof Failure> {}

/** What identifies a failure. Failures sort by these fields, in this order. */
export type FailureId = Pick<Failure, "subscriber" | "position" | "handler">

/** The open failures that have all of the given fields. */
export type Selection = { readonly [K in keyof FailureId]?: FailureId[K] | undefined }

/** It need not join transactions. Only `remove` is called inside one. */
export class FailureStore extends Context.Service<
  FailureStore,
  {
    /** The `id` of its `Storage`. A failure has to last as long as the checkpoint that has passed it. */
    readonly storage: string
    /** Stores all or none. One that is there already gets the new error and time, and stays open or closed. */
    readonly record: (failures: ReadonlyArray<Omit<Failure, "open">>) => Effect.Effect<void, StorageError>
    /** A subscriber's failures above a position, the closed ones too. */
    readonly above: (subscriber: string, position: number) => Effect.Effect<ReadonlyArray<Failure>, StorageError>
    readonly list: (
      selection: Selection,
      after: FailureId | undefined,
      limit: number
    ) => Effect.Effect<ReadonlyArray<Failure>, StorageError>
    readonly count: (selection: Selection) => Effect.Effect<number, StorageError>
    /** Gives the number that it closed. */
    readonly close: (selection: Selection) => Effect.Effect<number, StorageError>
    /** Deletes all of a subscriber's failures. */
    readonly remove: (subscriber: string) => Effect.Effect<void, StorageError>
  }
>()("eventfold/FailureStore") {}
