/** Turns events into stored rows and back, upgrades included. */
import * as Result from "effect/Result"
import { InvalidDefinition, InvalidEvent, UnreadableEvent } from "../../Errors.ts"
import type * as Event from "../../Event.ts"
import type { Decoder, EventCodec, Selected, Selection } from "../../EventCodec.ts"
import type { StoredEvent } from "../../EventStore.ts"
import { codecOf, threw } from "./codec.ts"
import { envelopeOf, headerOf } from "./header.ts"
import { parseJson } from "./json.ts"
import { write, writtenVersion } from "./readFirst.ts"

type DecodeEvent<Value> = EventCodec<Value>["decodeEvent"]

const unreadable = (
  stored: StoredEvent,
  reason: UnreadableEvent["reason"],
  problem: string
): Result.Result<never, UnreadableEvent> =>
  Result.fail(
    new UnreadableEvent({ stream: stored.stream, version: stored.version, event: stored.name, reason, problem })
  )

const withHeader =
  <Value>(decodeEvent: DecodeEvent<Value>): Decoder<Value>["decode"] =>
  (stored) => {
    try {
      const event = decodeEvent(stored)
      return event._tag === "Failure" ? Result.fail(event.failure) : Result.succeed(envelopeOf(stored, event.success))
    } catch (error) {
      return unreadable(stored, "BadPayload", threw(error))
    }
  }

/** The cast is safe if the payload comes from the newest schema of the event with this name. */
const tagged = <Value>(name: string, payload: object): Value => ({ _tag: name, ...payload }) as Value

const upgraded = <Value>(
  versions: Event.Any["versions"],
  stored: StoredEvent,
  written: object
): Result.Result<Value, UnreadableEvent> => {
  let payload = written
  for (let index = stored.schemaVersion; index < versions.length; index++) {
    const next = versions[index]!
    const converted = Result.try({ try: () => next.upgrade!(payload, headerOf(stored)), catch: threw })
    const valid = Result.flatMap(converted, codecOf(next.payload).validate)
    if (valid._tag === "Failure")
      return unreadable(stored, "UpgradeFailed", `the upgrade to version ${index + 1} failed: ${valid.failure}`)
    payload = valid.success
  }
  return Result.succeed(tagged(stored.name, payload))
}

const read = <Value>({ name, versions }: Event.Any, stored: StoredEvent): Result.Result<Value, UnreadableEvent> => {
  const { schemaVersion } = stored
  const written = versions[schemaVersion - 1]
  if (written === undefined) {
    return unreadable(
      stored,
      "NewerVersion",
      `it has schema version ${schemaVersion}, and this code knows ${versions.length}`
    )
  }
  const codec = codecOf(written.payload)
  try {
    const payload = codec.parse(stored.payload)
    return schemaVersion < versions.length ? upgraded(versions, stored, payload) : Result.succeed(tagged(name, payload))
  } catch (error) {
    return unreadable(stored, "BadPayload", codec.describe(error))
  }
}

export const makeEventCodec = <Value extends Event.Tagged>(
  events: ReadonlyArray<Event.Any<Value>>,
  owner = "the list of events"
): EventCodec<Value> => {
  const byName = new Map<string, Event.Any>()
  for (const [index, event] of events.entries()) {
    const problem = !Array.isArray(event?.versions)
      ? `events[${index}] was not made by Event.make`
      : byName.has(event.name) && `two events are named "${event.name}"`
    if (problem) throw new InvalidDefinition({ definition: owner, problem })
    byName.set(event.name, event)
  }
  const undeclared = `${owner} does not declare it`

  const decodeEvent: DecodeEvent<Value> = (stored) => {
    const event = byName.get(stored.name)
    return event === undefined ? unreadable(stored, "UnknownEvent", undeclared) : read(event, stored)
  }

  return {
    names: [...byName.keys()].sort(),
    events,

    encode: ({ _tag: name, ...fields }) => {
      const versions = byName.get(name)?.versions
      if (versions === undefined)
        return Result.fail(
          new InvalidEvent({ event: String(name), problem: `${undeclared}. Add it to events and to evolve` })
        )
      return Result.mapBoth(write(versions, fields), {
        onFailure: (problem) => new InvalidEvent({ event: name, problem }),
        onSuccess: ({ copy, text }) => ({
          name,
          schemaVersion: writtenVersion(versions),
          payload: text,
          event: tagged<Value>(name, copy)
        })
      })
    },

    decodeEvent,
    decode: withHeader(decodeEvent),
    reusing: (reuse) =>
      withHeader((stored) => {
        const event = byName.get(stored.name)
        return event === undefined ? decodeEvent(stored) : reuse(event, stored, read<Value>)
      })
  }
}

export const rawDecoder: Decoder<Event.Raw> = {
  names: undefined,
  decode: withHeader(({ name, payload, schemaVersion }) =>
    Result.succeed({ _tag: name, schemaVersion, payload: parseJson(payload) })
  )
}

/** The decoder for a selection of events. */
export const decoderFor = <const Events extends Selection>(events: Events, owner?: string): Decoder<Selected<Events>> =>
  (events === "all" ? rawDecoder : makeEventCodec(events, owner)) as Decoder<Selected<Events>> // the same two cases as in `Selected`
