import { expect, it } from "@effect/vitest"
import { Context, Effect, Layer } from "effect"
import { Repository, Subscriber } from "eventfold"
import { Faults } from "eventfold/testing"
import { Account, deposit, Deposited } from "../../core/test/account.ts"

const given = Effect.gen(function* () {
  const accounts = yield* Repository.make(Account)
  for (let cents = 1; cents <= 24; cents++) yield* accounts.execute(`a-${cents % 4}`, deposit(cents), { create: true })
})

/** For each account, the amounts in the order of their first deliveries. And the amounts that have failed once. */
class World extends Context.Service<World, { arrivals: Map<string, Array<number>>; failed: Set<number> }>()("World") {}

// Of the four keys, one is slow, and one blocks twice. Both are therefore parked again and again.
const hooks = (partitions: number) =>
  Subscriber.make({
    name: "hooks",
    from: "start",
    onFailure: "block",
    events: [Deposited],
    key: ({ stream }) => stream.id,
    concurrency: 3,
    partitions,
    handle: Effect.fnUntraced(function* ({ event: { cents }, stream: { id } }) {
      const { arrivals, failed } = yield* World
      if (id === "a-0") yield* Effect.sleep(70)
      if (cents % 12 === 1 && !failed.has(cents)) return yield* Effect.fail(failed.add(cents).size)
      const before = arrivals.get(id) ?? []
      if (!before.includes(cents)) arrivals.set(id, [...before, cents])
    })
  })

it.effect.each([1, 2])(
  "a keyed subscriber with %i partitions loses no event and keeps each key's order, with every kind of fault",
  (partitions) =>
    Effect.gen(function* () {
      const layer = Layer.sync(World, () => ({ arrivals: new Map(), failed: new Set<number>() }))
      const read = World.useSync(({ arrivals }) => Object.fromEntries(arrivals))
      const counts = yield* Faults.check(hooks(partitions), { given, layer, read, runs: 8 })
      expect(Faults.kinds.filter((kind) => counts[kind] === 0)).toEqual([])
    })
)
