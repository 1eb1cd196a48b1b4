/** PostgreSQL's error codes. */
import type { StorageError } from "eventfold/Errors"

/** The codes for a server that is stopping, starting or full, or that ended an idle session. */
const unavailable = /^(57P0[1235]|53300|25P03)$/

export const isReadOnly = (cause: unknown): boolean => Object(cause).code === "25006"

/** What an error means that the driver has not classified, if it is one of PostgreSQL's and is known. */
export const reasonOf = (cause: unknown): StorageError["reason"] | undefined =>
  unavailable.test(Object(cause).code) ? "Unavailable" : undefined
