// Each numbered folder has databases as a release left them. They never change, and every later release opens them.
import { describe, expect, it } from "@effect/vitest"
import { DateTime, Effect, Option, Stream } from "effect"
import { SqlClient } from "effect/sql"
import { DurableDeferred } from "effect/workflow"
import { EventLog, Failures, Lock, Projector, TenantResolver, Verification, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { Executions } from "eventfold/workflow"
import { readdirSync } from "node:fs"
import { join } from "node:path"
import * as App from "./app.ts"
import { dialects } from "./dumps.ts"

const formats = readdirSync(import.meta.dirname).filter((name) => /^\d+$/.test(name))
const rows = (statement: string) => SqlClient.SqlClient.use((sql) => sql.unsafe(statement).valuesUnprepared)

const isWhole = Effect.gen(function* () {
  App.ran.length = 0
  const accounts = yield* App.accounts
  const everything = { aggregates: [App.Account, Executions.aggregate()] }
  expect(yield* Stream.runCollect(Verification.run(everything))).toMatchObject([{ findings: [], snapshots: 0 }])

  const views = yield* Stream.runCollect(Verification.run({ ...everything, followers: [App.Inline, App.Totals] }))
  expect(views.flatMap(({ findings }) => findings)).toEqual([])

  const log = yield* Stream.runCollect(EventLog.stream({ events: [App.Paid, App.Noted], tenant: EventLog.allTenants }))
  expect(log.map(({ event, stream, version }) => [stream.tenant, stream.id, version, event])).toEqual([
    ["acme", "a", 1, App.Paid.make({ cents: 100 })],
    ["acme", "a", 2, App.note],
    ["acme", "a", 3, App.Paid.make({ cents: 20 })],
    ["globex", "a", 1, App.Paid.make({ cents: 3 })],
    ["acme", "a ", 1, App.Paid.make({ cents: 4 })]
  ])
  expect(log[1]).toMatchObject({
    id: "note",
    position: 2,
    metadata: { userId: "é" },
    occurredAt: DateTime.makeUnsafe(0)
  })
  expect(yield* accounts.execute("a", App.pay(20), { idempotencyKey: "key", fingerprint: App.longKey })).toMatchObject({
    replayed: true,
    state: 120
  })

  expect(yield* View.get(App.Inline, "a ")).toEqual(Option.some(4))
  expect(yield* View.get(App.Totals, App.longKey)).toEqual(Option.some(0))
  expect(yield* TenantResolver.actAs("globex")(View.get(App.Totals, "a"))).toEqual(Option.some(3))
  expect((yield* View.list(App.Totals, { where: { total: { gt: 4 }, size: "large" } })).rows).toEqual([
    { key: "a", value: 120 }
  ])
  expect(yield* (yield* Lock.Lock).owner("lease")).toBe("owner")
  expect(yield* Stream.runCollect(Failures.list())).toMatchObject([
    { position: 2, error: "no mail today", stream: { tenant: "acme", aggregate: "account", id: "a" } }
  ])

  // Everything goes on from where it stood.
  yield* accounts.execute("a", App.pay(5))
  for (const follower of [App.Totals, App.Journal, App.mail(true)]) yield* Projector.catchUp(follower)
  yield* Failures.retry(App.mail(true))
  for (const view of [App.Inline, App.Totals]) expect(yield* View.get(view, "a")).toEqual(Option.some(125))
  yield* Effect.gen(function* () {
    const { executions } = yield* (yield* Executions.Executions).search({ city: "Oslo" }, { status: "suspended" })
    const token = DurableDeferred.tokenFromExecutionId(App.Answer, {
      workflow: App.Order,
      executionId: executions[0]!.id
    })
    yield* DurableDeferred.succeed(App.Answer, { token, value: "b" })
    expect(yield* App.Order.execute({ key: "k" })).toBe("ab")
  }).pipe(Effect.provide(App.Engine))
  expect(App.ran).toEqual(["journal 4", "journal 5", "mail"])
})

describe.for(dialects)("on $name", ({ available, file, restore, scratch, tables }) => {
  for (const format of formats)
    it.live.skipIf(!available)(`a database of format ${format} opens whole`, () =>
      Effect.gen(function* () {
        const url = yield* scratch
        restore(url, join(import.meta.dirname, format, file))
        yield* Effect.gen(function* () {
          const names = (yield* rows(tables)).flat()
          expect(names.length).toBeGreaterThanOrEqual(8)
          for (const table of names) expect(yield* rows(`SELECT 1 FROM ${table}`), `${table}`).not.toEqual([])
        }).pipe(Effect.provide(NodeStorage.layerClient({ url })))

        yield* Effect.provide(isWhole, App.storage(url))
      })
    )
})
