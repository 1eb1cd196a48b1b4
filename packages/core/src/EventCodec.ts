/** Turns events into stored rows and back, upgrades included. */
import type * as Result from "effect/Result"
import type { Envelope } from "./Envelope.ts"
import type { InvalidEvent, UnreadableEvent } from "./Errors.ts"
import type * as Event from "./Event.ts"
import type { StoredEvent } from "./EventStore.ts"
import { makeEventCodec, rawDecoder } from "./internal/codec/events.ts"

/** An event in its stored form, with the value that a reader gets from it. */
export interface Encoded<Value> {
  readonly name: string
  readonly schemaVersion: number
  readonly payload: string
  readonly event: Value
}

/** Gives what `read` would give, perhaps from an earlier reading of the same stored event by the same definition. */
export type Reuse = <Value>(
  definition: Event.Any,
  stored: StoredEvent,
  read: (definition: Event.Any, stored: StoredEvent) => Result.Result<Value, UnreadableEvent>
) => Result.Result<Value, UnreadableEvent>

/** The reading half of a codec. */
export interface Decoder<Value> {
  /** The sorted names of the events that it reads, or `undefined` if it reads all. */
  readonly names: ReadonlyArray<string> | undefined
  /** The definitions that it reads them with, if it has any. */
  readonly events?: ReadonlyArray<Event.Any> | undefined
  readonly decode: (stored: StoredEvent) => Result.Result<Envelope<Value>, UnreadableEvent>
  /** Gives a `decode` for events that other readers decode too. */
  readonly reusing?: (reuse: Reuse) => Decoder<Value>["decode"]
}

/** The codec of a set of events. */
export interface EventCodec<Value> extends Decoder<Value> {
  readonly names: ReadonlyArray<string>
  /** The event alone, which is quicker. */
  readonly decodeEvent: (stored: StoredEvent) => Result.Result<Value, UnreadableEvent>
  /** Fails unless the event is declared and would be read back equal. */
  readonly encode: (event: Value) => Result.Result<Encoded<Value>, InvalidEvent>
}

/** Builds the codec. Throws `InvalidDefinition`, naming `owner`, if two events share a name. */
export const make: <Value extends Event.Tagged>(
  events: ReadonlyArray<Event.Any<Value>>,
  owner?: string
) => EventCodec<Value> = makeEventCodec

/** Reads any event as its stored JSON. */
export const raw: Decoder<Event.Raw> = rawDecoder

/** The events that a reader asks for: some definitions, or all events in their raw form. */
export type Selection = ReadonlyArray<Event.Any> | "all"

/** The values that a reader of `Events` gets. */
export type Selected<Events extends Selection> =
  Events extends ReadonlyArray<Event.Any> ? Events[number]["Type"] : Event.Raw
