/**
 * Stored JSON may have keys that this code does not know. Where members of a union overlap, a parser that ignored them
 * would let the first member win, and drop the fields of the right one.
 */
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { type Issue, Pointer } from "effect/SchemaIssue"
import * as SchemaParser from "effect/SchemaParser"
import { parseJson } from "./json.ts"

/** What an exact parser has against a value that is of the right shape. */
interface Misfit {
  readonly unknown: ReadonlyArray<readonly [owner: Record<PropertyKey, unknown>, key: PropertyKey]>
  readonly failedChecks: ReadonlyArray<Issue>
}

const loss = ({ unknown }: Misfit): number =>
  unknown.reduce((size, [owner, key]) => size + JSON.stringify([key, owner[key]]).length, 0)

/** Of a union, it takes the member that loses least. Gives `undefined` if the value has another shape altogether. */
const misfitOf = (issue: Issue, value: unknown): Misfit | undefined => {
  switch (issue._tag) {
    case "Pointer": {
      const { issue: inner, path } = issue
      const owner = path.slice(0, -1).reduce((parent, key) => Object(parent)[key], value)
      const key = path.at(-1)!
      if (inner._tag === "UnexpectedKey") {
        const isStored = Predicate.isObject(owner) && Object.hasOwn(owner, key)
        return isStored ? { unknown: [[owner, key]], failedChecks: [] } : undefined
      }
      const misfit = misfitOf(inner, Object(owner)[key])
      return misfit && { ...misfit, failedChecks: misfit.failedChecks.map((check) => new Pointer(path, check)) }
    }
    case "Composite": {
      const parts = issue.issues.map((part) => misfitOf(part, value))
      if (!parts.every(Predicate.isNotUndefined)) return undefined
      return {
        unknown: parts.flatMap(({ unknown }) => unknown),
        failedChecks: parts.flatMap(({ failedChecks }) => failedChecks)
      }
    }
    case "AnyOf":
      return issue.issues
        .map((member) => misfitOf(member, value))
        .filter(Predicate.isNotUndefined)
        .sort((a, b) => loss(a) - loss(b))[0]
    case "Encoding":
      return misfitOf(issue.issue, value)
    case "Filter":
    case "InvalidValue":
      return { unknown: [], failedChecks: [issue] }
    default:
      return undefined
  }
}

/** Removes the keys that the best-fitting members do not declare, and then parses exactly. It throws as a parser does. */
export const carefulParser = <A>(json: Schema.Codec<A, unknown>): ((text: string) => A) => {
  const exactly = SchemaParser.decodeUnknownResult(json, { onExcessProperty: "error" })
  const leniently = SchemaParser.decodeUnknownSync(json)
  // This tries every field of every member, so it must run none of the user's checks or transformations.
  const shapeAlone = SchemaParser.decodeUnknownResult(Schema.toEncoded(json), {
    onExcessProperty: "error",
    errors: "all",
    disableChecks: true
  })

  return (text) => {
    const value = parseJson(text)
    const asStored = exactly(value)
    if (asStored._tag === "Success") return asStored.success

    const shape = shapeAlone(value)
    const unknown = shape._tag === "Failure" ? misfitOf(shape.failure, value)?.unknown : undefined
    for (const [owner, key] of unknown ?? []) delete owner[key]
    const trimmed = exactly(value)
    if (trimmed._tag === "Success") return trimmed.success

    const misfit = misfitOf(trimmed.failure, value)
    if (misfit?.unknown.length === 0) throw new Error("A check failed", { cause: misfit.failedChecks[0] })
    // Either this fails too, or the excess is not in the JSON itself but in what a transformation makes of it.
    return leniently(parseJson(text))
  }
}
