/** eventfold with default settings, called through `ManagedRuntime` as an application that uses promises calls it. */
import { Effect, Layer, ManagedRuntime, Option, Schema } from "effect"
import { Workflow } from "effect/workflow"
import { EventLog, Repository, Storage, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { EventSourcedEngine, Executions } from "eventfold/workflow"
import { countSteps } from "../steps.ts"
import { makeItems, order, ordersAfter } from "./order.ts"
import { customerWith, Items, orderFields, place, Placed, Spending } from "./schemas.ts"
import type { Open, Transfers, Viewed, Workflows } from "./subjects.ts"

const runnerOf = <R, E>(layer: Layer.Layer<R, E>) =>
  Effect.acquireRelease(
    Effect.sync(() => ManagedRuntime.make(layer)),
    (runtime) => runtime.disposeEffect
  ).pipe(Effect.map((runtime) => runtime.runPromise))

/** The checks `read` through a client of their own, so that no cache can answer for the database. It connects when first used. */
export const connect = (url: string) =>
  Effect.all({ run: runnerOf(NodeStorage.layer({ url })), read: runnerOf(NodeStorage.layer({ url })) })

export const openCustomers = Effect.fnUntraced(function* (
  url: string,
  items: number,
  inline: ReadonlyArray<typeof Spending> = []
) {
  const { read, run } = yield* connect(url)
  const makeRepository = Repository.make(customerWith(items), { inline })
  const customers = yield* Effect.promise(() => run(makeRepository))
  const uncached = yield* Effect.cached(makeRepository)
  const stored = {
    state: async (id: string) => (await read(Effect.flatMap(uncached, ({ get }) => get(id)))).state,
    countEvents: () => read(EventLog.head)
  }
  return { customers, read, run, stored }
})

const streamsWith = (inline: ReadonlyArray<typeof Spending>): Open<Viewed> =>
  Effect.fnUntraced(function* (url, items) {
    const { customers, read, run, stored } = yield* openCustomers(url, items, inline)
    return {
      ...stored,
      save: (id, version, count) => {
        const events = ordersAfter(version, count).map((each) => Placed.make(each))
        return run(customers.save(id, version, events))
      },
      execute: async (id, idempotencyKey) =>
        (await run(customers.execute(id, place, { create: true, idempotencyKey }))).state,
      row: async (id) => Option.getOrUndefined(await read(View.get(Spending, id))),
      countRows: (gte) => read(View.count(Spending, { where: { cents: { gte } } }))
    }
  })

export const streams = streamsWith([])

export const viewed = streamsWith([Spending])

export const transfers: Open<Transfers> = Effect.fnUntraced(function* (url, items) {
  const { customers, run, stored } = yield* openCustomers(url, items)
  const execute = (id: string) => customers.execute(id, place, { create: true })
  return { ...stored, transfer: (from, to) => run(Storage.transaction(Effect.all([execute(from), execute(to)]))) }
})

const Fulfil = Workflow.make("fulfil", {
  payload: { id: Schema.String, steps: Schema.Int, order: Schema.Struct(orderFields), items: Items },
  idempotencyKey: ({ id }) => id,
  success: Schema.Int
})

export const workflows: Open<Workflows> = Effect.fnUntraced(function* (url, itemCount) {
  let stepsRun = 0
  const items = makeItems(itemCount)
  const run = yield* runnerOf(
    Fulfil.toLayer(({ steps }) => countSteps(steps, () => stepsRun++)).pipe(
      Layer.provideMerge(EventSourcedEngine.layer),
      Layer.provide(NodeStorage.layer({ url }))
    )
  )
  const read = yield* runnerOf(Layer.provide(Executions.layer, NodeStorage.layer({ url })))
  return {
    run: (id, steps) => run(Fulfil.execute({ id, steps, order: order(1), items })),
    countStepsRun: () => stepsRun,
    countCompleted: async () => (await read(Executions.Executions.use(({ counts }) => counts()))).completed
  }
})
