import type { SqlError } from "effect/sql/SqlError"
import { describeError, StorageError } from "eventfold/Errors"

/** PostgreSQL's codes for a server that is stopping, starting or full, or that ended an idle session. */
const unavailable = /^(57P0[1235]|53300|25P03)$/

/** MySQL's for a server that is stopping, or that killed or timed out a session. */
const disconnected = new Set([1053, 1152, 1158, 1159, 1160, 1161, 1927, 4031])

/** MariaDB's for a row that changed after the transaction's snapshot. It rolls the transaction back. */
const rowChanged = 1020

/** MySQL's messages for these quote a value or the statement. */
const quoting = /^ER_(DUP_ENTRY|PARSE_ERROR|TRUNCATED_WRONG_VALUE)/

const reasonOf = ({ reason }: SqlError): StorageError["reason"] => {
  switch (reason._tag) {
    case "ConnectionError":
      return "Unavailable"
    case "DeadlockError":
    case "SerializationError":
      return "Deadlock"
    case "LockTimeoutError":
      return "Busy"
    default: {
      const { code, errno, fatal, sqlState } = Object(reason.cause)
      if (errno === rowChanged) return "Deadlock"
      // To mysql2, a lost socket is a fatal error that did not come from the server.
      const isLost = (fatal === true && sqlState === undefined) || disconnected.has(errno)
      return isLost || unavailable.test(code) ? "Unavailable" : "Failed"
    }
  }
}

/** Keeps only the messages. The driver's error also has the database's details, which quote whole rows. */
export const toStorageError = (error: SqlError): StorageError => {
  const { cause } = error.reason
  const { code } = Object(cause)
  const detail = cause instanceof Error && cause.message !== "" && !quoting.test(code) ? cause.message : code
  return new StorageError({
    reason: reasonOf(error),
    problem: describeError(typeof detail === "string" ? `${error.message}: ${detail}` : error.message)
  })
}
