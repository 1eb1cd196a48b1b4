/** One long job in a process of its own, so that its peak memory is its own too. */
import { Duration, Effect } from "effect"
import { Projector, Repository } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { Account, Totals } from "./account.js"

const jobs = {
  "catch-up": Effect.map(Projector.catchUp(Totals), ({ position }) => position),
  rebuild: Effect.map(Projector.rebuild(Totals), ({ position }) => position),
  load: Effect.map(
    Effect.flatMap(Repository.make(Account), ({ get }) => get("long")),
    ({ state }) => state
  )
}

const [job, url] = process.argv.slice(2)
const [time, events] = await Effect.runPromise(Effect.provide(Effect.timed(jobs[job]), NodeStorage.layer({ url })))
const megabytes = (process.resourceUsage().maxRSS * 1024) / 1e6
console.log(JSON.stringify({ events, rate: events / Duration.toSeconds(time), megabytes }))
