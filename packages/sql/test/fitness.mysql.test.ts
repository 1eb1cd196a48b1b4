import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Logger, Redacted } from "effect"
import type { SqlClient } from "effect/sql"
import { Projector, View } from "eventfold"
import { mysql, mysqlAfter, mysqlUrl, query, scratchMysql } from "../../../test/support/databases.ts"
import { freePort, ownMariaDb } from "../../../test/support/ownServers.ts"
import { eventually } from "../../../test/support/processes.ts"
import { problemsOf } from "../src/internal/vendors/mysql/variables.ts"
import { PaidIn, pay, storageOn } from "./bank.ts"

type Client = Layer.Layer<SqlClient.SqlClient, unknown>

const expectRefusal = (client: Client, name: string) =>
  Effect.map(Effect.flip(Effect.provide(Effect.void, storageOn(client))), (error) =>
    expect(error).toMatchObject({ _tag: "InvalidSetting", problem: expect.stringContaining(name) })
  )

const expectToWork = (client: Client) =>
  Effect.gen(function* () {
    const id = `é😀 :name ? ${crypto.randomUUID()}`
    yield* Effect.all([pay(id, 1), pay(id, 2), Projector.catchUp(PaidIn)])
    expect(yield* View.get(PaidIn, id)).toMatchObject({ value: 3 })
  }).pipe(Effect.provide(storageOn(client)))

describe.skipIf(mysqlUrl === undefined)("a session on MySQL", () => {
  it.live.each([
    "autocommit = 0",
    "completion_type = CHAIN",
    "completion_type = 'RELEASE'",
    "sql_safe_updates = 1",
    "sql_select_limit = 0",
    "sql_select_limit = 1000000",
    "max_join_size = 1",
    "max_sort_length = 64",
    "unique_checks = 0",
    "character_set_results = utf16",
    "character_set_connection = utf32"
  ])("with %s is refused by name", (setting) =>
    expectRefusal(mysqlAfter(`SET ${setting}`, { connections: 1 }), setting.split(" ")[0]!)
  )

  it.live("with binlog_format = STATEMENT is refused if the server keeps a binary log, and works if not", () =>
    Effect.gen(function* () {
      const [logBin] = yield* query(mysqlUrl!, "SHOW VARIABLES LIKE 'log_bin'")
      const client = mysqlAfter("SET binlog_format = STATEMENT")
      yield* logBin![1] === "ON" ? expectRefusal(client, "binlog_format") : expectToWork(client)
    })
  )

  it.live("that reads uncommitted rows is refused", () =>
    expectRefusal(mysqlAfter("SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED"), "READ UNCOMMITTED")
  )

  it.live.each([
    ["nestTables=true", "nestTables"],
    ["flags=-MULTI_STATEMENTS", "flags"],
    ["maxAllowedPacket=1000000", "maxAllowedPacket"]
  ] as const)("with the driver's option %s is refused by name", ([option, name]) =>
    expectRefusal(mysqlAfter("DO 0", { connections: 1, parameters: `?${option}` }), name)
  )

  it.live.each([
    ["typeCast", (field: { string: (encoding: string) => unknown }) => field.string("latin1")],
    ["queryFormat", (text: string) => text]
  ] as const)("with a %s function that changes values is refused by name", ([name, change]) =>
    Effect.flatMap(scratchMysql, (url) => {
      const { hostname, password, pathname, port, username } = new URL(url)
      const login = { username, password: Redacted.make(decodeURIComponent(password)) }
      const place = { host: hostname, port: Number(port || 3306), database: pathname.slice(1) }
      return expectRefusal(mysql(url, { url: undefined, ...login, ...place, poolConfig: { [name]: change } }), name)
    })
  )

  it.live("works with other settings and options", () =>
    expectToWork(
      mysqlAfter(
        `SET auto_increment_increment = 7, sql_auto_is_null = 1, sql_buffer_result = 1, character_set_results = NULL,
          max_join_size = 1, sql_big_selects = 1, sql_mode = 'HIGH_NOT_PRECEDENCE,NO_AUTO_VALUE_ON_ZERO'`,
        { parameters: "?bigNumberStrings=true&namedPlaceholders=true&rowsAsArray=true&flags=-FOUND_ROWS&compress=true" }
      )
    )
  )

  it.live("is refused if a table of the library's has no transactions, but not for one of the application's", () =>
    Effect.gen(function* () {
      const url = yield* scratchMysql
      yield* query(url, "CREATE TABLE eventfold_notes (n integer PRIMARY KEY) ENGINE = MyISAM")
      yield* expectToWork(mysql(url))
      yield* query(url, "ALTER TABLE eventfold_pending ENGINE = MyISAM")
      yield* expectRefusal(mysql(url), "eventfold_pending")
    })
  )
})

const freeAddress = Effect.map(freePort, (port) => `127.0.0.1:${port}`)

