/** Which followers an operator's act concerns. It goes by their stored definitions, so it needs none of their code. */
import type { Definition } from "../../CheckpointStore.ts"
import type { StreamId } from "../../Envelope.ts"
import type { Filter, StoredEvent } from "../../EventStore.ts"
import { parseJson } from "../codec/json.ts"
import { historyAggregate } from "../codec/lineage.ts"

export { historyAggregate }

/** The names of the acts that can put derived data out of line. */
export const actNames = {
  forgotten: "eventfold.subject-forgotten",
  corrected: "eventfold.event-corrected",
  voided: "eventfold.event-voided",
  purged: "eventfold.tenant-purged"
} as const

/** The acts that begin a purge, and that undo its closing of the tenant. They concern only writers. */
export const tenantActNames = { closed: "eventfold.tenant-closed", reopened: "eventfold.tenant-reopened" } as const

/** The stream of the acts on whole tenants. */
export const tenantActs: StreamId = { tenant: "", aggregate: historyAggregate, id: "tenants" }

export const isAct = ({ stream }: { readonly stream: StreamId }): boolean => stream.aggregate === historyAggregate

export const isRepair = (event: Pick<StoredEvent, "name" | "stream">): boolean =>
  isAct(event) && (event.name === actNames.corrected || event.name === actNames.voided)

/** The event as it was before a repair. */
export const originalIn = <E extends Pick<StoredEvent, "payload" | "stream">>(repair: E): E => {
  const { original, stream, version } = parseJson(repair.payload)
  return { ...repair, ...original, stream: { ...repair.stream, ...stream }, version }
}

/** Where an event has the application's data: in itself or, for a repair, in the original that it has kept. */
export const contentOf = <E extends Pick<StoredEvent, "name" | "payload" | "stream">>(event: E): E =>
  isRepair(event) ? originalIn(event) : event

/** A filter that lets the acts through as well. It may also let through more of the other events. */
export const withActs = (filter: Filter): Filter => ({
  ...filter,
  names: filter.names && [...new Set([...filter.names, ...Object.values(actNames)])],
  aggregates: filter.aggregates && [...new Set([...filter.aggregates, historyAggregate])]
})

/** The events that an act has changed, which all belong to one tenant. */
export interface Impact {
  /** The name of the act's own event. */
  readonly name: string
  readonly tenant: string
  /** The distinct kinds of the changed events. */
  readonly events: ReadonlyArray<readonly [aggregate: string, name: string]>
  /** Their streams, each with its first changed version. Absent if the whole tenant is gone, or if they are too many. */
  readonly streams?: ReadonlyArray<readonly [aggregate: string, id: string, version: number]> | undefined
}

/** An act as the ledger has it. */
export interface Act extends Impact {
  /** The acts of a storage are numbered from 1, in the order of their commits. */
  readonly number: number
  /** Where its own event is. */
  readonly event: { readonly stream: StreamId; readonly version: number }
  /** A head of the log from before the act. */
  readonly after: number
  /** In milliseconds since the epoch. */
  readonly recordedAt: number
}

/** The number of the last act that a generation is known to be in line with. */
export const actsIn = ({ history }: Definition): number => history?.acts ?? 0
