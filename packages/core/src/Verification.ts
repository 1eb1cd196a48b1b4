/** Reads all that is stored with today's code, to find what it cannot read or would fold to another result. */
import * as Schema from "effect/Schema"
import type * as Stream from "effect/Stream"
import type * as Aggregate from "./Aggregate.ts"
import { StreamId } from "./Envelope.ts"
import type { InvalidSetting, StorageError } from "./Errors.ts"
import type * as Follower from "./Follower.ts"
import { verify } from "./internal/operations/verification/verify.ts"
import type * as Storage from "./Storage.ts"

/** Something stored that today's code does not read as it should. It holds no value from a payload, a state or a row. */
export const Finding = Schema.Struct({
  /** An `UnknownAggregate` is reported once, at its first event. A missing version is an `UnreadableEvent`. */
  kind: Schema.Literals([
    "UnreadableEvent",
    "UnknownAggregate",
    "WrongTenancy",
    "WrongSnapshot",
    "DamagedSnapshot",
    "FoldFailed",
    "WrongRow",
    "MissingRow",
    "SurplusRow",
    "WrongIndex"
  ]),
  /** The view that it is about, if it is about one. */
  view: Schema.optionalKey(Schema.String),
  /** With `version`, the place in a stream. For a view's row it is that of the row's last event, if it has one. */
  stream: Schema.optionalKey(StreamId),
  version: Schema.optionalKey(Schema.Int),
  message: Schema.String
})
/** The type of `Finding`. */
export type Finding = typeof Finding.Type

/** What one page of the log gave, or one group of a view's rows. */
export const Page = Schema.Struct({
  findings: Schema.Array(Finding),
  /** How many of each were checked. A snapshot or a row after an event that cannot be read or folded is not. */
  events: Schema.Int,
  snapshots: Schema.Int,
  rows: Schema.Int,
  /** How far the log has been read. Views come after all of it. */
  position: Schema.Int,
  head: Schema.Int
})
/** The type of `Page`. */
export type Page = typeof Page.Type

/** What to verify with. */
export interface Options {
  readonly aggregates: ReadonlyArray<Aggregate.Any>
  readonly followers?: ReadonlyArray<Follower.Any> | undefined
  /** The names of the aggregates whose streams to read. Without it, all are read. */
  readonly only?: ReadonlyArray<string> | undefined
}

/**
 * Decodes every event that is committed when it starts, of every tenant, as its aggregate and each follower would, and
 * compares snapshots and views with a fresh fold. Its memory is bounded, and it changes no event, snapshot or view.
 */
export const run = (options: Options): Stream.Stream<Page, StorageError | InvalidSetting, Storage.Services> =>
  verify(options)
