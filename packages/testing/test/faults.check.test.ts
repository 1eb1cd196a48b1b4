import { describe, expect, expectTypeOf, it } from "@effect/vitest"
import { Context, DateTime, Effect, Layer, Random } from "effect"
import { SqlClient } from "effect/sql"
import { type InvalidInput, MemoryStorage, Projection, Publisher, Relay, Repository, Subscriber, View } from "eventfold"
import { SqlStorage } from "eventfold/sql"
import { Faults } from "eventfold/testing"
import { postgresScratch, postgresUrl, sqliteScratch } from "../../../test/support/databases.ts"
import { Account, deposit, Deposited, PaidIn, paidInOptions } from "../../core/test/account.ts"

const given = Effect.gen(function* () {
  const accounts = yield* Repository.make(Account)
  for (let cents = 1; cents <= 12; cents++) yield* accounts.execute(`a-${cents % 3}`, deposit(cents), { create: true })
})

class Store extends Context.Service<Store, Map<string, number>>()("Store") {}
const inStore = { given, layer: Layer.sync(Store, () => new Map()), read: Store }
const change = (update: (store: Map<string, number>) => unknown) => Store.useSync(update)
const addTo = (key: string, cents: number) => change((store) => store.set(key, (store.get(key) ?? 0) + cents))

const subscriber = <E, R>(handle: Subscriber.HandlerOptions<[typeof Deposited], E, R>["handle"]) =>
  Subscriber.make({ name: "mail", from: "now", events: [Deposited], handle })
const Adding = subscriber(({ event, stream }) => addTo(stream.id, event.cents))
const ById = subscriber(({ event }, { idempotencyKey }) => change((store) => store.set(idempotencyKey, event.cents)))

const failure = <R>(check: Effect.Effect<unknown, Faults.FaultCheckFailed | InvalidInput, R>) =>
  Effect.map(Effect.flip(check), (error) => {
    if (error._tag !== "FaultCheckFailed") throw error
    return error
  })
const missed = (counts: Faults.Counts) => Faults.kinds.filter((kind) => counts[kind] === 0)

describe("passes", () => {
  it.effect("a view, with every kind of fault", () =>
    Effect.map(Faults.check(PaidIn, { given }), (counts) => expect(missed(counts)).toEqual([]))
  )

  it.effect("an idempotent subscriber, with every kind of fault", () =>
    Effect.map(Faults.check(ById, inStore), (counts) => expect(missed(counts)).toEqual([]))
  )

  it.effect("a read model that holds the events' ids, times and positions", () => {
    const Journal = Projection.make({
      name: "journal",
      version: 1,
      events: [Deposited],
      handleBatch: (batch) =>
        Effect.forEach(batch, ({ id, position, recordedAt }) =>
          change((store) => store.set(`${id} ${DateTime.formatIso(recordedAt)}`, position))
        ),
      reset: change((store) => store.clear())
    })
    return Faults.check(Journal, inStore)
  })

  it.effect("a handler that waits for something real", () => {
    const wait = Effect.promise(() => new Promise((resolve) => setTimeout(resolve, 3)))
    const Slow = subscriber(({ id }) =>
      Effect.andThen(
        wait,
        change((store) => store.set(id, 1))
      )
    )
    return Faults.check(Slow, { ...inStore, runs: 2 })
  })
})

