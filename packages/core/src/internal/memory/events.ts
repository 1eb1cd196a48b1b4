/** The `EventStore` in memory. */
import * as Effect from "effect/Effect"
import { streamKey } from "../../Envelope.ts"
import {
  type EventStore,
  explainRefusal,
  type Filter,
  type LoggedEvent,
  pageBytes,
  type Range,
  storedEventsOf
} from "../../EventStore.ts"
import { makeCatalog } from "./catalog.ts"
import { type Database, put } from "./database.ts"

const encoder = new TextEncoder()

interface Entry extends LoggedEvent {
  readonly bytes: number
}

const passes = ({ name, stream }: Entry, { aggregates, names, tenant }: Filter): boolean =>
  (names?.includes(name) ?? true) &&
  (aggregates?.includes(stream.aggregate) ?? true) &&
  (tenant ?? stream.tenant) === stream.tenant

const withinPage = (events: Array<Entry>): Array<Entry> => {
  let bytes = 0
  return events.filter((event) => (bytes += event.bytes) - event.bytes < pageBytes)
}

/** Writers take turns, so an event's position is its index in the log from the start. */
export const makeEventStore = (database: Database): EventStore["Service"] => {
  const { run, storage } = database
  const log: Array<Entry> = []
  const streams = new Map<string, Array<Entry>>()
  const byId = new Map<string, Entry>()
  const commands = new Map<string, Range & { readonly fingerprint: string | null }>()
  let numbered = 0
  const head = run((_, inTransaction) => (inTransaction ? numbered : (numbered = log.length)))

  return {
    storage: storage.id,
    catalog: makeCatalog(database),

    append: (append) =>
      run((onRollback) => {
        const { command, expectedVersion, follows, followsRecordedAt, stream } = append
        const key = streamKey(stream)
        const existing = streams.get(key) ?? []
        const taken = append.events.flatMap(({ id }) => byId.get(`${stream.tenant}\0${id}`) ?? [])
        const last = existing.at(-1)
        const isNext =
          existing.length === expectedVersion &&
          (follows ?? last?.id) === last?.id &&
          (followsRecordedAt ?? last?.recordedAt) === last?.recordedAt
        if (taken.length > 0 || !isNext) return explainRefusal(append, existing.length, taken)

        const length = log.length
        onRollback(() => ([log.length, existing.length] = [length, expectedVersion]))
        put(streams, key, existing, onRollback)
        for (const stored of storedEventsOf(append)) {
          const entry = {
            ...stored,
            position: log.length + 1,
            bytes: encoder.encode(stored.payload + stored.metadata).length
          }
          log.push(entry)
          existing.push(entry)
          put(byId, `${stream.tenant}\0${entry.id}`, entry, onRollback)
        }
        if (command !== undefined) {
          const outcome = { after: expectedVersion, until: existing.length, fingerprint: command.fingerprint }
          put(commands, `${key}\0${command.key}`, outcome, onRollback)
        }
        return "appended" as const
      }).pipe(
        Effect.flatMap((outcome) => (typeof outcome === "string" ? Effect.succeed(outcome) : Effect.fail(outcome)))
      ),

    readStream: (stream, { after, until }, limit) =>
      run(() => {
        const all = streams.get(streamKey(stream)) ?? []
        const events = withinPage(all.slice(after, Math.min(until, after + limit)))
        return { events, more: after + events.length < Math.min(until, all.length) }
      }),

    findCommand: (stream, key) => run(() => commands.get(`${streamKey(stream)}\0${key}`)),

    head,
    // Memory never goes back in time, so it needs no stamps.
    markedHead: Effect.map(head, (position) => ({ position, stamp: "", lostUntil: 0, rewindsNoticed: 0 })),
    stampAt: () => Effect.succeed(""),
    rewinds: Effect.succeed([]),

    readLog: ({ after, until }, limit, filter) =>
      run(() => {
        const position = Math.max(after, Math.min(until, after + limit))
        const wanted = log.slice(after, position).filter((entry) => passes(entry, filter))
        const events = withinPage(wanted)
        return { events, position: events.length < wanted.length ? events.at(-1)!.position : position }
      }),

    positionOf: (stream, version, floor) =>
      run(() => {
        const entry = streams.get(streamKey(stream))?.[version - 1]
        return entry && Math.max(entry.position, floor)
      }),

    appendedAfter: (position, aggregates) =>
      run(() =>
        log
          .slice(position)
          .filter((entry) => passes(entry, { aggregates }))
          .map(({ stream, version }) => ({ stream, after: version - 1, until: version }))
      )
  }
}
