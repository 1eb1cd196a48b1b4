/** Whether one member of a union could take what another has stored. */
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"

/** The alternatives that a JSON codec reads. `undefined` stands for one that may take anything. */
const storedAs = (ast: AST.AST): ReadonlyArray<AST.AST | undefined> => {
  if (ast.encoding?.some(({ transformation }) => transformation._tag === "Middleware")) return [undefined]
  if (ast.encoding !== undefined) return storedAs(ast.encoding.at(-1)!.to)
  if (AST.isSuspend(ast)) return storedAs(ast.thunk())
  if (AST.isUnion(ast)) return ast.types.flatMap(storedAs)
  if (AST.isEnum(ast)) return ast.enums.map(([, value]) => new AST.Literal(value))
  if (AST.isObjects(ast)) return [ast.propertySignatures.length + ast.indexSignatures.length > 0 ? ast : undefined]
  return [/^(String|TemplateLiteral|Number|Boolean|Literal|Null|Arrays|Never)$/.test(ast._tag) ? ast : undefined]
}

const kindOf = (ast: AST.AST): string =>
  AST.isLiteral(ast) ? typeof ast.literal : AST.isTemplateLiteral(ast) ? "string" : ast._tag.toLowerCase()

const isRequired = (ast: AST.AST): boolean =>
  ast.encoding === undefined
    ? !AST.isOptional(ast)
    : ast.encoding.every(({ transformation }) => transformation._tag !== "Middleware") &&
      isRequired(ast.encoding.at(-1)!.to)

const refusesAll = (reader: AST.AST, writer: AST.AST, depth: number): boolean =>
  storedAs(reader).every((taker) =>
    storedAs(writer).every((stored) => {
      if (taker === undefined || stored === undefined) return false
      if (kindOf(taker) !== kindOf(stored)) return true
      if (AST.isLiteral(stored)) return !Schema.is(Schema.make(taker))(stored.literal)
      if (AST.isLiteral(taker)) return !Schema.is(Schema.make(stored))(taker.literal)
      if (!AST.isObjects(taker) || !AST.isObjects(stored) || depth === 0) return false
      return taker.propertySignatures.some(({ name, type }) => {
        if (!isRequired(type)) return false
        const field = stored.propertySignatures.find((each) => each.name === name)
        return field === undefined ? stored.indexSignatures.length === 0 : refusesAll(type, field.type, depth - 1)
      })
    })
  )

/** False only if `reader` is sure to refuse all that `writer` stores. */
export const mayTake = (reader: AST.AST, writer: AST.AST): boolean =>
  !refusesAll(Schema.toCodecJson(Schema.make(reader)).ast, Schema.toCodecJson(Schema.make(writer)).ast, 3)