describe("a handler that is not idempotent", () => {
  it.effect("is caught, with the seed, the faults, the difference and the way to replay it", () =>
    Effect.gen(function* () {
      const error = yield* failure(Faults.check(Adding, { ...inStore, seed: 40 }))
      const lines = error.message.split("\n")
      expect(lines[0]).toBe(`With seed ${error.seed}, "mail" does not end as in a clean run:`)
      expect(lines[1]).toMatch(/^ {2}\["a-1"\] is \d+, not 22$|^ {2}\["a-[02]"\] is \d+, not (30|26)$/)
      expect(error.message).toMatch(/after these faults \(\d+ \w+.*\):\n {2}\d+ ms, (main|process \d): \w+ at /)
      expect(lines.at(-1)).toBe(`Replay it with { seed: ${error.seed}, runs: 1 }`)

      const again = yield* failure(Faults.check(Adding, { ...inStore, seed: error.seed, runs: 1 }))
      expect([again.faults, again.differences]).toEqual([error.faults, error.differences])
    })
  )

  it.effect.each(["failedStatement", "lateCommit", "crash", "expiredLease", "redelivery"] as const)(
    "is caught by %s alone",
    (kind) =>
      Effect.map(failure(Faults.check(Adding, { ...inStore, faults: [kind] })), ({ faults }) =>
        expect(new Set(faults.map(({ fault }) => fault))).toEqual(new Set([kind]))
      )
  )

  it.effect("passes under faults that repeat nothing", () =>
    Faults.check(Adding, { ...inStore, faults: ["lostWakeUp", "lostReply"] })
  )

  it.effect("is caught in a projection whose read model is a variable", () => {
    const all: Array<number> = []
    const Listing = Projection.make({
      name: "listing",
      version: 1,
      events: [Deposited],
      handle: ({ event }) => Effect.sync(() => all.push(event.cents)),
      reset: Effect.sync(() => (all.length = 0))
    })
    return failure(Faults.check(Listing, { given, read: Effect.succeed(all) }))
  })

  it.effect("is caught when it fails on a repeat", () =>
    Effect.gen(function* () {
      const Strict = Projection.make({
        name: "strict",
        version: 1,
        events: [Deposited],
        handle: ({ id }) =>
          Store.use((store) => (store.has(id) ? Effect.fail("taken") : Effect.succeed(store.set(id, 1)))),
        reset: Effect.void
      })
      const { differences } = yield* failure(Faults.check(Strict, inStore))
      expect(differences).toEqual([expect.stringMatching(/^it fails for good: FollowerFailed.*taken/)])
    })
  )

  it.effect("is caught when only a crash between its own two writes shows it", () =>
    Effect.gen(function* () {
      const MarksFirst = subscriber(({ event, id }) =>
        Effect.gen(function* () {
          if ((yield* Store).has(id)) return
          yield* addTo(id, 1)
          yield* addTo("sum", event.cents)
        })
      )
      yield* Faults.check(MarksFirst, { ...inStore, faults: ["redelivery"] })
      const { differences } = yield* failure(Faults.check(MarksFirst, { ...inStore, faults: ["crash"] }))
      expect(differences).toEqual([expect.stringMatching(/^\["sum"\] is \d+, not 78$/)])
    })
  )

  it.effect("is caught when a stalled worker overwrites a newer value", () =>
    Effect.gen(function* () {
      const Latest = subscriber(({ stream, version }) => change((store) => store.set(stream.id, version)))
      yield* Faults.check(Latest, { ...inStore, faults: ["redelivery"] })
      yield* failure(Faults.check(Latest, { ...inStore, faults: { expiredLease: 0.1 } }))
    })
  )

  it.effect("is caught in a view whose fold is not pure", () => {
    let calls = 0
    const Impure = View.make({ ...paidInOptions, evolve: { "account.deposited": () => ++calls } })
    return failure(Faults.check(Impure, { given, setup: Effect.sync(() => (calls = 0)) }))
  })
})

it.effect("a subscriber that runs commands passes only with its idempotency key", () =>
  Effect.gen(function* () {
    const rewards = (keyed: boolean) =>
      subscriber(({ event, stream }, { idempotencyKey }) =>
        Effect.gen(function* () {
          if (event.cents >= 100) return
          const accounts = yield* Repository.make(Account)
          yield* accounts.execute(stream.id, deposit(100), keyed ? { idempotencyKey } : {})
        })
      )
    const read = Effect.flatMap(Repository.make(Account), ({ get }) => Effect.all([get("a-0"), get("a-1"), get("a-2")]))
    yield* Faults.check(rewards(true), { given, read, runs: 20 })
    yield* failure(Faults.check(rewards(false), { given, read }))
  })
)

it.effect("a relay passes only if its consumer drops repeats", () =>
  Effect.gen(function* () {
    const check = (consume: (id: string) => Effect.Effect<unknown, never, Store>) => {
      const broker = Effect.map(Store, (store) => ({
        publish: (messages: ReadonlyArray<{ id: string }>) =>
          Effect.forEach(messages, ({ id }) => Effect.provideService(consume(id), Store, store), { discard: true })
      }))
      const layer = Layer.provideMerge(Layer.effect(Publisher.Publisher, broker), inStore.layer)
      return Faults.check(Relay.make({ name: "outbox" }), { ...inStore, layer, runs: 20 })
    }
    yield* check((id) => change((store) => store.set(id, 1)))
    yield* failure(check((id) => addTo(id, 1)))
  })
)

