/** Builds a view's generations beside the live one, swaps them in and drops the old ones. */
import * as Effect from "effect/Effect"
import type { Checkpoint } from "../CheckpointStore.ts"
import type { FollowerMismatch, StorageError } from "../Errors.ts"
import { Lock } from "../Lock.ts"
import type * as View from "../View.ts"
import { advanceTo, type BatchError, type Cursor } from "./batches.ts"
import { findEdition } from "./catalog/editions.ts"
import { change, create, exclusively, Moved, ofVersion } from "./checkpoints.ts"
import { definitionOf, editionOf, outdated } from "./definition.ts"
import { leaseName } from "./lease.ts"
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
): Effect.fn.Return<void, BatchError, R> {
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

/** Whether the live generation has taken the place of another. A later edition is left over if its release was taken back. */
const replaces = Effect.fnUntraced(function* (live: Checkpoint, { definition, name, position }: Checkpoint) {
  const own = live.definition
  if (definition.version !== own.version) return definition.version < own.version
  if (editionOf(definition) <= editionOf(own)) return editionOf(definition) < editionOf(own)
  return position < live.position && (yield* (yield* Lock).owner(leaseName(name, definition))) === undefined
})

/** Drops the generations that this code has replaced, and whatever a crash left behind. Gives the number dropped. */
export const prune = Effect.fnUntraced(function* (stores: Stores, definition: View.Any) {
  const view = yield* findEdition(stores.events, definition)
  const count = yield* exclusively(
    stores,
    view.name,
    Effect.fnUntraced(function* (all) {
      // Until this code's generation is live, the older ones are all that readers have.
      const live = ofVersion(view, all).find(({ role }) => role === "live")
      const old = yield* Effect.filter(all, (other) =>
        other.role === "retired" || live === undefined
          ? Effect.succeed(other.role === "retired")
          : replaces(live, other)
      )
      return yield* Effect.as(retire(stores, old), old.length)
    })
  )
  yield* dropRetired(stores, view.name)
  return count
})
