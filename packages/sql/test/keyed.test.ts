// Parked events when the database goes back in time, and what they cost.
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Logger, Schedule } from "effect"
import { type SqlClient, Statement } from "effect/sql"
import { EventLog, FailureStore, Projector, Subscriber } from "eventfold"
import { mysqlScratch, mysqlUrl, postgresScratch, postgresUrl, sqliteScratch } from "../../../test/support/databases.ts"
import { backUp } from "../../../test/support/rewinds.ts"
import { Deposited, pay, storageOn } from "./bank.ts"

const until = <E, R>(holds: Effect.Effect<boolean, E, R>) =>
  Effect.repeat(holds, { until: (yes) => yes, schedule: Schedule.spaced("10 millis") })

const untilParked = (count: number) =>
  until(FailureStore.FailureStore.use((store) => Effect.map(store.countParked("hooks"), (found) => found === count)))

const makeHooks = () => {
  const [done, broken] = [Array<number>(), new Set<number>()]
  const subscriber = Subscriber.make({
    name: "hooks",
    from: "start",
    onFailure: "block",
    events: [Deposited],
    key: ({ stream }) => stream.id,
    handle: ({ event: { cents } }) => (broken.has(cents) ? Effect.fail("down") : Effect.sync(() => done.push(cents)))
  })
  return { subscriber, done, broken, start: Layer.build(Projector.layer([subscriber])) }
}

describe.each([
  ["SQLite", sqliteScratch, true],
  ["PostgreSQL", postgresScratch, postgresUrl !== undefined],
  ["MySQL", mysqlScratch, mysqlUrl !== undefined]
] as const)("on %s", (_name, client, available) => {
  const sent: Array<string> = []
  const recording = Layer.succeed(Statement.CurrentTransformer, (statement) =>
    Effect.sync(() => (sent.push(statement.compile()[0]), statement))
  )
  const test = <E>(title: string, body: () => Effect.Effect<void, E, any>) =>
    it.live.skipIf(!available)(title, () => {
      const storage = storageOn(client() as Layer.Layer<SqlClient.SqlClient, unknown>, { pollInterval: "20 millis" })
      const services = Layer.provideMerge(storage, Layer.merge(recording, Logger.layer([])))
      return Effect.provide(Effect.scoped(body()), services) as Effect.Effect<void, unknown>
    })

  test("after a restore, a blocked key has the events that were kept and the new ones, and none that was lost", () =>
    Effect.gen(function* () {
      const { broken, done, start } = makeHooks()
      broken.add(1)
      yield* Effect.all([pay("a", 1), pay("a", 2), start, untilParked(2)])
      const restore = yield* backUp
      yield* Effect.all([pay("a", 3), pay("a", 4), untilParked(4)])
      yield* Effect.all([restore, pay("a", 5), EventLog.head, untilParked(3)])
      broken.clear()
      yield* untilParked(0)
      expect(done).toEqual([1, 2, 5])
    }))

  test("events that a restore parks again are handled again, though the log has lost nothing", () =>
    Effect.gen(function* () {
      const { broken, done, start } = makeHooks()
      broken.add(1)
      yield* Effect.all([pay("a", 1), pay("a", 2), start, untilParked(2)])
      const restore = yield* backUp
      broken.clear()
      yield* Effect.all([untilParked(0), restore, untilParked(0)])
      expect(done).toEqual([1, 2, 1, 2])
    }))

  test("a worker with nothing parked sends no statement about parked events or failures while it is idle", () =>
    Effect.gen(function* () {
      const { start, subscriber } = makeHooks()
      yield* start
      yield* Projector.waitFor(subscriber, yield* pay("a", 1))
      expect(sent.splice(0).some((text) => text.includes("parked"))).toBe(true)
      yield* until(Effect.sync(() => sent.length >= 10))
      expect(sent.filter((text) => /parked|failures/.test(text))).toEqual([])
    }))
})
