/** How committed events get their positions, and how a reader checks that the positions it knows still hold. */
import type * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import type { Statement } from "effect/sql/Statement"
import type { Mark } from "eventfold/EventStore"
import type { Marks, StoredHead } from "./marks.ts"
import type { EventRow } from "./shortcuts.ts"

export interface NumberedHead extends StoredHead {
  /** Every event above the known mark, in order, where the same statement can give them cheaply. */
  readonly rows?: ReadonlyArray<EventRow> | undefined
}

export interface Numbering {
  readonly marks: Marks
  /** Numbers all that is committed, and gives the head. It does neither unless `marks.isIntact(known)` holds. */
  readonly number: (known: Mark) => Effect.Effect<NumberedHead | undefined, SqlError>
  /** The last position that is known to be numbered and committed. */
  readonly head: Effect.Effect<StoredHead, SqlError>
  /** Uses up positions without events, where a table lists positions. It fails as a unique violation if one is taken. */
  readonly takePositions?: (positions: ReadonlyArray<number>) => Effect.Effect<unknown, SqlError>
  /** Runs a select, but gives nothing unless the server that answers has the mark. The first column is never null. */
  readonly runAt: <Row extends ReadonlyArray<unknown>>(
    mark: Mark,
    select: Statement<object>
  ) => Effect.Effect<ReadonlyArray<Row> | undefined, SqlError>
}
