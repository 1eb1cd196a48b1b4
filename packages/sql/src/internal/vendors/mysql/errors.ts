/** The error codes of MySQL and MariaDB. */
import type { StorageError } from "eventfold/Errors"

/** The numbers for a server that is stopping, or that killed or timed out a session. */
const disconnected = new Set([1053, 1152, 1158, 1159, 1160, 1161, 1927, 4031])

/** Those for a server or a session that is read-only, and for a Galera node that is cut off from its cluster. */
const readOnly = new Set([1290, 1792, 1836, 1047])

export const isReadOnly = (cause: unknown): boolean => readOnly.has(Object(cause).errno)

/** MariaDB's for a row that changed after the transaction's snapshot. It rolls the transaction back. */
const rowChanged = 1020

/** What an error means that the driver has not classified, if it is one of MySQL's and is known. */
export const reasonOf = (cause: unknown): StorageError["reason"] | undefined => {
  const { errno, fatal, sqlState } = Object(cause)
  if (errno === rowChanged) return "Deadlock"
  // To mysql2, a lost socket is a fatal error that did not come from the server.
  return (fatal === true && sqlState === undefined) || disconnected.has(errno) ? "Unavailable" : undefined
}

/** Whether the message of an error with this code quotes a value or the statement. */
export const quotesValues = (code: string): boolean => /^ER_(DUP_ENTRY|PARSE_ERROR|TRUNCATED_WRONG_VALUE)/.test(code)
