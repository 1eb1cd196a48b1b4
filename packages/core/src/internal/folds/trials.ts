/**
 * Functions cannot be compared, so a fold is known by what it does. A trial is one step of it: a stored state, a stored
 * event, and digests of what came out. Any later code can run the same trial, however it was bundled.
 */
import * as Fnv1a from "effect/encoding/Fnv1a"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import type { Envelope } from "../../Envelope.ts"
import type * as Event from "../../Event.ts"
import type { StoredEvent } from "../../EventStore.ts"
import { headerOf } from "../header.ts"
import { uncheckedCodec } from "./unchecked.ts"

/** What aggregates and views have in common. Only its own schemas give its values a type. */
export interface Fold {
  readonly events: ReadonlyArray<Event.Any>
  readonly schema: Schema.Codec<any, unknown>
  readonly initial: () => unknown
  /** Gives the next state, or none if the row is removed. */
  readonly step: (state: any, envelope: Envelope<any>) => readonly [next?: unknown]
  /** What else is stored, by name: a view's key and index entries. */
  readonly extras: Readonly<Record<string, (next: readonly [next?: any], envelope: Envelope<any>) => unknown>>
  /** The application's own functions, for the literals in their source. */
  readonly functions: ReadonlyArray<unknown>
}

export type StoredHeader = Pick<StoredEvent, "id" | "stream" | "version" | "recordedAt" | "occurredAt" | "metadata">

export interface Input {
  readonly event: string
  readonly version: number
  readonly payload: unknown
  /** The state's JSON, or none for the initial state. */
  readonly from: readonly [state?: unknown]
  /** Its place among the headers of its sample. */
  readonly header: number
}

/** One version of an event. */
export const kindOf = ({ event, version }: Pick<Input, "event" | "version">): string => `${event}@${version}`

export type Outcome =
  | { readonly _tag: "UnreadableEvent" | "Failed" }
  | {
      readonly _tag: "Stepped"
      /** The state that went in and the one that came out, as the fold has left them. */
      readonly before: unknown
      readonly after: unknown
      /** The next state's JSON. */
      readonly next: Input["from"]
      /** For the next state, and then for each of the extras. */
      readonly digests: ReadonlyArray<string>
    }

const inOrder = (_key: string, value: unknown): unknown =>
  Predicate.isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value

const digestOf = (json: unknown): string => Fnv1a.hash32(JSON.stringify([json], inOrder)).toString(36)

const envelopeOf = (fold: Fold, { event, payload, version }: Input, stored: StoredHeader) => {
  const header = headerOf({ ...stored, name: event, schemaVersion: version, payload: "" })
  const [written, ...later] = fold.events.find(({ name }) => name === event)!.versions.slice(version - 1)
  const fields = later.reduce(
    (previous, { upgrade }): object => Object(upgrade!(previous, header)),
    uncheckedCodec(written!.payload).decode(payload)
  )
  return { ...header, event: { ...fields, _tag: event } }
}

/** Runs one step on values of its own, so that nothing is shared between trials. */
export const runTrial = (fold: Fold, input: Input, header: StoredHeader): Outcome => {
  let envelope: Envelope<Event.Tagged> | undefined
  try {
    envelope = envelopeOf(fold, input, header)
    const { decode, encode } = uncheckedCodec(fold.schema)
    const before = input.from.length === 0 ? fold.initial() : decode(input.from[0])
    const stepped = fold.step(before, envelope)
    const next = stepped.length === 0 ? stepped : ([encode(stepped[0])] as const)
    const extras = Object.values(fold.extras).map((extra) => extra(stepped, envelope!))
    return { _tag: "Stepped", before, after: stepped[0], next, digests: [next, ...extras].map(digestOf) }
  } catch {
    return { _tag: envelope === undefined ? "UnreadableEvent" : "Failed" }
  }
}
