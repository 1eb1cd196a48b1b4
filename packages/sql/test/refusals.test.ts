/** A refusal is explained by a second statement, which may no longer see the reason, or may never have seen it. */
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer } from "effect"
import { SqlClient, Statement } from "effect/sql"
import { Commit, EventLog, Storage } from "eventfold"
import { mysqlScratch, mysqlUrl, postgresScratch, postgresUrl } from "../../../test/support/databases.ts"
import { rows, storageOn } from "./bank.ts"
import { append, commit, epochOf, generation, row, streamAt } from "./rawCommits.ts"

/** It runs once, on the next statement that has its text, and gives the statement to send in its place. */
let interception:
  | { text: string; action: (statement: Statement.Statement<unknown>) => Effect.Effect<typeof statement, unknown> }
  | undefined

const intercepting = Layer.succeed(Statement.CurrentTransformer, (statement) => {
  if (interception === undefined || !statement.compile()[0].includes(interception.text))
    return Effect.succeed(statement)
  const { action } = interception
  interception = undefined
  return Effect.orDie(action(statement))
})

/** Only the statement that looks for the reason of a refusal has this column. */
const explanation = "last_id"

/** An effect that runs outside any transaction, as a rival's does. */
const asRival = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.map(Effect.context<R>(), (context) => Effect.setContext(effect, context))

describe.each([
  ["PostgreSQL", postgresScratch, postgresUrl, "BEGIN ISOLATION LEVEL REPEATABLE READ"],
  ["MySQL", mysqlScratch, mysqlUrl, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"]
] as const)("a refusal on %s", (name, client, url, repeatableRead) => {
  const test = it.live.skipIf(url === undefined)
  const stored = Effect.provide(Layer.provideMerge(storageOn(client()), intercepting))

  /** Runs the body in a transaction whose snapshot does not have what the rival commits. */
  const hiding = Effect.fnUntraced(function* <A, E, R>(rival: Partial<Commit.Commit>, body: Effect.Effect<A, E, R>) {
    const [sql, commitRival] = [yield* SqlClient.SqlClient, yield* asRival(commit(rival))]
    const takeSnapshot = rows("SELECT count(*) FROM eventfold_events")
    return yield* sql
      .withTransaction(takeSnapshot.pipe(Effect.andThen(commitRival), Effect.andThen(body)))
      .pipe(Effect.provideService(SqlClient.BeginTransaction, repeatableRead))
  })

  for (const place of ["inside", "outside"])
    test(`is no version conflict if a mark was repaired before the explanation, ${place} a transaction`, () =>
      Effect.gen(function* () {
        const mark = (expectedStamp: number, stamp: number) =>
          commit({ rows: [{ ...row("mark", expectedStamp, stamp), generation: Commit.marksOf(generation) }] })
        yield* mark(0, 1)
        const repair = yield* asRival(mark(1, 0))
        interception = { text: explanation, action: (statement) => Effect.as(repair, statement) }

        const followers = [{ name: "view", generation, state: "current" } as const]
        const send = commit({ appends: [append("a", 0, "a1")], followers })
        const sendTwice = Effect.all([send, send])
        const outcomes = yield* place === "inside" ? Storage.transaction(sendTwice) : sendTwice
        expect([outcomes, yield* EventLog.head]).toEqual([["epoch changed", "committed"], 1])
      }).pipe(stored))

  test("names the stream that a hidden rival has written, whatever else the commit has", () =>
    Effect.gen(function* () {
      const others = [{}, { rows: [row("r", 0, 1)] }, { followers: [{ name: "view", generation, state: "current" }] }]
      for (const [index, parts] of (others as Array<Partial<Commit.Commit>>).entries()) {
        const [own, written, read] = [append("own", 0, "own1"), `written ${index}`, `read ${index}`]
        for (const [id, ownParts] of [
          [written, { appends: [own, append(written, 0, "late")] }],
          [read, { appends: [own], streamsRead: [streamAt(read, 0)] }]
        ] as const) {
          const error = yield* hiding({ appends: [append(id, 0, id)] }, Effect.flip(commit({ ...parts, ...ownParts })))
          expect(error).toMatchObject({ _tag: "VersionConflict", stream: { id }, expected: 0, actual: 1 })
        }
      }
      expect(yield* EventLog.head).toBe(6)
    }).pipe(stored))

  test("asks for a new transaction if a hidden rival has taken an event's id", () =>
    Effect.gen(function* () {
      const work = hiding({ appends: [append("rival", 0, "id")] }, commit({ appends: [append("own", 0, "id")] }))
      expect(yield* Effect.flip(work)).toMatchObject({ _tag: "StorageError", reason: "Deadlock" })
      expect(yield* EventLog.head).toBe(1)
    }).pipe(stored))

  const onPostgres = it.live.skipIf(url === undefined || name !== "PostgreSQL")

  onPostgres("for an old epoch stores nothing, also after a send whose fate is not known", () =>
    Effect.gen(function* () {
      const [sql, { aggregate, epoch }] = [yield* SqlClient.SqlClient, yield* epochOf("account")]
      interception = { text: "eventfold_commit(", action: () => Effect.succeed(sql`SELECT 1 / 0`) }
      const appends = [append("a", 0, "a1"), append("b", 0, "b1")]
      expect(yield* commit({ appends, epochs: [{ aggregate, epoch: epoch + 1 }] })).toBe("epoch changed")
      expect([interception, yield* EventLog.head]).toEqual([undefined, 0])
    }).pipe(stored)
  )

  onPostgres("by an index that the application has added is no version conflict", () =>
    Effect.gen(function* () {
      yield* rows("CREATE UNIQUE INDEX one_at_a_time ON eventfold_events (recorded_at)")
      yield* commit({ appends: [append("a", 0, "a1")] })
      const error = yield* Effect.flip(commit({ appends: [append("b", 0, "b1")] }))
      expect(error).toMatchObject({ reason: "Failed", message: expect.stringContaining("unique index") })
    }).pipe(stored)
  )
})
