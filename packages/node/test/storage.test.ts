import { expect, it } from "@effect/vitest"
import { ConfigProvider, Effect, Layer } from "effect"
import { SqlClient } from "effect/sql"
import { EventLog, Repository } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { existsSync, readdirSync } from "node:fs"
import { inspect } from "node:util"
import { mysqlUrl, query, scratchFolder, scratchMysql, servers } from "../../../test/support/databases.ts"
import { run } from "../../../test/support/processes.ts"
import { Account, Paid } from "./fixtures/bank.ts"
import { bin } from "./support.ts"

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

it.live("a SQLite path is percent-decoded, but never away from a file of the name as it is written", () =>
  Effect.gen(function* () {
    const folder = yield* scratchFolder
    const appendTo = (name: string) => withUrl(`sqlite:${folder}/${name}`)(appendOne)
    const names = ["my%20%C3%A9vents.db", "my évents.db", "100%.db", "100%25.db", "why%3F.db", "old%2520name.db"]
    expect(yield* Effect.forEach(names, appendTo)).toEqual([1, 2, 1, 2, 1, 1])
    for (const name of ["old%20name.db", "a%00.db", "a%e9.db"]) {
      expect(yield* Effect.flip(appendTo(name))).toMatchObject({ problem: expect.stringContaining("as %25") })
    }
    expect(readdirSync(folder).toSorted()).toEqual(["100%.db", "my évents.db", "old%20name.db", "why?.db"])
  })
)

it.live("the parameters that providers add to a PostgreSQL URL are accepted, and pgbouncer=true means a pooler", () =>
  Effect.gen(function* () {
    const added =
      "sslmode=require&supa=base-pooler.x&schema=public&connection_limit=1&connect_timeout=15&target_session_attrs=primary"
    for (const pgbouncer of [true, false]) {
      const url = `postgres://user@localhost/db?${added}&pgbouncer=${pgbouncer}`
      const sql = yield* Effect.provide(SqlClient.SqlClient, NodeStorage.layerClient({ url }))
      expect(Object(sql).config.prepare).toBe(!pgbouncer)
    }
  })
)

for (const { available, name, scratch } of servers) {
  const schemes = { PostgreSQL: ["postgres", "postgresql"], MySQL: ["mysql", "mariadb"] }[name]
  it.live.skipIf(!available)(`${schemes.join(":// and ")}:// name the same ${name} database`, () =>
    Effect.gen(function* () {
      const rest = (yield* scratch).replace(/^\w+/, "")
      expect(yield* Effect.forEach(schemes, (scheme) => withUrl(scheme + rest)(appendOne))).toEqual([1, 2])
    })
  )
}

it.live.skipIf(mysqlUrl === undefined)("on MySQL, the output of migrate --print makes the tables", () =>
  Effect.gen(function* () {
    const url = yield* scratchMysql
    const cli = (...args: Array<string>) => run([bin, ...args], { env: { EVENTFOLD_DATABASE_URL: url } })
    const { stdout } = yield* cli("migrate", "--print")
    expect(yield* query(url, "SHOW TABLES")).toEqual([])
    yield* query(url, stdout)
    expect(yield* cli("health")).toMatchObject({ code: 0 })
  })
)

it.live.skipIf(mysqlUrl === undefined)("a MySQL server that is absent or refuses says why, without the password", () =>
  Effect.gen(function* () {
    const changed = (parts: Partial<URL>) => Object.assign(new URL(mysqlUrl!), parts).href
    for (const [url, reason, problem] of [
      [changed({ password: "hunter2", search: `socketPath=${yield* scratchFolder}/none` }), "Unavailable", "ENOENT"],
      [changed({ password: "hunter2", search: "allowPublicKeyRetrieval=true" }), "Failed", "Access denied"],
      [changed({ pathname: "eventfold_test_absent" }), "Failed", "Unknown database"]
    ] as const) {
      const error = yield* Effect.flip(withUrl(url)(appendOne))
      expect(error).toMatchObject({ _tag: "StorageError", reason, problem: expect.stringContaining(problem) })
      expect(inspect(error, { depth: 9 })).not.toContain("hunter2")
    }
  })
)

it.live.each([
  [undefined, "it is not set"],
  ["", "it is not set"],
  ["events.db", "expected postgres://"],
  ["memory:events.db", "expected postgres://"],
  ["oracle://user:hunter2@localhost/db", "expected postgres://"],
  ["sqlite:", "expected a path"],
  ["postgres://user:hunter2@localhost:port/db", "driver refuses it"],
  ["postgres://user:1?hunter2@localhost/db", "percent-encode the password"],
  ["postgres://user@localhost/db?password=hunter2#&sslmode=require", "percent-encode the password"],
  ["postgres://user:hunter2@localhost,localhost/db", "one host"],
  ["postgres://user:hunter2@localhost/db?currentSchema=b", "currentSchema would be ignored"],
  ["postgres://user:hunter2@localhost/db?hostaddr=127.0.0.1", "hostaddr would be ignored"],
  ["postgres://user:hunter2@localhost/db?target_session_attrs=standby", "needs the primary"],
  ["mysql://user:hunter2@localhost/db?port=1", "ignore the parameter port"],
  ["mysql://user:hunter2@localhost:port/db", "expected mysql://"],
  ["mysql://user:hunter2@localhost", "expected mysql://"],
  ["mysql://user:hunter2%@localhost/db?charset=klingon", "expected mysql://"]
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

it.live("a layer that may not migrate creates no SQLite file", () =>
  Effect.gen(function* () {
    const file = `${yield* scratchFolder}/events.db`
    for (const layer of [NodeStorage.layer, NodeStorage.layerSql]) {
      const error = yield* Effect.flip(Layer.build(layer({ url: `sqlite:${file}`, migrate: false })))
      expect(error).toMatchObject({ reason: "Incompatible", problem: expect.stringContaining(file) })
    }
    expect(existsSync(file)).toBe(false)
  })
)

it.live("importing the storage loads no command line, workflow engine or driver", () =>
  Effect.gen(function* () {
    const program = `
      import { registerHooks } from "node:module"
      registerHooks({ load: (url, context, next) => (console.log(url), next(url, context)) })
      await import("eventfold/node")`
    const loaded = (yield* run(["--input-type=module", "--eval", program])).stdout.split("\n")
    expect(loaded).toContainEqual(expect.stringMatching(/NodeStorage\.ts$/))
    expect(loaded.filter((url) => /effect\/dist\/cli\/|packages\/workflow\/|@effect\/sql-/.test(url))).toEqual([])
  })
)
