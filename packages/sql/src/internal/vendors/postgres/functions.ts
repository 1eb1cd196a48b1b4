/** What the library's functions have in common, and how they are called. */
import type { SqlClient } from "effect/sql/SqlClient"
import type { Statement } from "effect/sql/Statement"
import type { Rows } from "../../dialect/fragments.ts"

/** A function keeps its plans. One made while a table was nearly empty would otherwise scan that table for ever. */
export const byIndex = "SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan"

/** JSON texts come joined by this character, which JSON cannot hold. That spares both sides the escaping of an array. */
export const joinJson = (texts: ReadonlyArray<string | null>): string => texts.join("\x01")

/** The array of what `joinJson` has joined. */
export const splitJson = (parameter: string): string => `string_to_array(${parameter}, chr(1), '')`

/** Aggregates texts that may hold any character into one. That is cheaper on both sides than an array or JSON. */
export const joinAny = (column: string): string =>
  `string_agg(replace(${column}, chr(1), chr(1) || chr(2)), chr(1) || chr(1))`

/** The texts that `joinAny` has joined. */
export const splitAny = (joined: string): Array<string> => {
  const texts = joined.split("\x01\x01")
  return joined.includes("\x02") ? texts.map((text) => text.replaceAll("\x01\x02", "\x01")) : texts
}

/** The places in an array, as a table whose column has this name. */
export const placesIn = (array: string, name: string): string => `generate_series(1, cardinality(${array})) ${name}`

/**
 * Calls a function. The statement's plan reads no table, so it is safe to prepare. A function that gives one value is
 * cheaper to call as an expression than as a table.
 */
export const makeCaller = (
  sql: SqlClient,
  name: string,
  gives: "rows" | "one value" = "rows"
): ((parameters: ReadonlyArray<unknown>) => Statement<object>) => {
  const select = gives === "rows" ? "SELECT * FROM" : "SELECT"
  const byArity: Array<string> = []
  return (parameters) =>
    sql.unsafe(
      (byArity[parameters.length] ??= `${select} ${name}(${parameters.map((_, index) => `$${index + 1}`)})`),
      parameters
    )
}

/** Gives the library's function of a name, to be called for its rows. */
export const functionsOf = (sql: SqlClient, prefix: string) => (name: string) => {
  const call = makeCaller(sql, `${prefix}${name}`)
  return <Row extends ReadonlyArray<unknown>>(...parameters: ReadonlyArray<unknown>) =>
    call(parameters).values as Rows<Row>
}
