import * as Predicate from "effect/Predicate"

/** The `code` that Node and the database drivers give their errors, such as `EPIPE`. */
export const codeOf = (error: unknown): unknown => (Predicate.hasProperty(error, "code") ? error.code : undefined)
