/**
 * Functions cannot be compared, so a fold is known by what it does. A trial is one step of it: a stored state, a stored
 * event, and digests of what came out. Any later code can run the same trial, however it was bundled.
 */
import * as Fnv1a from "effect/encoding/Fnv1a"
import { memoize } from "effect/Function"
import * as Predicate from "effect/Predicate"
import type * as Schema from "effect/Schema"
import type { Envelope, Metadata } from "../../../Envelope.ts"
import type * as Event from "../../../Event.ts"
import type { StoredEvent } from "../../../EventStore.ts"
import { headerOf } from "../../codec/header.ts"
import { canonicalJson } from "../../codec/json.ts"
import { uncheckedCodec } from "./unchecked.ts"

/** What aggregates and views have in common. Its values are `any`, since only its own schemas know their types. */
export interface Fold {
  readonly events: ReadonlyArray<Event.Any>
  readonly schema: Schema.Codec<any, unknown>
  readonly initial: () => unknown
  /** Gives the next state, or none if the row is removed. */
  readonly step: (state: any, envelope: Envelope<any>) => readonly [next?: unknown]
  /** What else is stored, by name: a view's key and index entries. */
  readonly extras: Readonly<Record<string, (next: readonly [next?: any], envelope: Envelope<any>) => unknown>>
  /** The application's own functions that an event passes through, besides its upgrades. */
  readonly functionsFor: (event: string) => ReadonlyArray<unknown>
}

/** One version of one event, with the source of the functions that it passes through. */
export interface EventVersion {
  readonly event: string
  readonly version: number
  readonly payload: Event.Version["payload"]
  readonly source: string
}

export const versionsOf: (fold: Fold) => ReadonlyArray<EventVersion> = memoize(({ events, functionsFor }: Fold) =>
  events
    .toSorted((a, b) => (a.name < b.name ? -1 : 1))
    .flatMap(({ name, versions }) =>
      versions.map(({ payload }, index) => {
        const upgrades = versions.slice(index + 1).map(({ upgrade }) => upgrade)
        return { event: name, version: index + 1, payload, source: [...upgrades, ...functionsFor(name)].join("\n") }
      })
    )
)

export type StoredHeader = Pick<StoredEvent, "id" | "stream" | "version" | "recordedAt" | "occurredAt" | "metadata">

export interface Input {
  readonly event: string
  readonly version: number
  readonly payload: unknown
  /** The state's JSON, or none for the initial state. */
  readonly from: readonly [state?: unknown]
  /** An index into the sample's `headers`. */
  readonly header: number
}

/** Such as `deposited@2`. */
export const versionKey = ({ event, version }: Pick<Input, "event" | "version">): string => `${event}@${version}`

export interface Stepped {
  readonly _tag: "Stepped"
  /** The state that went in and the one that came out, as the fold has left them. */
  readonly before: unknown
  readonly after: unknown
  /** The next state's JSON. */
  readonly next: Input["from"]
  /** For the next state, and then for each of the extras. */
  readonly digests: ReadonlyArray<string>
}

export type Outcome = Stepped | { readonly _tag: "UnreadableEvent" | "Failed" }

export const digestOf = (json: unknown): string => Fnv1a.hash32(canonicalJson([json])).toString(36)

const recordingKeys = (metadata: Metadata, keys: Set<string>): Metadata =>
  new Proxy(metadata, {
    get: (entries, key) => {
      if (typeof key === "string" && !(key in Object.prototype) && key !== "toJSON") keys.add(key)
      return Reflect.get(entries, key)
    }
  })

/**
 * Runs one step on values of its own, so that trials share nothing. `keysRead` gains the keys of metadata that it
 * reads.
 */
export const runTrial = (fold: Fold, input: Input, stored: StoredHeader, keysRead = new Set<string>()): Outcome => {
  const { event, from, payload, version } = input
  let fields: object | undefined
  try {
    const [written, ...later] = fold.events.find(({ name }) => name === event)!.versions.slice(version - 1)
    fields = uncheckedCodec(written!.payload).decode(payload)
    const plain = headerOf({ ...stored, name: event, schemaVersion: version, payload: "" })
    const header = { ...plain, metadata: recordingKeys(plain.metadata, keysRead) }
    const upgraded = later.reduce((previous, { upgrade }): object => {
      const next = upgrade!(previous, header)
      return Predicate.isObjectKeyword(next) ? next : {}
    }, fields)
    const envelope = { ...header, event: { ...upgraded, _tag: event } }

    const { decode, encode } = uncheckedCodec(fold.schema)
    const before = from.length === 0 ? fold.initial() : decode(from[0])
    const stepped = fold.step(before, envelope)
    const next = stepped.length === 0 ? stepped : ([encode(stepped[0])] as const)
    const extras = Object.values(fold.extras).map((extra) => extra(stepped, envelope))
    return { _tag: "Stepped", before, after: stepped[0], next, digests: [next, ...extras].map(digestOf) }
  } catch {
    return { _tag: fields === undefined ? "UnreadableEvent" : "Failed" }
  }
}
