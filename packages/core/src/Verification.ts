/** Reads all that is stored with today's code, to find what it cannot read or would fold to another state. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import * as Aggregate from "./Aggregate.ts"
import { describeStream, type StreamId } from "./Envelope.ts"
import type { StorageError } from "./Errors.ts"
import type * as Event from "./Event.ts"
import * as EventCodec from "./EventCodec.ts"
import { EventStore, readAll, type StoredEvent } from "./EventStore.ts"
import type * as Follower from "./Follower.ts"
import { codecOf, threw } from "./internal/codec.ts"
import { lastVersion } from "./internal/history.ts"
import { limits } from "./internal/limits.ts"
import { sealOf, shapeOf } from "./internal/repository/loader.ts"
import { isSame } from "./internal/values.ts"
import { type Snapshot, SnapshotStore } from "./SnapshotStore.ts"

/** Something stored that today's code does not read as it should. It holds no value from a payload or a state. */
export interface Finding {
  /** An `UnknownAggregate` is reported once, at its first event. */
  readonly kind: "UnreadableEvent" | "UnknownAggregate" | "WrongSnapshot" | "DamagedSnapshot" | "FoldFailed"
  readonly stream: StreamId
  readonly version: number
  readonly message: string
}

/** What one page of the log gave. */
export interface Page {
  readonly findings: ReadonlyArray<Finding>
  /** How many of each were checked. A snapshot after an event that cannot be read or folded is not. */
  readonly events: number
  readonly snapshots: number
  readonly position: number
  readonly head: number
}

/** What to verify with. */
export interface Options {
  readonly aggregates: ReadonlyArray<Aggregate.Any>
  readonly followers?: ReadonlyArray<Follower.Any> | undefined
  /** The names of the aggregates whose streams to read. Without it, all are read. */
  readonly only?: ReadonlyArray<string> | undefined
}

/** The keys of a record are data, so only declared fields are named. */
const placeOfDifference = ({ schema }: Aggregate.Any, stored: unknown, replayed: unknown): string => {
  const { fields } = codecOf(schema).shape
  const field = Object.keys(Object(replayed)).find(
    (key) => fields.has(key) && !isSame(Object(stored)[key], Object(replayed)[key])
  )
  return field === undefined ? "" : ` at ${field}`
}

/** Replays a stream once, and compares on the way each snapshot that this code could load. */
const verifySnapshots = Effect.fnUntraced(function* (aggregate: Aggregate.Any, stream: StreamId) {
  const store = yield* SnapshotStore
  const waiting: Array<Snapshot> = []
  for (let until = lastVersion; until > 0; until = waiting.at(-1)!.version - 1) {
    const snapshot = yield* store.latest(stream, shapeOf(aggregate), until)
    if (snapshot === undefined) break
    waiting.push(snapshot)
  }
  const count = waiting.length
  const findings: Array<Finding> = []
  if (count === 0) return { count, findings }

  const report = (kind: Finding["kind"], version: number, problem: string): void => {
    const subject = `The ${kind === "FoldFailed" ? "fold" : "snapshot"} at version ${version} of ${describeStream(stream)}`
    findings.push({ kind, stream, version, message: `${subject} ${problem}` })
  }
  let state: unknown = aggregate.initial
  let stopped = false

  const step = (stored: StoredEvent): boolean => {
    const event = aggregate.codec.decodeEvent(stored)
    // The pass over the log reports this event.
    if (Result.isFailure(event)) return false
    try {
      state = aggregate.evolve(state, event.success)
    } catch (error) {
      report("FoldFailed", stored.version, `failed on "${stored.name}": ${threw(error)}`)
      return false
    }
    if (waiting.at(-1)!.version !== stored.version) return true
    const { seal, state: text, version } = waiting.pop()!
    const kept = Aggregate.decodeState(aggregate, text)
    if (seal !== sealOf(stored, text) || Result.isFailure(kept)) {
      report("DamagedSnapshot", version, "is damaged. Loads ignore it")
    } else if (!isSame(kept.success, state)) {
      const place = placeOfDifference(aggregate, kept.success, state)
      report("WrongSnapshot", version, `differs from a replay${place}. Raise snapshot.version`)
    }
    return true
  }

  yield* readAll(yield* EventStore, stream, { after: 0, until: waiting[0]!.version }).pipe(
    Stream.runForEachWhile((stored) => Effect.sync(() => !(stopped = !step(stored)))),
    Effect.catchTag("UnreadableEvent", () => Effect.sync(() => (stopped = true)))
  )
  if (stopped) return { count: count - waiting.length, findings }
  for (const { version } of waiting) report("DamagedSnapshot", version, "is past the stream's end. Loads ignore it")
  return { count, findings }
})

/**
 * Decodes every event that is committed when it starts, of every tenant, as its aggregate and each follower would, and
 * compares snapshots with a replay. It holds one page at a time, and changes no event or snapshot.
 */
export const run = ({
  aggregates,
  followers = [],
  only
}: Options): Stream.Stream<Page, StorageError, EventStore | SnapshotStore> =>
  Effect.gen(function* () {
    const store = yield* EventStore
    const head = yield* store.head
    const byName = new Map(aggregates.map((aggregate) => [aggregate.name, aggregate]))
    const unknown = new Set<string>()
    const readers = new Map<Event.Any, { readonly owner: string; readonly decoder: EventCodec.Decoder<unknown> }>()
    for (const { decoder, kind, name } of followers)
      for (const event of decoder.events ?? [])
        readers.set(event, { owner: `${kind} "${name}"`, decoder: EventCodec.make([event]) })
    const followed = Map.groupBy(readers, ([event]) => event.name)

    const verifyEvent = (stored: StoredEvent): ReadonlyArray<Finding> => {
      const { stream, version } = stored
      const unreadable = (message: string): Finding => ({ kind: "UnreadableEvent", stream, version, message })
      const aggregate = byName.get(stream.aggregate)
      const read = aggregate?.codec.decode(stored)
      if (read?._tag === "Failure") return [unreadable(read.failure.message)]

      const findings = (followed.get(stored.name) ?? []).flatMap(([event, { decoder, owner }]) => {
        const read = aggregate?.events.includes(event) ? undefined : decoder.decode(stored)
        return read?._tag === "Failure" ? [unreadable(`${read.failure.message} (in ${owner})`)] : []
      })
      if (aggregate !== undefined || unknown.has(stream.aggregate)) return findings
      unknown.add(stream.aggregate)
      const message = `No aggregate is named ${JSON.stringify(stream.aggregate)}, so nothing can load ${describeStream(stream)} or its like`
      return [{ kind: "UnknownAggregate", stream, version, message }, ...findings]
    }

    return Stream.paginate(
      0,
      Effect.fnUntraced(function* (after: number) {
        const { events, position } = yield* store.readLog({ after, until: head }, limits.pageRows, { aggregates: only })
        // Each stream has one first event, so no list of the streams that were seen is needed.
        const begun = events.filter(
          ({ stream, version }) => version === 1 && byName.get(stream.aggregate)?.snapshot.every
        )
        const checked = yield* Effect.forEach(
          begun,
          ({ stream }) => verifySnapshots(byName.get(stream.aggregate)!, stream),
          { concurrency: 4 }
        )
        const page: Page = {
          findings: [...events.flatMap(verifyEvent), ...checked.flatMap(({ findings }) => findings)],
          events: events.length,
          snapshots: checked.reduce((sum, { count }) => sum + count, 0),
          position,
          head
        }
        return [[page], position < head ? Option.some(position) : Option.none()] as const
      })
    )
  }).pipe(Stream.unwrap)
