import { describe, expect, it } from "@effect/vitest"
import { Effect, Fiber, Layer, Result, Schema, Stream } from "effect"
import { SqlClient } from "effect/sql"
import {
  Aggregate,
  Commit,
  Event,
  EventStore,
  Projection,
  Projector,
  Repository,
  TenantResolver,
  Verification,
  View
} from "eventfold"
import { SqlStorage } from "eventfold/sql"
import { mysqlScratch, mysqlUrl, postgresScratch, postgresUrl, sqliteScratch } from "../../../test/support/databases.ts"
import { stores } from "../../core/src/internal/context/stores.ts"
import { verifyView } from "../../core/src/internal/operations/verification/views.ts"

const Paid = Event.make("paid", { cents: Schema.Int })
const Noted = Event.make("noted", { text: Schema.String })

// Without trials, each edit below stands for one that they would not notice.
const account = ({ add = (sum: number, cents: number) => sum + cents, noted = Noted, version = 1 } = {}) =>
  Aggregate.make({
    name: "account",
    tenancy: true,
    events: [Paid, noted],
    schema: Schema.Struct({ sum: Schema.Int }),
    initial: { sum: 0 },
    evolve: { paid: ({ sum }, { cents }) => ({ sum: add(sum, cents) }), noted: (state) => state },
    snapshot: { version, every: 2 },
    trials: false
  })
const Account = account()
const Other = Aggregate.make({
  name: "other",
  events: [Noted],
  schema: Schema.Int,
  initial: 0,
  evolve: { noted: () => 0 }
})

const save = (tenant: string, id: string, version: number, events: Array<typeof Paid.Type | typeof Noted.Type>) =>
  Effect.flatMap(Repository.make(Account), (accounts) => accounts.save(id, version, events)).pipe(
    TenantResolver.withTenant(tenant),
    Effect.provide(TenantResolver.layer)
  )
const paid = (...cents: Array<number>) => cents.map((cents) => Paid.make({ cents }))
const secret = Noted.make({ text: "secret" })

const totals = (name: string, add = (sum: number, cents: number) => sum + cents, key = (id: string) => id) =>
  View.make({
    name,
    version: 1,
    tenancy: true,
    events: [Paid],
    key: ({ stream }) => key(stream.id),
    schema: Schema.Int,
    initial: 0,
    evolve: { paid: (sum, { cents }) => (cents === 0 ? View.remove : add(sum, cents)) },
    indexes: { sum: (sum) => sum },
    trials: false
  })
const Totals = totals("totals")
const run = (statement: string) => SqlClient.SqlClient.use((sql) => sql.unsafe(statement).valuesUnprepared)
const asAcme = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.provide(TenantResolver.withTenant("acme")(effect), TenantResolver.layer)
const ids = (count: number) => Array.from({ length: count }, (_, n) => `s${n}`)

const verify = (options: Verification.Options) =>
  Effect.map(Stream.runCollect(Verification.run(options)), (pages) => {
    const findings = pages.flatMap((page) => page.findings)
    expect(JSON.stringify(findings)).not.toMatch(/secret|4242/)
    return {
      pages: pages.map(({ events }) => events),
      snapshots: pages.reduce((sum, page) => sum + page.snapshots, 0),
      rows: pages.reduce((sum, page) => sum + page.rows, 0),
      found: findings.map(({ kind, stream, version }) =>
        stream ? `${kind} ${stream.tenant}/${stream.id} ${version}` : kind
      ),
      messages: findings.map(({ message }) => message)
    }
  })

