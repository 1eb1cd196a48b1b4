/** Tenants, who cannot see or detect each other. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import * as Aggregate from "eventfold/Aggregate"
import * as Catalog from "eventfold/Catalog"
import * as EventLog from "eventfold/EventLog"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import type * as Storage from "eventfold/Storage"
import * as TenantResolver from "eventfold/TenantResolver"
import * as View from "eventfold/View"
import {
  add,
  Added,
  added,
  as,
  Counter,
  counterOptions,
  counters,
  fails,
  type Kit,
  ledger,
  ledgerProjection,
  ones,
  Totals,
  totalsOptions,
  unfinishedValueAt,
  valueAt
} from "./fixtures.ts"

const PerTenant = Aggregate.make({ ...counterOptions, tenancy: true, snapshot: { version: 1, every: 1 } })
const TenantTotals = View.make({ ...totalsOptions, tenancy: true, indexes: { total: (total) => total } })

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
    yield* Catalog.acknowledgeTenancy(PerTenant)
    expect(yield* (yield* counters).find("c")).toEqual(Option.none())
  })

  check("an aggregate or a view without tenancy refuses every call of a tenant", function* () {
    const repository = yield* counters
    yield* repository.save("c", 0, ones(1))
    yield* Projector.catchUp(Totals)
    const calls: Array<Effect.Effect<unknown, unknown, Storage.Services>> = [
      repository.get("c"),
      repository.find("c"),
      Stream.runCollect(repository.history("c")),
      repository.execute("c", add(1)),
      repository.save("c", 1, ones(1)),
      repository.append("c", 1, ones(1)),
      View.get(Totals, "c"),
      View.list(Totals),
      View.count(Totals)
    ]
    const refused = { _tag: "NotAllowed", message: expect.stringContaining(`tenancy: "shared"`) }
    const fixed = TenantResolver.layerFixed("acme")
    for (const call of calls) {
      yield* fails(TenantResolver.withTenant("acme")(call), refused)
      yield* fails(TenantResolver.actAs("acme")(call), refused)
      yield* fails(Effect.provide(call, fixed), refused)
    }
    yield* fails((yield* Effect.provide(counters, fixed)).get("c"), refused)
    expect(yield* Effect.provide(repository.get("c"), TenantResolver.layer)).toEqual({ state: 1, version: 1 })
  })

  check("declaring an aggregate and its views shared keeps their data, and opens it to every tenant", function* () {
    yield* (yield* Repository.make(Counter, { inline: [Totals] })).save("c", 0, ones(1))
    const Shared = View.make({ ...totalsOptions, tenancy: "shared" })
    const shared = yield* Repository.make(Aggregate.make({ ...counterOptions, tenancy: "shared" }), {
      inline: [Shared]
    })
    expect(yield* as("acme", shared.execute("c", add(1)))).toMatchObject({ stream: { tenant: "" }, state: 2 })
    expect(yield* as("globex", valueAt(Shared, "c"))).toBe(2)
  })

  check("a call is refused if withTenant and the resolver name different tenants", function* () {
    const call = TenantResolver.withTenant("acme")((yield* twoTenants).get("c"))
    yield* fails(Effect.provide(call, TenantResolver.layerFixed("Acme")), { _tag: "NotAllowed" })
    expect(yield* Effect.provide(call, TenantResolver.layerFixed("acme"))).toMatchObject({ state: 1 })
    expect(yield* TenantResolver.actAs("Acme")(call)).toMatchObject({ state: 1 })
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

  check(
    "a view with tenancy stops at an event of no tenant, unless that aggregate's tenancy has changed",
    function* () {
      yield* (yield* counters).save("c", 0, ones(1))
      yield* fails(Projector.catchUp(TenantTotals), {
        position: 1,
        message: expect.stringContaining("no tenant could read")
      })
      yield* Catalog.acknowledgeTenancy(PerTenant)
      yield* twoTenants
      yield* Projector.catchUp(TenantTotals)
      expect(yield* as("acme", View.get(TenantTotals, "c"))).toEqual(Option.some(1))
    }
  )

  check("a view folds tenants together only if it says so", function* () {
    yield* twoTenants
    yield* fails(Projector.catchUp(Totals), { _tag: "FollowerFailed", message: expect.stringContaining("tenancy") })
    expect(yield* unfinishedValueAt("totals", "c")).toBeUndefined()

    const Shared = View.make({ ...totalsOptions, name: "shared", tenancy: "shared" })
    yield* Projector.catchUp(Shared)
    expect(yield* valueAt(Shared, "c")).toBe(21)
  })

  check("a projection gets tenants' events only if it says so, and the log only those asked for", function* () {
    yield* twoTenants
    const undeclared = { message: expect.stringContaining("Declare tenancy") }
    yield* fails(Projector.catchUp(ledgerProjection()), { _tag: "FollowerFailed", position: 1, ...undeclared })
    yield* fails(Repository.make(PerTenant, { inline: [ledgerProjection()] }), undeclared)
    yield* Projector.catchUp(ledgerProjection(undefined, 1, "shared"))
    expect(yield* ledger.read).toEqual([1, 20])

    const amounts = (tenant: EventLog.Options<"all">["tenant"]) =>
      Effect.map(EventLog.read({ events: [Added], tenant }), ({ envelopes }) =>
        envelopes.map(({ event }) => event.amount)
      )
    expect(yield* Effect.forEach(["", "Acme", EventLog.allTenants] as const, amounts)).toEqual([[], [20], [1, 20]])
  })
}
