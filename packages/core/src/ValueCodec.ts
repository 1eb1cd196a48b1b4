/**
 * Stores any value as JSON text, with the encoding and the checks that events have. It is for code that keeps values
 * inside its own events, as the workflow engine does. A failure is a sentence that quotes no value.
 */
import type * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import type * as Schema from "effect/Schema"
import { effectCodecOf } from "./internal/codec/codec.ts"
import { schemaShapeOf } from "./internal/codec/schemaShape.ts"

const shapeOf = memoize(schemaShapeOf)

/** Why no value of this schema can be stored, if that is so. */
export const schemaProblem = (schema: Schema.Top): string | undefined => shapeOf(schema.ast).problem

/** Fails unless the schema can be stored, and a reader would get an equal value back. */
export const encode = <S extends Schema.Top>(
  schema: S,
  value: S["Type"]
): Effect.Effect<string, string, S["EncodingServices"] | S["DecodingServices"]> => effectCodecOf(schema).encode(value)

/** Ignores keys that the schema does not know, and never drops a field to fit an earlier member of a union. */
export const decode = <S extends Schema.Top>(
  schema: S,
  text: string
): Effect.Effect<S["Type"], string, S["DecodingServices"]> => effectCodecOf(schema).decode(text)
