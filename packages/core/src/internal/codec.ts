/** Compiles a schema's way to JSON text and back, once. */
import { memoize } from "effect/Function"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as SchemaJITCompiler from "effect/schema/SchemaJITCompiler"
import * as AST from "effect/SchemaAST"
import * as SchemaIssue from "effect/SchemaIssue"
import * as SchemaParser from "effect/SchemaParser"
import { parseJson } from "./json.ts"
import { type SchemaShape, schemaShapeOf } from "./schemaShape.ts"
import { withoutUndefined } from "./values.ts"

/** A schema's way to JSON text and back. A failure is a sentence that quotes no value. */
interface Codec<A> {
  readonly shape: SchemaShape
  /** The text, and the copy that a reader gets from it. Fails unless that copy equals `value`. */
  readonly encode: (value: A) => Result.Result<{ readonly text: string; readonly copy: A }, string>
  readonly decode: (text: string) => Result.Result<A, string>
  readonly validate: (value: unknown) => Result.Result<A, string>
}

const listIssues = SchemaIssue.makeFormatterStandardSchemaV1()

/** The keys of a record are payload too, so a path shows only what the schema declares. */
export const explain = ({ fields }: SchemaShape, issue: SchemaIssue.Issue): string => {
  const { message, path = [] } = listIssues(issue).issues[0]!
  const keys = path.map((key) => (typeof key === "number" || fields.has(String(key)) ? String(key) : "*"))
  return keys.length === 0 ? message : `${message} at ${keys.join(".")}`
}

/** A thrown message may quote the payload, so only the kind of error is reported. */
export const threw = (error: unknown): string => `it threw ${error instanceof Error ? error.name : "a value"}`

/** Where members of a union overlap, ignoring extra keys would let the first one win and drop the other's fields. */
export const parseOptions = ({ overlaps }: SchemaShape): AST.ParseOptions | undefined =>
  overlaps ? { onExcessProperty: "error" } : undefined

const makeCodec = <A>(schema: Schema.Codec<A, unknown>): Codec<A> => {
  const shape = schemaShapeOf(schema.ast)
  // A schema with a problem is refused by its definition, and may not even have a JSON codec.
  const json = shape.problem === undefined ? Schema.toCodecJson(schema) : schema
  for (const ast of [json.ast, AST.flip(json.ast)]) SchemaJITCompiler.enable(ast)
  const options = parseOptions(shape)
  const toJson = SchemaParser.encodeUnknownResult(json, options)
  const exactly = SchemaParser.decodeUnknownResult(json, options)
  const leniently = SchemaParser.decodeUnknownResult(json)
  // What is stored may have a key that this code does not know.
  const fromJson = shape.overlaps
    ? (value: unknown) => Result.orElse(exactly(value), () => leniently(value))
    : leniently
  const fromType = SchemaParser.decodeUnknownResult(Schema.toType(schema), options)
  const equivalent = Schema.toEquivalence(schema)

  const guarded =
    <In, Out>(parse: (input: In) => Result.Result<Out, SchemaIssue.Issue | string>) =>
    (input: In): Result.Result<Out, string> => {
      try {
        return Result.mapError(parse(input), (issue) => (typeof issue === "string" ? issue : explain(shape, issue)))
      } catch (error) {
        return Result.fail(threw(error))
      }
    }

  const roundTrip = (value: A): Result.Result<{ text: string; copy: A }, SchemaIssue.Issue | string> =>
    Result.flatMap(toJson(value), (encoded) => {
      const text = JSON.stringify(encoded)
      return Result.flatMap(fromJson(parseJson(text)), (copy) =>
        equivalent(value, copy)
          ? Result.succeed({ text, copy })
          : Result.fail("it would be read back as another value. Is a union ambiguous in JSON, like String | Date?")
      )
    })

  return {
    shape,
    decode: guarded((text) => fromJson(parseJson(text))),
    // JSON writes `undefined` as `null`. Where a field allows both, only leaving its key out keeps them apart.
    encode: guarded((value) =>
      Result.orElse(roundTrip(value), (problem) =>
        Result.mapError(roundTrip(withoutUndefined(value) as A), () => problem)
      )
    ),
    validate: guarded(fromType)
  }
}

export const codecOf = memoize(makeCodec) as <A>(schema: Schema.Codec<A, unknown>) => Codec<A> // `memoize` drops generics
