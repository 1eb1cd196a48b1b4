/** Walks over plain data, for the cases that a schema alone gets wrong. */
import * as Chunk from "effect/Chunk"
import * as Equal from "effect/Equal"
import * as HashMap from "effect/HashMap"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"

/** An object whose own enumerable properties are all there is to it. */
export const isRecord = (value: unknown): value is Record<string, unknown> => {
  if (!Predicate.isObject(value)) return false
  const prototype = Object.getPrototypeOf(value)
  return prototype === Object.prototype || prototype === null || Schema.isSchema(prototype.constructor)
}

/** A record of the same class with other entries. */
export const withEntries = (
  record: Record<string, unknown>,
  entries: Iterable<readonly [string, unknown]>
): unknown => {
  const fields = Object.fromEntries(entries)
  const prototype = Object.getPrototypeOf(record)
  if (prototype === Object.prototype) return fields
  return prototype === null
    ? Object.assign(Object.create(null), fields)
    : new prototype.constructor(fields, { disableChecks: true })
}

export const withoutUndefined = (value: unknown): unknown => {
  if (Array.isArray(value)) return value.map(withoutUndefined)
  if (!isRecord(value)) return value
  const defined = Object.entries(value).filter(([, field]) => field !== undefined)
  return withEntries(
    value,
    defined.map(([key, field]) => [key, withoutUndefined(field)])
  )
}

/** The keys that lead to a part of a value. */
export type Path = ReadonlyArray<string | number>

/** Whether an object's class gives it methods or getters. */
const hasBehaviour = (value: object): boolean => {
  const prototype = Object.getPrototypeOf(value)
  return prototype !== null && prototype !== Object.prototype && Reflect.ownKeys(prototype).length > 1
}

const itemsOf = (value: unknown): ReadonlyArray<unknown> | undefined => {
  if (Array.isArray(value)) return value
  if (value instanceof Map || value instanceof Set || Chunk.isChunk(value)) return [...value]
  return Option.isOption(value) ? Option.toArray(value) : undefined
}

/**
 * The first place where two values differ, whatever a schema declares. An absent key stands for `undefined`. With
 * `dataOnly`, `other` may lack a `_tag` that came along with an event's fields, or a class that has no methods.
 */
export const differenceOf = (value: unknown, other: unknown, dataOnly = false): Path | undefined => {
  if (value === other || (typeof value === "function" && typeof other === "function")) return undefined
  if (!Predicate.isObjectKeyword(value) || !Predicate.isObjectKeyword(other))
    return Object.is(value, other) ? undefined : []

  const [items, otherItems] = [itemsOf(value), itemsOf(other)]
  if (items !== undefined && otherItems !== undefined) {
    if (items.length !== otherItems.length) return []
    for (let index = 0; index < items.length; index++) {
      const path = differenceOf(items[index], otherItems[index], dataOnly)
      if (path !== undefined) return [index, ...path]
    }
    return undefined
  }
  if (HashMap.isHashMap(value) && HashMap.isHashMap(other) && HashMap.size(value) === HashMap.size(other))
    return differenceOf(
      Array.from(value, ([, item]) => item),
      Array.from(value, ([key]) => Option.getOrUndefined(HashMap.get(other, key))),
      dataOnly
    )
  if (!isRecord(value) && !isRecord(other)) return Equal.equals(value, other) ? undefined : []

  const [fields, otherFields] = [value, other] as Array<Record<string, unknown>> // any key of an object can be read
  for (const key of Object.keys(value)) {
    if (dataOnly && key === "_tag" && !Object.hasOwn(other, key)) continue
    const path = differenceOf(fields![key], Object.hasOwn(other, key) ? otherFields![key] : undefined, dataOnly)
    if (path !== undefined) return [key, ...path]
  }
  const added = Object.keys(other).find((key) => !Object.hasOwn(value, key) && otherFields![key] !== undefined)
  if (added !== undefined) return [added]
  return Object.getPrototypeOf(value) === Object.getPrototypeOf(other) || (dataOnly && !hasBehaviour(value))
    ? undefined
    : []
}

export const isSame = (value: unknown, other: unknown): boolean => differenceOf(value, other) === undefined
