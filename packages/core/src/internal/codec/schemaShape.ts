/** Walks a schema to learn whether and how it can be stored. */
import * as Predicate from "effect/Predicate"
import * as AST from "effect/SchemaAST"
import { membersOverlap } from "./unions.ts"

/** What the library needs to know of a schema besides its parser. */
export interface SchemaShape {
  /** Differs between schemas whose structure, checks or encodings differ. */
  readonly description: string
  /** Every property name that the schema declares. */
  readonly fields: ReadonlySet<PropertyKey>
  /** Whether a parser that ignores extra keys could drop one that the type allows. */
  readonly overlaps: boolean
  /** Whether a part takes any value and stores it as well as it can, as `Schema.Defect` does. */
  readonly isLossy: boolean
  /** Why the schema cannot be stored, if it cannot. */
  readonly problem: string | undefined
}

/** The id, such as `effect/schema/Date`, and the parameters by which Effect identifies one of its own declarations. */
export const representationOf = ({ annotations }: AST.Declaration): { id?: string; payload?: unknown } => {
  const given = annotations?.["representation"]
  return Predicate.isObject(given) && typeof given.id === "string" ? { id: given.id, payload: given.payload } : {}
}

const declarationId = (ast: AST.Declaration): string =>
  representationOf(ast).id ?? String(ast.annotations?.["identifier"] ?? "")

const whyNotStorable = (ast: AST.Declaration): string | undefined => {
  if (declarationId(ast) === "effect/schema/Redacted") return "is Redacted, and would be stored in the clear"
  const { toCodec, toCodecJson } = ast.annotations ?? {}
  return (toCodecJson ?? toCodec) === undefined ? "has no JSON form" : undefined
}

export const schemaShapeOf = (root: AST.AST): SchemaShape => {
  const fields = new Set<PropertyKey>()
  const suspended: Array<AST.AST> = []
  let problem: string | undefined
  let overlaps = false
  let isLossy = false

  // `stored` is false on the decoded side of a transformation, which never reaches the storage.
  const describe = (ast: AST.AST, path: string, stored: boolean): unknown => [
    ast._tag,
    ast.context?.isOptional === true,
    ast.checks?.map((check) => check.annotations?.["expected"]),
    children(ast, path, stored && ast.encoding === undefined),
    ast.encoding?.map((link, index, all) => describe(link.to, path, stored && index === all.length - 1))
  ]

  const children = (ast: AST.AST, path: string, stored: boolean): unknown => {
    const each = (nodes: ReadonlyArray<AST.AST>): unknown => nodes.map((node) => describe(node, path, stored))
    switch (ast._tag) {
      case "Objects":
        overlaps ||= ast.indexSignatures.some(
          ({ parameter }) => !AST.isString(parameter) || parameter.checks !== undefined
        )
        return [
          ast.propertySignatures.map(({ name, type }) => {
            fields.add(name)
            if (stored && typeof name !== "string") problem ??= `${path} has a symbol as a key, which has no JSON form`
            return [String(name), describe(type, `${path}.${String(name)}`, stored)]
          }),
          ast.indexSignatures.map(({ parameter, type }) => each([parameter, type]))
        ]
      case "Unknown":
        isLossy ||= ast.encoding !== undefined
        return []
      case "Declaration": {
        isLossy ||= declarationId(ast) === "effect/schema/Error"
        const why = stored ? whyNotStorable(ast) : undefined
        if (why !== undefined) problem ??= `${path} ${why}`
        return [declarationId(ast), each(ast.typeParameters)]
      }
      case "Suspend":
        if (suspended.includes(ast)) return suspended.indexOf(ast)
        // A schema that a function builds anew at each level never repeats a node.
        return suspended.push(ast) > 100 ? [] : each([ast.thunk()])
      case "Arrays":
        return [each(ast.elements), each(ast.rest)]
      case "Union":
        overlaps ||= membersOverlap(ast)
        return each(ast.types)
      case "TemplateLiteral":
        return each(ast.parts)
      case "Literal":
        return [typeof ast.literal, String(ast.literal)]
      case "Enum":
        return ast.enums
      default:
        return []
    }
  }

  const description = JSON.stringify(describe(root, "schema", true))
  return { description, fields, overlaps, isLossy, problem }
}
