/** SQLite's errors. Effect's classification of them is all that is needed. */
import { makeToStorageError, type ToStorageError } from "../../dialect/errors.ts"

export const toStorageError: ToStorageError = makeToStorageError({})
