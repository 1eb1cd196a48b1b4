/**
 * How values travel to MySQL and back. Text goes both ways as UTF-8 bytes, in statements that are all ASCII and have no
 * escapes, so they mean the same in every `sql_mode` and character set. Nothing is prepared: a server has room for few
 * prepared statements, and these have many shapes.
 */
import * as Effect from "effect/Effect"
import * as Base64 from "effect/encoding/Base64"
import * as Hex from "effect/encoding/Hex"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import { type Rows, rowsOf } from "../../dialect/fragments.ts"
import type { Syntax } from "../../dialect/syntax.ts"

type Value = string | number | null | undefined

/** The driver puts this in a placeholder's place as it is. As a parameter, it stays out of spans. */
interface Verbatim {
  readonly toSqlString: () => string
}

const verbatim = (text: string): Verbatim => ({ toSqlString: () => text })

/** Printable ASCII, but for the quote and the backslash. */
const plain = /^[ -&(-[\]-~]+$/

/** In hexadecimal, the largest value would not fit in a packet. */
const longText = 2 ** 16

const literal = (value: Value): string => {
  if (typeof value !== "string") return String(value ?? "NULL")
  if (plain.test(value)) return `_binary'${value}'`
  return value.length < longText ? `X'${Hex.encode(value)}'` : `from_base64('${Base64.encode(value)}')`
}

/** The rows of a `VALUES` clause. */
export const tuples = (rows: ReadonlyArray<ReadonlyArray<Value>>): Verbatim =>
  verbatim(rows.map((row) => `(${row.map(literal).join()})`).join())

/** A character takes up to six bytes as a literal, and a statement may name a row twice. That is within 16 MiB. */
const partSize = 2 ** 20

/** What an item's numbers and punctuation count for. */
export const itemOverhead = 64

export const split: Syntax["split"] = (items, sizeOf) => {
  const parts: Array<Array<(typeof items)[number]>> = []
  let room = 0
  for (const item of items) {
    const size = sizeOf(item) + itemOverhead
    if (size > room) {
      parts.push([])
      room = partSize
    }
    parts.at(-1)!.push(item)
    room -= size
  }
  return parts
}

const decoder = new TextDecoder("utf-8", { ignoreBOM: true })

const decode = (rows: Array<Array<unknown>>): Array<Array<unknown>> => {
  for (const row of rows) {
    for (let index = 0; index < row.length; index++) {
      const value = row[index]
      if (value instanceof Uint8Array) row[index] = decoder.decode(value)
    }
  }
  return rows
}

export interface Wire extends Pick<Syntax, "given"> {
  readonly run: <Row extends ReadonlyArray<unknown>>(statement: Fragment) => Rows<Row>
  /** Runs several statements in one round trip, up to the first that fails. Gives the rows of those that select. */
  readonly runAll: <Row extends ReadonlyArray<unknown>>(
    statements: ReadonlyArray<Fragment | string>
  ) => Effect.Effect<ReadonlyArray<ReadonlyArray<Row>>, SqlError>
}

export const makeWire = (sql: SqlClient): Wire => {
  const send = (statement: Fragment) =>
    Effect.suspend(() => {
      const [text, values] = sql`${statement}`.compile()
      const literals = values.map((value) => (typeof value === "string" ? verbatim(literal(value)) : value))
      return sql.unsafe(text, literals).valuesUnprepared
    })
  const inSequence = sql.join(";\n", false)

  // The casts say what the statements select.
  return {
    run: (statement) => Effect.map(send(statement), (rows) => decode(rows as never) as never),
    runAll: (statements) =>
      Effect.map(send(inSequence(statements)), (results) =>
        (statements.length === 1 ? [results] : results).filter(Array.isArray).map((rows) => decode(rows) as never)
      ),
    /** For keys, which are at most 520 bytes. */
    given: (columns) => {
      // One row is the usual case, and the server plans constants much sooner.
      if (columns[0]![2].length === 1) {
        const values = columns.map(([name, , [value]]) => sql`${value} AS ${sql.literal(name)}`)
        return sql`(SELECT ${sql.csv(values)}) AS given`
      }
      const rows = rowsOf(columns).map((row) => row.map((each) => (typeof each === "string" ? Hex.encode(each) : each)))
      const types = { text: "varchar(1040) CHARACTER SET ascii", bigint: "bigint" }
      return sql`(
        SELECT ${sql.csv(columns.map(([name, type]) => (type === "text" ? `unhex(${name}) AS ${name}` : name)))}
        FROM json_table(${verbatim(`'${JSON.stringify(rows)}'`)}, '$[*]' COLUMNS (
          ${sql.csv(columns.map(([name, type], index) => `${name} ${types[type]} PATH '$[${index}]'`))})) AS json
      ) AS given`
    }
  }
}
