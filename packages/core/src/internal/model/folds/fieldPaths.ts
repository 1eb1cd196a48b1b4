/** The places of an event's fields in its stored JSON, as in `.lines.*.discount`. */
import * as Predicate from "effect/Predicate"
import * as AST from "effect/SchemaAST"

/** A recursive schema is followed this many times. */
const maxRecursion = 2

const pathsIn = (ast: AST.AST, path: string, recursions: number): Array<string> => {
  const inside = (types: ReadonlyArray<AST.AST>, path: string): Array<string> =>
    types.flatMap((type) => pathsIn(type, path, recursions))
  if (AST.isUnion(ast)) return inside(ast.types, path)
  if (AST.isArrays(ast)) return inside([...ast.elements, ...ast.rest], `${path}.*`)
  if (AST.isSuspend(ast)) return recursions < maxRecursion ? pathsIn(ast.thunk(), path, recursions + 1) : []
  if (!AST.isObjects(ast)) return []
  const declared = ast.propertySignatures.flatMap(({ name, type }) => {
    const own = `${path}.${String(name)}`
    return [own, ...inside([type], own)]
  })
  return [
    ...declared,
    ...inside(
      ast.indexSignatures.map(({ type }) => type),
      `${path}.*`
    )
  ]
}

export const fieldPathsOf = (ast: AST.AST): Array<string> => [...new Set(pathsIn(AST.toEncoded(ast), "", 0))]

/** The JSON without the fields at the `unwanted` paths. A key that is not among the `declared` ones belongs to a record. */
export const withoutFields = (
  json: unknown,
  unwanted: ReadonlyArray<string>,
  declared: ReadonlyArray<string>,
  path = ""
): unknown => {
  if (Array.isArray(json)) return json.map((item) => withoutFields(item, unwanted, declared, `${path}.*`))
  if (!Predicate.isObject(json)) return json
  const kept = Object.entries(json).flatMap(([key, field]) => {
    const own = declared.includes(`${path}.${key}`) ? `${path}.${key}` : `${path}.*`
    return unwanted.includes(own) ? [] : [[key, withoutFields(field, unwanted, declared, own)]]
  })
  return Object.fromEntries(kept)
}
