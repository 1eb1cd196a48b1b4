/** The aggregate of executions and its two views, with and without tenancy. */
import * as Aggregate from "eventfold/Aggregate"
import type { Envelope, StreamId } from "eventfold/Envelope"
import * as View from "eventfold/View"
import * as Events from "../../ExecutionEvent.ts"
import { blank, dueAt, isInFlight, summarize, Summary } from "./summary.ts"

type Ev = Events.ExecutionEvent

export const aggregateName = "eventfold.workflow"

/** Where an execution is stored. */
export interface Ref {
  readonly tenant: string
  readonly stream: string
}

export const streamOf = ({ stream: id, tenant }: Ref): StreamId => ({ tenant, aggregate: aggregateName, id })

export const keyOf = ({ stream, tenant }: Ref): string => JSON.stringify([tenant, stream])

export const refOf = (key: string): Ref => {
  const [tenant, stream] = JSON.parse(key)
  return { tenant, stream }
}

export const attributeEntries = (attributes: Summary["attributes"]): Array<string> =>
  Object.entries(attributes).map((entry) => JSON.stringify(entry))

/** The table of a fold that is one function. */
const forEach = <E extends { readonly name: string }, F>(events: ReadonlyArray<E>, step: F) =>
  Object.fromEntries(events.map(({ name }) => [name, step])) as Record<E["name"], F> // the keys are those names

const keepIf =
  (keep: (summary: Summary) => boolean) =>
  (summary: Summary, event: Ev): Summary | View.Remove => {
    const next = summarize(summary, event)
    return keep(next) ? next : View.remove
  }

/** A listing is in the order of one index. With one for each status, it never passes rows of another. */
const startedIf =
  (status: Summary["status"]) =>
  (summary: Summary): number | null =>
    summary.status === status ? summary.startedAt : null

const scheduling = [
  Events.Started,
  Events.StatusChanged,
  Events.TimerSet,
  Events.SignalReceived,
  Events.Requested,
  Events.Finished
]

/** These folds are spared the trials at each start, so a release that changes one has to raise its version. */
export const define = (tenancy: boolean) => {
  const prefix = tenancy ? "eventfold.tenant-workflows" : "eventfold.workflows"
  const isOurs = ({ stream }: Envelope<unknown>): boolean => (stream.tenant !== "") === tenancy

  /** The journal folds the events itself. It takes no snapshots, since one would have to hold every step's result. */
  const aggregate = Aggregate.make({
    name: aggregateName,
    events: Events.all,
    schema: Summary,
    initial: blank,
    evolve: forEach(Events.all, summarize),
    tenancy,
    publish: false,
    trials: false
  })

  /** Inline, for queries. */
  const listing = View.make({
    name: prefix,
    version: 1,
    events: Events.all,
    key: (envelope) => (isOurs(envelope) ? envelope.stream.id : undefined),
    schema: Summary,
    initial: blank,
    evolve: forEach(
      Events.all,
      keepIf(({ status }) => status !== null)
    ),
    indexes: {
      workflow: ({ workflow }) => workflow,
      attributes: ({ attributes }) => attributeEntries(attributes),
      started: ({ startedAt }) => startedAt,
      inFlight: (summary) => (isInFlight(summary) ? summary.startedAt : null),
      progress: ({ progressAt, status }) => (status === "running" ? progressAt : null),
      due: dueAt,
      finished: ({ finishedAt }) => finishedAt,
      pending: startedIf("pending"),
      running: startedIf("running"),
      suspended: startedIf("suspended"),
      completed: startedIf("completed"),
      failed: startedIf("failed"),
      interrupted: startedIf("interrupted")
    },
    tenancy,
    trials: false
  })

  /** Every tenant's executions in flight, for workers. It only says where to look: each stream decides for itself. */
  const agenda = View.make({
    name: `${prefix}.agenda`,
    version: 1,
    events: scheduling,
    key: (envelope) => (isOurs(envelope) ? keyOf({ ...envelope.stream, stream: envelope.stream.id }) : undefined),
    schema: Summary,
    initial: blank,
    evolve: forEach(scheduling, keepIf(isInFlight)),
    indexes: {
      workflow: ({ workflow }) => workflow,
      running: ({ worker }) => (worker === null ? null : true),
      due: dueAt
    },
    tenancy: "shared",
    trials: false
  })

  return { aggregate, listing, agenda }
}

export type Definitions = ReturnType<typeof define>
