/** Compares an import's events with those that the target has. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Stream from "effect/Stream"
import { describeStream, type StreamId, streamKey } from "../../../Envelope.ts"
import type { InvalidInput, StorageError, UnreadableEvent } from "../../../Errors.ts"
import { type EventStore, type NewEvent, readAll, type StoredEvent } from "../../../EventStore.ts"
import { isForgotten } from "../../codec/personal/declarations.ts"
import { executionAggregate, sealedTextOf, tryParse } from "../../codec/personal/executions.ts"
import { isSealed, parseSealed, replaceAt } from "../../codec/personal/sealed.ts"
import type { KeyAccess } from "../../keys/header.ts"
import { isAct, tenantActs } from "../../model/acts.ts"
import { limits, refuse } from "../../model/limits.ts"
import { openText } from "../../personal/texts.ts"
import { type Input, versionKey } from "./input.ts"
import { badLine } from "./lines.ts"
import { countEvents, type Piece } from "./pieces.ts"

type Events = EventStore["Service"]

const inPages = <A, B>(
  items: ReadonlyArray<A>,
  ask: (page: ReadonlyArray<A>) => Effect.Effect<ReadonlyArray<B>, StorageError>
) => Effect.map(Effect.forEach(Arr.chunksOf(items, limits.pageRows), ask), (pages) => pages.flat())

/** The target's version of each stream, by its key. */
const versionsOf = Effect.fnUntraced(function* (events: Events, items: ReadonlyArray<{ readonly stream: StreamId }>) {
  const streams = new Map(items.map(({ stream }) => [streamKey(stream), stream]))
  const versions = yield* inPages([...streams.values()], events.lastVersions)
  return new Map(Array.from(streams.keys(), (key, n) => [key, versions[n]!]))
})

const eventsOf = (pieces: ReadonlyArray<Piece>) =>
  pieces.flatMap(({ events, stream }) => events.map(({ id, line }) => ({ id, line, stream })))

const withoutFirst = (piece: Piece, count: number): Array<Piece> => {
  if (count <= 0) return [piece]
  const { events, expectedVersion, position } = piece
  const rest = {
    events: events.slice(count),
    expectedVersion: expectedVersion + count,
    position: position && position + count
  }
  return count < events.length ? [{ ...piece, ...rest }] : []
}

/**
 * The part of a block that the target lacks, going by the `versions` that it has. Both storages may have recorded acts on
 * the same subject, so a partial import adds its acts to the target's. It leaves out those on whole tenants, since a purge
 * is about one storage.
 */
const lackingAt = Effect.fnUntraced(function* (
  events: Events,
  block: ReadonlyArray<Piece>,
  versions: Map<string, number>,
  isWhole: boolean
) {
  const lacking: Array<Piece> = []
  for (const piece of block) {
    const key = streamKey(piece.stream)
    if (isWhole || !isAct(piece)) lacking.push(...withoutFirst(piece, versions.get(key)! - piece.expectedVersion))
    else if (key !== streamKey(tenantActs)) {
      const version = versions.get(key)!
      const found = version === 0 ? [] : yield* inPages(eventsOf([piece]), events.findIds)
      const added = piece.events.filter((_, n) => found[n] === undefined)
      if (added.length > 0) lacking.push({ ...piece, expectedVersion: version, events: added })
      versions.set(key, version + added.length)
    }
  }
  return lacking
})

export const lackingOf = (
  events: Events,
  block: ReadonlyArray<Piece>,
  isWhole: boolean
): Effect.Effect<Array<Piece>, StorageError> =>
  Effect.flatMap(versionsOf(events, block), (versions) => lackingAt(events, block, versions, isWhole))

/**
 * Whether two payloads differ only where one of them is encrypted. A field may have been encrypted since the last import,
 * in either storage or in both. The source's keys may not be at hand, so those values are not compared.
 */
const differInSealsOnly = ({ payload: own, stream }: StoredEvent, other: string): boolean => {
  const payloads = [own, other]
  if (payloads.every((payload) => sealedTextOf({ payload, stream }) === undefined)) return false
  if (stream.aggregate === executionAggregate) return true
  const parsed = payloads.map(
    (payload) => (isSealed(payload) ? parseSealed(payload) : undefined) ?? { seals: [], fields: tryParse(payload) }
  )
  for (const path of parsed.flatMap(({ seals }) => seals.flatMap(({ paths }) => paths)))
    for (const { fields } of parsed) replaceAt(fields, path, null)
  return JSON.stringify(parsed[0]!.fields) === JSON.stringify(parsed[1]!.fields)
}

const isSameUnlessForgotten = (own: unknown, other: unknown): boolean => {
  if (isForgotten(own)) return true
  if (!Predicate.isObjectKeyword(own) || !Predicate.isObjectKeyword(other)) return own === other
  return Object.keys({ ...own, ...other }).every((key) =>
    isSameUnlessForgotten(Reflect.get(own, key), Reflect.get(other, key))
  )
}

