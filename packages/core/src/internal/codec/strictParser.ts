/**
 * Stored JSON may have keys that this code does not know. Where members of a union overlap, a parser that ignored them
 * would let the first member win, and drop the fields of the right one.
 */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import * as SchemaParser from "effect/SchemaParser"
import { parseJson } from "./json.ts"
import { storedMembersOf, tagsOf } from "./unions.ts"

/** Leaves out a member whose tag differs from the value's, if another member has the value's tag in that field. */
const membersWithTag = (members: ReadonlyArray<AST.Objects>, value: Record<PropertyKey, unknown>) => {
  const matching = members.flatMap(tagsOf).filter(({ name, type }) => type.literal === value[name])
  const isMatched = (field: PropertyKey): boolean => matching.some(({ name }) => name === field)
  return members.filter((member) =>
    tagsOf(member).every(({ name, type }) => type.literal === value[name] || !isMatched(name))
  )
}

/** Deletes the keys that none of the schemas declares. It never chooses between members that overlap. */
const trim = (schemas: ReadonlyArray<AST.AST>, value: unknown): void => {
  const members = [...new Set(schemas.flatMap(storedMembersOf))]
  if (members.some(AST.isUnknown)) return
  if (Array.isArray(value)) {
    const arrays = members.filter(AST.isArrays)
    for (const [index, item] of value.entries())
      trim(
        arrays.flatMap(({ elements, rest }) => elements[index] ?? rest),
        item
      )
  } else if (Predicate.isObject(value)) {
    const objects = membersWithTag(members.filter(AST.isObjects), value)
    for (const key of Object.keys(value)) {
      const types = objects
        .flatMap(({ indexSignatures, propertySignatures }) => [
          ...propertySignatures.filter(({ name }) => name === key),
          ...indexSignatures
        ])
        .map(({ type }) => type)
      if (types.length === 0) delete value[key]
      else trim(types, value[key])
    }
  }
}

const options = { onExcessProperty: "error" } as const

/** Ignores the keys that no member declares, and throws rather than drop any other key. */
export const strictParser = <A>(json: Schema.Codec<A, unknown>): ((text: string) => A) => {
  const tryDecode = SchemaParser.decodeUnknownResult(json, options)
  const decodeOrThrow = SchemaParser.decodeUnknownSync(json, options)
  return (text) => {
    const value = parseJson(text)
    const asStored = tryDecode(value)
    if (asStored._tag === "Success") return asStored.success
    trim([AST.toEncoded(json.ast)], value)
    return decodeOrThrow(value)
  }
}

/** `strictParser` for a schema that may wait, or need services. */
export const strictDecoder = <A>(json: Schema.Codec<A, unknown>) => {
  const decode = SchemaParser.decodeUnknownEffect(json, options)
  return (value: unknown) =>
    Effect.catch(decode(value), () => {
      trim([AST.toEncoded(json.ast)], value)
      return decode(value)
    })
}
