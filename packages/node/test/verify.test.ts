import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Schema, Stream } from "effect"
import { SqlClient } from "effect/sql"
import { Aggregate, Event, Projection, Repository, TenantResolver, Verification } from "eventfold"
import { SqlStorage } from "eventfold/sql"
import { postgresScratch, postgresUrl, sqliteScratch } from "../../../test/support/databases.ts"

const Paid = Event.make("paid", { cents: Schema.Int })
const Noted = Event.make("noted", { text: Schema.String })

const account = ({ add = (sum: number, cents: number) => sum + cents, noted = Noted, version = 1 } = {}) =>
  Aggregate.make({
    name: "account",
    tenancy: true,
    events: [Paid, noted],
    schema: Schema.Struct({ sum: Schema.Int }),
    initial: { sum: 0 },
    evolve: { paid: ({ sum }, { cents }) => ({ sum: add(sum, cents) }), noted: (state) => state },
    snapshot: { version, every: 2 }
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

const verify = (options: Verification.Options) =>
  Effect.map(Stream.runCollect(Verification.run(options)), (pages) => {
    const findings = pages.flatMap((page) => page.findings)
    expect(JSON.stringify(findings)).not.toMatch(/secret|4242/)
    return {
      pages: pages.map(({ events }) => events),
      snapshots: pages.reduce((sum, page) => sum + page.snapshots, 0),
      found: findings.map(({ kind, stream, version }) => `${kind} ${stream.tenant}/${stream.id} ${version}`),
      messages: findings.map(({ message }) => message)
    }
  })

for (const [name, available, client] of [
  ["SQLite", true, sqliteScratch()],
  ["PostgreSQL", postgresUrl !== undefined, postgresScratch()]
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
  })
}
