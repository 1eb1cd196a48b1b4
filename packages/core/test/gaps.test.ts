/** A fiber may yield between any two of its steps. Commands that share a stream or a row must not mind where. */
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Option, Result, Scheduler, Schema } from "effect"
import { Aggregate, Boundary, Event, EventStore, MemoryStorage, Repository, View } from "eventfold"
import { Account, deposit, Deposited, paidInOptions } from "./account.ts"

const create = { create: true }
const Total = View.make({ ...paidInOptions, name: "total", key: () => "all" })

/** Each commit takes some turns of the scheduler, as on a server, so that others can build on it. */
const slowStorage = (turns: number) =>
  Layer.effect(
    EventStore.EventStore,
    EventStore.EventStore.useSync((events) => ({
      ...events,
      commit: (commit, waits) =>
        Effect.andThen(Effect.replicateEffect(Effect.yieldNow, turns), events.commit(commit, waits))
    }))
  ).pipe(Layer.provideMerge(MemoryStorage.layer))

for (const turns of [0, 3])
  for (const shared of ["stream", "row"])
    it.live(`commands on one ${shared} all count wherever one yields, if a commit takes ${turns} turns`, () =>
      Effect.gen(function* () {
        const accounts = yield* Repository.make(Account, { inline: [Total] })
        const pay = (payer: number) => accounts.execute(shared === "row" ? `a-${payer}` : "a", deposit(1), create)
        const payers = [0, 1, 2, 3]
        let total = 0
        for (let steps = 5; steps < 100; steps++)
          for (const yielding of [[2], payers]) {
            const payments = payers.map((payer) =>
              yielding.includes(payer)
                ? Effect.provideService(pay(payer), Scheduler.MaxOpsBeforeYield, steps)
                : pay(payer)
            )
            yield* Effect.timeout(Effect.all(payments, { concurrency: "unbounded" }), "3 seconds")
            total += payers.length
            expect(yield* View.get(Total, "all"), `with a yield every ${steps} steps`).toEqual(Option.some(total))
          }
      }).pipe(Effect.provide(slowStorage(turns)))
    )

it.live("a command that is interrupted where it has yielded leaves its stream usable", () =>
  Effect.gen(function* () {
    const accounts = yield* Repository.make(Account)
    yield* accounts.execute("a", deposit(1), create)
    for (let steps = 5; steps < 100; steps++) {
      const payment = Effect.provideService(accounts.execute("a", deposit(1)), Scheduler.MaxOpsBeforeYield, steps)
      const fiber = yield* Effect.forkChild(payment, { startImmediately: true })
      fiber.interruptUnsafe()
      const { version } = yield* Effect.timeout(accounts.execute("a", deposit(1)), "3 seconds")
      expect((yield* accounts.get("a")).version).toBe(version)
    }
  }).pipe(Effect.provide(MemoryStorage.layer))
)

it.live("a repeat that overlaps with the first call stores nothing, even if it would choose another stream", () =>
  Effect.gen(function* () {
    const accounts = yield* Repository.make(Account)
    for (const id of ["a", "b"]) yield* accounts.execute(id, deposit(1), create)
    const events = [Deposited.make({ cents: 1 })]
    const payThePoorer = Boundary.execute(
      { a: accounts.at("a"), b: accounts.at("b") },
      ({ a, b }) => Result.succeed(a.balance <= b.balance ? { a: events } : { b: events }),
      { idempotencyKey: "payment-1" }
    )
    yield* Effect.all([payThePoorer, payThePoorer], { concurrency: "unbounded" })
    expect([(yield* accounts.get("a")).version, (yield* accounts.get("b")).version]).toEqual([2, 1])
  }).pipe(Effect.provide(slowStorage(3)))
)

it.effect("an inline view is not blamed for a row that was only guessed to be absent", () =>
  Effect.gen(function* () {
    const Moved = Event.make("stock.moved", { item: Schema.String, units: Schema.Int })
    const Ledger = Aggregate.make({
      name: "ledger",
      events: [Moved],
      schema: Schema.Int,
      initial: 0,
      evolve: { "stock.moved": (count) => count + 1 }
    })
    const Stock = View.make({
      name: "stock",
      version: 1,
      events: [Moved],
      key: ({ event }) => event.item,
      schema: Schema.Int.check(Schema.isGreaterThanOrEqualTo(0)),
      initial: 0,
      evolve: { "stock.moved": (stock, { units }) => stock + units }
    })
    const ledgers = yield* Repository.make(Ledger, { inline: [Stock] })
    yield* ledgers.save("delivery", 0, [Moved.make({ item: "nails", units: 10 })])
    yield* ledgers.save("nails", 0, [Moved.make({ item: "nails", units: -4 })])
    expect(yield* View.get(Stock, "nails")).toEqual(Option.some(6))
  }).pipe(Effect.provide(MemoryStorage.layerWith({ cacheBytes: 0 })))
)
