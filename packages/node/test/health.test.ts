/** Health knows the workflow engine only by what it stores, so these tests run the real one. */
import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Exit, Layer, Schema, Scope } from "effect"
import { DurableClock, Workflow } from "effect/workflow"
import { Health, Lock, Projector, TenantResolver } from "eventfold"
import { EventSourcedEngine, Executions } from "eventfold/workflow"
import { scratchSqlite } from "../../../test/support/databases.ts"
import { eventually } from "../../../test/support/processes.ts"
import { Totals } from "./fixtures/bank.ts"
import { deployment } from "./support.ts"

const Order = Workflow.make("order", { payload: { key: Schema.String }, idempotencyKey: ({ key }) => key })
const orders = Order.toLayer(({ key }) =>
  key === "sleeps" ? DurableClock.sleep({ name: "wait", duration: "1 hour" }) : Effect.never
)

/** The problems that a check with a list finds, so many minutes from now. */
const problemsIn = (minutes: number) =>
  Clock.clockWith((clock) => {
    const value = Effect.map(clock.currentTimeMillis, (now) => now + minutes * 60_000)
    return Effect.provideService(Health.check([]), Clock.Clock, Object.create(clock, { currentTimeMillis: { value } }))
  }).pipe(Effect.map(({ problems }) => problems))

const caughtUp = eventually(
  Effect.map(Health.check(), ({ followers }) => followers.map(({ lag }) => lag)),
  [0, 0]
)

describe.each([
  { tenant: "", agenda: "eventfold.workflows.agenda" },
  { tenant: "acme", agenda: "eventfold.tenant-workflows.agenda" }
])("$agenda", ({ agenda, tenant }) => {
  const engine = Layer.provideMerge(
    EventSourcedEngine.layerWith({ tenancy: tenant !== "" }),
    TenantResolver.layerFixed(tenant)
  )
  const onSqlite = Effect.flatMap(scratchSqlite, (url) => deployment(url))
  const startWorker = Effect.gen(function* () {
    const scope = yield* Scope.fork(yield* Effect.scope)
    const services = yield* Layer.buildWithScope(Layer.provideMerge(orders, engine), scope)
    const begin = (key: string) => Effect.provide(Order.execute({ key }, { discard: true }), services)
    return { begin, services, stop: Scope.close(scope, Exit.void) }
  })

  it.live("is reported beside the application's followers, if an execution waits and no worker has ever run", () =>
    Effect.gen(function* () {
      const { cli, here } = yield* onSqlite
      const caller = yield* here(Layer.build(engine))
      expect(yield* here(problemsIn(1))).toEqual([])

      yield* Effect.provide(Order.execute({ key: "sleeps" }, { discard: true }), caller)
      yield* here(Projector.catchUp(Totals))
      expect(yield* here(problemsIn(0))).toEqual([])
      expect(yield* cli("health", { EVENTFOLD_LEASE_DURATION: "100ms" })).toMatchObject({
        code: 1,
        stdout: expect.stringContaining(agenda),
        stderr: expect.stringContaining(`"${agenda}" has been stalled`)
      })
    })
  )

  it.live("is unhealthy once a timer is overdue, although the log has nothing new", () =>
    Effect.gen(function* () {
      const { here } = yield* onSqlite
      const worker = yield* here(startWorker)
      const id = yield* worker.begin("sleeps")
      yield* Effect.provide(
        Executions.Executions.use(({ settled }) => settled(id)),
        worker.services
      )
      yield* Effect.andThen(here(caughtUp), worker.stop)
      expect(yield* here(problemsIn(59))).toEqual([])
      expect(yield* here(problemsIn(61))).toEqual([expect.stringContaining(`"${agenda}" has 1 execution that no`)])
    })
  )

  it.live("is healthy during a long step, until the worker's lease is gone", () =>
    Effect.gen(function* () {
      const { here } = yield* onSqlite
      const worker = yield* here(startWorker)
      yield* Effect.andThen(worker.begin("hangs"), here(caughtUp))
      yield* eventually(here(problemsIn(10)), [])
      const afterCrash = Effect.updateService(problemsIn(10), Lock.Lock, (lock) => ({
        ...lock,
        owner: () => Effect.undefined
      }))
      expect(yield* here(afterCrash)).toEqual([expect.stringContaining("has 1 execution")])
    })
  )
})
