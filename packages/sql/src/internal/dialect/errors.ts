/** Turns a driver's error into a `StorageError`. */
import type { SqlError } from "effect/sql/SqlError"
import { describeError, StorageError } from "eventfold/Errors"
import * as mysql from "../vendors/mysql/errors.ts"
import * as postgres from "../vendors/postgres/errors.ts"

/** Whether the server takes no writes, as during a failover. Another connection may lead to one that does. */
export const isReadOnly = ({ reason }: SqlError): boolean =>
  postgres.isReadOnly(reason.cause) || mysql.isReadOnly(reason.cause)

const reasonOf = (error: SqlError): StorageError["reason"] => {
  if (isReadOnly(error)) return "Unavailable"
  const { reason } = error
  switch (reason._tag) {
    case "ConnectionError":
      return "Unavailable"
    case "DeadlockError":
    case "SerializationError":
      return "Deadlock"
    case "LockTimeoutError":
      return "Busy"
    default:
      // An error does not say which database it is from, and no code of one is a code of another.
      return mysql.reasonOf(reason.cause) ?? postgres.reasonOf(reason.cause) ?? "Failed"
  }
}

/** Keeps only the messages. The driver's error also has the database's details, which quote whole rows. */
export const toStorageError = (error: SqlError): StorageError => {
  const { cause } = error.reason
  const { code } = Object(cause)
  const detail = cause instanceof Error && cause.message !== "" && !mysql.quotesValues(code) ? cause.message : code
  return new StorageError({
    reason: reasonOf(error),
    problem: describeError(typeof detail === "string" ? `${error.message}: ${detail}` : error.message)
  })
}

export const isUnavailable = (error: unknown): boolean =>
  error instanceof StorageError && error.reason === "Unavailable"
