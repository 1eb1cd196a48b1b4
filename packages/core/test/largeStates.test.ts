/** A large state's fields are copied only when they are read. Nobody can tell, or reach the cache through them. */
import { expect, it } from "@effect/vitest"
import { Effect, Equal, Result, Schema } from "effect"
import { Aggregate, Event, MemoryStorage, Repository, Storage } from "eventfold"
import { deepStrictEqual } from "node:assert"

const Counted = Event.make("counted", { by: Schema.Int })
const count = (by: number) => Result.succeed([Counted.make({ by })])

const stockAt = (total: number) => ({
  total,
  items: Array.from({ length: 500 }, (_, index) => ({ sku: `sku ${index}`, quantity: index === 0 ? total : 0 })),
  times: new Map([["last", new Date(total)]])
})
type Stock = ReturnType<typeof stockAt>

/** Its fold changes the state in place. */
const stockWith = (change: (stock: Stock) => void = () => {}) =>
  Repository.make(
    Aggregate.make({
      name: "stock",
      events: [Counted],
      schema: Schema.Struct({
        total: Schema.Int,
        items: Schema.Array(Schema.Struct({ sku: Schema.String, quantity: Schema.Int })),
        times: Schema.ReadonlyMap(Schema.String, Schema.Date)
      }) as unknown as Schema.Codec<Stock, unknown>,
      initial: stockAt(0),
      evolve: {
        counted: (stock, { by }) => {
          stock.items[0]!.quantity = stock.total += by
          stock.times.get("last")!.setTime(stock.total)
          change(stock)
          return stock
        }
      },
      trials: false
    })
  ).pipe(Effect.tap((stock) => stock.save("s", 0, [Counted.make({ by: 1 })])))

const spoil = (stock: Stock): void => {
  stock.items[0]!.quantity = -1
  stock.items.pop()
  stock.times.get("last")!.setTime(-1)
}

const isDeferred = (stock: Stock) => Object.getOwnPropertyDescriptor(stock, "items")!.get !== undefined

const stored = Effect.provide(MemoryStorage.layer)

it.effect("a decision and a caller that read only a total copy no items", () =>
  Effect.gen(function* () {
    const stock = yield* stockWith()
    const seen: Array<Stock> = []
    const { state } = yield* stock.execute("s", (state) => (seen.push(state), count(state.total)))
    expect([state.total, isDeferred(state), isDeferred(seen[0]!)]).toEqual([2, true, true])
  }).pipe(stored)
)

it.effect("neither a decision, nor a caller, nor a fold that is rolled back changes the cached state", () =>
  Effect.gen(function* () {
    const stock = yield* stockWith()
    spoil((yield* stock.execute("s", (state) => (spoil(state), count(1)))).state)
    spoil((yield* stock.execute("s", () => Result.succeed([]))).state)
    yield* Effect.flip(
      Storage.transaction(
        Effect.andThen(
          stock.execute("s", () => count(100)),
          Effect.fail("undo")
        )
      )
    )
    expect((yield* stock.execute("s", () => count(1))).state).toEqual(stockAt(3))
  }).pipe(stored)
)

it.effect("a state that is first read after later commands is still that of its own version", () =>
  Effect.gen(function* () {
    const stock = yield* stockWith()
    const seen: Array<Stock> = []
    const receipts = yield* Effect.replicateEffect(
      stock.execute("s", (state) => (seen.push(state), count(1))),
      3
    )
    expect([seen, receipts.map(({ state }) => state)]).toEqual([[1, 2, 3].map(stockAt), [2, 3, 4].map(stockAt)])
  }).pipe(stored)
)

it.effect("it can be compared, cloned, assigned to and frozen like any object", () =>
  Effect.gen(function* () {
    const stock = yield* stockWith()
    const fresh = Effect.map(
      stock.execute("s", () => Result.succeed([])),
      ({ state }) => (expect(isDeferred(state)).toBe(true), state)
    )
    const expected = stockAt(1)
    deepStrictEqual(yield* fresh, expected)
    expect(Equal.equals(yield* fresh, expected)).toBe(true)
    expect(yield* fresh).toStrictEqual(expected)
    for (const show of [structuredClone, JSON.stringify, Object.entries] as Array<(state: Stock) => unknown>)
      expect(show(yield* fresh)).toEqual(show(expected))

    expect(Object.assign(yield* fresh, { items: [] })).toEqual({ ...expected, items: [] })
    const frozen = Object.freeze(yield* fresh)
    expect(frozen.items).toBe(frozen.items)
    expect(() => Object.assign(frozen, { times: null })).toThrow(TypeError)
    expect(frozen).toEqual(expected)
  }).pipe(stored)
)

it.effect("a large state that gains a part which cannot be copied is no longer cached", () =>
  Effect.gen(function* () {
    class Secret {
      #value = 0
      next() {
        return ++this.#value
      }
    }
    const secretOf = ({ items }: Stock) => (items[1] as unknown as { secret: Secret }).secret
    const stock = yield* stockWith(
      ({ items, total }) => total === 2 && Object.assign(items[1]!, { secret: new Secret() })
    )
    for (const _ of [1, 2]) expect(secretOf((yield* stock.execute("s", () => count(1))).state).next()).toBe(1)
  }).pipe(stored)
)

it.effect("the keys of a map are copied too, so a caller cannot change the cached state through one", () =>
  Effect.gen(function* () {
    const Diary = Aggregate.make({
      name: "diary",
      events: [Counted],
      schema: Schema.ReadonlyMap(Schema.Date, Schema.Int),
      initial: new Map(),
      evolve: { counted: (days, { by }) => new Map([...days, [new Date(by), by]]) }
    })
    const diaries = yield* Repository.make(Diary)
    const { state } = yield* diaries.execute("d", () => count(1), { create: true })
    for (const day of state.keys()) day.setTime(-1)
    expect([...(yield* diaries.execute("d", () => count(2))).state.keys()].map(Number)).toEqual([1, 2])
  }).pipe(stored)
)
