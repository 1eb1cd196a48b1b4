import { SqliteClient } from "@effect/sql-sqlite-node"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { Storage } from "eventfold"
import { DatabaseSync } from "node:sqlite"
import { scratchFolder } from "../../../test/support/databases.ts"
import { accounts, deposit, rows, storageOn } from "./bank.ts"

it.live("a write lock that is held past the busy timeout is a typed error, and nothing is lost", () =>
  Effect.gen(function* () {
    const filename = `${yield* scratchFolder}/events.db`
    yield* Effect.gen(function* () {
      const repository = yield* accounts
      const command = repository.execute("a", deposit(1), { create: true })
      yield* command

      const other = yield* Effect.acquireRelease(
        Effect.sync(() => new DatabaseSync(filename)),
        (db) => Effect.sync(() => db.close())
      )
      other.exec("BEGIN IMMEDIATE")
      for (const effect of [command, Storage.transaction(command)]) {
        expect(yield* Effect.flip(effect)).toMatchObject({ _tag: "StorageError", reason: "Busy" })
      }
      other.exec("COMMIT")
      expect(yield* command).toMatchObject({ version: 2 })
      // FULL: a commit is on disk before it is acknowledged.
      expect(yield* rows("PRAGMA synchronous")).toEqual([[2]])
    }).pipe(Effect.provide(storageOn(SqliteClient.layer({ filename, busyTimeout: "20 millis" }))))
  })
)
