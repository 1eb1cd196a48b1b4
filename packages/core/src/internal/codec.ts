import * as Equal from "effect/Equal"
import { memoize } from "effect/Function"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as SchemaIssue from "effect/SchemaIssue"
import * as SchemaParser from "effect/SchemaParser"
import { type Shape, shapeOf } from "./schemaShape.ts"

/** A schema's way to JSON text and back. A failure is a sentence that quotes no value. */
export interface Codec<A> {
  readonly shape: Shape
  /** The text, and the copy that a reader gets from it. Fails unless that copy equals `value`. */
  readonly encode: (value: A) => Result.Result<{ readonly text: string; readonly copy: A }, string>
  readonly decode: (text: string) => Result.Result<A, string>
  readonly validate: (value: unknown) => Result.Result<A, string>
}

const listIssues = SchemaIssue.makeFormatterStandardSchemaV1()

/** A thrown message may quote the payload, so only the kind of error is reported. */
export const threw = (error: unknown): string => `it threw ${error instanceof Error ? error.name : "a value"}`

const withoutUndefined = (value: unknown): unknown => {
  if (Array.isArray(value)) return value.map(withoutUndefined)
  if (!Predicate.isObject(value) || Object.getPrototypeOf(value) !== Object.prototype) return value
  const defined = Object.entries(value).filter(([, field]) => field !== undefined)
  return Object.fromEntries(defined.map(([key, field]) => [key, withoutUndefined(field)]))
}

const makeCodec = <A>(schema: Schema.Codec<A, unknown>): Codec<A> => {
  const shape = shapeOf(schema.ast)
  // A schema with a problem is refused by its definition, and may not even have a JSON codec.
  const json = shape.problem === undefined ? Schema.toCodecJson(schema) : schema
  const toJson = SchemaParser.encodeUnknownResult(json)
  const fromJson = SchemaParser.decodeUnknownResult(json)
  const fromType = SchemaParser.decodeUnknownResult(Schema.toType(schema))
  const equivalent = Schema.toEquivalence(schema)

  // The keys of a record are payload too, so a path shows only what the schema declares.
  const explain = (issue: SchemaIssue.Issue): string => {
    const { message, path = [] } = listIssues(issue).issues[0]!
    const keys = path.map((key) => (typeof key === "number" || shape.fields.has(String(key)) ? String(key) : "*"))
    return keys.length === 0 ? message : `${message} at ${keys.join(".")}`
  }

  const parse = <In, Out>(
    parser: (input: In) => Result.Result<Out, SchemaIssue.Issue>,
    input: In
  ): Result.Result<Out, string> => {
    try {
      return Result.mapError(parser(input), explain)
    } catch (error) {
      return Result.fail(threw(error))
    }
  }
  const fromText = (text: string): ReturnType<typeof fromJson> => fromJson(JSON.parse(text))
  const toText = (value: A): Result.Result<string, SchemaIssue.Issue> =>
    Result.map(toJson(value), (json) => JSON.stringify(json))
  const decode: Codec<A>["decode"] = (text) => parse(fromText, text)

  const roundTrip: Codec<A>["encode"] = (value) => {
    const encoded = parse(toText, value)
    if (encoded._tag === "Failure") return Result.fail(encoded.failure)
    const text = encoded.success
    return Result.flatMap(decode(text), (copy) =>
      equivalent(value, copy)
        ? Result.succeed({ text, copy })
        : Result.fail("it would be read back as another value. Is a union ambiguous in JSON, like String | Date?")
    )
  }

  return {
    shape,
    decode,
    // JSON writes `undefined` as `null`. Where a field allows both, only leaving its key out keeps them apart.
    encode: (value) =>
      Result.orElse(roundTrip(value), (problem) =>
        Result.mapError(roundTrip(withoutUndefined(value) as A), () => problem)
      ),
    validate: (value) => parse(fromType, value)
  }
}

export const codecOf = memoize(makeCodec) as <A>(schema: Schema.Codec<A, unknown>) => Codec<A> // `memoize` drops generics

/**
 * Hands out copies of a fold's starting value, so that changing one result cannot change the next. The value may break
 * the schema's checks, as a blank name does. One that the schema cannot copy exactly is shared.
 */
export const copier = <A>(schema: Schema.Codec<A, unknown>, value: A): (() => A) => {
  if (!Predicate.isObjectKeyword(value)) return () => value
  const json = Schema.toCodecJson(schema)
  const decode = SchemaParser.decodeUnknownSync(json, { disableChecks: true })
  const text = Result.try(() => JSON.stringify(SchemaParser.encodeSync(json, { disableChecks: true })(value)))
  const copy = (): A => decode(JSON.parse(Result.getOrThrow(text)))
  return Equal.equals(Result.try(copy), Result.succeed(value)) ? copy : () => value
}
