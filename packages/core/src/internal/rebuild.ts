/** Builds a read model anew: on request, or because a repository needs it inline. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Checkpoint } from "../CheckpointStore.ts"
import type { Envelope } from "../Envelope.ts"
import { describeError } from "../Errors.ts"
import { type Mark, readAll } from "../EventStore.ts"
import type * as Follower from "../Follower.ts"
import type * as Projection from "../Projection.ts"
import type * as View from "../View.ts"
import { identify } from "./catalog/editions.ts"
import { change, create, exclusively, needsBuilding, ofVersion, select } from "./checkpoints.ts"
import { changedLayout, definitionOf, hasLayout, matches, mismatch, outdated } from "./definition.ts"
import { startGeneration } from "./generations.ts"
import { blame, handle, reset, unpositioned } from "./handlers.ts"
import { decodeWanted, readBatch } from "./history.ts"
import { refuse } from "./limits.ts"
import { tiedTo } from "./rewinds.ts"
import { catchUp, drive, type OnProgress, type Run, silent } from "./runner.ts"
import { outsideTransaction, type Stores } from "./stores.ts"

/** Finishes whichever generation is being built, so that two rebuilds at once share the work. */
const finishGeneration = (stores: Stores, view: View.Any, onProgress: OnProgress): Run<never> => {
  const find = Effect.flatMap(stores.checkpoints.list(view.name), (all) => {
    const building = ofVersion(view, all).find(({ role }) => role === "building")
    return building === undefined || matches(view, building.definition)
      ? Effect.succeed(building)
      : Effect.fail(mismatch(view, "Outdated", "a rebuild by other code has replaced this one"))
  })
  return drive(stores, view, find, onProgress)
}

/** Hands an inline projection every committed event of its aggregates, those after `head` too. */
const replayInline = Effect.fnUntraced(function* <R>(
  stores: Stores,
  projection: Projection.Any<unknown, R>,
  aggregates: ReadonlyArray<string>,
  mark: Mark,
  onProgress: OnProgress
) {
  const { decoder, name } = projection
  const { events, settings } = tiedTo(stores, mark)
  const head = mark.position
  const hand = (envelopes: ReadonlyArray<Envelope<unknown>>) =>
    blame(name)(handle(projection, envelopes.map(unpositioned)))
  for (let position = 0; position < head; yield* onProgress({ position, head })) {
    const batch = yield* readBatch(events, decoder, aggregates, { after: position, until: head }, settings.batchSize)
    yield* refuse(batch.unreadable)
    yield* hand(batch.envelopes)
    position = batch.position
  }
  for (const { stream, ...range } of yield* events.appendedAfter(head, aggregates)) {
    yield* Stream.runForEachArray(readAll(events, stream, range), (stored) =>
      Effect.flatMap(decodeWanted(decoder, stored), hand)
    )
  }
})

const rewind = (
  stores: Stores,
  projection: Projection.Any,
  current: Checkpoint | undefined,
  inline: ReadonlyArray<string>
) => {
  const [definition, role] = [definitionOf(projection, inline), inline.length > 0 ? "live" : "building"] as const
  return current === undefined
    ? create(stores, projection.name, definition, role)
    : change(stores, current, { definition, role, position: 0 })
}

export const rebuild = Effect.fnUntraced(function* <R>(
  stores: Stores,
  definition: Follower.ReadModel<R>,
  onProgress: OnProgress
) {
  const follower = yield* identify(stores, definition)
  if (follower.kind === "view") {
    yield* exclusively(stores, follower.name, (all) => startGeneration(stores, follower, all))
    return yield* finishGeneration(stores, follower, onProgress)
  }
  const head = yield* stores.events.markedHead
  const restart = Effect.fnUntraced(function* (all: ReadonlyArray<Checkpoint>) {
    const current = select(follower, all)
    yield* refuse(current && outdated(follower, current.definition))
    const inline = current?.definition.version === follower.version ? current.definition.inline : []
    yield* rewind(stores, follower, current, inline)
    // An inline projection has no later chance to catch up, so it does so here, while the lock holds off its writers.
    if (inline.length > 0)
      yield* Effect.andThen(reset(follower), replayInline(stores, follower, inline, head, onProgress))
    return inline.length > 0
  })
  const wasInline = yield* exclusively(stores, follower.name, restart)
  return wasInline ? { position: head.position, head: head.position } : yield* catchUp(stores, follower, onProgress)
})

/** Other code may have appended without the view since it was last followed, as before a release is rolled back. */
const repairGaps = (stores: Stores, view: View.Any) =>
  Effect.flatMap(stores.storage.inTransaction, (open) =>
    open ? Effect.void : catchUp<never>(stores, view, silent)
  ).pipe(
    Effect.catch((error) =>
      Effect.logWarning(`Inline view "${view.name}" could not be checked for gaps. ${describeError(error)}`)
    )
  )

/** Builds the follower from the history of `aggregate`, unless appends to that have been writing it all along. */
export const ensureInline = Effect.fnUntraced(function* <R>(
  stores: Stores,
  follower: Follower.ReadModel<R>,
  aggregate: string
) {
  const isInline = ({ definition }: Checkpoint): boolean =>
    matches(follower, definition) && definition.inline.includes(aggregate)
  const isReady = (current: Checkpoint | undefined): boolean =>
    current?.role === "live" &&
    // Older code goes on without a view, whose rows newer code repairs.
    (isInline(current) || (follower.kind === "view" && outdated(follower, current.definition)?.reason === "Outdated"))
  const isReadyNow = Effect.map(stores.checkpoints.list(follower.name), (all) => isReady(select(follower, all)))
  if (yield* isReadyNow) {
    if (follower.kind === "view") yield* repairGaps(stores, follower)
    return
  }

  yield* outsideTransaction(stores.storage, `Building "${follower.name}" for Repository.make`)
  const head = yield* stores.events.markedHead
  const hasHistory = yield* needsBuilding(stores, follower)
  const begin = Effect.fnUntraced(function* (all: ReadonlyArray<Checkpoint>) {
    const current = select(follower, all)
    if (isReady(current)) return
    yield* refuse(current && outdated(follower, current.definition))
    const others = current?.definition.inline.filter((name) => name !== aggregate) ?? []
    if (follower.kind === "projection") {
      if (current !== undefined || hasHistory) yield* reset(follower)
      yield* rewind(stores, follower, current, [...others, aggregate])
      return yield* replayInline(stores, follower, [...others, aggregate], head, silent)
    }
    // Old and new code would each rebuild it their own way at every start.
    if (current !== undefined && !hasLayout(follower, current.definition)) return yield* changedLayout(follower)
    if (others.length > 0)
      return yield* mismatch(follower, "Changed", `it is inline for aggregate "${others[0]}" already`)
    if (!ofVersion(follower, all).some(isInline)) yield* startGeneration(stores, follower, all, [aggregate])
  })
  // Someone else may replace a view's generation, before it is live, by one that appends would not write.
  do {
    yield* exclusively(stores, follower.name, begin)
    if (follower.kind === "view") yield* finishGeneration(stores, follower, silent)
  } while (follower.kind === "view" && !(yield* isReadyNow))
})
