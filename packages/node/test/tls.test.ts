import { describe, expect, it } from "@effect/vitest"
import { ConfigProvider, Effect, Layer } from "effect"
import { SqlClient } from "effect/sql"
import { NodeStorage } from "eventfold/node"
import { SqlStorage } from "eventfold/sql"
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { onTestFinished, vi } from "vitest"
import { certificateAuthority } from "../../../test/support/certificates.ts"
import { mysql, mysqlUrl, postgres, postgresUrl, query, scratchFolder } from "../../../test/support/databases.ts"
import { giveToServers, ownMariaDb, ownPostgres } from "../../../test/support/ownServers.ts"

/** What a connection turns out to be, or a pattern for the message that refuses it. */
type Outcome = "encrypted" | "clear" | RegExp
type Case = readonly [url: string, outcome: Outcome, variables?: Record<string, string>]
type Connect = (url: string) => Layer.Layer<SqlClient.SqlClient, Error>

const encryption = SqlClient.SqlClient.use(
  (sql) =>
    sql.onDialectOrElse({
      pg: () => sql`SELECT 'cipher', cipher FROM pg_stat_ssl WHERE pid = pg_backend_pid()`,
      orElse: () => sql`SHOW STATUS LIKE 'Ssl_cipher'`
    }).valuesUnprepared
).pipe(Effect.map(([row]) => (row![1] ? "encrypted" : "clear")))

const check = (connect: Connect, cases: ReadonlyArray<Case>) =>
  Effect.forEach(cases, ([url, outcome, env = {}]) =>
    encryption.pipe(
      Effect.provide(connect(url)),
      Effect.provideService(ConfigProvider.ConfigProvider, ConfigProvider.fromEnv({ env })),
      Effect.catch((error) => Effect.succeed(`refused: ${error.message}: ${Object(error).reason?.cause}`)),
      Effect.map((found) =>
        expect
          .soft(found, `${url} ${JSON.stringify(env)}`)
          .toMatch(typeof outcome === "string" ? new RegExp(`^${outcome}$`) : outcome)
      )
    )
  )

const byUrl: Connect = (url) => NodeStorage.layerClient({ url })
const withStorage = <E>(client: Layer.Layer<SqlClient.SqlClient, E>) => Layer.provideMerge(SqlStorage.layer(), client)

/** The same server under a name, where its URL has an address. */
const named = (url: string) => url.replace("127.0.0.1", "localhost")

const untrusted = /unable to verify|self-signed|signature failure/
const wrongName = /does not match certificate/

const stubVariable = (name: string, value: string) => {
  vi.stubEnv(name, value)
  onTestFinished(() => void vi.unstubAllEnvs())
}

