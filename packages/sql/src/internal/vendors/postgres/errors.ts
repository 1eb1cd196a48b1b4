/** PostgreSQL's error codes. */
import type { SqlError } from "effect/sql/SqlError"
import { fieldOf, makeToStorageError, type ToStorageError } from "../../dialect/errors.ts"

/** The codes for a server that is stopping, starting or full, or that ended an idle session. */
const unavailable = new Set<unknown>(["57P01", "57P02", "57P03", "57P05", "53300", "25P03"])

const readOnly = "25006"

export const isReadOnly = ({ reason }: SqlError): boolean => fieldOf(reason.cause, "code") === readOnly

export const toStorageError: ToStorageError = makeToStorageError({
  reasonOf: (cause) => {
    const code = fieldOf(cause, "code")
    return code === readOnly || unavailable.has(code) ? "Unavailable" : undefined
  }
})