/** A repair may have changed nothing but encrypted values, so those count if the target lacks a repair of the event. */
const hasContent = Effect.fnUntraced(function* (
  access: KeyAccess,
  input: Input,
  stored: StoredEvent,
  offered: NewEvent
) {
  if (stored.name !== offered.name || stored.schemaVersion !== offered.schemaVersion) return false
  if (stored.payload === offered.payload) return true
  if (!differInSealsOnly(stored, offered.payload)) return false
  const repair = input.repairs.get(versionKey(stored))
  if (repair === undefined || (yield* access.events.findIds([repair]))[0] !== undefined) return true
  // An earlier run may have encrypted the event itself, and stopped before it came to the repair.
  const opened = yield* openText(access, stored.stream.tenant, stored.payload)
  return opened._tag === "Success" && isSameUnlessForgotten(tryParse(opened.success), tryParse(offered.payload))
})

/** The events at versions that the target has must be the same ones. The pieces are of one stream, in order. */
const compareStored = (access: KeyAccess, input: Input, pieces: ReadonlyArray<Piece>, version: number) => {
  const { expectedVersion: after, stream } = pieces[0]!
  const own = pieces.flatMap((piece) => piece.events)
  const cut = pieces.find(
    (piece) => piece.command && piece.expectedVersion < version && version < piece.expectedVersion + piece.events.length
  )
  if (cut !== undefined)
    return Effect.fail(
      badLine(cut.events[0]!.line, `this storage has only a part of its command, in ${describeStream(stream)}`)
    )
  return Stream.runForEach(
    readAll(access.events, stream, { after, until: Math.min(version, after + own.length) }),
    Effect.fnUntraced(function* (stored) {
      const offered = own[stored.version - after - 1]!
      const isSame = stored.id === offered.id
      if (isSame && (yield* hasContent(access, input, stored, offered))) return
      const what = isSame ? "this event with other content" : `another event, ${JSON.stringify(stored.id)},`
      return yield* badLine(
        offered.line,
        `this storage has ${what} at version ${stored.version} of ${describeStream(stream)}`
      )
    })
  )
}

const concurrently = { concurrency: 64, discard: true } as const

const checkBlock = Effect.fnUntraced(function* (
  access: KeyAccess,
  input: Input,
  block: ReadonlyArray<Piece>,
  isWhole: boolean
) {
  const { events } = access
  const versions = yield* versionsOf(events, block)
  const versionOf = ({ stream }: Piece): number => versions.get(streamKey(stream))!
  const overlapping = block.filter((piece) => !isAct(piece) && piece.expectedVersion < versionOf(piece))
  yield* Effect.forEach(
    Map.groupBy(overlapping, ({ stream }) => streamKey(stream)).values(),
    (pieces) => compareStored(access, input, pieces, versionOf(pieces[0]!)),
    concurrently
  )

  const lacking = yield* lackingAt(events, block, new Map(versions), isWhole)
  const added = eventsOf(lacking)
  const taken = added[(yield* inPages(added, events.findIds)).findIndex((found) => found !== undefined)]
  if (taken !== undefined)
    return yield* badLine(taken.line, `this storage has the event id ${JSON.stringify(taken.id)} at another place`)

  const checkKey = ({ command, events: [first], stream }: Piece) =>
    Effect.flatMap(events.findCommand(stream, command!.key), (found) =>
      refuse(found && badLine(first!.line, `${describeStream(stream)} has used this idempotency key before`))
    )
  yield* Effect.forEach(
    lacking.filter((piece) => piece.command && versionOf(piece) > 0),
    checkKey,
    concurrently
  )
  return added.length
})

/** Fails with a line that clashes with the target, or else gives the number of events that the target lacks. */
export const checkAgainst = Effect.fnUntraced(function* (
  access: KeyAccess,
  input: Input,
  { isEmpty, isWhole }: { readonly isEmpty: boolean; readonly isWhole: boolean },
  onProgress: (events: number) => Effect.Effect<void>
): Effect.fn.Return<number, InvalidInput | UnreadableEvent | StorageError> {
  for (const block of input.continued.blocks()) {
    const versions = yield* versionsOf(access.events, block)
    for (const { line, stream, version } of block) {
      const stored = versions.get(streamKey(stream))!
      if (stored >= version) continue
      const problem = `${describeStream(stream)} begins at version ${version + 1}, but ${stored === 0 ? "this storage has none of it. Versions count from 1" : `this storage has it only up to version ${stored}`}`
      return yield* badLine(line, problem)
    }
  }
  if (isEmpty && (isWhole || !input.hasActs)) return input.events

  let [checked, lacking] = [0, 0]
  for (const block of input.pieces.blocks()) {
    lacking += yield* checkBlock(access, input, block, isWhole)
    yield* onProgress((checked += countEvents(block)))
  }
  return lacking
})
