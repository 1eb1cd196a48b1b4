/** One long job in a process of its own, so that its peak memory is its own too. */
import { Effect } from "effect"
import { Projector, Repository } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { Account, Totals } from "./account.js"

/** Where the rate is counted from. */
let start = { events: 0, time: 0 }
/** @param {number} events */
const startAt = (events) => Effect.sync(() => void (start = { events, time: performance.now() }))

const jobs = {
  "catch-up": Effect.map(Projector.catchUp(Totals), ({ position }) => position),
  // Only its second half counts, since the warm-up would make a smaller store look slower.
  rebuild: Effect.map(
    Projector.rebuild(Totals, {
      onProgress: ({ head, position }) => (position <= head / 2 ? startAt(position) : Effect.void)
    }),
    ({ position }) => position
  ),
  load: Effect.map(
    Effect.flatMap(Repository.make(Account), ({ get }) => get("long")),
    ({ state }) => state
  )
}

const [job, url] = process.argv.slice(2)
const result = await startAt(0).pipe(
  Effect.andThen(jobs[job]),
  Effect.map((events) => ({ events, rate: (1000 * (events - start.events)) / (performance.now() - start.time) })),
  Effect.provide(NodeStorage.layer({ url })),
  Effect.runPromise
)
console.log(JSON.stringify({ ...result, megabytes: (process.resourceUsage().maxRSS * 1024) / 1e6 }))