describe.each([
  { name: "SQLite", client: sqliteScratch, skip: false },
  { name: "PostgreSQL", client: postgresScratch, skip: postgresUrl === undefined }
])("on $name", ({ client, skip }) => {
  const sql = (text: string) => SqlClient.SqlClient.use((sql) => sql.unsafe(text))
  const storage = Layer.provideMerge(
    SqlStorage.layer(),
    Layer.suspend((): Layer.Layer<SqlClient.SqlClient, unknown> => client())
  )
  const options = {
    given,
    storage,
    setup: sql("CREATE TABLE statement (account text, cents integer)"),
    read: sql("SELECT * FROM statement ORDER BY cents")
  }
  const handle = ({ event, stream }: { event: typeof Deposited.Type; stream: { id: string } }) =>
    SqlClient.SqlClient.use((sql) => sql`INSERT INTO statement VALUES (${stream.id}, ${event.cents})`)

  it.effect.skipIf(skip)("a projection that inserts through the storage's client passes", () =>
    Effect.gen(function* () {
      const reset = sql("DELETE FROM statement")
      const Statement = Projection.make({ name: "statement", version: 1, events: [Deposited], handle, reset })
      // A busy machine fits fewer steps into a run, so it takes as many runs as it needs to meet every kind.
      let unseen = Faults.kinds
      for (let seed = 1; unseen.length > 0 && seed < 50; seed += 4) {
        const counts = yield* Faults.check(Statement, { ...options, seed, runs: 4 })
        unseen = unseen.filter((kind) => counts[kind] === 0)
      }
      expect(unseen).toEqual([])
    })
  )

  it.effect.skipIf(skip)("the same insert in a subscriber is caught", () =>
    failure(Faults.check(subscriber(handle), { ...options, faults: { redelivery: 0.5 }, runs: 20 }))
  )
})

describe("refuses", () => {
  const refusal = (options: object, follower = ById) =>
    Effect.map(Effect.flip(Faults.check(follower, { ...inStore, ...options })), ({ message }) => message)

  it.effect.each([
    [{ given: Effect.void }, "the same before and after the history"],
    [{ read: Effect.succeed(1) }, "the same before and after the history"],
    [{ read: Effect.all([Store, Random.next]) }, "two clean runs differ: [1] is"],
    [{ read: Effect.all([Store, DateTime.now]) }, "two clean runs differ: [1] is"],
    [{ faults: [], runs: 1 }, "no fault struck"],
    [{ faults: ["crashes"] }, `"crashes" is none of failedStatement`],
    [{ faults: { crash: 5 } }, "the chance of crash must be from 0 to 1"],
    [{ runs: 0 }, "Invalid runs"],
    [{ seed: Number.NaN }, "Invalid seed"],
    [{ given: [] }, "Invalid given"],
    [{ read: undefined }, "Invalid read"]
  ] as const)("a check that could show nothing, or has bad options: %#", ([options, message]) =>
    Effect.map(refusal(options), (actual) => expect(actual).toContain(message))
  )

  it.effect("a storage that has events, before it touches it", () =>
    Effect.gen(function* () {
      const storage = Layer.provideMerge(Layer.effectDiscard(given), MemoryStorage.layer)
      expect(yield* refusal({ storage, setup: Effect.die("touched") })).toContain("must give an empty storage")
    })
  )
})

it.effect("a check ends even if every step fails", () =>
  Faults.check(PaidIn, { given, faults: { failedStatement: 1 }, runs: 1 })
)

it("a check needs only the services that its options do not provide", () => {
  expectTypeOf<Effect.Services<ReturnType<typeof provided>>>().toEqualTypeOf<never>()
  expectTypeOf<Effect.Services<ReturnType<typeof unprovided>>>().toEqualTypeOf<Store>()
  const provided = () => Faults.check(ById, inStore)
  const unprovided = () => Faults.check(ById, { given, read: Effect.void })
  // @ts-expect-error only a view can be read without `read`
  Faults.check(ById, { given })
})
