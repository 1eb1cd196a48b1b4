/** What the library needs of a network driver, beyond what `SqlClient` offers. */
import * as Effect from "effect/Effect"
import * as Reactivity from "effect/reactivity/Reactivity"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"

/** The part of Node's `Socket` that shows whether data is moving. */
export interface Socket {
  readonly bytesRead?: number
  /** Unlike the public counters, this one changes in the course of one large write. */
  readonly _handle?: { readonly writeQueueSize?: number } | null
}

/** A statement that has been sent, and has had no reply for a while. */
export interface Unanswered {
  readonly connection: Connection
  /** Several, for a batch. */
  readonly texts: ReadonlyArray<string>
}

export interface Driver {
  /** The connections that statements and transactions can have at once. */
  readonly poolSize: number
  /** Whether a statement would get a connection without waiting. Absent if the driver does not tell. */
  readonly hasIdleConnection?: Effect.Effect<boolean>
  readonly socketOf: (connection: Connection) => Socket
  /** Is shown each connection that the library uses, to make up for limits that the driver lacks. */
  readonly adopt?: (connection: Connection) => void
  /** Whether the server takes no writes, as during a failover. Another connection may lead to one that does. */
  readonly isReadOnly: (error: SqlError) => boolean
  /** Closes the connection at once, takes it out of the pool, and fails its statements with this error. */
  readonly drop: (connection: Connection, error: SqlError) => void
  /** Opens a client like the application's, with one connection that is not from its pool. */
  readonly connect: Effect.Effect<SqlClient, unknown, Scope.Scope>
  /** Asks the server which of these statements it is still running, or keeping in wait for a lock. */
  readonly stillRunning: <S extends Unanswered>(
    over: Connection,
    statements: ReadonlyArray<S>
  ) => Effect.Effect<ReadonlyArray<S>, SqlError>
}

interface DriverModule<Config> {
  readonly make: (config: Config) => Effect.Effect<SqlClient, SqlError, Scope.Scope | Reactivity.Reactivity>
}

/** `Driver.connect`. The drivers are optional peers, so one is imported only when a client of it is in use. */
export const connectWith = <Config>(load: () => Promise<DriverModule<Config>>, config: Config): Driver["connect"] =>
  Effect.flatMap(Effect.tryPromise(load), ({ make }) => Effect.provide(make(config), Reactivity.layer))
