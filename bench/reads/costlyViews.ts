/** The views of the benchmark of partitions. Each has an aggregate of its own, so that one can be given work alone. */
import { Schema } from "effect"
import { Aggregate, View } from "eventfold"
import { pbkdf2Sync } from "node:crypto"
import { Paid } from "../account.js"

/** Native code, whose cost does not depend on what V8 has compiled so far. */
const costlyNoise = (seed: number): number => pbkdf2Sync(String(seed), "salt", 1600, 1, "sha256")[0]!

/** Takes about 200 µs. The result's low bits count the events, so that the benchmark can check them. */
const costlyFold = (value: number): number => costlyNoise(value) * countsUpTo + (value % countsUpTo) + 1

export const countsUpTo = 2 ** 20

export const rows = 1000

const costly = (processes: number, partitions: number) => {
  const name = `costly-${processes}-${partitions}`
  const fold = { events: [Paid], schema: Schema.Int, initial: 0 }
  const aggregate = Aggregate.make({ ...fold, name, evolve: { paid: (count) => count + 1 } })
  const view = View.make({
    ...fold,
    name,
    version: 1,
    aggregates: [aggregate],
    partitions,
    key: ({ version }) => String(version % rows),
    evolve: { paid: costlyFold }
  })
  return { processes, partitions, aggregate, view }
}

/** The first is the baseline. */
export const sides = [costly(1, 1), costly(1, 8), costly(2, 8)]
