// What keyed subscribers do alike on every storage is in the conformance suite.
import { expect, expectTypeOf, it } from "@effect/vitest"
import { Effect, Layer, Logger, Schedule, Stream } from "effect"
import { Failures, MemoryStorage, Projector, Repository, Subscriber } from "eventfold"
import { Account, Deposited, Opened } from "./account.ts"

const inMemory = Effect.provide([MemoryStorage.layer, Logger.layer([])])
const span = (first: number, count: number) => Array.from({ length: count }, (_, n) => first + n)
const base = { name: "hooks", from: "start", events: [Deposited], handle: () => Effect.void } as const

const pay = (id: string, amounts: ReadonlyArray<number>) =>
  Effect.flatMap(Repository.make(Account), ({ append }) =>
    append(
      id,
      0,
      amounts.map((cents) => Deposited.make({ cents }))
    )
  )

/** The key is the amount's last four digits. */
const hooks = (handle: (cents: number) => Effect.Effect<unknown, string>) =>
  Subscriber.make({
    ...base,
    onFailure: "block",
    key: ({ event }) => String(event.cents % 10_000),
    handle: ({ event }) => handle(event.cents)
  })

it.each([
  [{ key: "id" }, "key must be a function"],
  [{ concurrency: 2 }, "concurrency needs a key"],
  [{ partitions: 2 }, "partitions need a key"],
  [{ key: String, concurrency: 0 }, "from 1 to 1000"],
  [{ key: String, concurrency: Infinity }, "from 1 to 1000"],
  [{ key: String, partitions: 65 }, "from 1 to 64"],
  [{ key: String, partitions: 1.5 }, "from 1 to 64"]
])("refuses the options %o", (options, problem) => {
  expect(() => Subscriber.make({ ...base, ...(options as object) })).toThrow(problem)
})

it("gives the key function the events of all handlers", () => {
  Subscriber.make({
    name: "hooks",
    from: "start",
    handlers: [
      Subscriber.handler({ name: "a", events: [Deposited], handle: () => Effect.void }),
      Subscriber.handler({ name: "b", events: [Opened], handle: () => Effect.void })
    ],
    key: ({ event }) => {
      expectTypeOf(event).toEqualTypeOf<typeof Deposited.Type | typeof Opened.Type>()
      return event._tag
    }
  })
  // @ts-expect-error a key is a string
  Subscriber.make({ ...base, key: ({ event }) => event.cents })
})

it.effect("a run by hand needs no clock to park a blocked key, or to drain it", () =>
  Effect.gen(function* () {
    const done: Array<number> = []
    const note = (cents: number) => Effect.sync(() => done.push(cents))
    yield* pay("a", [1, 10_001, 2])
    yield* Projector.catchUp(hooks((cents) => (cents === 1 ? Effect.fail("down") : note(cents))))
    yield* Projector.catchUp(hooks(note))
    expect(done).toEqual([2, 1, 10_001])
  }).pipe(inMemory)
)

it.live("with more blocked keys than stay in memory, a healthy key goes on, and each key drains in order", () =>
  Effect.gen(function* () {
    const [blocked, done] = [span(1, 1500), Array<number>()]
    const note = (cents: number) => Effect.sync(() => done.push(cents))
    const failing = hooks((cents) => (cents % 10_000 === 0 ? note(cents) : Effect.fail("down")))
    yield* pay("first", blocked)
    yield* Projector.catchUp(failing)

    // Their retries hang, so most of the blocked keys never get their turn.
    const hanging = hooks((cents) => (cents % 10_000 === 0 ? note(cents) : Effect.never))
    yield* Effect.scoped(
      Effect.gen(function* () {
        yield* Layer.build(Projector.layer([hanging]))
        yield* pay("second", [...blocked.map((cents) => cents + 10_000), 0])
        yield* Effect.repeat(Effect.void, { until: () => done.length > 0, schedule: Schedule.spaced(10) })
      })
    )
    const counts = yield* Stream.runCollect(Stream.map(Failures.parked(failing), ({ events }) => events))
    expect([done.splice(0), counts]).toEqual([[0], blocked.map(() => 2)])

    yield* Projector.catchUp(hooks(note))
    const byKey = Map.groupBy(done, (cents) => cents % 10_000)
    expect(blocked.map((key) => byKey.get(key))).toEqual(blocked.map((key) => [key, key + 10_000]))
  }).pipe(inMemory)
)
