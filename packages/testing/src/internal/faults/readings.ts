/** A read model as it was at one moment, in a form that can be compared. */
import { format } from "effect/Formatter"
import * as HashMap from "effect/HashMap"
import * as HashSet from "effect/HashSet"
import * as MutableHashMap from "effect/MutableHashMap"
import * as MutableHashSet from "effect/MutableHashSet"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"

/** The text of each leaf, by its path. The order of keys and of a set's members does not count. */
type Reading = ReadonlyMap<string, string>

const partsOf = (value: unknown): Array<readonly [key: unknown, value: unknown]> => {
  if (Array.isArray(value)) return [...value.entries()]
  if (value instanceof Map || HashMap.isHashMap(value) || MutableHashMap.isMutableHashMap(value)) return [...value]
  if (value instanceof Set || HashSet.isHashSet(value) || MutableHashSet.isMutableHashSet(value))
    return [...value].map((member) => [member, "present"])
  if (Option.isOption(value) && Option.isSome(value)) return [["value", value.value]]
  // An object with its own `toString`, such as a date, may hold data that its fields do not show.
  const isRecord = Predicate.isObject(value) && [Object.prototype.toString, undefined].includes(value.toString)
  return isRecord ? Object.entries(value) : []
}

export const readingOf = (value: unknown): Reading => {
  const leaves = new Map<string, string>()
  const visit = (path: string, value: unknown, holders: ReadonlyArray<unknown>): void => {
    if (holders.includes(value)) return
    const parts = partsOf(value)
    if (parts.length === 0) leaves.set(path, format(value))
    for (const [key, part] of parts) visit(`${path}[${format(key)}]`, part, [...holders, value])
  }
  visit("", value, [])
  return leaves
}

export const differences = (clean: Reading, other: Reading): Array<string> =>
  [...new Set([...clean.keys(), ...other.keys()])]
    .filter((path) => clean.get(path) !== other.get(path))
    .map((path) => `${path || "the value"} is ${other.get(path) ?? "absent"}, not ${clean.get(path) ?? "absent"}`)
