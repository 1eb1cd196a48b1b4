/**
 * Numbers and texts to try a fold on. They are ordinary ones, since a fold may loop or allocate by a number, together
 * with the literals in the fold's own source, since that is where its branches part.
 */
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"

export interface Scalars {
  readonly chance: (probability: number) => boolean
  readonly pick: <A>(choices: ReadonlyArray<A>) => A
  readonly integer: () => number
  readonly text: () => string
  /** Milliseconds since the epoch. */
  readonly time: () => number
  /** The length of an array. */
  readonly length: () => number
  /** Makes the numbers and texts in this JSON likely to come up, so that an event often matches a part of its state. */
  readonly echo: (json: unknown) => void
  /** For a fold whose results grow with its numbers: from now on, all are small. */
  readonly keepSmall: () => void
}

const quoted = /(["'`])((?:\\.|(?!\1)[^\\\n]){1,60})\1/g
const number = String.raw`(?<![\w.$])(\d[\d_]*(?:\.\d+)?(?:e\d+)?)`
const anyNumber = new RegExp(number, "g")
const comparedNumber = new RegExp(String.raw`(?:(?<!=)[<>]=?|==|Math\.m(?:in|ax)\((?:[^()]*,)?)\s*${number}`, "g")
/** A loop with a condition may never end if its step is zero or negative. */
const openLoop = /\bwhile\s*\(|\bfor\s*\([^;)]*;/

const commonTexts = ["a", "b", "c", "a", "b", "", "A", " Two Words ", "Élan-7@Example.org", "long text, ".repeat(12)]
const largest = 3_000_000

export const makeScalars = (source: string): Scalars => {
  const random = Effect.runSync(Random.withSeed(Random.Random, 1))
  const below = (limit: number): number => Math.floor(random.nextDoubleUnsafe() * limit)
  const chance: Scalars["chance"] = (probability) => random.nextDoubleUnsafe() < probability
  const pick: Scalars["pick"] = (choices) => choices[below(choices.length)]!

  const numbersBy = (pattern: RegExp): Array<number> =>
    Array.from(source.matchAll(pattern), ([, digits]) => Math.round(Number(digits!.replaceAll("_", ""))))
  const ownNumbers = [...new Set([...numbersBy(comparedNumber), ...numbersBy(anyNumber).filter((n) => n <= largest)])]
  const ownLengths = ownNumbers.filter((n) => n > 2 && n <= 100)
  const ownTexts = [...new Set(Array.from(source.matchAll(quoted), ([, , text]) => text!))]
  const lowest = openLoop.test(source) ? 1 : -Infinity
  let highest = Infinity
  let echoed: Array<unknown> = []

  const anyInteger = (): number => {
    const again = chance(0.15) ? pick(echoed) : undefined
    if (Number.isSafeInteger(again) && Math.abs(Number(again)) <= largest) return Number(again)
    if (ownNumbers.length > 0 && chance(0.3)) return pick(ownNumbers) + pick([-1, 0, 0, 1])
    if (chance(0.12)) return -below(pick([1, 3, 1000]))
    return 1 + below(pick([3, 12, 12, 100, 100, 1000, 1000, 10_000, 100_000, largest]))
  }

  const leavesOf = (json: unknown): Array<unknown> =>
    typeof json === "object" && json !== null ? Object.values(json).flatMap(leavesOf) : [json]

  return {
    chance,
    pick,
    // Adding zero turns -0, which JSON cannot hold, into 0.
    integer: () => Math.min(highest, Math.max(lowest, anyInteger())) + 0,
    text: () => {
      const again = chance(0.2) ? pick(echoed) : undefined
      if (typeof again === "string") return again
      return ownTexts.length > 0 && chance(0.4) ? pick(ownTexts) + pick(["", "", "", "a"]) : pick(commonTexts)
    },
    time: () => Date.UTC(2024, 0) + below(pick([1, 40, 800]) * 86_400_000),
    length: () => (ownLengths.length > 0 && chance(0.1) ? pick(ownLengths) + 1 : pick([0, 1, 1, 2, 2, 3])),
    echo: (json) => void (echoed = leavesOf(json)),
    keepSmall: () => void (highest = 100)
  }
}
