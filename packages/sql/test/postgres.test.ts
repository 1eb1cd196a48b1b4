import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Projector } from "eventfold"
import { postgresScratch, postgresUrl } from "../../../test/support/databases.ts"
import { pay, rows, Statement, storageOn } from "./bank.ts"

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
})
