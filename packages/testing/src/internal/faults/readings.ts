/** A read model as it was at one moment, in a form that can be compared. */
import { format } from "effect/Formatter"
import * as Predicate from "effect/Predicate"

/** The text of each leaf, by its path. The order of keys and of a set's members does not count. */
export type Reading = ReadonlyMap<string, string>

const partsOf = (value: unknown): Array<readonly [key: unknown, value: unknown]> => {
  if (value instanceof Map || Array.isArray(value)) return [...value.entries()]
  if (value instanceof Set) return [...value].map((member) => [member, "present"])
  const isPlain = Predicate.isObject(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value))
  return isPlain ? Object.entries(value) : []
}

export const readingOf = (value: unknown): Reading => {
  const leaves = new Map<string, string>()
  const visit = (path: string, value: unknown): void => {
    const parts = partsOf(value)
    if (parts.length === 0) leaves.set(path, format(value))
    for (const [key, part] of parts) visit(`${path}[${format(key)}]`, part)
  }
  visit("", value)
  return leaves
}

export const differences = (clean: Reading, other: Reading): Array<string> =>
  [...new Set([...clean.keys(), ...other.keys()])]
    .filter((path) => clean.get(path) !== other.get(path))
    .map((path) => `${path || "the value"} is ${other.get(path) ?? "absent"}, not ${clean.get(path) ?? "absent"}`)
