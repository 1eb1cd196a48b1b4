/** Finds, creates and moves the checkpoint that a follower's code may use. */
import * as SecureRandom from "effect/crypto/SecureRandom"
import * as Data from "effect/Data"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import type { Checkpoint, Definition } from "../CheckpointStore.ts"
import type { FollowerFailed, FollowerMismatch, StorageError } from "../Errors.ts"
import type { StoredEvent } from "../EventStore.ts"
import type * as Follower from "../Follower.ts"
import { now, progressAt } from "./attempts.ts"
import { identify } from "./catalog/editions.ts"
import {
  changedLayout,
  definitionOf,
  describeLoss,
  editionOf,
  hasLayout,
  isReadModel,
  matches,
  mismatch,
  outdated,
  overtaken,
  startsNow
} from "./definition.ts"
import { findEvent } from "./history.ts"
import { refuse } from "./limits.ts"
import { extentFrom, lastKept } from "./logPlace.ts"
import { requireMark } from "./rewinds.ts"
import type { Stores } from "./stores.ts"

/** Someone else changed the checkpoint. Whoever meets this reads it again. */
export class Moved extends Data.TaggedError("Moved") {}

export const isMoved = (error: unknown): error is Moved => error instanceof Moved

/** Compare-and-set. Fails with `Moved`, which rolls back the transaction around it. */
export const change = Effect.fnUntraced(function* (
  { checkpoints }: Stores,
  from: Checkpoint,
  changes: Partial<Pick<Checkpoint, "position" | "role" | "definition">>
): Effect.fn.Return<Checkpoint, Moved | StorageError> {
  const next = { ...from, ...changes, ...progressAt(yield* now), revision: from.revision + 1 }
  return (yield* checkpoints.compareAndSet(from, next)) ? next : yield* new Moved()
})

/** A view's generations are never named alike, so that dropping an old one can never touch a new one. */
export const create = (
  { checkpoints, failures }: Stores,
  name: string,
  definition: Definition,
  role: Checkpoint["role"],
  position = 0
): Effect.Effect<Checkpoint, StorageError> => {
  const id = definition.kind === "view" ? `${name}@${definition.version}#${SecureRandom.randomHexUnsafe(4)}` : name
  return Effect.gen(function* () {
    // A removal that was cut off leaves a retired checkpoint, or failures that would pass for the new subscriber's.
    if (definition.kind !== "view") yield* checkpoints.remove(id)
    if (definition.kind === "subscriber") yield* failures.remove(name)
    const checkpoint = { id, name, role, definition, position, revision: 0, ...progressAt(yield* now) }
    yield* checkpoints.create(checkpoint)
    return checkpoint
  })
}

/**
 * Runs `body` in a transaction that has the follower's checkpoints to itself, so that no change of them can fail. It
 * waits for as long as inline writers hold them.
 */
export const exclusively = Effect.fnUntraced(function* <A, E, R>(
  { checkpoints, settings, storage }: Stores,
  name: string,
  body: (all: ReadonlyArray<Checkpoint>) => Effect.Effect<A, E | Moved, R>
): Effect.fn.Return<A, Exclude<E, Moved> | StorageError, R> {
  for (let wait = 200; ; wait = Math.min(2 * wait, 10_000)) {
    const lock = Effect.mapError(checkpoints.lock(name, { exclusiveWithin: Duration.millis(wait) }), (error) =>
      error.reason === "Busy" ? new Moved() : error
    )
    const attempt = storage.transaction(Effect.flatMap(lock, body), { abandonAfter: settings.leaseDuration })
    const outcome = yield* Effect.catchIf(Effect.asSome(attempt), isMoved, () => Effect.succeedNone)
    if (outcome._tag === "Some") return yield* Effect.as(storage.notify("checkpoints"), outcome.value)
    if (wait > 1000)
      yield* Effect.logWarning(`Follower "${name}" is waiting for open transactions that write it inline`)
    yield* Effect.sleep(2 * wait)
  }
})

/** Those of a follower's checkpoints that are in use for this code. Only a view has one for each version and edition. */
export const ofVersion = (follower: Follower.Any, all: ReadonlyArray<Checkpoint>): Array<Checkpoint> =>
  all.filter(
    ({ definition, role }) =>
      role !== "retired" &&
      (definition.kind !== "view" ||
        follower.kind !== "view" ||
        (definition.version === follower.version && editionOf(definition) === follower.edition))
  )

/** The checkpoint that a worker moves: the live one, or else the one that is to become the first. */
export const select = (follower: Follower.Any, all: ReadonlyArray<Checkpoint>): Checkpoint | undefined => {
  const own = ofVersion(follower, all)
  return own.find(({ role }) => role === "live") ?? own[0]
}

const takes = ({ aggregates, events }: Definition, { name, stream }: StoredEvent): boolean =>
  (events === "all" || events.includes(name)) && (aggregates?.includes(stream.aggregate) ?? true)

/** Refuses a read model that would take other events than its checkpoint did, among those above position `after`. */
const refuseIfPassed = Effect.fnUntraced(function* (
  { events }: Stores,
  follower: Follower.Any,
  { definition: before, position: until }: Checkpoint,
  after: number
) {
  const wanted = definitionOf(follower)
  const isAdded = (name: string): boolean => before.events !== "all" && !before.events.includes(name)
  const { names } = follower.decoder
  const suspects = Equal.equals(wanted.aggregates, before.aggregates) ? names?.filter(isAdded) : names
  if (!isReadModel(follower) || suspects?.length === 0) return
  const differs = (event: StoredEvent): boolean => takes(wanted, event) !== takes(before, event)
  const passed = yield* findEvent(events, { after, until }, { names: suspects }, differs)
  if (passed === undefined) return
  const problem = takes(wanted, passed)
    ? `it now handles "${passed.name}", but has passed one at position ${passed.position}`
    : `it no longer reads aggregate "${passed.stream.aggregate}", but has handled an event of it at position ${passed.position}`
  return yield* mismatch(follower, "Changed", `${problem}. Raise its version`)
})