describe.skipIf(postgresUrl === undefined)("TLS on PostgreSQL", () => {
  /** Its certificate is for `localhost`, and not for its address. The role `app` needs a certificate of its own. */
  const tlsServer = Effect.gen(function* () {
    const [authority, folder] = [yield* certificateAuthority, yield* scratchFolder]
    stubVariable("HOME", folder)
    giveToServers(folder)
    const rules = ["hostssl all app all cert", "host all root all trust", "hostnossl all plain all trust"]
    writeFileSync(`${folder}/hba`, [...rules, "local all all trust"].join("\n"))
    const { cert, key } = authority.issue("localhost")
    const tls = { ssl: "on", ssl_cert_file: cert, ssl_key_file: key, ssl_ca_file: authority.ca }
    const settings = { ...tls, ssl_max_protocol_version: "TLSv1.2", hba_file: `${folder}/hba` }
    const { url } = yield* ownPostgres({ settings: { ...settings, unix_socket_directories: folder } })
    for (const role of ["app", "plain"]) yield* query(url, `CREATE ROLE ${role} LOGIN`)
    return { ...authority, cert, folder, url }
  })

  it.live("the parameters and variables mean what they do in libpq", () =>
    Effect.gen(function* () {
      const { ca, cert, folder, issue, revoke, url } = yield* tlsServer
      const [wrongCa, client] = [(yield* certificateAuthority).ca, issue("app")]
      const asApp = `${named(url).replace("root", "app")}?sslmode=verify-full&sslrootcert=${ca}`
      writeFileSync(`${folder}/empty`, "")
      yield* check(byUrl, [
        [url, "clear"],
        [`${url}?sslmode=disable`, "clear", { PGSSLMODE: "require", PGREQUIRESSL: "1" }],
        ...["sslmode=allow", "sslmode=prefer", "sslmode=require", "sslmode=no-verify", "ssl=true", "requiressl=1"].map(
          (parameter): Case => [`${url}?${parameter}`, "encrypted"]
        ),
        [url, "encrypted", { PGSSLMODE: "require" }],
        [`${url.replace("root", "plain")}?sslmode=prefer`, "clear"],
        [`${url}?sslmode=require&host=${folder}`, "clear"],

        [`${url}?sslmode=verify-ca&sslrootcert=${ca}`, "encrypted"],
        [`${named(url)}?sslmode=verify-full&sslrootcert=${ca}`, "encrypted"],
        [named(url), "encrypted", { PGSSLMODE: "verify-full", PGSSLROOTCERT: ca }],
        [`${url}?sslmode=verify-full&sslrootcert=${ca}`, wrongName],
        [`${url}?sslmode=verify-full&ssl=true&sslrootcert=${ca}`, wrongName],
        [`${url}?ssl=true&sslrootcert=${ca}`, wrongName, { PGSSLMODE: "verify-full" }],
        ...["prefer", "require", "verify-ca", "verify-full"].map((mode): Case => [
          `${named(url)}?sslmode=${mode}&sslrootcert=${wrongCa}`,
          untrusted
        ]),
        [`${url}?sslrootcert=${wrongCa}`, untrusted],
        [`${named(url)}?sslmode=verify-ca`, untrusted],
        [`${named(url)}?sslmode=verify-full`, untrusted],
        [`${named(url)}?sslrootcert=system`, untrusted],
        [`${url}?sslmode=require&sslrootcert=system`, /only with sslmode=verify-full/],
        [`${url}?sslmode=require&sslrootcert=${folder}/absent`, /sslrootcert .*ENOENT/],
        [`${url}?sslmode=verify-ca`, /PGSSLROOTCERT: .*PEM/, { PGSSLROOTCERT: `${folder}/empty` }],
        [`${url}?sslrootcert=${ca}&sslcrl=${revoke(issue("other").cert)}`, "encrypted"],
        [`${url}?sslmode=require&ssl_min_protocol_version=TLSv1.3`, /protocol version/],

        [`${asApp}&sslcert=${client.cert}&sslkey=${client.key}`, "encrypted"],
        [asApp, "encrypted", { PGSSLCERT: client.cert, PGSSLKEY: client.key }],
        [asApp, /requires a valid client certificate/],
        [`${asApp}&sslcert=${client.cert}`, /must be given together/],
        [`${asApp}&sslcert=${cert}&sslkey=${client.key}`, /key values mismatch/],

        [`${url}?sslmode=require&channel_binding=prefer&gssencmode=disable`, "encrypted"],
        [`${url}?sslmode=require&channel_binding=require`, /channel_binding .* sslmode=verify-full/],
        [url, /PGCHANNELBINDING/, { PGCHANNELBINDING: "require" }],
        [`${url}?gssencmode=require`, /gssencmode/],
        [`${url}?require_auth=scram-sha-256`, /require_auth/],
        [url, /PGSERVICE/, { PGSERVICE: "bank" }],
        [`${url}?sslMode=require`, /sslMode would be ignored/],
        [`${url}?sslmode=required`, /sslmode must be one of/],
        [`${url}?sslmode=require&sslmode=disable`, /sslmode is given twice/]
      ])
      yield* check(byUrl, [[`${url}?sslrootcert=${ca}&sslcrl=${revoke(cert)}`, /revoked/]])

      mkdirSync(`${folder}/.postgresql`)
      copyFileSync(wrongCa, `${folder}/.postgresql/root.crt`)
      yield* check(byUrl, [[`${url}?sslmode=require`, untrusted]])
    })
  )

  it.live("a server without TLS is used only if the URL allows it", () =>
    Effect.gen(function* () {
      const [{ url }, { ca }] = [yield* ownPostgres(), yield* certificateAuthority]
      const noTls = /does not support TLS/
      yield* check(byUrl, [
        ...["sslmode=require", "sslmode=verify-full", "ssl=true", "ssl=1", "requiressl=1", "sslnegotiation=direct"].map(
          (parameter): Case => [`${url}?${parameter}`, noTls]
        ),
        [url, noTls, { PGSSLMODE: "require" }],
        [url, noTls, { PGREQUIRESSL: "1" }],
        [`${url}?sslmode=prefer`, "clear"],
        [`${url}?sslrootcert=${ca}`, noTls],
        [url, "clear", { PGSSLROOTCERT: ca }],
        [`${url}?ssl=false`, "clear"]
      ])
      stubVariable("PGSSLMODE", "require")
      yield* check(byUrl, [[url, noTls]])
    })
  )

  it.live("an application's own client is refused if the driver would not do what its URL asks", () =>
    Effect.gen(function* () {
      const { ca, url } = yield* tlsServer
      yield* check(
        (url) => withStorage(postgres(url)),
        [
          [url, "clear"],
          [`${url}?sslmode=disable`, "clear", { PGSSLMODE: "require", PGSSLROOTCERT: ca }],
          [`${url}?ssl=true`, /URL's ssl asks for TLS/],
          [`${url}?requiressl=1`, /URL's requiressl asks for TLS/],
          [`${url}?sslMode=require`, /URL's sslMode asks for TLS/],
          [url, /PGSSLMODE asks for TLS/, { PGSSLMODE: "require" }],
          [`${url}?sslmode=require&channel_binding=require`, /cannot do what the URL's channel_binding asks/],
          [`${url}?sslmode=verify-full&sslrootcert=${ca}`, /ignores the URL's sslrootcert/]
        ]
      )
      yield* check((url) => withStorage(postgres(url, { ssl: false })), [[`${url}?sslmode=require`, /asks for TLS/]])
      yield* check(
        (url) => withStorage(postgres(url, { ssl: { ca: readFileSync(ca) } })),
        [[`${named(url)}?ssl=true`, "encrypted"]]
      )
      yield* check(
        (url) => NodeStorage.layerSql({ url }),
        [
          [`${named(url)}?sslmode=verify-full&sslrootcert=${ca}`, "encrypted"],
          [`${url}?sslmode=disable&sslrootcert=${ca}`, "clear", { PGSSLMODE: "require" }]
        ]
      )
    })
  )
})

describe.skipIf(mysqlUrl === undefined)("TLS on MariaDB", () => {
  const serverFor = Effect.fnUntraced(function* (hosts: string) {
    const authority = yield* certificateAuthority
    const { cert, key } = authority.issue("server", hosts)
    const { url } = yield* ownMariaDb({ settings: { ssl_cert: cert, ssl_key: key, ssl_ca: authority.ca } })
    return { ...authority, url }
  })
  const json = (options: object) => `ssl=${encodeURIComponent(JSON.stringify(options))}`

  it.live("the certificate's CA and its name are checked, unless the URL says otherwise", () =>
    Effect.gen(function* () {
      const { ca, issue, url } = yield* serverFor("DNS:localhost")
      const [wrongCa, client, pem] = [(yield* certificateAuthority).ca, issue("app"), readFileSync(ca, "utf8")]
      yield* query(url, "CREATE USER app@localhost REQUIRE X509")
      const asApp = `${named(url).replace("root", "app")}?ssl-ca=${ca}`
      yield* check(byUrl, [
        [url, "clear"],
        [`${url}?ssl-mode=DISABLED`, "clear"],
        [`${url}?ssl-mode=REQUIRED`, "encrypted"],
        [`${url}?${json({ rejectUnauthorized: false })}`, "encrypted"],
        [`${url}?ssl-mode=VERIFY_CA&ssl-ca=${ca}`, "encrypted"],
        ...[`ssl-ca=${ca}`, `ssl-mode=VERIFY_IDENTITY&ssl-ca=${ca}`, `ssl={}&ssl-ca=${ca}`, json({ ca: pem })].flatMap(
          (parameters): Array<Case> => [
            [`${named(url)}?${parameters}`, "encrypted"],
            [`${url}?${parameters}`, wrongName]
          ]
        ),
        ...["ssl={}", "ssl=true", "ssl-mode=VERIFY_CA", `ssl-ca=${wrongCa}`, `ssl-mode=REQUIRED&ssl-ca=${wrongCa}`].map(
          (parameters): Case => [`${named(url)}?${parameters}`, untrusted]
        ),
        [`${asApp}&ssl-cert=${client.cert}&ssl-key=${client.key}`, "encrypted"],
        [asApp, /Access denied/],
        ...["sslmode=require", "sslaccept=strict", "useSSL=true", "tls=true", "verifyServerCertificate=true"].map(
          (parameter): Case => [`${url}?${parameter}`, /would ignore the parameter .* ssl-mode=VERIFY_IDENTITY/]
        ),
        [`${url}?ssl-mode=PREFERRED`, /ssl-mode must be/],
        [`${url}?ssl=`, /ssl must be/],
        [`${url}?ssl={}&ssl-mode=DISABLED`, /only one/]
      ])

      yield* check(
        (url) => withStorage(mysql(url)),
        [
          [`${named(url)}?${json({ ca: pem, verifyIdentity: true })}`, "encrypted"],
          [`${url}?${json({ ca: pem })}`, /"verifyIdentity":true/],
          [`${url}?ssl-mode=REQUIRED`, /ignores the URL's ssl-mode/]
        ]
      )
      yield* check((url) => withStorage(mysql(url, { poolConfig: { ssl: { ca: pem } } })), [[url, /poolConfig.ssl/]])
      yield* check((url) => NodeStorage.layerSql({ url }), [[`${named(url)}?ssl-ca=${ca}`, "encrypted"]])
    })
  )

  it.live("a certificate for an IP address is good for that address alone", () =>
    Effect.flatMap(serverFor("IP:127.0.0.1"), ({ ca, url }) =>
      check(byUrl, [
        [`${url}?ssl-ca=${ca}`, "encrypted"],
        [`${named(url)}?ssl-ca=${ca}`, wrongName]
      ])
    )
  )

  it.live("a server without TLS is refused", () =>
    Effect.flatMap(ownMariaDb({ settings: { ssl: "0" } }), ({ url }) =>
      check(
        byUrl,
        ["ssl={}", "ssl-mode=REQUIRED"].map((parameter) => [`${url}?${parameter}`, /does not support secure/])
      )
    )
  )
})
