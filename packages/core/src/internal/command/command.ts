/** A write as the loop sees it, whichever call it came from, and what the loop's steps hand to each other. */
import type * as Clock from "effect/Clock"
import type * as Effect from "effect/Effect"
import type * as Exit from "effect/Exit"
import type { Append, KeyVersion } from "../../Commit.ts"
import { type StreamId, streamKey } from "../../Envelope.ts"
import type { VersionConflict } from "../../Errors.ts"
import type * as Event from "../../Event.ts"
import type { StoredEvent } from "../../EventStore.ts"
import type { ExecuteOptions, Receipt } from "../../Repository.ts"
import type * as View from "../../View.ts"
import type { NamedRow } from "../views/rows.ts"
import type { Basis } from "./bases.ts"
import type { Committer } from "./committer.ts"
import type { Listed } from "./inline/listed.ts"
import type { LoadedRow } from "./inline/rows.ts"
import type { SharedRow } from "./inline/sharedRows.ts"
import type { Standing } from "./inline/standings.ts"
import type { Loaded } from "./loader.ts"
import type { Streams } from "./streams.ts"

export type Drafts = ReadonlyArray<Event.Draft<Event.Tagged>>

/** A stream that a command reads, and may append to. */
export interface StreamPart {
  readonly streams: Streams
  readonly stream: StreamId
  /** Its `streamKey`. */
  readonly key: string
  /**
   * - `"latest"`: the state as it is now, for a decision.
   * - `"expected"`: the state at `expectedVersion`, for `save`. The store judges a stream that has come further, since
   *   this may be a resend.
   * - `"nothing"`: for `append`.
   */
  readonly loads: "latest" | "expected" | "nothing"
  readonly expectedVersion: number | undefined
  readonly create: boolean
  /** See `AppendOptions`. */
  readonly follows?: string | undefined
}

/** A row of an inline view that a command reads. */
export interface RowPart {
  readonly view: View.Any
  readonly id: NamedRow
}

export interface Command {
  readonly committer: Committer
  /** At least one, and all distinct. Each has the command's `committer`. */
  readonly streams: ReadonlyArray<StreamPart>
  readonly rows: ReadonlyArray<RowPart>
  /** The inline followers whose code the command has. */
  readonly listed: Listed
  /** Gets copies of the streams' states and of the rows' values, and gives the events for each stream. */
  readonly decide: (
    states: ReadonlyArray<unknown>,
    values: ReadonlyArray<unknown>
  ) => Effect.Effect<ReadonlyArray<Drafts>, unknown, unknown>
  /** For a decision that encrypts values itself: the keys that it has used, the last time that it ran. */
  readonly keysUsed?: () => ReadonlyArray<KeyVersion>
  /** Whether an empty result inside a transaction keeps others from changing what was read, until that ends. */
  readonly guards: boolean
  /** If true, it decides again however often it loses, whatever the setting `conflictRetries` says. */
  readonly isPatient?: boolean
  /** Its `fingerprint` is the stored digest. */
  readonly options: Pick<ExecuteOptions, "metadata" | "idempotencyKey" | "fingerprint">
}

/** How a command is getting on. The contention wrapper changes it between attempts. */
export interface Attempt {
  readonly command: Command
  /** Real time, or a simulation's. */
  readonly clock: Clock.Clock
  /** Whether it was started by another command's decision, which waits for it. */
  readonly isNested: boolean
  /** Starts background work with the caller's services. */
  readonly fork: (work: Effect.Effect<void>) => void
  /**
   * - `"in a group"`: it builds on commands of this process that are not committed yet, and is committed with them.
   * - `"alone"`: it builds on what is committed, and waits for any transaction that is in its way.
   */
  place: "in a group" | "alone" | "in a transaction"
  /** What the attempt before this one was decided on, and why it failed. */
  lost: { readonly seen: Seen; readonly conflict: Conflict } | undefined
  /** How often it has found the inline followers otherwise than it had assumed. */
  epochChanges: number
  /** How often a _stranger_, which is a writer that does not list a view, has changed a row of it that this has read. */
  lossesToStrangers: number
  /** Called once the commit has its place in a group, from when later commands can build on it. */
  onQueued: (() => void) | undefined
  /** Gives a wait, if another command is to have one of these streams or rows first. */
  giveWay: ((keys: ReadonlyArray<string>) => Effect.Effect<void> | undefined) | undefined
}

/** A row that a decision reads. */
export interface SeenRow {
  readonly standing: Standing
  /** An epoch that ends if the view gets another live generation. */
  readonly basis: Basis
  readonly key: string
  readonly loaded: LoadedRow
  readonly isFromMemory: boolean
  /** Its value with the events that the view has skipped, if the view is behind. */
  readonly ahead?: { readonly value: unknown }
  /** Present while another version of the view is live too. */
  readonly shared: SharedRow | undefined
}

/** What a command is decided on, in the order of its parts. */
export interface Seen {
  readonly streams: ReadonlyArray<Loaded>
  readonly rows: ReadonlyArray<SeenRow>
  /** Whether any part has come from memory, and not from a read that this attempt made. */
  readonly isFromMemory: boolean
}

/** A decision's events for one stream, checked and folded. */
export interface Change {
  /** Absent if there are no events. */
  readonly append: Append | undefined
  readonly stored: ReadonlyArray<StoredEvent>
  readonly next: Loaded
  readonly receipt: AnyReceipt
}

export interface Decided {
  readonly seen: Seen
  /** A change for each stream, or a refusal. Either stands only if what was seen still holds. */
  readonly changes: Exit.Exit<ReadonlyArray<Change>, unknown>
}

const noChanges: ReadonlyArray<Change> = []

/** A refusal has none. */
export const changesIn = ({ changes }: Decided): ReadonlyArray<Change> =>
  changes._tag === "Success" ? changes.value : noChanges

export type AnyReceipt = Receipt<unknown, Event.Tagged>

export interface Done {
  readonly _tag: "Done"
  readonly receipts: ReadonlyArray<AnyReceipt>
}

/** Nothing was stored, and the command has to go again. */
export interface Conflict {
  readonly _tag: "Conflict"
  /**
   * - `"stream changed"`, `"row changed"` and `"epoch changed"` are the store's answers.
   * - `"unconfirmed"`: on what it had in memory, its event ids were taken or a view failed. It is to read everything anew.
   * - `"overtaken"`: a command of this process has come first.
   * - `"disbanded"`: its group has met an open transaction, or one member's bad input. Each member is to try alone.
   * - `"postponed"`: it was not sent, through no rival's doing.
   */
  readonly reason:
    | "stream changed"
    | "row changed"
    | "epoch changed"
    | "unconfirmed"
    | "overtaken"
    | "disbanded"
    | "postponed"
  /** The streams or rows that are contended, as far as that is known. */
  readonly keys: ReadonlyArray<string>
  /** The store's error, if it is about this command and not about its whole group. */
  readonly error?: VersionConflict | undefined
  /** The stamps of the rows that were refused, as text. */
  readonly stamps?: string
  /** Whether a stream is shorter than it was thought to be, as after a purge. */
  readonly hasGoneBack?: boolean
}

export const conflict = (reason: Conflict["reason"], keys: ReadonlyArray<string> = []): Conflict => ({
  _tag: "Conflict",
  reason,
  keys
})

export const streamChanged = ({ actual, expected, stream }: VersionConflict): Conflict => ({
  ...conflict("stream changed", [streamKey(stream)]),
  hasGoneBack: actual < expected
})
