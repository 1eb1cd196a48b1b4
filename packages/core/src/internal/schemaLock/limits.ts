/** Finds the limits of a custom check by trying values on it, and later finds a value within them that it refuses. */
import * as Rec from "effect/Record"
import { parseJson } from "../codec/json.ts"
import { type Variation, variationsOf } from "./variations.ts"

/** For each variation of a stored text, the numbers that are accepted, such as `-5..-1 1..99 200`. */
export type Limits = { readonly [variation: string]: string }

type Accepts = (stored: unknown) => boolean
type Range = readonly [first: number, last: number]

/**
 * Runs synchronous work with the clock at the start of 2026. The limit of a check such as "not in the future" would
 * otherwise move between any two runs.
 */
const atFixedTime = <A>(work: () => A): A => {
  const real = Date
  const now = Date.UTC(2026, 0)
  globalThis.Date = new Proxy(real, {
    construct: (target, given, subclass) => Reflect.construct(target, given.length > 0 ? given : [now], subclass),
    get: (target, key) => (key === "now" ? () => now : Reflect.get(target, key))
  })
  try {
    return work()
  } finally {
    globalThis.Date = real
  }
}

/** A round number near the middle, since limits are often round, and some checks accept only round numbers. */
const between = (a: number, b: number): number => {
  const step = 10 ** (String(Math.ceil(Math.abs(b - a) / 2)).length - 1)
  return Math.round((a + (b - a) / 2) / step) * step
}

/** The last number that is accepted on the way from `inside` to `outside`. */
const lastAccepted = (isAccepted: (n: number) => boolean, inside: number, outside: number): number => {
  if (Math.abs(inside - outside) <= 1) return inside
  const middle = between(inside, outside)
  return isAccepted(middle) ? lastAccepted(isAccepted, middle, outside) : lastAccepted(isAccepted, inside, middle)
}

const rangesOf = ({ at, grid, isSize }: Variation, accepts: Accepts): Array<Range> => {
  const isAccepted = (n: number): boolean => accepts(at(n))
  const ranges: Array<Range> = []
  let first: number | undefined
  for (const [index, n] of grid.entries()) {
    const previous = grid[index - 1] ?? n
    if (isAccepted(n)) {
      first ??= lastAccepted(isAccepted, n, previous)
      continue
    }
    if (first !== undefined) ranges.push([first, lastAccepted(isAccepted, previous, n)])
    first = undefined
    if (isSize && n >= 1000) break // a pattern can take very long to refuse a long text
  }
  return first === undefined ? ranges : [...ranges, [first, grid.at(-1)!]]
}

const print = (ranges: ReadonlyArray<Range>): string =>
  ranges.map(([first, last]) => (first === last ? first : `${first}..${last}`)).join(" ")

const parse = (text: string): Array<Range> =>
  text.split(" ").map((range) => {
    const [first, last = first] = range.split("..")
    return [Number(first), Number(last)]
  })

/** The limits around a stored text. A variation of which nothing is accepted is left out. */
export const limitsOf = (text: string, accepts: Accepts): Limits =>
  atFixedTime(() => {
    const variations = Object.fromEntries(variationsOf(parseJson(text)))
    return Rec.filter(
      Rec.map(variations, (variation) => print(rangesOf(variation, accepts))),
      (ranges) => ranges !== ""
    )
  })

/** The least and the greatest whole number that is accepted, and the shortest text of each kind. */
export const findAccepted = (accepts: Accepts): Array<unknown> =>
  atFixedTime(() => {
    const endsOf = (stored: unknown, name: string): Array<unknown> => {
      const variation = variationsOf(stored).get(name)!
      const ends = rangesOf(variation, accepts).flat()
      return ends
        .filter((_, index) => index === 0 || (index === ends.length - 1 && !variation.isSize))
        .map(variation.at)
    }
    return [
      ...endsOf(0, "whole number"),
      ...["a", "A", "1"].flatMap((text) => endsOf(text, "length, changed at the end"))
    ]
  })

/** A stored value that was within the limits around `text`, and that `accepts` refuses. */
export const findRefused = (text: string, limits: Limits, accepts: Accepts): unknown =>
  atFixedTime(() => {
    for (const [name, { at, grid }] of variationsOf(parseJson(text))) {
      for (const [first, last] of Object.hasOwn(limits, name) ? parse(limits[name]!) : []) {
        const refused = [first, last, ...grid.filter((n) => n > first && n < last)].find((n) => !accepts(at(n)))
        if (refused !== undefined) return at(refused)
      }
    }
    return undefined
  })
