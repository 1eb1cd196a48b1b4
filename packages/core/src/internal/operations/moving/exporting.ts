/** Writes an export. Its last line comes only if all before it is consistent, and an import needs that line. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { streamKey } from "../../../Envelope.ts"
import { StorageError, UnreadableEvent } from "../../../Errors.ts"
import { type Head, readAll, type StoredEvent } from "../../../EventStore.ts"
import type { ExportOptions } from "../../../Moving.ts"
import { refuseDuringImport } from "../../catalog/imports.ts"
import { outsideTransaction, type Stores, stores as allStores } from "../../context/stores.ts"
import { keyAccess } from "../../keys/keyring.ts"
import { readUntilMissing } from "../../log/missing.ts"
import { readingAt, requireMark } from "../../log/rewinds.ts"
import { historyAggregate, tenantActs } from "../../model/acts.ts"
import { limits, refuse } from "../../model/limits.ts"
import { catalogLines } from "./catalog.ts"
import { type Exported, toEventLine } from "./eventLines.ts"
import { failureLines, readFollowers } from "./followers.ts"
import { header, type Line } from "./format.ts"
import { keyLines } from "./keys.ts"
import { badSelection, nothingSelected, streamsOf, tenantOf } from "./selection.ts"
import { makeSpool, spooling } from "./spool.ts"
import { refuseClosed } from "./tenants.ts"

/**
 * The events that were committed at one moment. The log up to a head is not quite that: while appends are being
 * numbered, a head may lie between two streams of one commit.
 */
const takeSnapshot = Effect.fnUntraced(function* ({ events }: Stores) {
  const start = yield* events.markedHead
  const tail = yield* events.appendedAfter(start.position, undefined)
  const versions = new Map(tail.map(({ stream, until }) => [streamKey(stream), until]))
  const end = tail.length === 0 ? start : yield* events.markedHead
  const has = ({ position, stream, version }: Exported): boolean =>
    position! <= start.position || version <= (versions.get(streamKey(stream)) ?? 0)
  return { start, end, has }
})

const logPages = ({ events }: Stores, head: Head, options: ExportOptions) =>
  Stream.paginate(
    0,
    Effect.fnUntraced(function* (after: number) {
      const range = { after, until: head.position }
      const page = yield* readUntilMissing(readingAt(events, head), range, limits.pageRows, { tenant: options.tenant })
      yield* refuse(page.unreadable)
      yield* options.onProgress?.({ position: page.position, head: head.position }) ?? Effect.void
      const next = page.position < head.position ? Option.some(page.position) : Option.none()
      return [page.events, next] as const
    })
  )

/** A row may have been damaged by hand. The time to learn of that is now, and not when the export is needed. */
const whyDamaged = ({ metadata, name, payload, stream, version }: StoredEvent): UnreadableEvent | undefined => {
  try {
    if (payload.includes("\n") || metadata.includes("\n")) throw new Error("It has a line break")
    JSON.parse(payload)
    JSON.parse(metadata)
    return undefined
  } catch {
    const problem = "its payload or metadata is not JSON on one line, so it cannot be exported. Correct it first"
    return new UnreadableEvent({ stream, version, event: name, reason: "BadPayload", problem })
  }
}

const changedMeanwhile = (): StorageError =>
  new StorageError({
    reason: "Busy",
    problem: "an operator changed history during the export, so it may mix the old with the new. Export again"
  })

/** Forgetting rewrites no event, and tombstones are read last, so it matters only to an export that has keys. */
const refuseIfChanged = Effect.fnUntraced(function* ({ events }: Stores, since: Head, options: ExportOptions) {
  const tenant = tenantOf(options)
  for (const { stream } of yield* events.appendedAfter(since.position, [historyAggregate])) {
    const isOfTenant = (tenant ?? stream.tenant) === stream.tenant || streamKey(stream) === streamKey(tenantActs)
    if (isOfTenant && (options.keys === true || !stream.id.startsWith("subject/"))) return yield* changedMeanwhile()
  }
})

export const exportEvents = Effect.fnUntraced(function* (options: ExportOptions) {
  const stores = yield* allStores
  const { events, storage } = stores
  yield* refuse(badSelection(options))
  yield* outsideTransaction(storage, "Exporting")
  const isWhole = tenantOf(options) === undefined

  // Followers come before the snapshot, so that no cursor is beyond it.
  const before = yield* events.markedHead
  const followers = isWhole ? yield* spooling(readFollowers(stores, yield* makeSpool)) : undefined
  const snapshot = yield* takeSnapshot(stores)
  yield* refuseDuringImport(events, "an export")
  const streams = streamsOf(options)
  const versions = streams && (yield* events.lastVersions(streams))
  if (versions?.[0] === 0) return yield* nothingSelected(options, "The storage has")
  const chosen: Stream.Stream<Exported, StorageError | UnreadableEvent> =
    streams === undefined
      ? Stream.filter(logPages(stores, snapshot.end, options), snapshot.has)
      : Stream.flatMap(Stream.fromIterable(streams.entries()), ([n, stream]) =>
          readAll(events, stream, { after: 0, until: versions![n]! })
        )

  const keys = keyLines(yield* keyAccess, options)
  const checkTenants = yield* refuseClosed(events, "export")
  let count = 0
  const toLines = Effect.fnUntraced(function* (page: readonly [Exported, ...Array<Exported>]) {
    const found = yield* events.findIds(page)
    for (const [n, event] of page.entries()) {
      const error =
        found[n] === undefined ? changedMeanwhile() : (whyDamaged(event) ?? checkTenants(event.stream.tenant))
      if (error !== undefined) return yield* error
      keys.note(event)
    }
    count += page.length
    return page.map((event, n) => `${toEventLine(event, found[n]!)}\n`)
  })
  // The next page is read while the keys of this one are looked up.
  const eventLines = Stream.chunks(chosen).pipe(Stream.mapEffect(toLines, { concurrency: 2 }), Stream.flattenIterable)

  let lines = 0
  const end = Effect.gen(function* () {
    if (!isWhole && count === 0) return yield* nothingSelected(options, "The storage has")
    yield* refuseIfChanged(stores, before, options)
    yield* refuseDuringImport(events, "an export")
    for (const mark of [before, snapshot.end]) yield* requireMark(events, mark)
    return { type: "end", lines: lines + 1 } satisfies Line
  })

  const asText = <E>(part: Stream.Stream<Line, E>) => Stream.map(part, (line) => `${JSON.stringify(line)}\n`)
  return asText(Stream.make(header(isWhole ? "everything" : "part", options.keys === true))).pipe(
    Stream.concat(eventLines),
    Stream.concat(asText(catalogLines(events, isWhole))),
    Stream.concat(followers ? asText(Stream.concat(followers, failureLines(stores, snapshot.start))) : Stream.empty),
    Stream.concat(asText(keys.lines)),
    Stream.mapArray((chunk) => ((lines += chunk.length), chunk)),
    Stream.concat(asText(Stream.fromEffect(end)))
  )
}, Stream.unwrap)
