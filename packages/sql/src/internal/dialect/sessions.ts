/** How statements and transactions run on a database, and how its clients signal each other. */
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Semaphore } from "effect/Semaphore"
import type { Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment, Statement } from "effect/sql/Statement"
import type { TransactionOptions } from "eventfold/Storage"
import type { Rows } from "./fragments.ts"

/** Begins a transaction and applies the options to it, in one round trip. Closing the scope undoes what outlasts it. */
export type Begin = (
  connection: Connection,
  options: TransactionOptions
) => Effect.Effect<unknown, SqlError, Scope.Scope>

export interface Channel {
  readonly send: (message: string) => Effect.Effect<unknown, SqlError>
  /** Gives the wait for the next message. Absent where listening would starve or confuse the pool. */
  readonly open: Effect.Effect<Effect.Effect<string, SqlError>, SqlError, Scope.Scope> | undefined
  /** The pool has one connection for listening. Of the storages on one client, only the holder of this permit uses it. */
  readonly listener: Semaphore
}

/** A message of the channel that a commit may send itself. Other processes then hear of it a round trip sooner. */
export interface WakeUp {
  readonly message: string
  /** The commit was written, and the message went out with it. */
  readonly onSent: () => void
  /** The statement failed, perhaps because of the message. */
  readonly onFailure: () => void
}

export interface Sessions {
  /** Runs a statement with a plan that suits the tables as they are now. */
  readonly run: <Row extends ReadonlyArray<unknown>>(statement: Statement<object>) => Rows<Row>
  /** Opens a transaction in which each statement sees all that was committed before it. */
  readonly begin: string | undefined
  /** Is told of each transaction before the library works in it, where the driver cannot keep one whole by itself. */
  readonly adopt?: (connection: Connection, justBegun: boolean) => void
  /** Takes the place of `begin` on a server. Absent where the options mean nothing. */
  readonly configure: Begin | undefined
  /** How many shared statements of one kind are worth having in flight. */
  readonly lanes: number
  /**
   * Commits a write that fails rather than wait long for a row. It is present where an interrupted statement goes on
   * waiting, and so keeps the rows that it has locked already.
   */
  readonly writeBriefly?: (statement: Fragment) => Effect.Effect<void, SqlError>
  /** Messages between processes, if the database carries any. */
  readonly channel: Channel | undefined
}
