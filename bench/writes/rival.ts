/** One of the two processes that write to a hot stream. It warms up on a stream of its own, and waits to be told to start. */
import { Effect } from "effect"
import { once } from "node:events"
import { loopsFor, timed } from "../measure.ts"
import { openCustomers } from "./eventfold.ts"
import type { Outcome } from "./rivals.ts"
import { place } from "./schemas.ts"

const [url, ownStream, items, seconds] = process.argv.slice(2) as [string, string, string, string]

const main = Effect.gen(function* () {
  const { customers, run } = yield* openCustomers(url, Number(items))
  const commits = (id: string) =>
    customers.execute(id, place, { create: true }).pipe(
      Effect.as(true),
      Effect.catchTag("VersionConflict", () => Effect.succeed(false))
    )

  const write = Effect.fnUntraced(function* (id: string) {
    const outcome: Outcome = { committed: 0, late: 0, failed: 0, slowest: 0 }
    const end = performance.now() + Number(seconds) * 1000
    yield* loopsFor(32, Number(seconds), () =>
      Effect.map(timed(Effect.promise(() => run(commits(id)))), ([elapsed, isCommitted]) => {
        if (!isCommitted) outcome.failed++
        else if (performance.now() > end) outcome.late++
        else outcome.committed++
        outcome.slowest = Math.max(outcome.slowest, elapsed * 1000)
      })
    )
    return outcome
  })

  process.send!(yield* write(ownStream))
  const [shared] = yield* Effect.promise(() => once(process, "message"))
  process.send!(yield* write(shared))
})

process.on("disconnect", () => process.exit())
await Effect.runPromise(Effect.scoped(main))
