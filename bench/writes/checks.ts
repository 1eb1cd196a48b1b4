/** Compares what a contender has stored with what it acknowledged. */
import { Effect } from "effect"
import { deepStrictEqual } from "node:assert"
import { check, sum } from "../measure.ts"
import { evolveWith, initial, order, type State } from "./order.ts"
import type { Stored, Viewed } from "./subjects.ts"

/** The number of acknowledged orders for each id. */
export type Tally = Map<string, number>

export const add = (tally: Tally, id: string, count = 1): void => void tally.set(id, (tally.get(id) ?? 0) + count)

export const checkEach = (tally: Tally, verify: (id: string, count: number) => Promise<void>) =>
  Effect.forEach(tally, ([id, count]) => Effect.promise(() => verify(id, count)), { concurrency: 32, discard: true })

const stateAfter = (count: number, items: number): State => {
  const evolve = evolveWith(items)
  let state = initial
  for (let number = 1; number <= count; number++) state = evolve(state, order(number))
  return state
}

export const checkStored = Effect.fnUntraced(function* ({ countEvents, state }: Stored, tally: Tally, items: number) {
  check("events stored", yield* Effect.promise(countEvents), sum(tally.values()))
  const expected = new Map([...new Set(tally.values())].map((count) => [count, stateAfter(count, items)]))
  yield* checkEach(tally, async (id, count) => deepStrictEqual(await state(id), expected.get(count)))
})

export const checkView = Effect.fnUntraced(function* ({ countRows, row }: Viewed, tally: Tally) {
  const { cents } = stateAfter(1, 1)
  yield* checkEach(tally, async (id, orders) => deepStrictEqual(await row(id), { orders, cents: orders * cents }))
  for (const orders of [1, 2, 20]) {
    const expected = [...tally.values()].filter((count) => count >= orders).length
    check(`rows from ${orders} orders, by the index`, yield* Effect.promise(() => countRows(orders * cents)), expected)
  }
})
