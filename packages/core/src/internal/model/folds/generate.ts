/** Generates the stored JSON of a schema's values. The values pass the schema's checks, unless no such value is found. */
import * as Arbitrary from "effect/Arbitrary"
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import * as SchemaParser from "effect/SchemaParser"
import type { Scalars } from "./scalars.ts"

const schemaOf = (ast: AST.AST) => Schema.make<Schema.Codec<unknown, unknown>>(ast)

const parserOf = memoize((ast: AST.AST) => SchemaParser.decodeUnknownResult(schemaOf(ast)))

const accepts = (ast: AST.AST, json: unknown): boolean =>
  Result.isSuccess(
    Result.flatMap(
      Result.try(() => parserOf(ast)(json)),
      (parsed) => parsed
    )
  )

/** Effect's generator knows patterns, ranges and formats that ordinary values miss. */
const arbitraryValues = memoize((ast: AST.AST): ReadonlyArray<unknown> => {
  const sample = () =>
    Effect.runSync(
      Arbitrary.sampleEffect(Arbitrary.schema(schemaOf(ast)), { count: 12, size: 4, seed: 1, maxDiscards: 200 })
    ).map((value) => SchemaParser.encodeUnknownSync(schemaOf(ast))(value))
  return Result.getOrElse(Result.try(sample), () => [])
})

const storedSide = (ast: AST.AST): AST.AST => (ast.encoding === undefined ? ast : storedSide(ast.encoding.at(-1)!.to))

const attempts = 4
/**
 * From this depth on, collections are empty and optional fields are absent. At three times this depth, values are
 * `null`.
 */
const shallowDepth = 5

export const makeGenerator = (scalars: Scalars): ((ast: AST.AST) => unknown) => {
  const { chance, formats, fraction, integer, key, length, pick, text } = scalars
  /**
   * How many times in a row a schema refused every ordinary value. After nine, Effect's generator is used on the first
   * refusal.
   */
  const misses = new Map<AST.AST, number>()
  let budget = 0

  const fieldsOf = ({ indexSignatures, propertySignatures }: AST.Objects, depth: number): unknown => {
    const isPresent = ({ type }: AST.PropertySignature): boolean =>
      !AST.isOptional(storedSide(type)) || (depth < shallowDepth && chance(0.65))
    const declared = propertySignatures.filter(isPresent).map(({ name, type }) => [name, generate(type, depth + 1)])
    const others = indexSignatures.flatMap(({ parameter, type }) =>
      repeat(depth, () => [
        AST.isString(parameter) && !parameter.checks ? key() : generate(parameter, depth + 1),
        generate(type, depth + 1)
      ])
    )
    return Object.fromEntries([...others, ...declared])
  }

  const repeat = <A>(depth: number, item: () => A): Array<A> =>
    Array.from({ length: depth < shallowDepth && budget > 0 ? length() : 0 }, item)

  const candidate = (ast: AST.AST, depth: number, attempt: number): unknown => {
    const stored = storedSide(ast)
    // The JSON of any number is a union with the names of those that are not finite.
    const node = AST.isNumber(ast) && AST.isUnion(stored) ? ast : stored
    const child = (type: AST.AST): unknown => generate(type, depth + 1)
    switch (node._tag) {
      case "String":
        return AST.isString(ast) || attempt === attempts - 1 ? text() : formats[attempt]!()
      case "Number":
        return attempt === 0 && chance(0.5) ? fraction() : integer()
      case "Boolean":
        return chance(0.5)
      case "Literal":
        return node.literal
      case "Enum":
        return pick(node.enums)[1]
      case "TemplateLiteral":
        return node.parts.map(child).join("")
      case "Objects":
        return fieldsOf(node, depth)
      case "Arrays": {
        const [item, ...last] = node.rest
        return [...node.elements.map(child), ...(item ? repeat(depth, () => child(item)) : []), ...last.map(child)]
      }
      case "Union":
        return node.types.length === 0 ? null : generate(pick(node.types), depth)
      case "Suspend":
        return child(node.thunk())
      case "Null":
        return null
      default:
        return pick([text, integer])()
    }
  }

  const generate = (ast: AST.AST, depth: number): unknown => {
    if (depth > 3 * shallowDepth || --budget < -1000) return null
    let json = candidate(ast, depth, 0)
    if (ast.checks === undefined && ast.encoding === undefined) return json
    const missed = misses.get(ast) ?? 0
    for (let attempt = 1; !accepts(ast, json); attempt++) {
      if (attempt === attempts || missed > 8) {
        misses.set(ast, missed + 1)
        return arbitraryValues(ast).length > 0 ? pick(arbitraryValues(ast)) : json
      }
      json = candidate(ast, depth, attempt)
    }
    misses.delete(ast)
    return json
  }

  return (ast) => {
    budget = 300
    return generate(ast, 0)
  }
}
