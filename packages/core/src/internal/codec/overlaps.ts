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

const membersOf = (ast: AST.AST): ReadonlyArray<AST.AST> =>
  AST.isUnion(ast) ? ast.types.flatMap(membersOf) : AST.isSuspend(ast) ? membersOf(ast.thunk()) : [ast]

const takesAnything = (ast: AST.AST): boolean =>
  AST.isObjects(ast)
    ? ast.propertySignatures.length + ast.indexSignatures.length === 0
    : /^(Declaration|Unknown|Any|ObjectKeyword)$/.test(ast._tag)

/** Leaves out a member with the wrong literal in a field where another member has the right one. */
const withItsTag = (members: ReadonlyArray<AST.Objects>, value: Record<PropertyKey, unknown>) => {
  const literalsOf = ({ propertySignatures }: AST.Objects, areRight: boolean) =>
    propertySignatures
      .filter(({ name, type }) => AST.isLiteral(type) && (type.literal === value[name]) === areRight)
      .map(({ name }) => name)
  const tags = members.flatMap((member) => literalsOf(member, true))
  return members.filter((member) => !literalsOf(member, false).some((name) => tags.includes(name)))
}

/** Deletes the keys that none of the schemas has a place for. It never chooses between members that overlap. */
const trim = (schemas: ReadonlyArray<AST.AST>, value: unknown): void => {
  const members = [...new Set(schemas.flatMap(membersOf))]
  if (members.some(takesAnything)) return
  if (Array.isArray(value)) {
    const arrays = members.filter(AST.isArrays)
    for (const [index, item] of value.entries())
      trim(
        arrays.flatMap(({ elements, rest }) => elements[index] ?? rest),
        item
      )
  } else if (Predicate.isObject(value)) {
    const objects = withItsTag(members.filter(AST.isObjects), value)
    for (const key of Object.keys(value)) {
      const places = objects.flatMap(({ indexSignatures, propertySignatures }) => [
        ...propertySignatures.filter(({ name }) => name === key),
        ...indexSignatures
      ])
      if (places.length === 0) delete value[key]
      else
        trim(
          places.map(({ type }) => type),
          value[key]
        )
    }
  }
}

const options = { onExcessProperty: "error" } as const

/** Passes over the keys that no member declares, and fails rather than drop any other. It throws as a parser does. */
export const carefulParser = <A>(json: Schema.Codec<A, unknown>): ((text: string) => A) => {
  const attempt = SchemaParser.decodeUnknownResult(json, options)
  const insist = SchemaParser.decodeUnknownSync(json, options)
  return (text) => {
    const value = parseJson(text)
    const asStored = attempt(value)
    if (asStored._tag === "Success") return asStored.success
    trim([AST.toEncoded(json.ast)], value)
    return insist(value)
  }
}

/** `carefulParser` for a schema that may wait, or need services. */
export const carefulDecoder = <A>(json: Schema.Codec<A, unknown>) => {
  const decode = SchemaParser.decodeUnknownEffect(json, options)
  return (value: unknown) => Effect.catch(decode(value), () => (trim([AST.toEncoded(json.ast)], value), decode(value)))
}
