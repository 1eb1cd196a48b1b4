/** Builds a view's generations beside the live one, swaps them in and drops the old ones. */
import * as Effect from "effect/Effect"
import type { Checkpoint } from "../CheckpointStore.ts"
import type { FollowerMismatch, StorageError } from "../Errors.ts"
import type * as View from "../View.ts"
import { advanceTo, type BatchError, type Cursor } from "./batches.ts"
import { change, create, exclusively, Moved, ofVersion } from "./checkpoints.ts"
import { definitionOf, outdated } from "./definition.ts"
import { refuse } from "./limits.ts"
import type { Stores } from "./stores.ts"
import { foldStream } from "./viewWrites.ts"

const retire = (stores: Stores, checkpoints: ReadonlyArray<Checkpoint>) =>
  Effect.forEach(checkpoints, (checkpoint) => change(stores, checkpoint, { role: "retired" }), { discard: true })

/** The checkpoint goes last, so that a crash leaves something to find the remaining rows by. */
const dropRetired = Effect.fnUntraced(function* ({ checkpoints, views }: Stores, name: string) {
  for (const { id, role } of yield* checkpoints.list(name)) {
    if (role === "retired") yield* Effect.andThen(views.drop(id), checkpoints.remove(id))
  }
})

/** Starts an empty generation, in place of any unfinished one. It is inline for `inline`, or as the live one is. */
export const startGeneration = (
  stores: Stores,
  view: View.Any,
  all: ReadonlyArray<Checkpoint>,
  inline?: ReadonlyArray<string>
): Effect.Effect<Checkpoint, FollowerMismatch | StorageError | Moved> =>
  Effect.gen(function* () {
    const own = ofVersion(view, all)
    for (const { definition } of own) yield* refuse(outdated(view, definition))
    yield* retire(
      stores,
      own.filter(({ role }) => role === "building")
    )
    const wasInline = own.find(({ role }) => role === "live")?.definition.inline ?? []
    return yield* create(stores, view.name, definitionOf(view, inline ?? wasInline), "building")
  })

/** Makes a generation the live one, once it holds all that readers have seen of the one before. */
export const promote = Effect.fnUntraced(function* <R>(
  cursor: Cursor<R>,
  view: View.Any
): Effect.fn.Return<void, BatchError | FollowerMismatch, R> {
  const { stores } = cursor
  const swap = Effect.fnUntraced(function* (all: ReadonlyArray<Checkpoint>) {
    const own = ofVersion(view, all)
    const building = own.find(({ id, role }) => id === cursor.checkpoint.id && role === "building")
    if (building === undefined) return undefined

    const next = { ...cursor, checkpoint: building, readsAhead: false, ahead: undefined }
    const live = own.filter(({ role }) => role === "live")
    for (const { definition, position } of live) {
      yield* refuse(outdated(view, definition))
      yield* advanceTo(next, position)
    }
    const { inline } = building.definition
    const tail = inline.length === 0 ? [] : yield* stores.events.appendedAfter(next.checkpoint.position, inline)
    for (const { stream, until } of tail) yield* foldStream(stores, view, building, stream, until, [])
    yield* retire(stores, live)
    return yield* change(stores, next.checkpoint, { role: "live" })
  })

  const promoted = yield* exclusively(stores, view.name, swap)
  if (promoted === undefined) return yield* new Moved()
  cursor.checkpoint = promoted
  yield* dropRetired(stores, view.name)
})

/** Drops the generations of lower versions, and whatever a crash left behind. Gives the number dropped. */
export const prune = Effect.fnUntraced(function* (stores: Stores, view: View.Any) {
  const count = yield* exclusively(stores, view.name, (all) => {
    const isLive = ofVersion(view, all).some(({ role }) => role === "live")
    // Until this version is live, the older ones are all that readers have.
    const old = all.filter(
      ({ definition, role }) => role === "retired" || (isLive && definition.version < view.version)
    )
    return Effect.as(retire(stores, old), old.length)
  })
  yield* dropRetired(stores, view.name)
  return count
})
