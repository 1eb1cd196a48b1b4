/** Deep copies, so that a change to one stream's state cannot reach another's. */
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
import { isRecord, isSame, withEntries } from "../../codec/values.ts"
import { uncheckedCodec } from "./unchecked.ts"

const immutable = [
  DateTime.isDateTime,
  Duration.isDuration,
  BigDecimal.isBigDecimal,
  HashSet.isHashSet,
  Redacted.isRedacted
]

/**
 * Whether a class, or one that it extends, is built in or has private fields. Copying its properties would miss that
 * data.
 */
const hidesData = memoize((prototype: object): boolean => {
  const parent = Object.getPrototypeOf(prototype)
  if (parent === null) return false
  const source = Object.hasOwn(prototype, "constructor") ? String(prototype.constructor) : ""
  return /this\.#|\[native code\]/.test(source) || hidesData(parent)
})

/** Copies an instance of a class that the library does not know, or throws. */
type CopyUnknown = (instance: object, copyEntries: () => Array<[string, unknown]>) => unknown

const refuseUnknown: CopyUnknown = () => {
  throw new TypeError("The value cannot be copied part by part")
}

/** It refuses an instance with a function in a field, since that may be bound to the original. */
const copyProperties: CopyUnknown = (instance, copyEntries) => {
  const prototype = Object.getPrototypeOf(instance)
  if (hidesData(prototype) || Object.values(instance).some((field) => typeof field === "function"))
    return refuseUnknown(instance, copyEntries)
  return Object.assign(Object.create(prototype), Object.fromEntries(copyEntries()))
}

interface Copier {
  readonly copyUnknown: CopyUnknown
  /** If it is present, an object that is in two places of the value is so in the copy too. */
  readonly copies: Map<object, unknown> | undefined
  /** Treats a `Redacted`, which can be wiped, and a `HashSet`, whose members can be changed, as unknown. */
  readonly sharesNothing?: boolean
}

const copyInstance = (value: object, copier: Copier): unknown => {
  const prototype = Object.getPrototypeOf(value)
  const copyOne = (part: unknown): unknown => copyPart(part, copier)
  const copyEntries = (): Array<[string, unknown]> => Object.entries(value).map(([key, field]) => [key, copyOne(field)])
  if (isRecord(value)) return withEntries(value, copyEntries())
  if (prototype === Map.prototype)
    return new Map(Array.from(value as Map<unknown, unknown>, ([key, item]) => [copyOne(key), copyOne(item)]))
  if (prototype === Set.prototype) return new Set(Array.from(value as Set<unknown>, copyOne))
  if (value instanceof Date) return new Date(value)
  if (value instanceof Uint8Array) return Uint8Array.prototype.slice.call(value)
  if (Option.isOption(value)) return Option.map(value, copyOne)
  if (Result.isResult(value)) return Result.mapBoth(value, { onFailure: copyOne, onSuccess: copyOne })
  if (HashMap.isHashMap(value)) return HashMap.map(value, copyOne)
  if (Chunk.isChunk(value)) return Chunk.map(value, copyOne)
  if (copier.sharesNothing && (Redacted.isRedacted(value) || HashSet.isHashSet(value)))
    return copier.copyUnknown(value, copyEntries)
  return immutable.some((is) => is(value)) ? value : copier.copyUnknown(value, copyEntries)
}

const copyItems = (items: ReadonlyArray<unknown>, copier: Copier): unknown =>
  items.map((item) => copyPart(item, copier))

const copyObject = (value: object, copier: Copier): unknown => {
  if (Array.isArray(value)) return copyItems(value, copier)
  if (Object.getPrototypeOf(value) !== Object.prototype) return copyInstance(value, copier)
  const fields: Record<string, unknown> = { ...value }
  for (const key in fields) if (typeof fields[key] === "object") fields[key] = copyPart(fields[key], copier)
  return fields
}

const copyPart = (value: unknown, copier: Copier): unknown => {
  if (typeof value !== "object" || value === null) return value
  const { copies } = copier
  if (copies === undefined) return copyObject(value, copier)
  let copied = copies.get(value)
  if (copied === undefined) copies.set(value, (copied = copyObject(value, copier)))
  return copied
}

const ofKnownTypes: Copier = { copyUnknown: refuseUnknown, copies: undefined }

/** A copy of plain data and of Effect's own types. It throws at an instance of any other class. */
export const copyParts = (value: unknown): unknown => copyPart(value, ofKnownTypes)

const sharingNothing: Copier = { ...ofKnownTypes, sharesNothing: true }

/** `copyParts` for a value that goes to handlers, which may do anything with it. */
export const copyForHandler = (value: unknown): unknown => copyPart(value, sharingNothing)

/**
 * A copy that shares nothing which could be changed. An instance of the application's own class goes through the schema,
 * which knows how to construct it. If the schema does not describe the class, its properties are copied.
 */
export const tryCopy = <A>(schema: Schema.Codec<A, unknown>, value: A): Option.Option<A> => {
  // The casts are safe because a copy has the type of its original.
  try {
    return Option.some(copyParts(value) as A)
  } catch {
    const { decode, encode } = uncheckedCodec(schema)
    return Option.liftThrowable(() => decode(encode(value)))().pipe(
      Option.filter((copy) => isSame(value, copy)),
      Option.orElse(
        Option.liftThrowable(() => copyPart(value, { copyUnknown: copyProperties, copies: undefined }) as A)
      )
    )
  }
}

/** A copy, or the value itself if there is no way to copy it. */
export const copy = <A>(schema: Schema.Codec<A, unknown>, value: A): A =>
  typeof value === "object" ? Option.getOrElse(tryCopy(schema, value), () => value) : value

/** A copy for a fold to go on from, which may tell the parts of its state apart by `===`. */
export const copyWithIdentities = <A>(schema: Schema.Codec<A, unknown>, value: A): A => {
  if (typeof value !== "object") return value
  try {
    return copyPart(value, { copyUnknown: refuseUnknown, copies: new Map() }) as A // a copy has the type of its original
  } catch {
    return copy(schema, value)
  }
}

/** The objects in a value that a fold could change in place. */
export const mutablePartsOf = (value: unknown, found = new Set<unknown>()): Set<unknown> => {
  if (typeof value !== "object" || value === null || found.has(value) || immutable.some((is) => is(value))) return found
  const isWrapper = Option.isOption(value) || HashMap.isHashMap(value) || Chunk.isChunk(value)
  if (!isWrapper) found.add(value)
  const isCollection = value instanceof Map || value instanceof Set || HashMap.isHashMap(value) || Chunk.isChunk(value)
  for (const part of isCollection ? value : Object.values(value)) mutablePartsOf(part, found)
  return found
}
