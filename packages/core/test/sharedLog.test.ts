import { expect, it } from "@effect/vitest"
import { Effect, Latch, Stream } from "effect"
import { EventLog, EventStore, MemoryStorage, Repository } from "eventfold"
import { eventually } from "../../../test/support/processes.ts"
import { Account, Opened } from "./account.ts"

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
