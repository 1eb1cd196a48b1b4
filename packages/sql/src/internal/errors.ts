import type { SqlError } from "effect/sql/SqlError"
import { describeError, StorageError } from "eventfold/Errors"

/** PostgreSQL's codes for a server that is stopping, starting or full, or that ended an idle session. */
const unavailable = /^(57P0[1235]|53300|25P03)$/

const reasonOf = ({ reason }: SqlError): StorageError["reason"] => {
  switch (reason._tag) {
    case "ConnectionError":
      return "Unavailable"
    case "DeadlockError":
    case "SerializationError":
      return "Deadlock"
    case "LockTimeoutError":
      return "Busy"
    default:
      return unavailable.test(Object(reason.cause).code) ? "Unavailable" : "Failed"
  }
}

/** Keeps only the messages. The driver's error also has the database's details, which quote whole rows. */
export const toStorageError = (error: SqlError): StorageError => {
  const { cause } = error.reason
  const detail = cause instanceof Error && cause.message !== "" ? cause.message : Object(cause).code
  return new StorageError({
    reason: reasonOf(error),
    problem: describeError(typeof detail === "string" ? `${error.message}: ${detail}` : error.message)
  })
}
