/** Effect's own transformations, declarations and checks are known by name, so they need no examples. */
import * as Schema from "effect/Schema"
import * as AST from "effect/SchemaAST"
import * as SchemaTransformation from "effect/SchemaTransformation"

const partsOf = (ast: AST.AST): ReadonlyArray<unknown> => [
  ...(AST.isDeclaration(ast) ? [ast.run] : []),
  ...(ast.checks ?? []).flatMap((check) => (check._tag === "Filter" ? [check.run] : [])),
  ...(ast.encoding ?? []).flatMap(({ to, transformation }) => [transformation, ...partsOf(to)])
]

/**
 * Of several schemas that share a part, the shortest name wins. Further parts of one schema are numbered, as in `Trim
 * 2`.
 */
const nameParts = (): ReadonlyMap<unknown, string> => {
  const names = new Map<unknown, string>(Object.entries(SchemaTransformation).map(([name, each]) => [each, name]))
  const exported = Object.entries<unknown>(Schema).sort(([a], [b]) => a.length - b.length || (a < b ? -1 : 1))
  for (const [name, schema] of exported) {
    const fresh = [...new Set(Schema.isSchema(schema) ? partsOf(schema.ast) : [])].filter((part) => !names.has(part))
    for (const alike of Map.groupBy(fresh, (part) => typeof part).values())
      for (const [index, part] of alike.entries()) names.set(part, index === 0 ? name : `${name} ${index + 1}`)
  }
  return names
}

let names: ReadonlyMap<unknown, string> | undefined

/** The name of the export that has this transformation, or this `run`. */
export const builtInName = (part: unknown): string | undefined => (names ??= nameParts()).get(part)
