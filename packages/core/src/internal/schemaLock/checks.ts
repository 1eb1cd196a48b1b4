/** A schema's checks as text, and which of them follow from which. */
import * as Predicate from "effect/Predicate"
import type * as AST from "effect/SchemaAST"
import { builtInName } from "./builtIns.ts"

/** The start of the text of a check that is the application's own function. */
export const custom = "custom"

const bound =
  /^is(?:Min|Max|Between|(?:Greater|Less)Than(?:OrEqualTo)?)(Length|Size|Properties|CodePoints|BigInt|Date)?$/

const describeBounds = (measure: string, payload: Record<string, unknown>): Array<string> =>
  Object.entries(payload).flatMap(([key, limit]) => {
    if (typeof limit === "boolean") return []
    const side = /min/i.test(key) ? "Minimum" : "Maximum"
    if (side === "Minimum" && limit === 0 && measure !== "value") return [] // no count is below 0
    const open = key.startsWith("exclusive") || payload[`exclusive${side}`] === true
    return [`${measure} ${side === "Minimum" ? ">" : "<"}${open ? "" : "="} ${limit}`]
  })

export const describeCheck = (check: AST.Check<unknown>): Array<string> => {
  if (check._tag === "FilterGroup") return check.checks.flatMap(describeCheck)
  const { expected, representation } = check.annotations ?? {}
  const name = /^effect\/schema\/(\w+)$/.exec(representation?.id ?? "")?.[1]
  if (name === undefined || representation?.schemas !== undefined) {
    const owner = builtInName(check.run)
    if (owner !== undefined) return [`is ${owner}`]
    return [expected === undefined ? custom : `${custom}: ${expected}`]
  }
  const payload = Predicate.isObject(representation?.payload) ? representation.payload : {}
  const limits = bound.exec(name)
  if (limits !== null) return describeBounds(limits[1]?.toLowerCase() ?? "value", payload)
  if (name === "isPattern") return [`matches /${payload.source}/${payload.flags}`]
  return [Object.keys(payload).length === 0 ? name : `${name} ${JSON.stringify(payload)}`]
}

/** A bound as `limit <= value` or `limit < value`. An upper bound has both sides negated. */
const parseBound = (check: string, whole: boolean) => {
  const [, measure, side, closed, text] = /^(\w+) ([<>])(=?) (\S+)$/.exec(check) ?? []
  if (text === undefined) return undefined
  const value = measure === "bigint" ? BigInt(text) : measure === "date" ? Date.parse(text) : Number(text)
  const limit = side === ">" ? value : -value
  return whole && closed === "" && typeof limit === "number"
    ? { kind: `${measure}${side}`, limit: Math.floor(limit) + 1, open: false }
    : { kind: `${measure}${side}`, limit, open: closed === "" }
}

/**
 * The first check in `wanted` that does not follow from those in `given`. `whole` says that the values are whole
 * numbers.
 */
export const unimplied = (
  given: ReadonlyArray<string>,
  wanted: ReadonlyArray<string>,
  whole: boolean
): string | undefined => {
  const spare = given.filter((check) => check.startsWith(custom))
  const claim = (fits: (check: string) => boolean): boolean => {
    const index = spare.findIndex(fits)
    return index !== -1 && spare.splice(index, 1).length > 0
  }
  const unmatched = wanted.filter((check) => !claim((each) => each === check))
  return unmatched.find((check) => {
    // A custom check may gain or lose its `expected` text. Another text may state another limit.
    if (check.startsWith(custom)) return !claim((each) => each === custom || check === custom)
    const needed = parseBound(check, false)
    if (needed === undefined) return !given.includes(check)
    return !given.some((each) => {
      const known = parseBound(each, whole)
      if (known?.kind !== needed.kind) return false
      return known.limit > needed.limit || (known.limit === needed.limit && (known.open || !needed.open))
    })
  })
}
