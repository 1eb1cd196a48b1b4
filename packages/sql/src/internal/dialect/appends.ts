/** Writes of events. */
import type * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import type { Append } from "eventfold/EventStore"

/** What became of one append. It was written; or refused, and the number is its stream's version; or has to be sent again. */
export type Outcome = "written" | number | "blocked"

/**
 * When an append waits for locks. If it meets a lock and may not wait, its outcome is "blocked", and a
 * transaction around it has to be rolled back.
 * A large append meets many short waits for room in the table, so it waits once it has its stream.
 */
type Waits = "never" | "once it has its stream" | "always"

export interface Appends {
  /** Writes appends to distinct streams, sharing a commit where it can. A refusal leaves the transaction usable. */
  readonly append: (appends: ReadonlyArray<Append>, waits: Waits) => Effect.Effect<ReadonlyArray<Outcome>, SqlError>
  /** A quicker way for one event that never waits, where there is one. Says whether it wrote it; if not, `append` says why. */
  readonly appendOne?: (append: Append) => Effect.Effect<boolean, SqlError>
}