/** Why the follower cannot go on from this checkpoint of its own version, if it cannot. */
const unfit = (follower: Follower.Any, checkpoint: Checkpoint): FollowerMismatch | undefined => {
  const { definition } = checkpoint
  const old = outdated(follower, definition)
  if (old !== undefined || definition.version < follower.version) return old
  if (!hasLayout(follower, definition)) return changedLayout(follower)
  if (checkpoint.isRewound && isReadModel(follower)) return mismatch(follower, "Rewound", describeLoss(checkpoint))
  if (definition.inline.length === 0) return undefined
  if (follower.kind === "projection") {
    return mismatch(
      follower,
      "Changed",
      "it is inline, so appends write it. To run it in a worker instead, raise its version"
    )
  }
  return matches(follower, definition)
    ? undefined
    : mismatch(follower, "Changed", "it is inline, and its events have changed. Rebuild it")
}

/**
 * Whether a new checkpoint starts as `building`. A view stays out of sight until it has caught up. A projection is reset
 * if the log holds any of its events, since it may have handled those under another name.
 */
export const needsBuilding = Effect.fnUntraced(function* ({ events }: Stores, follower: Follower.Any) {
  if (follower.kind !== "projection") return follower.kind === "view"
  const filter = { names: follower.decoder.names, aggregates: follower.aggregateNames }
  return (yield* findEvent(events, { after: 0, until: yield* events.head }, filter)) !== undefined
})

/** The catalog's list with one entry for each time that a follower of this name was removed. */
export const removalsOf = (name: string): string => `removals/${name}`

const countRemovals = ({ events }: Stores, follower: Follower.Any): Effect.Effect<number, StorageError> =>
  isReadModel(follower)
    ? Effect.succeed(0)
    : Effect.map(events.catalog.read(removalsOf(follower.name)), (entries) => entries.length)

/** What a run found when it first opened its checkpoint. */
interface FirstOpening {
  readonly position: number
  readonly removals: number
}

/** The checkpoint to go on from, after recording in it whatever is new about the follower. */
const open = Effect.fnUntraced(function* (
  stores: Stores,
  follower: Follower.Any,
  first: FirstOpening | undefined
): Effect.fn.Return<Checkpoint, FollowerMismatch | StorageError> {
  const isFirst = first === undefined
  const refuseUnfit = (checkpoint: Checkpoint) =>
    refuse(unfit(follower, checkpoint) ?? (isFirst ? undefined : overtaken(follower, checkpoint.definition)))
  const seen = select(follower, yield* stores.checkpoints.list(follower.name))
  if (seen !== undefined) {
    yield* refuseUnfit(seen)
    if (matches(follower, seen.definition)) return seen
    // Most of the log is searched before the lock is taken, so that a running worker waits only for the rest.
    if (seen.definition.version === follower.version) yield* refuseIfPassed(stores, follower, seen, 0)
  }

  const definition = definitionOf(follower)
  const start = seen === undefined && startsNow(follower) ? yield* extentFrom(stores.events, 0) : undefined
  const isFirstBuild = seen === undefined && (yield* needsBuilding(stores, follower))
  const register = Effect.fnUntraced(function* (all: ReadonlyArray<Checkpoint>) {
    const current = select(follower, all)
    if (current === undefined && !isFirst && (yield* countRemovals(stores, follower)) > first.removals)
      return yield* mismatch(follower, "Outdated", "it was removed while it ran. A restart would run it as a new one")
    if (current === undefined) {
      const isBuilding = isReadModel(follower) && (all.length > 0 || isFirstBuild)
      if (start !== undefined) yield* requireMark(stores.events, start.head)
      const position = start && lastKept(start, Math.min(start.head.position, first?.position ?? Infinity))
      return yield* create(stores, follower.name, definition, isBuilding ? "building" : "live", position)
    }
    yield* refuseUnfit(current)
    if (matches(follower, current.definition)) return current
    if (current.definition.version < follower.version) {
      return yield* change(
        stores,
        current,
        isReadModel(follower) ? { definition, position: 0, role: "building" } : { definition }
      )
    }
    yield* refuseIfPassed(stores, follower, current, seen?.definition.version === follower.version ? seen.position : 0)
    const dropped = [...new Set([...current.definition.dropped, ...definition.dropped])]
    return yield* change(stores, current, { definition: { ...definition, dropped } })
  })
  return yield* exclusively(stores, follower.name, register)
})

export type Open = Effect.Effect<Checkpoint, FollowerFailed | FollowerMismatch | StorageError>

/**
 * `open` for one run, which may repeat it. If a subscriber or a relay is removed during the run, its checkpoint is not
 * made anew, since it would then act on every event again. One that the database has lost by going back in time is.
 */
export const opener = (stores: Stores, follower: Follower.Any): Open => {
  let first: FirstOpening | undefined
  let last: Checkpoint | undefined
  return Effect.gen(function* () {
    const removals = first?.removals ?? (yield* countRemovals(stores, follower))
    const checkpoint = yield* open(stores, yield* identify(stores, follower), first)
    first ??= { position: checkpoint.position, removals }
    if (checkpoint.isRewound && !last?.isRewound && !isReadModel(follower))
      yield* Effect.logWarning(
        `Follower "${follower.name}" has acted on events that are gone: ${describeLoss(checkpoint)}`
      )
    return (last = checkpoint)
  })
}
