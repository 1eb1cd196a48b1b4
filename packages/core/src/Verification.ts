/** Reads all that is stored with today's code, to find what it cannot read or would fold to another result. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type * as Aggregate from "./Aggregate.ts"
import type { StreamId } from "./Envelope.ts"
import type { InvalidSetting, StorageError } from "./Errors.ts"
import type * as Follower from "./Follower.ts"
import { findEdition, findFoldId } from "./internal/catalog/editions.ts"
import { shapeOf } from "./internal/command/loader.ts"
import { stores as allStores } from "./internal/context/stores.ts"
import { limits } from "./internal/model/limits.ts"
import { makeEventCheck } from "./internal/operations/verification/events.ts"
import { verifySnapshots } from "./internal/operations/verification/snapshots.ts"
import { makeTenancyCheck, makeVersionCheck } from "./internal/operations/verification/streams.ts"
import { verifyView } from "./internal/operations/verification/views.ts"
import type * as Storage from "./Storage.ts"

/** Something stored that today's code does not read as it should. It holds no value from a payload, a state or a row. */
export interface Finding {
  /** An `UnknownAggregate` is reported once, at its first event. A missing version is an `UnreadableEvent`. */
  readonly kind:
    | "UnreadableEvent"
    | "UnknownAggregate"
    | "WrongTenancy"
    | "WrongSnapshot"
    | "DamagedSnapshot"
    | "FoldFailed"
    | "WrongRow"
    | "MissingRow"
    | "SurplusRow"
    | "WrongIndex"
  /** The view that it is about, if it is about one. */
  readonly view?: string
  /** With `version`, the place in a stream. For a view's row it is that of the row's last event, if it has one. */
  readonly stream?: StreamId
  readonly version?: number
  readonly message: string
}

/** What one page of the log gave, or one group of a view's rows. */
export interface Page {
  readonly findings: ReadonlyArray<Finding>
  /** How many of each were checked. A snapshot or a row after an event that cannot be read or folded is not. */
  readonly events: number
  readonly snapshots: number
  readonly rows: number
  /** How far the log has been read. Views come after all of it. */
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

/**
 * Decodes every event that is committed when it starts, of every tenant, as its aggregate and each follower would, and
 * compares snapshots and views with a fresh fold. Its memory is bounded, and it changes no event, snapshot or view.
 */
export const run = ({
  aggregates,
  followers = [],
  only
}: Options): Stream.Stream<Page, StorageError | InvalidSetting, Storage.Services> =>
  Effect.gen(function* () {
    const stores = yield* allStores
    const head = yield* stores.events.head
    const byName = new Map(aggregates.map((aggregate) => [aggregate.name, aggregate]))
    const shapes = new Map<string, string>()
    for (const aggregate of aggregates.filter(({ snapshot }) => snapshot.every > 0))
      shapes.set(aggregate.name, shapeOf(aggregate, yield* findFoldId(stores.events, aggregate)))
    const checkEvents = makeEventCheck(byName, followers)
    const checkVersions = makeVersionCheck(stores.events)
    const checkTenancy = yield* makeTenancyCheck(stores.events, byName)

    const log = Stream.paginate(
      0,
      Effect.fnUntraced(function* (after: number) {
        const { events, position } = yield* stores.events.readLog({ after, until: head }, limits.pageRows, {
          aggregates: only
        })
        // Each stream has one first event, so no list of the streams that were seen is needed.
        const begun = events.filter(({ stream, version }) => version === 1 && shapes.has(stream.aggregate))
        const checked = yield* Effect.forEach(
          begun,
          ({ stream }) => verifySnapshots(byName.get(stream.aggregate)!, shapes.get(stream.aggregate)!, stream),
          { concurrency: 4 }
        )
        const page: Page = {
          findings: [
            ...events.flatMap(checkTenancy),
            ...(yield* checkVersions(events)),
            ...(yield* checkEvents(events)),
            ...checked.flatMap(({ findings }) => findings)
          ],
          events: events.length,
          snapshots: checked.reduce((sum, { count }) => sum + count, 0),
          rows: 0,
          position,
          head
        }
        return [[page], position < head ? Option.some(position) : Option.none()] as const
      })
    )

    const views = Stream.fromIterable(followers.filter((follower) => follower.kind === "view")).pipe(
      Stream.mapEffect((view) => findEdition(stores.events, view)),
      Stream.flatMap((view) => verifyView(stores, view)),
      Stream.map((compared): Page => ({ ...compared, events: 0, snapshots: 0, position: head, head }))
    )
    return Stream.concat(log, views)
  }).pipe(Stream.unwrap)
