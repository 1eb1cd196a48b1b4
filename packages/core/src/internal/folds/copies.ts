/** Deep copies, which keep one stream's state from being changed by way of another's. */
import * as BigDecimal from "effect/BigDecimal"
import * as Chunk from "effect/Chunk"
import * as DateTime from "effect/DateTime"
import * as Duration from "effect/Duration"
import { memoize } from "effect/Function"
import * as HashMap from "effect/HashMap"
import * as HashSet from "effect/HashSet"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import { isRecord, isSame, withEntries } from "../values.ts"
import { uncheckedCodec } from "./unchecked.ts"

const immutable = [
  DateTime.isDateTime,
  Duration.isDuration,
  BigDecimal.isBigDecimal,
  HashSet.isHashSet,
  Redacted.isRedacted
]

/** Whether a class, or one that it extends, is built in or has private fields, compiled or not. No copy of its properties has those. */
const hidesData = memoize((prototype: object): boolean => {
  const parent = Object.getPrototypeOf(prototype)
  if (parent === null) return false
  const source = Object.hasOwn(prototype, "constructor") ? String(prototype.constructor) : ""
  return /this\.#|private(Field)?Get|\[native code\]/i.test(source) || hidesData(parent)
})

const copyEntries = (value: object): Array<[string, unknown]> =>
  Object.entries(value).map(([key, field]) => [key, copyParts(field)])

const copyInstance = (value: object): unknown => {
  const prototype = Object.getPrototypeOf(value)
  if (isRecord(value)) return withEntries(value, copyEntries(value))
  if (prototype === Map.prototype)
    return new Map(Array.from(value as Map<unknown, unknown>, ([key, item]) => [key, copyParts(item)]))
  if (prototype === Set.prototype) return new Set(Array.from(value as Set<unknown>, copyParts))
  if (value instanceof Date) return new Date(value)
  if (value instanceof Uint8Array) return Uint8Array.prototype.slice.call(value)
  if (Option.isOption(value)) return Option.map(value, copyParts)
  if (Result.isResult(value)) return Result.mapBoth(value, { onFailure: copyParts, onSuccess: copyParts })
  if (HashMap.isHashMap(value)) return HashMap.map(value, copyParts)
  if (Chunk.isChunk(value)) return Chunk.map(value, copyParts)
  if (immutable.some((is) => is(value))) return value
  // A function in a field may be bound to the original.
  if (hidesData(prototype) || Object.values(value).some((field) => typeof field === "function"))
    throw new TypeError("The value cannot be copied part by part")
  return Object.assign(Object.create(prototype), Object.fromEntries(copyEntries(value)))
}

const copyParts = (value: unknown): unknown => {
  if (typeof value !== "object" || value === null) return value
  if (Array.isArray(value)) return value.map(copyParts)
  if (Object.getPrototypeOf(value) !== Object.prototype) return copyInstance(value)
  const fields: Record<string, unknown> = { ...value }
  for (const key in fields) if (typeof fields[key] === "object") fields[key] = copyParts(fields[key])
  return fields
}

/** A copy that shares nothing which could be changed. What cannot be copied part by part goes through its schema. */
export const tryCopy = <A>(schema: Schema.Codec<A, unknown>, value: A): Option.Option<A> => {
  try {
    return Option.some(copyParts(value) as A) // each case gives the type that it took
  } catch {
    const { decode, encode } = uncheckedCodec(schema)
    return Option.filter(Option.liftThrowable(() => decode(encode(value)))(), (copy) => isSame(value, copy))
  }
}

/** A copy, or the value itself if there is no way to copy it. */
export const copy = <A>(schema: Schema.Codec<A, unknown>, value: A): A =>
  typeof value === "object" ? Option.getOrElse(tryCopy(schema, value), () => value) : value

/** The objects in a value that a fold could change in place. */
export const mutablePartsOf = (value: unknown, found = new Set<unknown>()): Set<unknown> => {
  if (typeof value !== "object" || value === null || found.has(value) || immutable.some((is) => is(value))) return found
  const isWrapper = Option.isOption(value) || HashMap.isHashMap(value) || Chunk.isChunk(value)
  if (!isWrapper) found.add(value)
  const isCollection = value instanceof Map || value instanceof Set || HashMap.isHashMap(value) || Chunk.isChunk(value)
  for (const part of isCollection ? value : Object.values(value)) mutablePartsOf(part, found)
  return found
}
