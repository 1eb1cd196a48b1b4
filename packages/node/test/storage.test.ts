import { expect, it } from "@effect/vitest"
import { ConfigProvider, Effect, Layer } from "effect"
import { EventLog, Repository } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { existsSync } from "node:fs"
import { inspect } from "node:util"
import { postgresUrl, scratchDatabase, scratchFolder } from "../../../test/support/databases.ts"
import { Account, Paid } from "./fixtures/bank.ts"

const withUrl = (url?: string) =>
  Effect.provideService(
    ConfigProvider.ConfigProvider,
    ConfigProvider.fromEnv({ env: url === undefined ? {} : { EVENTFOLD_DATABASE_URL: url } })
  )

const appendOne = Effect.gen(function* () {
  yield* (yield* Repository.make(Account)).append("a", yield* EventLog.head, [Paid.make({ cents: 1 })])
  return yield* EventLog.head
}).pipe(Effect.provide(NodeStorage.layer()))

it.live("sqlite: names a file, however it is spelled, and memory: keeps nothing", () =>
  Effect.gen(function* () {
    const file = `${yield* scratchFolder}/my events.db`
    const urls = [`sqlite:${file}`, `sqlite://${file}`, ` SQLite:${file}\r\n`, "memory:", "memory:", "sqlite::memory:"]
    expect(yield* Effect.forEach(urls, (url) => withUrl(url)(appendOne))).toEqual([1, 2, 3, 1, 1, 1])
    expect(existsSync(file)).toBe(true)
  })
)

it.live.skipIf(postgresUrl === undefined)("postgres:// and postgresql:// name the same database", () =>
  Effect.gen(function* () {
    const rest = (yield* scratchDatabase()).replace(/^\w+/, "")
    expect(yield* Effect.forEach(["postgres", "postgresql"], (scheme) => withUrl(scheme + rest)(appendOne))).toEqual([
      1, 2
    ])
  })
)

it.live.each([
  [undefined, "it is not set"],
  ["", "it is not set"],
  ["events.db", "expected postgres://"],
  ["memory:events.db", "expected postgres://"],
  ["oracle://user:hunter2@localhost/db", "expected postgres://"],
  ["sqlite:", "expected a path"],
  ["postgres://user:hunter2@localhost:port/db", "driver refuses it"]
] as const)("the URL %j is refused by name, without its password", ([url, problem]) =>
  Effect.gen(function* () {
    const error = yield* Effect.flip(withUrl(url)(appendOne))
    expect(error).toMatchObject({
      _tag: "InvalidSetting",
      setting: "EVENTFOLD_DATABASE_URL",
      problem: expect.stringContaining(problem)
    })
    expect(inspect(error, { depth: 9 })).not.toContain("hunter2")
  })
)

it.live("a file that cannot be opened is named, and memory: is no SQL database", () =>
  Effect.gen(function* () {
    const missing = `${yield* scratchFolder}/no/such.db`
    expect(yield* Effect.flip(withUrl(`sqlite:${missing}`)(appendOne))).toMatchObject({
      message: expect.stringContaining(missing)
    })
    expect(yield* Effect.flip(Layer.build(NodeStorage.layerSql({ url: "memory:" })))).toMatchObject({
      _tag: "InvalidSetting"
    })
  })
)
