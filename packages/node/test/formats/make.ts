/**
 * Keeps a database of each dialect in today's format: `node --conditions=eventfold-source make.ts <new folder>`, with
 * the test variables set. Run it once for each release that has a new migration.
 */
import { Duration, Effect } from "effect"
import { Aggregate, Lock, Projector, Repository, TenantResolver } from "eventfold"
import { Executions } from "eventfold/workflow"
import { mkdirSync } from "node:fs"
import { join } from "node:path"
import * as App from "./app.ts"
import { dialects } from "./dumps.ts"

const fill = Effect.gen(function* () {
  const accounts = yield* App.accounts
  const { name, schema, tenancy } = App.Account
  const old = Aggregate.make({
    name,
    schema,
    tenancy,
    events: [App.PaidInEuros],
    initial: 0,
    evolve: { paid: () => 0 }
  })
  yield* (yield* Repository.make(old)).append("a", 0, [App.PaidInEuros.make({ euros: 1 })])
  yield* accounts.save("a", 1, [{ event: App.note, id: "note", occurredAt: new Date(0) }], {
    metadata: { userId: "é" }
  })
  yield* accounts.execute("a", App.pay(20), { idempotencyKey: "key", fingerprint: App.longKey })
  yield* TenantResolver.actAs("globex")(accounts.execute("a", App.pay(3), { create: true }))

  yield* Effect.gen(function* () {
    const id = yield* App.Order.execute({ key: "k" }, { discard: true })
    const settled = Effect.delay((yield* Executions.Executions).settled(id), 50)
    yield* Effect.repeat(settled, { until: () => App.ran.includes("step") })
    yield* settled
  }).pipe(Effect.provide(App.Engine))

  for (const follower of [App.Totals, App.Journal, App.mail(false)]) yield* Projector.catchUp(follower)
  yield* (yield* Lock.Lock).acquire("lease", "owner", Duration.days(100 * 365))
  // No reader has numbered this one.
  yield* accounts.execute("a ", App.pay(4), { create: true })
})

const folder = process.argv[2]!
mkdirSync(folder)
for (const { dump, file, scratch } of dialects) {
  App.ran.length = 0
  await Effect.gen(function* () {
    const url = yield* scratch
    yield* Effect.provide(fill, App.storage(url))
    dump(url, join(folder, file))
  }).pipe(Effect.scoped, Effect.runPromise)
}
