/** DBOS with its default settings. It runs each workflow in the calling process, with no queue. */
import { DBOS } from "@dbos-inc/dbos-sdk"
import { Effect } from "effect"
import { range } from "../measure.ts"
import { type Item, makeItems, order, type Order } from "../writes/order.ts"
import type { Open, Workflows } from "../writes/subjects.ts"
import { analyse, numberFrom, openPool } from "./pool.ts"

let stepsRun = 0

const fulfil = DBOS.registerWorkflow(
  async ({ steps }: { steps: number; order: Order; items: ReadonlyArray<Item> }) => {
    let total = 0
    for (const step of range(steps)) {
      total = await DBOS.runStep(async () => (stepsRun++, total + 1), { name: `step-${step}` })
    }
    return total
  },
  { name: "fulfil" }
)

export const workflows: Open<Workflows> = Effect.fnUntraced(function* (url, itemCount) {
  stepsRun = 0
  const items = makeItems(itemCount)
  const pool = yield* openPool(url)
  DBOS.setConfig({ name: "bench", systemDatabaseUrl: url, systemDatabasePool: pool, logLevel: "error" })
  yield* Effect.acquireRelease(
    Effect.promise(() => DBOS.launch()),
    () => Effect.promise(() => DBOS.shutdown())
  )
  return {
    run: (id, steps) => DBOS.withNextWorkflowID(id, () => fulfil({ steps, order: order(1), items })),
    afterWarmUp: () => analyse(pool),
    countStepsRun: () => stepsRun,
    countCompleted: () => numberFrom(pool, "SELECT count(*) FROM dbos.workflow_status WHERE status = 'SUCCESS'")
  }
})
