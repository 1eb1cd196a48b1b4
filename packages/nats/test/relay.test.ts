import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Result, Stream } from "effect"
import { EventLog, Health, Repository, Storage } from "eventfold"
import { postgresUrl, scratchDatabase, scratchSqlite } from "../../../test/support/databases.ts"
import { canStartBroker, scratchStream, startBroker } from "../../../test/support/nats.ts"
import { eventually } from "../../../test/support/processes.ts"
import { Account, Paid } from "../../node/test/fixtures/bank.ts"
import { deployment } from "../../node/test/support.ts"

it.live.skipIf(!canStartBroker)(
  "under kill -9, a broker's restart and rollbacks, the broker gets every committed event, in its stream's order, and no other",
  () =>
    Effect.gen(function* () {
      const { restart, stop, url } = yield* startBroker()
      const stream = yield* scratchStream(url)
      const { here, spawn } = yield* deployment(
        postgresUrl === undefined ? yield* scratchSqlite : yield* scratchDatabase(),
        {
          EVENTFOLD_APP: "packages/nats/test/app.ts",
          EVENTFOLD_NATS_URL: url,
          EVENTFOLD_LEASE_DURATION: "1 second",
          EVENTFOLD_POLL_INTERVAL: "100 millis",
          STREAM: stream.name
        }
      )
      const relayState = here(Effect.map(Health.check(), ({ followers }) => followers[0]))
      const accounts = yield* here(Repository.make(Account))

      // One long stream goes a message at a time, so a kill lands in the middle of its batch.
      yield* accounts.append("backlog", 0, Array(4000).fill(Paid.make({ cents: 1 })))
      const doomed = yield* spawn("projections run --live")
      yield* eventually(
        Effect.map(stream.count, (count) => count > 50),
        true
      )
      yield* Effect.andThen(doomed.signal("SIGKILL"), doomed.exit)
      expect((yield* relayState)!.position).toBeLessThan(yield* stream.count)

      const write = (id: string, turn: number) =>
        accounts
          .execute(id, () => Result.succeed([Paid.make({ cents: turn })]), { create: true })
          .pipe(
            Effect.andThen(turn % 4 === 0 ? Effect.fail("rolled back") : Effect.void),
            Storage.transaction,
            Effect.ignore,
            Effect.uninterruptible,
            Effect.delay(20)
          )
      const writing = yield* Effect.forkChild(
        here(
          Effect.forEach(["a", "b"], (id) => Effect.forEach(Array(3000).keys(), (turn) => write(id, turn)), {
            concurrency: 2
          })
        )
      )
      yield* spawn("projections run --live")
      yield* eventually(
        Effect.map(stream.count, (count) => count > 4020),
        true
      )

      yield* stop("SIGTERM")
      yield* eventually(relayState, { error: expect.stringContaining("unavailable") })
      yield* startBroker(restart)
      yield* eventually(relayState, { error: null })
      yield* Fiber.interrupt(writing)
      yield* eventually(relayState, { lag: 0 })

      const log = yield* here(Stream.runCollect(EventLog.stream({ events: "all" })))
      yield* eventually(Effect.result(stream.count), { success: log.length })
      const published = (yield* stream.messages).map(
        ({ header }) => [header.get("x-aggregate-id"), header.get("x-event-id")] as const
      )
      const committed = log.map(({ id, stream }) => [stream.id, id] as const)
      expect(Object.groupBy(published, ([id]) => id)).toEqual(Object.groupBy(committed, ([id]) => id))
    }),
  120_000
)
