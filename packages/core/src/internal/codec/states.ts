/** Encodes a fold's state. The fold later continues from what was stored, so nothing in the state may be lost. */
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { codecOf } from "./codec.ts"
import { differenceOf, type Path } from "./values.ts"

/** The keys of a record are data. So a path shows only declared fields, and its last key if that looks like a field. */
const describePath = (fields: ReadonlySet<PropertyKey>, path: Path): string =>
  path
    .map((key, index) => {
      const looksLikeField = index === path.length - 1 && /^[a-z_$][\w$]{0,39}$/i.test(String(key))
      return typeof key === "number" || fields.has(key) || looksLikeField ? key : "*"
    })
    .join(".")

/**
 * The codec's `encode`, which also fails if the value has anything that its schema leaves out. See `differenceOf` for
 * `dataOnly`.
 */
export const encodeWhole = <A>(
  schema: Schema.Codec<A, unknown>,
  value: A,
  dataOnly = false
): Result.Result<{ readonly text: string; readonly copy: A }, string> => {
  const { encode, shape } = codecOf(schema)
  const encoded = encode(value)
  const lost = encoded._tag === "Success" ? differenceOf(value, encoded.success.copy, dataOnly) : undefined
  if (lost === undefined) return encoded
  const place = lost.length === 0 ? "" : ` at ${describePath(shape.fields, lost)}`
  return Result.fail(
    `it holds more than its schema describes${place}. Add that field or class to the schema, or leave it out of the fold`
  )
}
