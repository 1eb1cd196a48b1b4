/** One long job in a process of its own, so that its peak memory is its own too. */
import { Effect } from "effect"
import { Projector, Repository } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { Account, Totals } from "./eventfold.ts"
import { timed } from "./measure.ts"

const jobs = {
  "catch-up": Effect.map(Projector.catchUp(Totals), ({ position }) => position),
  rebuild: Effect.map(Projector.rebuild(Totals), ({ position }) => position),
  load: Effect.map(
    Effect.flatMap(Repository.make(Account), ({ get }) => get("long")),
    ({ state }) => state
  )
}
export type Job = keyof typeof jobs

const [job, url] = process.argv.slice(2) as [Job, string]
const [seconds, events] = await Effect.runPromise(
  Effect.provide(timed<number, unknown, Effect.Services<(typeof jobs)[Job]>>(jobs[job]), NodeStorage.layer({ url }))
)
console.log(
  JSON.stringify({ events, rate: events / seconds, megabytes: (process.resourceUsage().maxRSS * 1024) / 1e6 })
)
