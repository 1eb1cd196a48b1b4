import { describe, it } from "@effect/vitest"
import { Effect, Layer, Logger } from "effect"
import type { SqlClient } from "effect/sql"
import { mysqlScratch, mysqlUrl, postgresScratch, postgresUrl, sqliteScratch } from "../../../test/support/databases.ts"
import { storageOn } from "./bank.ts"

type Test = (title: string, body: () => Generator<Effect.Effect<unknown, unknown, any>, void, never>) => void

/** Declares the same tests for each kind of database. Each test gets a new storage, and logs nothing. */
export const onEachDatabase = (declare: (test: Test) => void) =>
  describe.each([
    ["SQLite", sqliteScratch, true],
    ["PostgreSQL", postgresScratch, postgresUrl !== undefined],
    ["MySQL", mysqlScratch, mysqlUrl !== undefined]
  ] as const)("on %s", (_, client, available) =>
    declare((title, body) =>
      it.live.skipIf(!available)(title, () => {
        const storage = storageOn(client() as Layer.Layer<SqlClient.SqlClient, unknown>, { pollInterval: "20 millis" })
        const layer = Layer.provideMerge(storage, Logger.layer([]))
        return Effect.provide(Effect.scoped(Effect.gen(body)), layer) as Effect.Effect<void, unknown>
      })
    )
  )
