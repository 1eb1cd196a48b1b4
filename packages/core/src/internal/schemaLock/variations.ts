/**
 * The ways in which a stored value is varied, to find what a custom check accepts. A lock names them and their numbers, so
 * their meaning is part of its format.
 */
import * as Arr from "effect/Array"
import * as Predicate from "effect/Predicate"
import type { Path } from "../codec/values.ts"

/** A series of values, numbered by whole numbers. */
export interface Variation {
  readonly at: (n: number) => unknown
  /** The numbers to try, in rising order. */
  readonly grid: ReadonlyArray<number>
  /** Whether `n` is a size, so that a large one is costly to try. */
  readonly isSize?: boolean
}

type Named = ReadonlyArray<readonly [name: string, variation: Variation]>

const rising = (numbers: ReadonlyArray<number>): Array<number> => [...new Set(numbers)].sort((a, b) => a - b)
const round = Arr.range(0, 15).flatMap((power) => [1, 2, 5].map((digit) => digit * 10 ** power))
const magnitudes = [...round, Number.MAX_SAFE_INTEGER]
const signed = [...Arr.range(-10, 100), ...magnitudes, ...magnitudes.map((n) => -n)]

const numbers = (at: Variation["at"], own: number, within = Infinity): Variation => ({
  at,
  grid: rising([...signed, own].filter((n) => Number.isSafeInteger(n) && Math.abs(n) <= within))
})
const sizes = (at: Variation["at"], own: number, most: number): Variation => ({
  at,
  grid: rising([...Arr.range(0, 16), 100, 1000, most, own]),
  isSize: true
})
const choices = (values: ReadonlyArray<unknown>): Variation => ({ at: (n) => values[n], grid: [...values.keys()] })

const childrenOf = (value: unknown): Array<readonly [string | number, unknown]> =>
  Array.isArray(value) ? [...value.entries()] : Predicate.isObject(value) ? Object.entries(value) : []

/** A value and all that is in it. Of a long array, only the first items count. */
export const partsOf = (value: unknown, path: Path = []): Array<readonly [Path, unknown]> => [
  [path, value],
  ...childrenOf(value)
    .filter(([key]) => typeof key === "string" || key < 2)
    .flatMap(([key, child]) => partsOf(child, [...path, key]))
]

const replace = (whole: unknown, [key, ...rest]: Path, part: unknown): unknown => {
  if (key === undefined) return part
  if (Array.isArray(whole)) return whole.with(Number(key), replace(whole[Number(key)], rest, part))
  return Predicate.isObject(whole) ? { ...whole, [key]: replace(whole[key], rest, part) } : whole
}

const letters = (n: number): string =>
  n.toString(26).replace(/./g, (digit) => String.fromCharCode(65 + parseInt(digit, 26)))

/** The `n`th of a series of values that are like this one and unlike each other. */
const sibling = (value: number | string, n: number): number | string => {
  if (typeof value === "number") return value + n
  const end = /[A-Z]$/.test(value) ? letters(n) : /[g-z]$/.test(value) ? letters(n).toLowerCase() : String(n)
  return value.slice(0, -end.length) + end
}

const ofNumber = (value: number, store: (n: number) => unknown): Named => [
  ["whole number", numbers(store, Math.round(value))],
  // A whole number would say nothing new, so each is taken as the millionth after it.
  ["fraction in millionths", numbers((n) => store((n % 1e6 === 0 ? n + 1 : n) / 1e6), Math.round(value * 1e6), 1e12)]
]

const day = 86_400_000
const isDate = (value: unknown): value is string =>
  typeof value === "string" && /^\d{4}-\d\d-\d\d(T[\d:.]+Z)?$/.test(value) && !Number.isNaN(Date.parse(value))

const ofDate = (value: string, others: ReadonlyArray<unknown>): Named => {
  const store = (millis: number): string => new Date(millis).toISOString().slice(0, value.length)
  // At noon, nearly every time zone is on the same day.
  const days = numbers((n) => store((n + 0.5) * day), Math.floor(Date.parse(value) / day), 500_000)
  const after = (other: string) => numbers((n) => store(Date.parse(other) + n), 0, 1e12)
  return [
    ["days since 1970", days],
    ...others.filter(isDate).map((other) => [`milliseconds after ${other}`, after(other)] as const)
  ]
}

