/** What commits write in memory, and the other stores read. */
import type { Checkpoint } from "../../CheckpointStore.ts"
import type { StreamId } from "../../Envelope.ts"
import type { Found, LoggedEvent, Range } from "../../EventStore.ts"
import type { Entry as KeyEntry } from "../../KeyStore.ts"
import { compareText } from "../model/textOrder.ts"
import { makeSortedList, search, type SortedList } from "./sortedList.ts"
import type { Generations } from "./views.ts"

export interface Entry extends LoggedEvent {
  readonly bytes: number
  readonly command: Found["command"]
}

export interface Tables {
  /** Sorted by position, which an event has from the start. It has gaps after a purge, or if it was imported with some. */
  readonly log: Array<Entry>
  readonly streams: Map<string, Array<Entry>>
  /** By `idKey`. */
  readonly byId: Map<string, Entry>
  /** By stream and idempotency key. */
  readonly commands: Map<string, Range & { readonly fingerprint: string | null }>
  readonly generations: Generations
  readonly checkpoints: Map<string, Checkpoint>
  readonly keys: SortedList<OfSubject, KeyEntry>
}

type OfSubject = Pick<KeyEntry, "subject">

const bySubject = ({ subject: a }: OfSubject, { subject: b }: OfSubject): -1 | 0 | 1 => {
  const difference = compareText(a.tenant, b.tenant) || compareText(a.kind, b.kind) || compareText(a.id, b.id)
  return difference < 0 ? -1 : difference > 0 ? 1 : 0
}

export const makeTables = (): Tables => ({
  log: [],
  streams: new Map(),
  byId: new Map(),
  commands: new Map(),
  generations: new Map(),
  checkpoints: new Map(),
  keys: makeSortedList(bySubject)
})

/** An event's id is unique within its tenant. */
export const idKey = ({ tenant }: StreamId, id: string): string => `${tenant}\0${id}`

const encoder = new TextEncoder()

export const bytesOf = (payload: string, metadata: string): number => encoder.encode(payload + metadata).length

export const lastPosition = (log: ReadonlyArray<Entry>): number => log.at(-1)?.position ?? 0

/** The index of the first event above a position. */
export const indexAfter = (log: ReadonlyArray<Entry>, position: number): number =>
  search(log, (entry) => entry.position > position)
