/** Numbers, texts and times to try a fold on: ordinary ones, and those at or beside the literals in its source. */
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type { Literals } from "./literals.ts"

/** Constraints on the values that are generated next. */
export interface Bias {
  /** No number is further from zero than this. */
  readonly largest: number
  /** Every number is this one. */
  readonly number?: number | undefined
  /** Every text has the format at this index of `formats`. */
  readonly format?: number | undefined
  /** Values to generate again now and then, so that an event often matches a part of its state. */
  readonly reusable?: ReadonlyArray<unknown> | undefined
}

export interface Scalars {
  bias: Bias
  readonly chance: (probability: number) => boolean
  readonly pick: <A>(choices: ReadonlyArray<A>) => A
  readonly integer: () => number
  readonly fraction: () => number
  readonly text: () => string
  /** The key of a record. */
  readonly key: () => string
  /** Milliseconds since the epoch. */
  readonly time: () => number
  /** The length of an array. */
  readonly length: () => number
  /** Texts that a codec or a fold may parse: a time, a number, a whole number, a URL and JSON. */
  readonly formats: ReadonlyArray<() => string>
}

const commonTexts = ["a", "b", "c", "a", "b", "", "A", " Two Words ", "Élan-7@Example.org", "long text, ".repeat(12)]
const day = 86_400_000

export const makeScalars = (literals: Literals): Scalars => {
  const random = Effect.runSync(Random.withSeed(Random.Random, 1))
  const below = (limit: number): number => Math.floor(random.nextDoubleUnsafe() * limit)
  const chance: Scalars["chance"] = (probability) => random.nextDoubleUnsafe() < probability
  const pick: Scalars["pick"] = (choices) => choices[below(choices.length)]!
  const sometimes = <A>(probability: number, choices: ReadonlyArray<A> = []): A | undefined =>
    choices.length > 0 && chance(probability) ? pick(choices) : undefined

  const literalLengths = literals.numbers.map(Math.abs).filter((n) => Number.isInteger(n) && n > 2 && n <= 100)
  const literalFractions = literals.numbers.filter((n) => !Number.isInteger(n))

  const anyInteger = (): number => {
    const reused = sometimes(0.15, scalars.bias.reusable)
    if (Number.isSafeInteger(reused)) return Number(reused)
    const literal = sometimes(0.3, literals.numbers)
    if (literal !== undefined) return Math.round(literal) + pick([-1, 0, 0, 1])
    if (chance(0.12)) return -below(pick([1, 3, 1000, 100_000]))
    return 1 + below(pick([3, 12, 12, 100, 100, 1000, 1000, 10_000, 100_000, 3_000_000]))
  }

  const integer = (): number => {
    const { largest, number = anyInteger() } = scalars.bias
    // Adding zero turns -0, which JSON cannot hold, into 0.
    return Math.max(literals.hasOpenLoop ? 1 : -largest, Math.min(largest, number)) + 0
  }

  const fraction = (): number => {
    if (scalars.bias.number !== undefined) return integer()
    const literal = sometimes(0.3, literalFractions)
    if (literal !== undefined) return literal + pick([-0.01, 0, 0.01])
    return (chance(0.4) ? 0 : integer()) + (chance(0.5) ? 1 + below(999) : pick([500, 250, 125, 675, 5])) / 1000
  }

  const time = (): number => {
    const literal = sometimes(0.4, literals.times)
    if (literal !== undefined) return literal + pick([-day, -1, 0, 1, day, 40 * day])
    return Date.UTC(chance(0.5) ? 2025 : 2015 + below(25), 0) + below(pick([1, 40, 365]) * day)
  }

  const plainText = (): string => {
    const reused = sometimes(0.2, scalars.bias.reusable)
    if (typeof reused === "string") return reused
    const literal = sometimes(0.4, literals.texts)
    return literal === undefined ? pick(commonTexts) : literal + pick(["", "", "", "a"])
  }

  const formats = [
    () => new Date(time()).toISOString(),
    () => String(chance(0.6) ? fraction() : integer()),
    () => String(integer()),
    () => `https://${pick(["a", "b", "www.c"])}.example/${pick(["", "a", "a/b?c=1"])}`,
    () => JSON.stringify(Object.fromEntries(literals.properties.map((name) => [name, integer()])))
  ]
  const text = (): string => (formats[scalars.bias.format ?? -1] ?? sometimes(0.1, formats.slice(0, 3)) ?? plainText)()

  const scalars: Scalars = {
    bias: { largest: 1000 },
    chance,
    pick,
    integer,
    fraction,
    text,
    key: () => sometimes(0.4, literals.properties) ?? text(),
    time,
    length: () => (sometimes(0.1, literalLengths) ?? pick([-1, 0, 0, 1, 1, 2])) + 1,
    formats
  }
  return scalars
}
