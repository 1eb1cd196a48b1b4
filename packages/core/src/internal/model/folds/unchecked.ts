/** Converts to JSON and back without a schema's checks, which an initial state or a generated input need not pass. */
import { memoize } from "effect/Function"
import * as Schema from "effect/Schema"
import type * as AST from "effect/SchemaAST"
import * as SchemaParser from "effect/SchemaParser"
import { codecOf, parseOptions } from "../../codec/codec.ts"

/** Both functions throw where the value has the wrong structure. */
interface UncheckedCodec<A> {
  readonly ast: AST.AST
  readonly encode: (value: A) => unknown
  readonly decode: (json: unknown) => A
}

const make = <A>(schema: Schema.Codec<A, unknown>): UncheckedCodec<A> => {
  const json = Schema.toCodecJson(schema)
  const options = { ...parseOptions(codecOf(schema).shape), disableChecks: true }
  const decode = SchemaParser.decodeUnknownSync(json, options)
  return {
    ast: json.ast,
    encode: SchemaParser.encodeUnknownSync(json, options),
    // The parser may hand back parts of its input, which a fold could then change.
    decode: (json) => decode(structuredClone(json))
  }
}

export const uncheckedCodec = memoize(make) as typeof make // `memoize` drops generics
