import { expect, it } from "@effect/vitest"
import { Effect, Latch, Stream } from "effect"
import { EventLog, EventStore, MemoryStorage, Projector, Repository } from "eventfold"
import { eventually } from "../../../test/support/processes.ts"
import { Account, Deposited, Opened, PaidIn } from "./account.ts"

it.live("a stuck reader holds up no other, has at most 32 MiB kept for it, and then misses nothing", () =>
  Effect.gen(function* () {
    const [store, accounts, goOn] = [yield* EventStore.EventStore, yield* Repository.make(Account), yield* Latch.make()]
    let reads = 0
    const readLog: typeof store.readLog = (...read) => Effect.suspend(() => (reads++, store.readLog(...read)))
    const inProcess = Effect.provideService(EventStore.EventStore, { ...store, readLog })
    const subscribe = (positions: Array<number>, after: Effect.Effect<void>) =>
      Stream.runForEach(EventLog.subscribe({ events: [Opened], limit: 1 }), ({ position }) =>
        Effect.andThen(
          Effect.sync(() => positions.push(position)),
          after
        )
      ).pipe(inProcess, Effect.forkChild)
    const reached = (positions: Array<number>, count: number) =>
      eventually(
        Effect.sync(() => positions.length),
        count
      )

    const [fast, slow, halfMebibyte] = [Array<number>(), Array<number>(), "x".repeat(2 ** 19)]
    yield* Effect.all([subscribe(fast, Effect.void), subscribe(slow, goOn.await)])
    yield* accounts.append("a", 0, [Opened.make({ owner: "first" })])
    yield* reached(slow, 1)
    yield* accounts.append("a", 1, Array(100).fill(Opened.make({ owner: halfMebibyte })))
    yield* reached(fast, 101)

    reads = 0
    yield* Effect.andThen(goOn.open, reached(slow, 101))
    expect(slow).toEqual(fast)
    // At most 64 of the 100 events were kept, and most of those were used.
    expect(reads).toBeGreaterThanOrEqual(36)
    expect(reads).toBeLessThan(45)
  }).pipe(Effect.provide(MemoryStorage.layer))
)

it.live("a stuck reader's events are read for it only until its pages no longer fit", () =>
  Effect.gen(function* () {
    const [store, accounts, isStuck] = [
      yield* EventStore.EventStore,
      yield* Repository.make(Account),
      yield* Latch.make()
    ]
    let largeEventsRead = 0
    const readLog: typeof store.readLog = (...read) =>
      Effect.tap(store.readLog(...read), ({ events }) =>
        Effect.sync(() => (largeEventsRead += events.filter(({ name }) => name === Opened.name).length))
      )
    const inProcess = Effect.provideService(EventStore.EventStore, { ...store, readLog })
    const large = Opened.make({ owner: "x".repeat(2 ** 19) })
    yield* accounts.append("a", 0, [large])
    const stuck = Stream.runForEach(EventLog.subscribe({ events: [Opened] }), () =>
      Effect.andThen(isStuck.open, Effect.never)
    )
    yield* Effect.andThen(Effect.forkChild(inProcess(stuck)), isStuck.await)

    yield* accounts.append("a", 1, [...Array(150).fill(large), Deposited.make({ cents: 1 })])
    yield* inProcess(Projector.catchUp(PaidIn))
    // 64 of them fit, and a page has 8.
    expect(largeEventsRead).toBeLessThan(90)
  }).pipe(Effect.provide(MemoryStorage.layer))
)
