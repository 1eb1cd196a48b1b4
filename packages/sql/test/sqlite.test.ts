import { SqliteClient } from "@effect/sql-sqlite-node"
import { expect, it } from "@effect/vitest"
import { Effect, Layer, Stream } from "effect"
import { Statement } from "effect/sql"
import { EventLog, Projector, Storage } from "eventfold"
import { DatabaseSync } from "node:sqlite"
import { scratchFolder, sqliteScratch } from "../../../test/support/databases.ts"
import { accounts, deposit, Deposited, PaidIn, rows, storageOn } from "./bank.ts"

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

it.live("another writer cannot come between the parts of a group that was split around a taken id", () =>
  Effect.gen(function* () {
    const filename = `${yield* scratchFolder}/events.db`
    const other = yield* Effect.acquireRelease(
      Effect.sync(() => new DatabaseSync(filename)),
      (db) => Effect.sync(() => db.close())
    )
    let inserts = 0
    // The first insert takes the id, the second is the whole group's, and the third its first half's.
    const intrude = Layer.succeed(Statement.CurrentTransformer, (statement) =>
      statement.compile()[0].includes("INSERT INTO eventfold_events") && ++inserts === 4
        ? Effect.as(Effect.ignore(Effect.try(() => other.exec("BEGIN IMMEDIATE"))), statement)
        : Effect.succeed(statement)
    )
    const outcomes = yield* Effect.gen(function* () {
      const { append } = yield* accounts
      const event = Deposited.make({ cents: 1 })
      yield* append("first", 0, [{ event, id: "taken" }])
      const appends = ["a", "b", "c", "taken"].map((id) => append(id, 0, [{ event, id }]))
      return yield* Effect.all(appends, { concurrency: "unbounded", mode: "result" })
    }).pipe(
      Effect.provide(Layer.provideMerge(storageOn(SqliteClient.layer({ filename, busyTimeout: "20 millis" })), intrude))
    )
    expect(inserts).toBeGreaterThan(4)
    expect(outcomes.map(({ _tag }) => _tag)).toEqual(["Success", "Success", "Success", "Failure"])
  })
)

it.live("a long read gives the event loop a turn for each full page", () =>
  Effect.gen(function* () {
    const repository = yield* accounts
    yield* repository.append("a", 0, Array(20_000).fill(Deposited.make({ cents: 1 })))
    let turns = 0
    const count = () => void (turns++, (next = setImmediate(count)))
    let next = setImmediate(count)
    yield* Effect.addFinalizer(() => Effect.sync(() => clearImmediate(next)))

    const reads = [
      Projector.catchUp(PaidIn),
      Storage.transaction(repository.get("a", { version: 19_999 })),
      Stream.runDrain(EventLog.stream({ events: [Deposited] }))
    ]
    for (const read of reads) {
      turns = 0
      yield* read
      expect(turns).toBeGreaterThanOrEqual(19)
    }
  }).pipe(Effect.scoped, Effect.provide(storageOn(sqliteScratch())))
)
