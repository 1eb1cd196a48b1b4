/**
 * Index entries as text.
 *
 * A stored entry is short and storable, and nearly always sorts as its value does. The exception is a string that is
 * stored as its first characters and a digest, because it is long or holds a character that some database cannot. Such
 * an entry sorts rightly only against those outside its _bucket_, which are the strings that start differently. Within
 * a bucket, a query compares _exact_ entries, which it makes from the rows' values and which are never stored.
 */
import * as DateTime from "effect/DateTime"
import { lowest, storedKey } from "../model/storedKey.ts"

const bits = new DataView(new ArrayBuffer(8))

const hex = (word: number): string => (word >>> 0).toString(16).padStart(8, "0")

/** A float's bits sort as it does once a positive one has its sign flipped, and a negative one every bit. */
const sortable = (value: number): string => {
  bits.setFloat64(0, value + 0)
  const high = bits.getUint32(0) ^ (value < 0 ? -1 : 0x8000_0000)
  const low = bits.getUint32(4) ^ (value < 0 ? -1 : 0)
  return `n${hex(high)}${hex(low)}`
}

const asNumber = (value: unknown): number => {
  if (value instanceof Date) return value.getTime()
  if (DateTime.isDateTime(value)) return DateTime.toEpochMillis(value)
  return typeof value === "number" ? value : Number.NaN
}

/** `undefined` for what no index can hold, such as `null` or `NaN`. */
export const storedEntry = (value: unknown): string | undefined => {
  if (typeof value === "string") return `s${storedKey(value)}`
  if (typeof value === "boolean") return `b${value}`
  const number = asNumber(value)
  return Number.isNaN(number) ? undefined : sortable(number)
}

/** A lone surrogate is stored as U+FFFD, so each of these sorts there. */
const likeReplacement = /[\uD800-\uDFFF\uFFFD]/gu

/** Well-formed text that sorts as the value does. Outside buckets, it is the stored entry. */
export const exactEntry = (value: unknown): string | undefined =>
  typeof value === "string"
    ? `s${value.replace(likeReplacement, (character) => `\uFFFD${character.charCodeAt(0).toString(16)}`)}`
    : storedEntry(value)

/** A digest follows 100 UTF-16 units, of which the last may be half of a character. */
export const bucketLength = 99

/**
 * The text that all stored entries of a bucket start with, given one of its stored or exact entries. It ends with the
 * first character that a digested string may have lost. An entry that has no such character, and is short, has no bucket.
 */
export const bucketOf = (entry: string): string | undefined => {
  if (!entry.startsWith("s")) return undefined
  for (let index = 1; index < entry.length; index++) {
    const character = entry[index]!
    if (character === "\0" || character === lowest) return entry.slice(0, index) + lowest
    if (character === "\uFFFD") return entry.slice(0, index + 1)
    if (index === bucketLength) return entry.slice(0, index) + String.fromCodePoint(entry.codePointAt(index)!)
  }
  return undefined
}