const characters = [...Arr.range(0, 127).map((code) => String.fromCharCode(code)), ..."\u00a0éÉßЖ中٣\u200b😀"]
const line = `${" a".repeat(100)}\na`
const words = [
  "admin|root|system|test|null|undefined|none|unknown|N/A|true|0|007|-1|1.5",
  "abc|ABC|Abc|a1|a b|a-b|a_b|a.b|a/b|../a|<b>a</b>|+31 20 123 4567",
  "a@b|a@example.com|a.b+c@mail.example.org|A@EXAMPLE.NET|http://example.com|https://example.com/a?b"
].flatMap((group) => group.split("|"))

const ofText = (value: string, isWhole: boolean): Named => {
  const own = [...value]
  const places = { start: 0, middle: own.length >> 1, end: Math.max(own.length - 1, 0) }
  const stretched = (place: number, n: number): string =>
    n >= own.length
      ? own.toSpliced(place, 0, (own[place] ?? "a").repeat(n - own.length)).join("")
      : own.toSpliced(Math.min(place, n), own.length - n).join("")
  const codes = { at: (n: number) => letters(n).padStart(own.length, "A"), grid: Arr.range(0, 26 ** 3 - 1) }
  return [
    ...Object.entries(places).flatMap(([name, place]): Named => [
      [`length, changed at the ${name}`, sizes((n) => stretched(place, n), own.length, 5000)],
      [`character at the ${name}`, choices(characters.map((each) => own.toSpliced(place, 1, each).join("")))]
    ]),
    ["character put in twice", choices(characters.map((each) => own.toSpliced(places.middle, 0, each, each).join("")))],
    // Some patterns take quadratic time on one long word or line.
    [
      "length, with lines of words added",
      sizes((n) => `${value.padEnd(n, line).slice(0, n - 1)}a`.slice(0, n), 0, 200_000)
    ],
    ["common word", choices(words)],
    // Such as a currency or a country, which is often checked against a list.
    ...(isWhole && /^[A-Z]{2,3}$/.test(value)
      ? [["code", { ...codes, grid: codes.grid.slice(0, 26 ** own.length) }] as const]
      : [])
  ]
}

const ofArray = (items: ReadonlyArray<unknown>): Named => {
  const lengths = (item: (n: number) => unknown, most = 1000) =>
    sizes((n) => Array.from({ length: n }, (_, index) => item(index)), items.length, most)
  if (items.length === 0) return []
  return [
    ["number of items", lengths((n) => items[n % items.length], 10_000)],
    ["order", choices([items.toReversed(), [...items.slice(1), items[0]], [items[0], items[0]]])],
    ...partsOf(items[0]).flatMap(([path, part]): Named => {
      if (typeof part !== "number" && typeof part !== "string") return []
      const name = `number of items that differ${path.length > 0 ? ` in ${path.join(".")}` : ""}`
      return [[name, lengths((n) => replace(items[0], path, sibling(part, n)))]]
    })
  ]
}

const ofObject = (fields: Record<string, unknown>): Named => {
  const entries = Object.entries(fields)
  if (entries.length === 0) return []
  const [key, value] = entries[0]!
  const record = (n: number) => Object.fromEntries(Array.from({ length: n }, (_, i) => [sibling(key, i), value]))
  return [
    ["number of keys", sizes(record, 0, 1000)],
    ["key left out", choices(entries.map((_, index) => Object.fromEntries(entries.toSpliced(index, 1))))]
  ]
}

const ofPart = (part: unknown, others: ReadonlyArray<unknown>, isWhole: boolean): Named => {
  if (Array.isArray(part)) return ofArray(part)
  if (Predicate.isObject(part)) return ofObject(part)
  const swapped: Named = isWhole ? [] : [["another field's value", choices([null, true, false, ...others])]]
  if (typeof part === "number") return [...ofNumber(part, (n) => n), ...swapped]
  if (typeof part !== "string") return swapped
  if (isDate(part)) return [...ofDate(part, others), ...swapped]
  const numeric = /^-?\d+(\.\d+)?$/.test(part) ? ofNumber(Number(part), String) : []
  return [...numeric, ...ofText(part, isWhole), ...swapped]
}

/** Each variation changes one part of `stored`, and is named like `lines.0.cents: whole number`. */
export const variationsOf = (stored: unknown): ReadonlyMap<string, Variation> => {
  const parts = partsOf(stored)
  return new Map(
    parts.flatMap(([path, part]) => {
      const others = parts.flatMap(([other, value]) =>
        other !== path && childrenOf(value).length === 0 ? [value] : []
      )
      return ofPart(part, others, path.length === 0).map(([name, variation]) => [
        path.length === 0 ? name : `${path.join(".")}: ${name}`,
        { ...variation, at: (n: number) => replace(stored, path, variation.at(n)) }
      ])
    })
  )
}
