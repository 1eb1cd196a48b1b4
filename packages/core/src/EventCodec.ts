/** Turns events into stored rows and back, upgrades included. */
import * as DateTime from "effect/DateTime"
import * as Result from "effect/Result"
import type { Envelope, Header } from "./Envelope.ts"
import { InvalidDefinition, InvalidEvent, UnreadableEvent } from "./Errors.ts"
import type * as Event from "./Event.ts"
import type { StoredEvent } from "./EventStore.ts"
import { codecOf, threw } from "./internal/codec.ts"

/** An event in its stored form, with the value that a reader gets from it. */
export interface Encoded<Value> {
  readonly name: string
  readonly schemaVersion: number
  readonly payload: string
  readonly event: Value
}

/** The reading half of a codec. */
export interface Decoder<Value> {
  /** The sorted names of the events that it reads, or `undefined` if it reads all. */
  readonly names: ReadonlyArray<string> | undefined
  readonly decode: (stored: StoredEvent) => Result.Result<Envelope<Value>, UnreadableEvent>
}

/** The codec of a set of events. */
export interface EventCodec<Value> extends Decoder<Value> {
  readonly names: ReadonlyArray<string>
  /** Fails unless the event is declared and would be read back equal. */
  readonly encode: (event: Value) => Result.Result<Encoded<Value>, InvalidEvent>
}

type Problem = Pick<UnreadableEvent, "reason" | "problem">

/** The header of a stored event. */
export const headerOf = (stored: StoredEvent): Header => {
  const recordedAt = DateTime.makeUnsafe(stored.recordedAt)
  return {
    id: stored.id,
    stream: { ...stored.stream },
    version: stored.version,
    recordedAt,
    occurredAt: stored.occurredAt === null ? recordedAt : DateTime.makeUnsafe(stored.occurredAt),
    metadata: stored.metadata === "{}" ? {} : JSON.parse(stored.metadata)
  }
}

const decodeWith =
  <Value>(read: (stored: StoredEvent, header: Header) => Result.Result<Value, Problem>): Decoder<Value>["decode"] =>
  (stored) => {
    let result: Result.Result<Value, Problem>
    try {
      const header = headerOf(stored)
      result = read(stored, header)
      if (result._tag === "Success") return Result.succeed(Object.assign(header, { event: result.success }))
    } catch (error) {
      result = Result.fail({ reason: "BadPayload", problem: threw(error) })
    }
    const { name: event, stream, version } = stored
    return Result.fail(new UnreadableEvent({ stream, version, event, ...Result.getOrThrow(Result.flip(result)) }))
  }

const readPayload = (
  versions: Event.Any["versions"],
  stored: StoredEvent,
  header: Header
): Result.Result<object, Problem> => {
  const written = versions[stored.schemaVersion - 1]
  if (written === undefined) {
    const problem = `it has schema version ${stored.schemaVersion}, and this code knows ${versions.length}. Deploy newer code`
    return Result.fail({ reason: "NewerVersion", problem })
  }
  let payload = codecOf(written.payload).decode(stored.payload)
  if (payload._tag === "Failure") return Result.fail({ reason: "BadPayload", problem: payload.failure })

  for (let index = stored.schemaVersion; index < versions.length; index++) {
    const previous: object = payload.success
    const next = versions[index]!
    payload = Result.flatMap(
      Result.try({ try: () => next.upgrade!(previous, header), catch: threw }),
      codecOf(next.payload).validate
    )
    if (payload._tag === "Failure") {
      return Result.fail({
        reason: "UpgradeFailed",
        problem: `the upgrade to version ${index + 1} failed: ${payload.failure}`
      })
    }
  }
  return Result.succeed(payload.success)
}

/** Builds the codec. Throws `InvalidDefinition`, naming `owner`, if two events share a name. */
export const make = <Value extends Event.Tagged>(
  events: ReadonlyArray<Event.Any<Value>>,
  owner = "the list of events"
): EventCodec<Value> => {
  const byName = new Map<string, Event.Any["versions"]>()
  for (const [index, event] of events.entries()) {
    const problem = !Array.isArray(event?.versions)
      ? `events[${index}] was not made by Event.make`
      : byName.has(event.name) && `two events are named "${event.name}"`
    if (problem) throw new InvalidDefinition({ definition: owner, problem })
    byName.set(event.name, event.versions)
  }
  // The payload came from the newest schema of the event with this name.
  const tagged = (name: string, payload: object): Value => ({ _tag: name, ...payload }) as Value
  const undeclared = `${owner} does not declare it`

  return {
    names: [...byName.keys()].sort(),

    encode: ({ _tag: name, ...fields }) => {
      const versions = byName.get(name)
      if (versions === undefined) return Result.fail(new InvalidEvent({ event: String(name), problem: undeclared }))
      return Result.mapBoth(codecOf(versions.at(-1)!.payload).encode(fields), {
        onFailure: (problem) => new InvalidEvent({ event: name, problem }),
        onSuccess: ({ copy, text }) => ({
          name,
          schemaVersion: versions.length,
          payload: text,
          event: tagged(name, copy)
        })
      })
    },

    decode: decodeWith((stored, header) => {
      const versions = byName.get(stored.name)
      if (versions === undefined) return Result.fail({ reason: "UnknownEvent", problem: undeclared })
      return Result.map(readPayload(versions, stored, header), (payload) => tagged(stored.name, payload))
    })
  }
}

/** Reads any event as its stored JSON. */
export const raw: Decoder<Event.Raw> = {
  names: undefined,
  decode: decodeWith(({ name, payload, schemaVersion }) =>
    Result.succeed({ _tag: name, schemaVersion, payload: JSON.parse(payload) })
  )
}

/** The events that a reader asks for: some definitions, or all events in their raw form. */
export type Selection = ReadonlyArray<Event.Any> | "all"

/** The values that a reader of `Events` gets. */
export type Selected<Events extends Selection> =
  Events extends ReadonlyArray<Event.Any> ? Events[number]["Type"] : Event.Raw

/** The decoder for a selection. */
export const decoderFor = <const Events extends Selection>(events: Events, owner?: string): Decoder<Selected<Events>> =>
  (events === "all" ? raw : make(events, owner)) as Decoder<Selected<Events>> // the same two cases as in `Selected`
