/** Walks over plain data, for the cases that a schema alone gets wrong. */
import * as Equal from "effect/Equal"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"

/** An object whose own enumerable properties are all there is to it. */
const isRecord = (value: unknown): value is Record<string, unknown> => {
  if (!Predicate.isObject(value)) return false
  const prototype = Object.getPrototypeOf(value)
  return prototype === Object.prototype || prototype === null || Schema.isSchema(prototype.constructor)
}

const withEntries = (record: Record<string, unknown>, entries: Iterable<readonly [string, unknown]>): unknown => {
  const fields = Object.fromEntries(entries)
  const prototype = Object.getPrototypeOf(record)
  if (prototype === Object.prototype) return fields
  return prototype === null
    ? Object.assign(Object.create(null), fields)
    : new prototype.constructor(fields, { disableChecks: true })
}

const definedEntries = (record: Record<string, unknown>): Array<[string, unknown]> =>
  Object.entries(record).filter(([, field]) => field !== undefined)

export const withoutUndefined = (value: unknown): unknown => {
  if (Array.isArray(value)) return value.map(withoutUndefined)
  return isRecord(value)
    ? withEntries(
        value,
        definedEntries(value).map(([key, field]) => [key, withoutUndefined(field)])
      )
    : value
}

const copyUnknown = (value: unknown): unknown => {
  if (!Predicate.isObjectKeyword(value)) return value
  if (Array.isArray(value)) return value.map(copyUnknown)
  if (isRecord(value))
    return withEntries(
      value,
      Object.entries(value).map(([key, field]) => [key, copyUnknown(field)])
    )
  if (value instanceof Map) return new Map(Array.from(value, ([key, item]) => [key, copyUnknown(item)]))
  if (value instanceof Set) return new Set(Array.from(value, copyUnknown))
  if (value instanceof Date) return new Date(value)
  if (value instanceof Uint8Array) return new Uint8Array(value)
  return Option.isOption(value) ? Option.map(value, copyUnknown) : value
}

/** A deep copy. Instances of other classes, such as Effect's own data types, are taken to be immutable. */
export const copy = copyUnknown as <A>(value: A) => A // each case gives the type that it took

/** Whether `other` has all of `value`, whatever a schema declares. An absent key stands for `undefined`. */
export const isSame = (value: unknown, other: unknown): boolean => {
  if (Array.isArray(value) && Array.isArray(other)) {
    return value.length === other.length && value.every((item, index) => isSame(item, other[index]))
  }
  if (!isRecord(value) || !isRecord(other)) return Equal.equals(value, other)
  const entries = definedEntries(value)
  return (
    Object.getPrototypeOf(value) === Object.getPrototypeOf(other) &&
    entries.length === definedEntries(other).length &&
    entries.every(([key, field]) => isSame(field, other[key]))
  )
}
