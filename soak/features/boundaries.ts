/** Decisions across streams and rows: transfers, names that are unique among all tenants, and gapless numbers. */
import { Effect, Random, Result, Schema } from "effect"
import { Aggregate, Boundary, Event, Repository, View } from "eventfold"
import * as Bank from "../bank.ts"
import { despiteFaults, type Feature, inLanes, type Operation, together } from "../feature.ts"
import * as Testimony from "../testimony.ts"
import { refuse, submit } from "./commands.ts"

const did = Testimony.counter(
  "decisions across streams",
  "unique names taken",
  "unique names refused",
  "gapless numbers"
)

const Renamed = Event.make("renamed", { ...Bank.origin, from: Schema.String, to: Schema.String })

const User = Aggregate.make({
  name: "user",
  tenancy: true,
  events: [Renamed],
  schema: Schema.String,
  initial: "",
  evolve: { renamed: (_, { to }) => to }
})

const Taken = View.make({
  name: "taken-names",
  version: 1,
  tenancy: "shared",
  events: [Renamed],
  key: ({ event: { from, to } }) => (from === "" ? to : [from, to]),
  schema: Schema.Boolean,
  initial: false,
  evolve: { renamed: (_, { to }, _envelope, key) => (key === to ? true : View.remove) }
})

const Issued = Event.make("issued", { ...Bank.origin, number: Schema.Int })

const Invoice = Aggregate.make({
  name: "invoice",
  tenancy: true,
  events: [Issued],
  schema: Schema.Int,
  initial: 0,
  evolve: { issued: (_, { number }) => number }
})

const LastNumber = View.make({
  name: "last-number",
  version: 1,
  tenancy: true,
  events: [Issued],
  key: () => "invoices",
  schema: Schema.Int,
  initial: 0,
  evolve: { issued: (_, { number }) => number }
})

const repositories = Effect.all({
  accounts: Bank.accounts,
  users: despiteFaults(Repository.make(User, { inline: [Taken] })),
  invoices: despiteFaults(Repository.make(Invoice, { inline: [LastNumber] }))
})
type Repositories = Effect.Success<typeof repositories>

const create = { create: true }
const once = ({ operation }: Operation) => ({ idempotencyKey: operation })

/** It also reads a third account, which is one of the busiest, and records the version that it saw. */
const transfer = Effect.fnUntraced(function* ({ accounts }: Repositories, operation: Operation) {
  const [from, to, id] = [yield* Bank.anyAccount, yield* Bank.anyAccount, yield* Random.choice(["a0", "a1", "a2"])]
  if (new Set([from, to, id]).size < 3) return
  const cents = yield* Bank.anyAmount
  const { received, sent } = Bank.legs(operation, cents)
  const decision = Boundary.execute(
    { from: accounts.at(from, create), to: accounts.at(to, create), witness: accounts.at(id, create) },
    ({ from, to, witness }) =>
      from.balance < cents
        ? refuse
        : Result.succeed({ from: [{ ...sent(from), witness: { id, version: witness.count } }], to: [received(to)] }),
    once(operation)
  )
  const receipts = yield* submit(
    operation,
    Effect.map(decision, ({ from, to }) => [from, to])
  )
  if (receipts.length > 0) did("decisions across streams")
})

/** Nine users compete for twenty names. */
const rename = Effect.fnUntraced(function* ({ users }: Repositories, operation: Operation) {
  const [id, to] = [`u${yield* Random.nextIntBetween(1, 3)}`, `name-${yield* Random.nextIntBetween(1, 20)}`]
  const decision = Boundary.execute(
    { user: users.at(id, create), isTaken: View.at(Taken, to) },
    ({ isTaken, user }) =>
      isTaken ? refuse : Result.succeed({ user: [Renamed.make({ ...operation, size: 1, from: user, to })] }),
    once(operation)
  )
  const receipts = yield* submit(
    operation,
    Effect.map(decision, ({ user }) => [user])
  )
  did(receipts.length > 0 ? "unique names taken" : "unique names refused")
})

const issue = Effect.fnUntraced(function* ({ invoices }: Repositories, operation: Operation) {
  const decision = Boundary.execute(
    { invoice: invoices.at(operation.operation, create), last: View.at(LastNumber, "invoices") },
    ({ last }) => Result.succeed({ invoice: [Issued.make({ ...operation, size: 1, number: last + 1 })] }),
    once(operation)
  )
  yield* submit(
    operation,
    Effect.map(decision, ({ invoice }) => [invoice])
  )
  did("gapless numbers")
})

export const feature: Feature = {
  prepare: repositories,

  writer: Effect.flatMap(repositories, (repositories) =>
    together(
      inLanes(2, 400, (operation) => transfer(repositories, operation)),
      inLanes(1, 400, (operation) => rename(repositories, operation)),
      inLanes(1, 400, (operation) => issue(repositories, operation))
    )
  ),

  derived: {
    // For each version of an account, the positions between which it was the latest.
    reigns: `
      SELECT tenant || '/' || stream || '/' || version AS state, position AS since,
        lead(position) OVER (PARTITION BY tenant, stream ORDER BY version) AS until
      FROM (SELECT tenant, stream, version, position FROM movements WHERE stream IN ('a0', 'a1', 'a2')
        UNION ALL SELECT tenant, stream, 0, 0 FROM accounts WHERE stream IN ('a0', 'a1', 'a2'))`
  },

  checks: {
    "a stream that a decision only read had changed before its commit": `
      SELECT id, position, since, until
      FROM log LEFT JOIN reigns
        ON state = tenant || '/' || (payload ->> '$.witness.id') || '/' || (payload ->> '$.witness.version')
      WHERE name = 'sent' AND payload -> 'witness' IS NOT NULL
        AND (position < since OR position > until OR (since IS NULL AND payload ->> '$.witness.version' > 0))`,
    "a unique name had two owners": `
      SELECT * FROM (
        SELECT taken, position, sum(change) OVER (PARTITION BY taken ORDER BY position) AS owners FROM (
          SELECT payload ->> 'to' AS taken, position, 1 AS change FROM log WHERE name = 'renamed'
          UNION ALL SELECT payload ->> 'from', position, -1 FROM log WHERE name = 'renamed'))
      WHERE taken <> '' AND owners NOT IN (0, 1)`,
    "a tenant's numbers have a gap or a repeat": `
      SELECT * FROM (
        SELECT tenant, payload ->> 'number' AS number, row_number() OVER (PARTITION BY tenant ORDER BY position) AS place
        FROM log WHERE name = 'issued')
      WHERE number <> place`
  }
}