/** Begins a cluster, or joins that of the node at `peer`. */
const galeraNode = Effect.fnUntraced(function* (peer = "") {
  const [address, transfers] = [yield* freeAddress, yield* freeAddress]
  const settings = {
    binlog_format: "ROW",
    wsrep_on: "ON",
    wsrep_provider: "/usr/lib/galera/libgalera_smm.so",
    wsrep_cluster_address: `gcomm://${peer}`,
    wsrep_node_address: address,
    wsrep_sst_receive_address: yield* freeAddress,
    wsrep_provider_options: `gmcast.listen_addr=tcp://${address};ist.recv_addr=${transfers};gcache.size=1M`
  }
  return { ...(yield* ownMariaDb({ settings })), address }
})

describe.skipIf(mysqlUrl === undefined).concurrent("a MariaDB server", () => {
  it.live("is refused, or warned of, by the name of each global setting", () =>
    Effect.gen(function* () {
      const { url } = yield* ownMariaDb({ settings: { log_bin: "binlog", server_id: "1", sync_binlog: "1" } })
      const under = <A, E>(name: string, value: string, check: Effect.Effect<A, E>) =>
        Effect.gen(function* () {
          const [before] = (yield* query(url, `SELECT @@global.${name}`)).flat()
          yield* query(url, `SET GLOBAL ${name} = ${value}`)
          yield* check
          yield* query(url, `SET GLOBAL ${name} = ${JSON.stringify(before)}`)
        })
      const expectWarnings = (...expected: Array<string>) => {
        const warnings: Array<string> = []
        return expectToWork(mysql(url)).pipe(
          Effect.provide(Logger.layer([Logger.make(({ message }) => warnings.push(String(message)))])),
          Effect.map(() => expect(warnings).toEqual(expected.map((name) => expect.stringContaining(name))))
        )
      }

      for (const [name, value] of [
        ["innodb_flush_log_at_trx_commit", "0"],
        ["binlog_format", "STATEMENT"],
        ["sql_mode", "ORACLE"],
        ["sql_mode", "EMPTY_STRING_IS_NULL"],
        ["enforce_storage_engine", "Aria"],
        ["max_allowed_packet", "4194304"]
      ] as const)
        yield* under(name, value, expectRefusal(mysql(url), name))
      expect(yield* query(url, "SHOW TABLES")).toEqual([])

      yield* under("default_storage_engine", "MyISAM", expectWarnings())
      yield* under("sql_mode", "'MSSQL,DB2,POSTGRESQL,MAXDB,SIMULTANEOUS_ASSIGNMENT'", expectWarnings())
      yield* under("innodb_flush_log_at_trx_commit", "2", expectWarnings("innodb_flush_log_at_trx_commit"))
      yield* under("sync_binlog", "0", expectWarnings("sync_binlog"))
    })
  )

  it.live("that is a node of a Galera cluster is refused", () =>
    Effect.flatMap(galeraNode(), ({ url }) => expectRefusal(mysql(url), "Galera"))
  )

  it.live.skipIf(!process.env["EVENTFOLD_TEST_GALERA"])(
    "in a Galera cluster of two takes no write on either node",
    () =>
      Effect.gen(function* () {
        const first = yield* galeraNode()
        const nodes = [first, yield* galeraNode(first.address)]
        for (const { url } of nodes)
          yield* eventually(query(url, "SHOW STATUS WHERE variable_name IN ('wsrep_cluster_size', 'wsrep_ready')"), [
            ["wsrep_cluster_size", "2"],
            ["wsrep_ready", "ON"]
          ])
        yield* Effect.forEach(nodes, ({ url }) => expectRefusal(mysql(url), "wsrep_on"), { concurrency: 2 })
        for (const { url } of nodes) expect(yield* query(url, "SHOW TABLES")).toEqual([])
      })
  )

  it.live("without InnoDB is refused", () =>
    Effect.flatMap(ownMariaDb({ settings: { innodb: "OFF", default_storage_engine: "Aria" } }), ({ url }) =>
      expectRefusal(mysql(url), "InnoDB")
    )
  )
})

describe("the variables of a server that the tests do not start", () => {
  const usual = { version: "8.4.2", innodb_page_size: "16384" }
  const group = { group_replication_group_name: "8a94f357-aab4-11df-86ab-c80aa9429562" }

  it.each([
    [{ version: "5.7.44-log" }, "version"],
    [{ version: "10.5.29-MariaDB" }, "version"],
    [{ innodb_page_size: "8192" }, "innodb_page_size"],
    [{ disabled_storage_engines: "MyISAM,innodb" }, "disabled_storage_engines"],
    [{ ...group, group_replication_single_primary_mode: "OFF" }, "group_replication_single_primary_mode"],
    [{ wsrep_on: "ON", wsrep_provider: "/usr/lib64/galera4/libgalera_smm.so" }, "Percona XtraDB Cluster"]
  ])("%j are refused", (variables, name) =>
    expect(problemsOf({ ...usual, ...variables })).toEqual([expect.stringContaining(name)])
  )

  it.each([
    { version: "8.0.36-28" },
    { version: "9.1.0" },
    { version: "10.6.18-MariaDB-log" },
    { version: "11.4.2-MariaDB" },
    { binlog_format: "STATEMENT", log_bin: "OFF" },
    { ...group, group_replication_single_primary_mode: "ON" },
    { wsrep_on: "ON", wsrep_provider: "none" }
  ])("%j are accepted", (variables) => expect(problemsOf({ ...usual, ...variables })).toEqual([]))
})
