// Keys that reach a tenant after its purge.
import { expect } from "@effect/vitest"
import { Effect, Result } from "effect"
import { Aggregate, Keys, KeyStore, Repository, TenantResolver } from "eventfold"
import { fails, inAnotherProcess } from "../../testing/src/internal/conformance/fixtures.ts"
import { app } from "../../testing/src/internal/conformance/forgetting/shared.ts"
import { exported, importing, operating, otherStorage } from "../../testing/src/internal/conformance/moving/shared.ts"
import { onEachDatabase } from "./eachDatabase.ts"
import { afterFirstBlock, fillBlocks } from "./stoppedImports.ts"

const Member = Aggregate.make({ ...app.fold, name: "member", tenancy: true })
const events = [app.joined("a", "a")]
const inAcme = TenantResolver.withTenant("acme")
const acme = { tenant: "acme", by: "ada" }

/** Gives the repository of a process that has stored the member. */
const join = (id: string) =>
  inAnotherProcess(Repository.make(Member)).pipe(
    Effect.tap((members) => inAcme(members.execute(id, () => Result.succeed([app.joined(id, id)]), { create: true }))),
    Effect.provide(TenantResolver.layer)
  )
const purge = operating((all) => all.purgeTenant(acme))
const keysOfAcme = KeyStore.KeyStore.use((keys) => keys.list({ tenant: "acme" }, 10))

onEachDatabase((test) => {
  for (const call of ["execute", "append"]) {
    test(`a late ${call} on a stream that has been purged leaves no key`, function* () {
      const members = yield* join("a")
      yield* purge
      const late: Effect.Effect<unknown, unknown, TenantResolver.TenantResolver> =
        call === "execute" ? members.execute("a", () => Result.succeed(events)) : members.append("a", 1, events)
      yield* fails(Effect.provide(inAcme(late), TenantResolver.layer), { _tag: "NotAllowed" })
      expect(yield* keysOfAcme).toEqual([])
    })
  }

  test("a key that a crashed writer has left does not keep a tenant from being restored", function* () {
    yield* join("a")
    const lines = yield* exported({ tenant: "acme", keys: true })
    const strays = yield* (yield* otherStorage)(Effect.andThen(join("a"), keysOfAcme))
    yield* purge
    yield* KeyStore.KeyStore.use((keys) => keys.create(strays))
    yield* operating((all) => all.reopenTenant(acme))
    expect(yield* importing(lines)).toMatchObject({ stored: 1, keys: 2 })
  })

  test("a whole import that stops between a purge and a reopening keeps the tenant's later keys", function* () {
    const reopen = operating((all) => all.reopenTenant(acme))
    const history = Effect.all([join("old"), purge, fillBlocks, reopen, join("new")])
    const lines = yield* (yield* otherStorage)(Effect.andThen(history, exported({ keys: true })))
    const members = yield* Effect.provide(inAnotherProcess(Repository.make(Member)), TenantResolver.layer)
    yield* Effect.exit(importing(lines, afterFirstBlock))

    yield* fails(reopen, { reason: "Busy" })
    yield* fails(Effect.provide(inAcme(members.append("a", 0, events)), TenantResolver.layer), { _tag: "NotAllowed" })
    yield* Keys.reconcile
    expect((yield* keysOfAcme).filter(({ subject }) => subject.id === "new")).toHaveLength(2)
    yield* importing(lines)
    const { state } = yield* Effect.provide(inAcme(members.get("new")), TenantResolver.layer)
    expect(state).toEqual(["secret new", "secret new"])
  })

  test("an import that a purge overtakes leaves no key", function* () {
    const lines = yield* (yield* otherStorage)(Effect.andThen(join("a"), exported({ tenant: "acme", keys: true })))
    yield* join("b")
    const purging = Effect.provideContext(purge, yield* Effect.context<any>())
    yield* fails(importing(lines, { onChecked: () => Effect.asVoid(Effect.orDie(purging)) }), { _tag: "NotAllowed" })
    expect(yield* keysOfAcme).toEqual([])
  })
})