for (const [name, available, client] of [
  ["SQLite", true, sqliteScratch()],
  ["PostgreSQL", postgresUrl !== undefined, postgresScratch()],
  ["MySQL", mysqlUrl !== undefined, mysqlScratch()]
] as const) {
  const storage = Effect.provide(
    Layer.provideMerge(SqlStorage.layer(), client as Layer.Layer<SqlClient.SqlClient, unknown>)
  )

  describe.skipIf(!available)(`Verification on ${name}`, () => {
    it.live("reports each event that does not decode, of every tenant, a page at a time", () =>
      Effect.gen(function* () {
        expect(yield* verify({ aggregates: [Account] })).toMatchObject({ pages: [0], found: [] })
        yield* save("acme", "a", 0, [secret, ...paid(...Array(1200).fill(1)), secret])
        yield* save("zeta", "a", 0, [secret])
        expect(yield* verify({ aggregates: [Account] })).toMatchObject({ pages: [1000, 203], snapshots: 1, found: [] })

        const Narrow = Event.make("noted", { text: Schema.String.check(Schema.isMaxLength(3)) })
        const found = ["UnreadableEvent acme/a 1", "UnreadableEvent acme/a 1202", "UnreadableEvent zeta/a 1"]
        expect(yield* verify({ aggregates: [account({ noted: Narrow })] })).toMatchObject({ found })

        const handlers = { handle: () => Effect.void, reset: Effect.void }
        const followers = [Projection.make({ name: "notes", version: 1, events: [Narrow], ...handlers })]
        const followed = yield* verify({ aggregates: [Account], followers })
        expect(followed.found).toEqual(found)
        expect(followed.messages[0]).toMatch(/"noted" at version 1 of account "a" of tenant "acme".* at text.*"notes"/)

        expect((yield* verify({ aggregates: [Other] })).found).toEqual(["UnknownAggregate acme/a 1"])
        expect(yield* verify({ aggregates: [Other], only: ["other"] })).toMatchObject({ pages: [0, 0], found: [] })
      }).pipe(storage)
    )

    it.live("reports each snapshot that differs from a replay, older ones too", () =>
      Effect.gen(function* () {
        yield* save("acme", "a", 0, paid(1, 2))
        yield* save("acme", "a", 2, paid(4242, 1))
        yield* save("acme", "a", 4, paid(1, 1))
        yield* save("zeta", "a", 0, paid(1, 2))
        expect(yield* verify({ aggregates: [Account] })).toMatchObject({ snapshots: 4, found: [] })

        const add = (sum: number, cents: number) => sum + Math.min(cents, 100)
        const capped = yield* verify({ aggregates: [account({ add })] })
        expect(capped.found).toEqual(["WrongSnapshot acme/a 4", "WrongSnapshot acme/a 6"])
        expect(capped.messages[0]).toContain("differs from a replay at sum. Raise snapshot.version")
        expect(yield* verify({ aggregates: [account({ add, version: 2 })] })).toMatchObject({ snapshots: 0, found: [] })

        const throwing = account({ add: (sum, cents) => (cents > 100 ? JSON.parse(`x${cents}`) : sum + cents) })
        expect(yield* verify({ aggregates: [throwing] })).toMatchObject({
          snapshots: 2,
          found: ["FoldFailed acme/a 3"]
        })

        const sql = yield* SqlClient.SqlClient
        yield* sql`UPDATE eventfold_snapshots SET state = '{"sum":9}' WHERE tenant = 'acme' AND version = 2`
        yield* sql`UPDATE eventfold_snapshots SET version = 9 WHERE tenant = 'zeta'`
        expect((yield* verify({ aggregates: [Account] })).found).toEqual([
          "DamagedSnapshot acme/a 2",
          "DamagedSnapshot zeta/a 9"
        ])
      }).pipe(storage)
    )

    it.live("reports each run of versions that a stream lacks", () =>
      Effect.gen(function* () {
        yield* save("acme", "a", 0, paid(...Array(2500).fill(1)))
        yield* save("zeta", "a", 0, paid(1, 1))
        yield* run(
          "DELETE FROM eventfold_events WHERE tenant = 'acme' AND (version = 2 OR version BETWEEN 900 AND 2100)"
        )
        yield* run("DELETE FROM eventfold_events WHERE tenant = 'zeta' AND version = 1")
        const { found, messages } = yield* verify({ aggregates: [Account] })
        expect(found).toEqual(["UnreadableEvent acme/a 2", "UnreadableEvent acme/a 900", "UnreadableEvent zeta/a 1"])
        expect(messages[1]).toMatch(/version 900 .* is missing.* up to 2100/)
      }).pipe(storage)
    )

    it.live("reports streams that are stored under the other tenancy, unless the catalog accepts both", () =>
      Effect.gen(function* () {
        yield* save("acme", "a", 0, paid(1, 1, 1))
        expect((yield* verify({ aggregates: [{ ...Account, tenancy: "shared" }] })).found).toEqual([
          "WrongTenancy acme/a 1"
        ])

        const { catalog, commit } = yield* EventStore.EventStore
        const append = {
          stream: { tenant: "", aggregate: "account", id: "b" },
          expectedVersion: 0,
          events: [{ id: "b", name: "paid", schemaVersion: 1, payload: `{"cents":1}`, occurredAt: null }],
          metadata: "{}",
          recordedAt: 0
        }
        yield* commit({ ...Commit.empty, appends: [append] })
        expect((yield* verify({ aggregates: [Account] })).found).toEqual(["WrongTenancy /b 1"])
        const both = JSON.stringify({ aggregate: "account", tenancy: "both", events: [] })
        yield* catalog.add("aggregates", (yield* catalog.read("aggregates")).length, both)
        expect((yield* verify({ aggregates: [Account] })).found).toEqual([])
      }).pipe(storage)
    )

    for (const mode of ["followed", "inline"]) {
      it.live(`reports each row that differs from a fresh fold, and changes none, where the view is ${mode}`, () =>
        Effect.gen(function* () {
          const accounts = yield* Repository.make(Account, { inline: mode === "inline" ? [Totals] : [] })
          for (const id of ["a", "b", "c", "d", "e", "long\x01"])
            yield* asAcme(accounts.save(id, 0, [...paid(4242, 1), secret]))
          yield* asAcme(accounts.save("removed", 0, paid(1, 0)))
          yield* TenantResolver.actAs("zeta")(accounts.save("a", 0, paid(1)))
          if (mode === "followed") yield* Projector.catchUp(Totals)
          // A followed view is behind from here on, which is no fault.
          yield* asAcme(accounts.save("e", 3, paid(1)))
          const options = { aggregates: [Account], followers: [Totals] }
          expect(yield* verify(options)).toMatchObject({ found: [], rows: 7 })

          yield* run("UPDATE eventfold_view_rows SET value = '42420' WHERE row_key = 'a'")
          yield* run(`UPDATE eventfold_view_rows SET value = '"secret"' WHERE row_key = 'b'`)
          yield* run("UPDATE eventfold_view_rows SET row_key = 'secret' WHERE row_key = 'c'")
          yield* run("UPDATE eventfold_view_entries SET row_key = 'secret too' WHERE row_key = 'd'")
          yield* run("DELETE FROM eventfold_view_entries WHERE row_key = 'c'")
          const tables = Effect.forEach(["view_rows", "view_entries", "checkpoints"], (name) =>
            run(`SELECT * FROM eventfold_${name}`)
          )
          const before = yield* tables
          const { found, messages } = yield* verify(options)
          expect(found).toEqual([
            "WrongRow acme/a 2",
            "WrongRow acme/b 2",
            "WrongIndex acme/d 2",
            "SurplusRow",
            "WrongIndex",
            "WrongRow zeta/a 1",
            "MissingRow acme/c 2"
          ])
          expect(messages[0]).toMatch(/View "totals" of tenant "acme" .* Rebuild/)
          expect(yield* tables).toEqual(before)

          yield* Projector.rebuild(Totals)
          expect((yield* verify(options)).found).toEqual([])
        }).pipe(storage)
      )
    }

    it.live("reports a view whose fold now gives other rows or throws, though only for rare values", () =>
      Effect.gen(function* () {
        yield* save("acme", "a", 0, paid(1, 424_242))
        yield* Projector.catchUp(Totals)
        const foundWith = (rare: () => number) =>
          verify({
            aggregates: [Account],
            followers: [totals("totals", (sum, cents) => (cents === 424_242 ? rare() : sum + cents))]
          })
        expect((yield* foundWith(() => 0)).found).toEqual(["WrongRow acme/a 2"])
        expect((yield* foundWith(() => JSON.parse("secret"))).found).toEqual(["FoldFailed acme/a 2"])
      }).pipe(storage)
    )

    it.live("compares each row once when a view is too large to hold whole", () =>
      Effect.gen(function* () {
        const accounts = yield* Repository.make(Account)
        yield* asAcme(Effect.forEach(ids(1100), (id) => accounts.append(id, 0, paid(1)), { concurrency: 50 }))
        yield* Projector.catchUp(Totals)
        yield* run("UPDATE eventfold_view_rows SET value = '2' WHERE row_key LIKE '%7'")
        for (const table of ["rows", "entries"])
          yield* run(`DELETE FROM eventfold_view_${table} WHERE row_key LIKE '%3'`)

        const groups = yield* Stream.runCollect(verifyView(yield* stores, Totals, 50_000))
        expect(Math.max(...groups.map(({ rows }) => rows))).toBeLessThan(100)
        expect(groups.reduce((sum, { rows }) => sum + rows, 0)).toBe(1100)
        const found = groups.flatMap(({ findings }) => findings.map(({ stream }) => stream!.id))
        expect(found.sort()).toEqual(
          ids(1100)
            .filter((id) => /[37]$/.test(id))
            .sort()
        )
      }).pipe(storage)
    )

    it.live("finds only what is wrong while writers, workers and rebuilds run", () =>
      Effect.gen(function* () {
        const followers = [Totals, totals("inline"), totals("grouped", undefined, (id) => id.slice(0, 1))]
        const accounts = yield* Repository.make(Account, { inline: [followers[1]!] })
        const pay = (id: string, cents: number) =>
          asAcme(accounts.execute(id, () => Result.succeed(paid(cents)), { create: true }))
        yield* pay("quiet", 1)
        yield* Effect.forEach(followers, (view) => Projector.catchUp(view))
        yield* run("UPDATE eventfold_view_rows SET value = '2' WHERE row_key = 'quiet' AND generation LIKE 'totals%'")

        const write = (id: string) =>
          Effect.forEach([1, 2, 0, 3, 4, 5, 0, 6, 7, 8, 9, 10, 11, 12], (cents) => pay(id, cents))
        const forever = <A, E, R>(work: Effect.Effect<A, E, R>) =>
          Effect.forkScoped(Effect.forever(Effect.delay(work, 1)))
        yield* forever(Effect.forEach(followers, (view) => Projector.catchUp(view)))
        yield* forever(
          Effect.delay(
            Effect.forEach(followers.slice(1), (view) => Projector.rebuild(view)),
            100
          )
        )
        const writers = yield* Effect.forkChild(Effect.forEach(ids(24), write, { concurrency: 3 }))
        const check = Effect.map(verify({ aggregates: [Account], followers }), ({ found }) =>
          expect(found).toEqual(["WrongRow acme/quiet 1"])
        )
        do yield* Effect.delay(check, 1)
        while (writers.pollUnsafe() === undefined)
        yield* Fiber.join(writers)
      }).pipe(Effect.scoped, storage)
    )
  })
}
