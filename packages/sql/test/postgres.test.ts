import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { EventLog, Projector } from "eventfold"
import { postgresScratch, postgresUrl } from "../../../test/support/databases.ts"
import { addDeadRows, pay, rows, skipMinute, Statement, storageOn } from "./bank.ts"

describe.skipIf(postgresUrl === undefined)("on PostgreSQL", () => {
  it.live("a batch that fails only at its commit stops at its event, with the database's reason", () =>
    Effect.gen(function* () {
      yield* rows("CREATE TABLE statement (cents integer UNIQUE DEFERRABLE INITIALLY DEFERRED)")
      for (const cents of [1, 2, 3, 2, 5]) yield* pay("a", cents)
      expect(yield* Effect.flip(Projector.catchUp(Statement))).toMatchObject({
        position: 4,
        message: expect.stringContaining("duplicate key")
      })
      yield* rows("DROP TABLE statement")
      expect((yield* Effect.flip(Projector.catchUp(Statement))).message).toContain(`"statement" does not exist`)
    }).pipe(Effect.provide(storageOn(postgresScratch())))
  )

  it.live.each([
    ["within a minute", 0, 1, 1],
    ["within a minute for each 8 MB of dead rows", 200_000, 3, 1],
    ["as soon by a reader that seldom looks", 200_000, 1, 3]
  ] as const)("an append that is copied in under a running reader is found %s", ([, deadRows, polls, minutesApart]) =>
    Effect.gen(function* () {
      yield* pay("a", 1)
      expect(yield* EventLog.head).toBe(1)
      yield* pay("a", 2)
      yield* addDeadRows(deadRows)
      // As in a restore, the row is new but names a transaction of long ago.
      yield* rows(`WITH original AS (DELETE FROM eventfold_pending RETURNING *)
        INSERT INTO eventfold_pending (tx, first_version, size, tenant, aggregate, stream_id)
        SELECT '3', first_version, size, tenant, aggregate, stream_id FROM original`)
      expect(yield* EventLog.head).toBe(1)

      yield* Effect.replicateEffect(
        Effect.andThen(Effect.replicateEffect(skipMinute, minutesApart), EventLog.head),
        polls
      )
      expect(yield* EventLog.head).toBe(2)
    }).pipe(Effect.provide(storageOn(postgresScratch())))
  )
})
