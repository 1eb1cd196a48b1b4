// A real PostgreSQL replica that lacks the last commits takes the primary's place, while the process stays up.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Latch, Layer, Logger, Schedule, Schema, Scope, Stream } from "effect"
import {
  Aggregate,
  Event,
  EventLog,
  EventStore,
  Health,
  Personal,
  Projector,
  Repository,
  Subscriber,
  View
} from "eventfold"
import { postgres, postgresUrl, query } from "../../../test/support/databases.ts"
import { withLaggingReplica } from "../../../test/support/rewinds.ts"
import { accounts, createStatement, deposit, Deposited, PaidIn, Statement, statement, storageOn } from "./bank.ts"

const span = (first: number, last: number) => Array.from({ length: last - first + 1 }, (_, n) => first + n)
const [kept, lost, later] = [span(101, 110), span(201, 230), span(301, 340)]

const patiently = Effect.retry({ schedule: Schedule.spaced("20 millis") })
const eventually = <E, R>(holds: Effect.Effect<boolean, E, R>) =>
  Effect.repeat(patiently(holds), { until: (does) => does, schedule: Schedule.spaced("20 millis") })

describe.skipIf(postgresUrl === undefined)("when a PostgreSQL replica that lacks 30 commits is promoted", () => {
  it.live("every event that it holds reaches every follower, and nothing that was remembered is trusted", () =>
    Effect.gen(function* () {
      const server = yield* withLaggingReplica
      const [log, mailed, streamed] = [Array<string>(), Array<number>(), Array<number>()]
      const promoted = Latch.makeUnsafe()
      const Mail = Subscriber.make({
        name: "mail",
        from: "start",
        events: [Deposited],
        // The last lost event is still being handled during the promotion.
        handle: ({ event }) =>
          Effect.suspend(() => (mailed.push(event.cents), event.cents === 230 ? promoted.await : Effect.void))
      })

      yield* Effect.gen(function* () {
        const repository = yield* accounts
        const payEach = (amounts: ReadonlyArray<number>) =>
          Effect.forEach(amounts, (cents) => repository.append(`a${cents}`, 0, [Deposited.make({ cents })]))
        const paidIn = Effect.map(View.list(PaidIn, { limit: 1000 }), ({ rows }) => rows.map(({ value }) => value))

        yield* createStatement
        yield* Layer.build(Projector.layer([PaidIn, Statement, Mail]))
        yield* EventLog.subscribe({ events: [Deposited] }).pipe(
          Stream.runForEach(({ event }) => Effect.succeed(streamed.push(event.cents))),
          Effect.forkChild
        )
        yield* payEach(kept)
        yield* eventually(Effect.sync(() => mailed.length === 10))
        yield* server.stopReplicating

        const last = (yield* payEach(lost)).at(-1)!
        // The repository remembers a balance that the replica never gets.
        yield* repository.execute("a101", deposit(5000))
        yield* Effect.forEach([PaidIn, Statement], (follower) => Projector.waitFor(follower, last))
        yield* eventually(Effect.sync(() => mailed.includes(230) && streamed.includes(5000)))

        // For a moment the address leads to a server that lags, and is read-only.
        yield* server.switchOver
        expect(yield* Effect.flip(payEach([1]))).toMatchObject({ _tag: "StorageError", reason: "Unavailable" })
        yield* query(server.url, "SELECT pg_promote()")

        yield* Effect.andThen(patiently(EventLog.head), payEach(later))
        yield* promoted.open
        const receipt = yield* repository.execute("a101", deposit(1))
        expect([receipt.version, receipt.state.balance]).toEqual([2, 102])

        yield* Effect.forEach([PaidIn, Statement, Mail], (follower) =>
          Projector.waitFor(follower, receipt, { timeout: "1 minute" })
        )
        yield* eventually(Effect.sync(() => streamed.includes(1)))
        expect(yield* paidIn).toEqual([102, ...kept.slice(1), ...later])
        expect(yield* statement).toEqual([1, ...kept, ...later])
        expect(streamed).toEqual([...kept, ...lost, 5000, ...later, 1])
        expect(mailed.slice(mailed.indexOf(301))).toEqual([...later, 1])

        const resumed = yield* Effect.flip(EventLog.read({ events: "all", after: 25 }))
        expect(resumed).toMatchObject({ _tag: "LogRewound", position: 25 })
        expect(log.filter((line) => line.includes("Positions 11 to 41 are lost"))).toHaveLength(1)
        yield* eventually(Effect.map(Health.check(), ({ healthy }) => healthy))
      }).pipe(
        Effect.scoped,
        Effect.provide(storageOn(postgres(server.url), { pollInterval: "20 millis" })),
        Effect.provide(Logger.layer([Logger.make(({ message }) => void log.push(String(message)))]))
      )
    })
  )
})

describe.skipIf(postgresUrl === undefined)(
  "when a PostgreSQL replica is promoted between a new key and its commit",
  () => {
    const Joined = Event.make("joined", { name: Personal.of(Schema.String) })
    const Member = Aggregate.make({
      name: "member",
      events: [Joined],
      schema: Schema.Null,
      initial: null,
      evolve: { joined: () => null }
    })

    it.live("the replica refuses the commit, and the value is encrypted again", () =>
      Effect.gen(function* () {
        const server = yield* withLaggingReplica
        const outcomes: Array<string> = []
        const failOver = yield* Effect.cached(
          Effect.orDie(Effect.andThen(server.switchOver, query(server.url, "SELECT pg_promote()"))).pipe(
            Scope.provide(yield* Effect.scope)
          )
        )
        yield* Effect.gen(function* () {
          yield* (yield* Repository.make(Member)).append("ann", 0, [Joined.make({ name: "Ann" })])
          const members = yield* Effect.updateService(Repository.make(Member), EventStore.EventStore, (store) => ({
            ...store,
            commit: (commit, waits) =>
              Effect.andThen(commit.appends.length > 0 ? failOver : Effect.void, store.commit(commit, waits)).pipe(
                Effect.tap((outcome) => Effect.sync(() => commit.appends.length > 0 && outcomes.push(outcome)))
              )
          }))
          yield* server.stopReplicating
          yield* members.append("bob", 0, [Joined.make({ name: "Bob" })])

          expect(outcomes).toEqual(["epoch changed", "committed"])
          const stored = yield* Stream.runCollect(EventLog.stream({ events: [Joined] }))
          expect(stored.map(({ event }) => event.name)).toEqual(["Ann", "Bob"])
        }).pipe(Effect.scoped, Effect.provide(storageOn(postgres(server.url))))
      })
    )
  }
)
