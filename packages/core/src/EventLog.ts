/** The global stream: every committed event, in one order that never changes. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type { Positioned } from "./Envelope.ts"
import type * as Errors from "./Errors.ts"
import type * as EventCodec from "./EventCodec.ts"
import { EventStore } from "./EventStore.ts"
import { decoderFor } from "./internal/codec/decoder.ts"
import { outsideTransaction } from "./internal/context/stores.ts"
import { type Extent, extentFrom, lastKept, refuseLost } from "./internal/log/lostPositions.ts"
import { readUntilMissing } from "./internal/log/missing.ts"
import { decodeLogPage } from "./internal/log/pages.ts"
import { readingAt } from "./internal/log/rewinds.ts"
import { impliedTenant, refuseEmpty, watchSources } from "./internal/log/selection.ts"
import { follow } from "./internal/log/subscription.ts"
import { badCount, badId, limits, refuse } from "./internal/model/limits.ts"
import { listen } from "./internal/shared/wakeUps.ts"
import { Storage } from "./Storage.ts"

/** The type of `allTenants`. */
export interface AllTenants {
  readonly "~eventfold/EventLog/allTenants": true
}

/** Give it as `tenant` to read across tenants. Only this very object counts, so no request can name it. */
export const allTenants: AllTenants = { "~eventfold/EventLog/allTenants": true }

/** Which events to read. */
export interface Options<Events extends EventCodec.Selection> {
  /** Definitions to filter and decode by, or `"all"` for every event as raw JSON. */
  readonly events: Events
  /** The last position seen. 0, the default, is the start. */
  readonly after?: number | undefined
  /** The id of the event that was seen at `after`. If another has that position now, the reading fails with `LogRewound`. */
  readonly afterId?: string | undefined
  /** Reads these aggregates alone. It is needed where several aggregates have an event of one name. */
  readonly aggregates?: ReadonlyArray<{ readonly name: string }> | undefined
  /** Whose events to read: by default the caller's. `""` stands for the events of no tenant. */
  readonly tenant?: string | AllTenants | undefined
  /** The most events in a page: 1000 by default, and at most. A page also ends at about 4 MiB. */
  readonly limit?: number | undefined
}

/** A page of the log. Outside a transaction, it is empty only when there is nothing more to read. */
export interface Page<Ev> {
  readonly envelopes: ReadonlyArray<Positioned<Ev>>
  /** The `after` of the next page. It passes the events that the filter left out. */
  readonly position: number
}

/** How reading the log can fail. */
export type ReadError =
  | Errors.UnreadableEvent
  | Errors.LogRewound
  | Errors.InvalidInput
  | Errors.LimitExceeded
  | Errors.TenantMissing
  | Errors.NotAllowed
  | Errors.StorageError

/** The position of the last committed event. */
export const head: Effect.Effect<number, Errors.StorageError, EventStore> = EventStore.use((store) => store.head)

/** Checks the options, and gives where to start and the function that reads a page by them. */
const reader = Effect.fnUntraced(function* <const Events extends EventCodec.Selection>(options: Options<Events>) {
  const { after = 0, tenant } = options
  yield* refuse(badCount("position", after) ?? badCount("limit", options.limit ?? 1, 1))
  if (tenant !== undefined && tenant !== allTenants && tenant !== "")
    yield* refuse(badId("tenant", tenant, limits.nameBytes))
  const store = yield* EventStore
  const limit = Math.min(options.limit ?? Infinity, limits.pageRows)
  const decoder = decoderFor(options.events)
  const selection = { names: decoder.names, aggregates: options.aggregates?.map(({ name }) => name) }
  yield* refuseEmpty(selection)
  const checkSources = watchSources(store, selection)
  const whose = tenant ?? (yield* impliedTenant(store, selection))
  const filter = { ...selection, tenant: typeof whose === "string" ? whose : undefined }

  const page = Effect.fnUntraced(function* (
    after: number,
    extent: Extent
  ): Effect.fn.Return<Page<EventCodec.Selected<Events>>, ReadError> {
    const [log, until] = [readingAt(store, extent.head), extent.head.position]
    for (let span = limit; after < until; span = limits.pageRows) {
      const found = yield* readUntilMissing(log, { after, until }, span, filter)
      const excess = found.events[limit]
      const page =
        excess === undefined ? found : { events: found.events.slice(0, limit), position: excess.position - 1 }
      const { envelopes, position, unreadable } = yield* decodeLogPage(decoder, page)
      yield* checkSources(envelopes)
      if (envelopes.length > 0)
        return { envelopes, position: Math.max(envelopes.at(-1)!.position, lastKept(extent, position)) }
      if (unreadable !== undefined) return yield* unreadable
      after = position
    }
    return { envelopes: [], position: after }
  })

  const extent = yield* extentFrom(store, after)
  yield* refuseLost(store, extent, after, options.afterId)
  return { store, page, after, extent }
})

/** Reads one page. A reader that goes on from its `position` misses nothing, or else gets `LogRewound`. */
export const read = <const Events extends EventCodec.Selection>(
  options: Options<Events>
): Effect.Effect<Page<EventCodec.Selected<Events>>, ReadError, EventStore> =>
  Effect.flatMap(reader(options), ({ after, extent, page }) => page(after, extent))

/** The events that are committed when it starts. */
export const stream = <const Events extends EventCodec.Selection>(
  options: Options<Events>
): Stream.Stream<Positioned<EventCodec.Selected<Events>>, ReadError, EventStore> =>
  Effect.gen(function* () {
    const { after, extent, page } = yield* reader(options)
    return Stream.paginate(after, (after) =>
      Effect.map(page(after, extent), ({ envelopes, position }) => [
        envelopes,
        position < extent.head.position ? Option.some(position) : Option.none()
      ])
    )
  }).pipe(Stream.unwrap)

/**
 * The history, then each event as it is committed, without end. It reads a page only when the last one is consumed. Once
 * it has begun, it waits for a database that is unavailable, and goes on after a failover.
 */
export const subscribe = <const Events extends EventCodec.Selection>(
  options: Options<Events>
): Stream.Stream<Positioned<EventCodec.Selected<Events>>, ReadError, EventStore | Storage> =>
  Effect.gen(function* () {
    const storage = yield* Storage
    yield* outsideTransaction(storage, "EventLog.subscribe")
    const wakeUp = yield* listen(storage, "events", storage.settings.pollInterval)
    const { after, extent, page, store } = yield* reader(options)
    return yield* follow(store, page, wakeUp, { after, head: extent.head })
  }).pipe(Stream.unwrap)
