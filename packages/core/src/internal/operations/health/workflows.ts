/**
 * Checks the workflow engine, which no application lists among its followers. Its code is not loaded here, so this goes
 * by what it stores: the names below, and the indexes `due` and `running` of its agenda.
 */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Checkpoint } from "../../../CheckpointStore.ts"
import { Lock } from "../../../Lock.ts"
import { limits } from "../../model/limits.ts"
import { storedCondition } from "../../views/conditions.ts"
import { neverStarted, type Subject } from "./subjects.ts"
import { describeSpan, type Moment } from "./verdicts.ts"

export const belongsToEngine = ({ name }: { readonly name: string }): boolean => name.startsWith("eventfold.")

/** The inline views of executions, which any process with the engine makes. Only a worker makes their agendas. */
const listings = { shared: "eventfold.workflows", tenants: "eventfold.tenant-workflows" }
const agendaOf = (listing: string): string => `${listing}.agenda`
const startEvent = "eventfold.workflow.started"
const leaseOf = (worker: string): string => `eventfold.workflows/${worker}`

/** A listing cannot be read across tenants, so tenants' executions are looked for in this much of the log's end. */
const searchedPositions = 100_000

const hasExecutions = ({ head, stores: { events, views } }: Moment, listing: Checkpoint) => {
  if (listing.name === listings.shared) {
    const first = { after: undefined, descending: false, limit: 1 }
    return Effect.map(
      views.list({ generation: listing.id }, { tenant: "", where: [] }, first),
      (rows) => rows.length > 0
    )
  }
  const range = { after: Math.max(0, head - searchedPositions), until: head }
  return Effect.map(events.readLog(range, searchedPositions, { names: [startEvent] }), (page) =>
    page.events.some(({ stream }) => stream.tenant !== "")
  )
}

/** Stand-ins for the agendas of engines that have executions, and have never had a worker. */
export const missingAgendas = Effect.fnUntraced(function* (moment: Moment, all: ReadonlyArray<Checkpoint>) {
  const missing: Array<Subject> = []
  for (const name of Object.values(listings)) {
    const listing = all.find((checkpoint) => checkpoint.name === name && checkpoint.role === "live")
    if (listing === undefined || all.some((checkpoint) => checkpoint.name === agendaOf(name))) continue
    if (yield* hasExecutions(moment, listing))
      missing.push(neverStarted(agendaOf(name), { ...listing.definition, inline: [] }))
  }
  return missing
})

/** Executions that have needed a worker for a lease's length. While any worker is running one, the rest are only queued. */
const whyUnattended = Effect.fnUntraced(function* ({ now, stores: { settings, views } }: Moment, agenda: Checkpoint) {
  const lock = yield* Lock
  const lease = Duration.toMillis(settings.leaseDuration)
  const source = { generation: agenda.id }
  const query = (index: string, wanted: unknown) =>
    Effect.map(Effect.orDie(storedCondition(index, wanted)), (condition) => ({ tenant: "", where: [condition] }))

  const paging = { after: undefined, descending: false, limit: limits.pageRows }
  const running = (yield* views.list(source, yield* query("running", true), paging)).map(
    ({ value }): { readonly worker: string; readonly progressAt: number } => JSON.parse(value!)
  )
  for (const worker of new Set(running.map(({ worker }) => worker)))
    if ((yield* lock.owner(leaseOf(worker))) !== undefined) return undefined

  const orphans = running.filter(({ progressAt }) => progressAt <= now - lease).length
  const count = orphans + (yield* views.count(source, yield* query("due", { lte: now - lease })))
  if (count === 0) return undefined
  return `"${agenda.name}" has ${count} ${count === 1 ? "execution" : "executions"} that no workflow worker has run for ${describeSpan(lease)} or more`
})

/** An agenda that is up to date can still hold work that nobody does: a timer that is due, or a crashed worker's run. */
export const engineProblems = Effect.fnUntraced(function* (moment: Moment, all: ReadonlyArray<Checkpoint>) {
  const problems: Array<string> = []
  for (const name of Object.values(listings).map(agendaOf)) {
    // After an upgrade of the library there may be several, and workers move only one.
    const [agenda] = all
      .filter((checkpoint) => checkpoint.name === name && checkpoint.role === "live")
      .sort((a, b) => b.position - a.position)
    const problem = agenda && (yield* whyUnattended(moment, agenda))
    if (problem !== undefined) problems.push(problem)
  }
  return problems
})
