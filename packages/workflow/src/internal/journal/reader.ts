/** Reads executions. Whatever was read earlier is first checked against the store, which may have gone back in time. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Envelope, Header } from "eventfold/Envelope"
import { type EventStore, readAll, type StoredEvent } from "eventfold/EventStore"
import type { ReadError } from "eventfold/Repository"
import { decodeAll, decodeStream } from "#core/log/decode"
import { type ExecutionEvent, SignalReceived, Started, StepRecorded } from "../../ExecutionEvent.ts"
import { aggregateName, type Definitions, type Ref } from "../model/definitions.ts"
import { evolve, initial, type State, type StoredExit, unloadExit } from "../model/state.ts"
import { makeBoundedMap } from "#core/shared/boundedMap"

/** An execution as of one of its events. */
export interface Known {
  readonly state: State
  readonly version: number
  /** The id of the event at `version`. After a rewind, that version is missing or has another id. */
  readonly lastId: string | undefined
  /** The event that started the execution. */
  readonly start: Pick<Header, "id" | "metadata"> | undefined
}

export const nothingKnown: Known = { state: initial, version: 0, lastId: undefined, start: undefined }

export interface Reader {
  /** The execution as it is now. If the events behind `from` are gone, it is read from its start, and counts a rewind. */
  readonly readOn: (ref: Ref, from: Known) => Effect.Effect<Known, ReadError>
  /** Notes that an event is stored. `state` has it folded in already. */
  readonly advance: (known: Known, state: State, envelope: Envelope<ExecutionEvent>) => Known
  /** The text of an exit that is not kept in its state, or `undefined` if a rewind has taken its event. */
  readonly load: (ref: Ref, exit: StoredExit) => Effect.Effect<string | undefined, ReadError>
  readonly history: (ref: Ref) => Stream.Stream<Envelope<ExecutionEvent>, ReadError>
}

const until = Number.MAX_SAFE_INTEGER

/** A replay asks for one result after the other, so a read for one takes about this many bytes of those behind it. */
const readAheadBytes = 64 * 1024

export const makeReader = (store: EventStore["Service"], { aggregate }: Definitions, cacheBytes: number): Reader => {
  /** By the id of their event, which no rewind gives to another. */
  const exits = makeBoundedMap<string>(cacheBytes, (text) => text.length + 100)
  const streamOf = ({ stream: id, tenant }: Ref) => ({ tenant, aggregate: aggregateName, id })
  const { decode } = aggregate.codec

  const advance: Reader["advance"] = ({ start }, folded, { event, id, metadata, version }) => {
    let state = folded
    if (event._tag === StepRecorded.name || event._tag === SignalReceived.name) {
      state = unloadExit(folded, event, id, version)
      if (state !== folded) exits.set(id, event.exit)
    }
    return { state, version, lastId: id, start: start ?? (event._tag === Started.name ? { id, metadata } : undefined) }
  }

  const isStored = (ref: Ref, { lastId, version }: Known) =>
    Effect.map(
      store.readStream(streamOf(ref), { after: version - 1, until: version }, 1),
      ({ events }) => events[0]?.id === lastId
    )

  const readOn: Reader["readOn"] = Effect.fnUntraced(function* (ref, from) {
    let known = from
    let isIntact = from.version === 0
    const pages = Stream.chunks(readAll(store, streamOf(ref), { after: Math.max(0, from.version - 1), until }))
    const takePage = Effect.fnUntraced(function* (page: ReadonlyArray<StoredEvent>) {
      // The first page begins with the last event that is known. A rewind may also come between two pages.
      if (page[0]!.version === from.version) isIntact = page[0]!.id === from.lastId
      else if (known.version > 0) isIntact = yield* isStored(ref, known)
      const fresh = isIntact ? page.filter(({ version }) => version > from.version) : []
      for (const envelope of yield* decodeAll(decode, fresh))
        known = advance(known, evolve(known.state, envelope.event), envelope)
      return isIntact
    })
    yield* Stream.runForEachWhile(pages, takePage)
    if (isIntact) return known
    return yield* readOn(ref, { ...nothingKnown, state: { ...initial, rewinds: from.state.rewinds + 1 } })
  })

  const load: Reader["load"] = Effect.fnUntraced(function* (ref, { eventId, length, version }) {
    let text = exits.get(eventId)
    if (text !== undefined) return text
    const limit = Math.ceil(readAheadBytes / length)
    const { events } = yield* store.readStream(streamOf(ref), { after: version - 1, until }, limit)
    for (const { event, id } of yield* decodeAll(decode, events)) {
      if (!("exit" in event)) continue
      if (id === eventId) text = event.exit
      else exits.set(id, event.exit)
    }
    return text
  })

  const history: Reader["history"] = (ref) => decodeStream(decode, readAll(store, streamOf(ref), { after: 0, until }))

  return { readOn, advance, load, history }
}
