import { SqliteClient } from "@effect/sql-sqlite-node"
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Logger } from "effect"
import { SqlClient } from "effect/sql"
import { SqlStorage } from "eventfold/sql"
import {
  postgres,
  postgresScratch,
  postgresUrl,
  query,
  scratchDatabase,
  sqliteScratch
} from "../../../test/support/databases.ts"
import { ownPostgres } from "../../../test/support/ownServers.ts"
import { accounts, pay, rows, storageOn } from "./bank.ts"

type Client = Layer.Layer<SqlClient.SqlClient, unknown>

const payOn = (client: Client) =>
  Effect.provide(
    Effect.map(pay("€😀", 1), ({ version }) => version),
    storageOn(client)
  )

const expectRefusal = (client: Client, problem: string) =>
  Effect.map(Effect.flip(payOn(client)), (error) =>
    expect(error).toMatchObject({ _tag: "InvalidSetting", problem: expect.stringContaining(problem) })
  )

const warningsOn = Effect.fnUntraced(function* (client: Client) {
  const lines: Array<unknown> = []
  yield* Effect.provide(payOn(client), Logger.layer([Logger.make(({ message }) => lines.push(message))]))
  return lines.join("\n")
})

/** A working client under another driver's name, which is all that the check reads. */
const posingAs = (driver: string, client: Client): Client =>
  Layer.provide(
    Layer.effect(
      SqlClient.SqlClient,
      SqlClient.SqlClient.useSync((sql) => Object.assign(sql, { driver }))
    ),
    client
  )

describe.skipIf(postgresUrl === undefined)("at the start on PostgreSQL", () => {
  const encoded = (encoding: string) => scratchDatabase(`TEMPLATE template0 LOCALE 'C' ENCODING '${encoding}'`)

  it.live("a database that cannot hold every text is refused, before any table is made", () =>
    Effect.gen(function* () {
      const url = yield* encoded("LATIN1")
      yield* expectRefusal(postgres(url), "server_encoding must be UTF8")
      expect(yield* Effect.flip(Effect.provide(SqlStorage.migrate(), postgres(url)))).toMatchObject({
        _tag: "InvalidSetting"
      })
      expect(yield* query(url, "SELECT 1 FROM pg_tables WHERE schemaname = 'public'")).toEqual([])
    })
  )

  it.live("SQL_ASCII, and another default for client_encoding, change no text", () =>
    Effect.gen(function* () {
      const client = postgres(yield* encoded("SQL_ASCII"), { startupOptions: "-c client_encoding=LATIN1" })
      expect([yield* payOn(client), yield* payOn(client)]).toEqual([1, 2])
      const history = Effect.flatMap(accounts, ({ get }) => get("€😀"))
      expect(yield* Effect.provide(history, storageOn(client))).toMatchObject({ state: { balance: 2 } })
    })
  )

  it.live.each(["array_nulls", "synchronous_commit"])("%s = off is refused by name", (name) =>
    expectRefusal(postgresScratch({ startupParameters: { [name]: "off" } }), name)
  )

  it.live("fsync = off gets a warning", () =>
    Effect.gen(function* () {
      const { url } = yield* ownPostgres({ settings: { fsync: "off" } })
      expect(yield* warningsOn(postgres(url))).toContain("fsync = off")
    })
  )

  it.live("a table of the library's that a crash would empty is refused, but not one of the application's", () =>
    Effect.gen(function* () {
      const url = yield* scratchDatabase()
      yield* query(url, "CREATE UNLOGGED TABLE eventfold_notes (n integer)")
      expect(yield* payOn(postgres(url))).toBe(1)
      yield* query(url, "ALTER TABLE eventfold_pending SET UNLOGGED")
      yield* expectRefusal(postgres(url), "ALTER TABLE eventfold_pending SET LOGGED")
    })
  )

  it.live("the tables are in the first schema of search_path, or the start is refused", () =>
    Effect.gen(function* () {
      const url = yield* scratchDatabase()
      const along = (search_path: string) => postgres(url, { startupParameters: { search_path } })
      for (const schema of ["a", `"B, too"`]) yield* query(url, `CREATE SCHEMA ${schema}`)
      for (const [index, path] of ["a", `"$user", A, "B, too"`, `"\\$user",a`].entries()) {
        expect(yield* payOn(along(path))).toBe(index + 1)
      }

      yield* expectRefusal(along(`"B, too",a`), `leads to the tables "eventfold_*" in "a"`)
      for (const path of ["absent,a", "absent", "pg_temp", ""])
        yield* expectRefusal(along(path), "search_path must begin")

      yield* query(url, "CREATE SCHEMA AUTHORIZATION current_user")
      yield* expectRefusal(along(`absent,"$user"`), "search_path must begin")
      yield* expectRefusal(along(`"$user",a`), `leads to the tables "eventfold_*" in "a"`)
      expect(yield* payOn(along(`"$user"`))).toBe(1)

      yield* Effect.provide(SqlStorage.migrate(), along(`"B, too"`))
      expect([yield* payOn(along(`"B, too",a`)), yield* payOn(along("a"))]).toEqual([1, 4])
    })
  )

  it.live("a URL that names a schema, which the driver ignores, is accepted only if the tables go there", () =>
    Effect.gen(function* () {
      const url = yield* scratchDatabase()
      yield* query(url, "CREATE SCHEMA b")
      expect(yield* payOn(postgres(`${url}?schema=public`))).toBe(1)
      for (const parameter of ["schema", "currentSchema", "search_path"]) {
        yield* expectRefusal(postgres(`${url}?${parameter}=b`), "options=-c%20search_path%3Db")
      }
      expect(yield* payOn(postgres(`${url}?schema=b&options=-c%20search_path%3Db`))).toBe(1)
    })
  )

  it.live("PGlite is refused by name", () => expectRefusal(posingAs("pglite", postgresScratch()), "driver pglite"))
})

describe("at the start on SQLite", () => {
  const after = (pragma: string, client: Client = sqliteScratch({ disableWAL: true })): Client =>
    Layer.tap(client, (services) => Effect.provide(rows(`PRAGMA ${pragma}`), services))

  it.live.each([
    ["encoding = 'UTF-16le'", "encoding"],
    ["journal_mode = MEMORY", "journal_mode"]
  ] as const)("%s is refused by name", ([pragma, name]) => expectRefusal(after(pragma), name))

  it.live("synchronous below FULL gets a warning, unless the database is in memory", () =>
    Effect.gen(function* () {
      expect(yield* warningsOn(after("synchronous = NORMAL"))).toContain("synchronous = 1")
      expect(yield* warningsOn(after("synchronous = OFF", SqliteClient.layer({ filename: ":memory:" })))).toBe("")
      expect(yield* warningsOn(sqliteScratch())).toBe("")
    })
  )

  it.live.each(["libsql", "d1", "sqlite-bun", "sqlite-do", "sqlite-wasm"])(
    "the driver %s is refused by name",
    (driver) => expectRefusal(posingAs(driver, sqliteScratch()), `driver ${driver}`)
  )
})
