/** Tenants, who cannot see or detect each other. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import * as Aggregate from "eventfold/Aggregate"
import * as EventLog from "eventfold/EventLog"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import * as TenantResolver from "eventfold/TenantResolver"
import * as View from "eventfold/View"
import {
  add,
  Added,
  added,
  counterOptions,
  counters,
  fails,
  type Kit,
  ledger,
  ledgerProjection,
  ones,
  Totals,
  totalsOptions,
  valueAt
} from "./fixtures.ts"

const PerTenant = Aggregate.make({ ...counterOptions, tenancy: true, snapshot: { version: 1, every: 1 } })
const TenantTotals = View.make({ ...totalsOptions, tenancy: true, indexes: { total: (total) => total } })

const as = <A, E, R>(tenant: string, effect: Effect.Effect<A, E, R>) =>
  effect.pipe(TenantResolver.withTenant(tenant), Effect.provide(TenantResolver.layer))

/** Both tenants use the same stream id, event id and idempotency key. */
const twoTenants = Effect.gen(function* () {
  const repository = yield* Repository.make(PerTenant)
  for (const [tenant, amount] of [
    ["acme", 1],
    ["Acme", 20]
  ] as const) {
    const decide = () => Result.succeed([{ id: "same", event: added(amount) }])
    const receipt = yield* as(
      tenant,
      repository.execute("c", decide, { create: true, idempotencyKey: "same", fingerprint: tenant })
    )
    expect(receipt).toMatchObject({ stream: { tenant }, version: 1, state: amount, replayed: false })
  }
  return repository
})

export const tenants = ({ check }: Kit): void => {
  check("two tenants use the same ids without meeting", function* () {
    const repository = yield* twoTenants
    expect(yield* as("acme", repository.execute("c", add(1)))).toMatchObject({ state: 2, version: 2 })
    expect(yield* as("Acme", repository.get("c"))).toEqual({ state: 20, version: 1 })
    expect(yield* as("third", Stream.runCollect(repository.history("c")))).toEqual([])
    yield* fails(as("third", repository.append("c", 1, ones(1))), { _tag: "VersionConflict", actual: 0 })
    expect(yield* (yield* counters).find("c")).toEqual(Option.none())
  })

  check("no tenant, or a malformed one, is a typed refusal", function* () {
    const repository = yield* Repository.make(PerTenant)
    yield* fails(Effect.provide(repository.save("c", 0, ones(1)), TenantResolver.layer), { _tag: "TenantMissing" })
    yield* fails(Effect.provide(View.list(TenantTotals), TenantResolver.layer), { _tag: "TenantMissing" })
    yield* fails(as("", repository.get("c")), { _tag: "TenantMissing" })
    yield* fails(as("a\0", repository.get("c")), { _tag: "InvalidInput", input: "tenant" })
    yield* fails(as("x".repeat(129), repository.get("c")), { _tag: "LimitExceeded", max: 128 })
  })

  check("a tenant sees only its own rows of a view", function* () {
    yield* twoTenants
    yield* Projector.catchUp(TenantTotals)
    const where = { total: { gte: 0 } }
    const seenBy = (tenant: string) =>
      as(
        tenant,
        Effect.all([View.get(TenantTotals, "c"), View.count(TenantTotals), View.list(TenantTotals, { where })])
      )
    expect(yield* seenBy("Acme")).toEqual([Option.some(20), 1, { rows: [{ key: "c", value: 20 }], next: undefined }])
    expect(yield* seenBy("third")).toEqual([Option.none(), 0, { rows: [], next: undefined }])
  })

  check("a view folds tenants together only if it says so", function* () {
    yield* twoTenants
    yield* fails(Projector.catchUp(Totals), { _tag: "FollowerFailed", message: expect.stringContaining("tenancy") })
    expect(yield* View.count(Totals)).toBe(0)

    const Shared = View.make({ ...totalsOptions, name: "shared", tenancy: "shared" })
    yield* Projector.catchUp(Shared)
    expect(yield* valueAt(Shared, "c")).toBe(21)
  })

  check("projections get every tenant's events, and the log only those asked for", function* () {
    yield* twoTenants
    yield* Projector.catchUp(ledgerProjection())
    expect(yield* ledger.read).toEqual([1, 20])

    const amounts = (tenant: EventLog.Options<"all">["tenant"]) =>
      Effect.map(EventLog.read({ events: [Added], tenant }), ({ envelopes }) =>
        envelopes.map(({ event }) => event.amount)
      )
    expect(yield* Effect.forEach([undefined, "Acme", EventLog.allTenants] as const, amounts)).toEqual([
      [],
      [20],
      [1, 20]
    ])
  })
}
