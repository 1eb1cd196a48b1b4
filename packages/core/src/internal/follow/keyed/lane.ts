/** A lane holds the next events of one key, and hands them to the handlers one at a time. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type * as Semaphore from "effect/Semaphore"
import type { Positioned } from "../../../Envelope.ts"
import type { FollowerFailed, StorageError, UnreadableEvent } from "../../../Errors.ts"
import type { Failure } from "../../../FailureStore.ts"
import type { Lock } from "../../../Lock.ts"
import type { Dispatch, Subscriber } from "../../../Subscriber.ts"
import type { Stores } from "../../context/stores.ts"
import { unwatched } from "../attempts.ts"
import { deliverOne, type Supervision } from "../dispatch.ts"
import { Moved } from "../moved.ts"
import { claimRetry } from "../retryClaims.ts"
import type { WhileHandling } from "../slowHandlers.ts"
import { readFirstOf } from "./parked.ts"
import type { Kind, Slots } from "./slots.ts"

/** An event in a lane. */
export interface Entry<R> {
  readonly position: number
  /** A parked event is read from the log shortly before its turn. */
  envelope: Positioned<Dispatch<R>> | "unread" | "skipped"
  isParked: boolean
  /** Whether it has stored failures, open or closed, that decide which handlers still have to run. */
  hasFailed: boolean
}

export interface Lane<R> {
  readonly key: string
  /** The key's next events, with none left out. The first stays here until it has been handled. */
  readonly queue: Array<Entry<R>>
  /** Whether the store may have events that come after the queue. New events then have to be parked behind those. */
  isBehind: boolean
  /** Grows whenever events are parked behind the queue, so that a read of the store can tell that it may have missed some. */
  parkings: number
  handledUntil: number
  /** The events that have been handled, and that the store still has as parked. */
  stillParked: number
  /** The handlers whose last attempts failed. */
  failing: Set<string>
  /** Whether handlers have begun on the first event, and none of them is waiting to be retried. */
  isMidEvent: boolean
  /** Set while its first event blocks the key, and no retry has begun. */
  blockedBy: FollowerFailed | undefined
  /** Whether it has handled all that it knows of. A lane that has stopped at an error or a failure is not idle. */
  isIdle: boolean
  fiber: Fiber.Fiber<void> | undefined
}

export const makeLane = <R>(key: string): Lane<R> => ({
  key,
  queue: [],
  isBehind: false,
  parkings: 0,
  handledUntil: 0,
  stillParked: 0,
  failing: new Set(),
  isMidEvent: false,
  blockedBy: undefined,
  isIdle: true,
  fiber: undefined
})

/** What the lanes of one subscriber share. */
export interface Shared<R> {
  readonly subscriber: Subscriber<R>
  readonly stores: () => Stores
  readonly lock: Lock["Service"]
  readonly slots: Slots
  /** Limits the reads of parked events, so that the lanes leave connections to others. */
  readonly reads: Semaphore.Semaphore
  /** The same for the statements about failures. They have their own limit, so that they delay no healthy key. */
  readonly failureStatements: Semaphore.Semaphore
  /** Each lane's fraction of the memory for reading ahead. */
  readonly share: () => number
  /** Fails if no further event may begin, as during a pause. */
  readonly mayBegin: Effect.Effect<void, Moved>
  readonly whileHandling: WhileHandling
  /** Hears only of handlers that have a retry schedule. */
  readonly onFailedAttempt: (error: unknown) => Effect.Effect<void>
}

/** What all lanes together read ahead. One lane takes no more than `laneEvents` at a time. */
const readAhead = { events: 64_000, laneEvents: 500, characters: 32 * 1024 * 1024 }

/** The longest that a blocked key goes without a look at its failure. */
export const longestRest = "8 seconds"

/**
 * Whether an event's stored failures decide what is left to do for it. If an earlier event of a blocking key is being
 * delivered again, as after a crash, an event whose failures are closed comes again too. Otherwise the key's last effect
 * would be that of the earlier event.
 */
export const goesByFailures = (
  { onFailure }: Subscriber<unknown>,
  failures: ReadonlyArray<Failure> | undefined,
  mayFollowRepeats: boolean
): boolean =>
  failures !== undefined && (onFailure === "record" || !mayFollowRepeats || failures.some(({ open }) => open))

/** Puts the key's next parked events into its empty queue. */
export const refill = Effect.fnUntraced(function* <R>(
  { reads, share, stores, subscriber }: Shared<R>,
  lane: Lane<R>
): Effect.fn.Return<void, StorageError> {
  const [{ failures }, { name }] = [stores(), subscriber]
  const { handledUntil, key, parkings } = lane
  const limit = Math.ceil(Math.min(readAhead.laneEvents, readAhead.events * share()))
  const filter = { after: { key, position: handledUntil }, untilKey: key }
  const positions = (yield* reads.withPermit(failures.listParked(name, filter, limit))).map(({ position }) => position)
  const known = positions.length === 0 ? [] : yield* reads.withPermit(failures.at(name, positions))
  const byPosition = Map.groupBy(known, ({ position }) => position)
  for (const [index, position] of positions.entries()) {
    const hasFailed = goesByFailures(subscriber, byPosition.get(position), index > 0 || handledUntil > 0)
    lane.queue.push({ position, envelope: "unread", isParked: true, hasFailed })
  }
  if (positions.length < limit && lane.parkings === parkings) lane.isBehind = false
})

/** Reads the lane's first event from the log, and some that follow it. */
const readEnvelopes = Effect.fnUntraced(function* <R>({ reads, share, stores, subscriber }: Shared<R>, lane: Lane<R>) {
  const entries = lane.queue.slice()
  const positions = entries.map(({ position }) => position)
  const envelopes = yield* reads.withPermit(
    readFirstOf(stores(), subscriber, positions, readAhead.characters * share())
  )
  envelopes.forEach((envelope, index) => (entries[index]!.envelope = envelope ?? "skipped"))
})

/** Gives each attempt a slot. `beforeFirst` runs in the first of them. */
const supervise = <R>(
  { mayBegin, onFailedAttempt, slots, whileHandling }: Shared<R>,
  lane: Lane<R>,
  entry: Entry<R>,
  beforeFirst: Effect.Effect<void, Moved> = Effect.void
): Supervision => {
  let isFirst = true
  const begin = Effect.gen(function* () {
    if (!lane.isMidEvent) yield* mayBegin
    if (isFirst) yield* beforeFirst
    isFirst = false
    lane.isMidEvent = true
  })
  return {
    ...unwatched,
    whileHandling,
    failed: (error) =>
      Effect.andThen(
        Effect.sync(() => (lane.isMidEvent = false)),
        onFailedAttempt(error)
      ),
    admit: (handler, attempt) => {
      const noteOutcome = (exit: Exit.Exit<unknown, unknown>) =>
        Effect.sync(() => void (Exit.isSuccess(exit) ? lane.failing.delete(handler) : lane.failing.add(handler)))
      const kind = (): Kind => (lane.failing.has(handler) ? "failing" : entry.isParked ? "parked" : "new")
      return Effect.suspend(() => slots.use(kind(), Effect.andThen(begin, Effect.onExit(attempt, noteOutcome))))
    }
  }
}

/** The stores for handlers' failures, whose statements wait their turn. */
const storesOf = <R>({ failureStatements: turn, stores }: Shared<R>): Stores => {
  const { failures, ...others } = stores()
  return {
    ...others,
    failures: {
      ...failures,
      at: (subscriber, positions) => turn.withPermit(failures.at(subscriber, positions)),
      record: (failed) => turn.withPermit(failures.record(failed)),
      close: (selection) => turn.withPermit(failures.close(selection))
    }
  }
}

const openOf = (failures: ReadonlyArray<Failure>): Array<string> =>
  failures.flatMap(({ handler, open }) => (open ? [handler] : []))

/**
 * Delivers an event that has failed before. An operator may retry or dismiss it meanwhile, and then this fails with
 * `Moved`. The event is claimed only once it has a slot, so the operator need not wait for that.
 */
const deliverAgain = Effect.fnUntraced(function* <R>(
  shared: Shared<R>,
  lane: Lane<R>,
  entry: Entry<R>,
  envelope: Positioned<Dispatch<R>>
) {
  const { lock, subscriber } = shared
  const readFailures = Effect.suspend(() => storesOf(shared).failures.at(subscriber.name, [entry.position]))
  const failures = yield* readFailures
  const isUnchanged = Effect.map(readFailures, (present) => openOf(present).length === openOf(failures).length)
  lane.failing = new Set(openOf(failures))

  let isClaimed = false
  const claim = claimRetry(shared.stores(), lock, subscriber.name, entry.position).pipe(
    Scope.provide(yield* Effect.scope),
    Effect.flatMap((isOurs) => (isOurs ? isUnchanged : Effect.succeed(false))),
    Effect.orElseSucceed(() => false),
    Effect.flatMap((mayRetry) => {
      isClaimed = mayRetry
      return mayRetry ? Effect.void : new Moved()
    })
  )
  const untilChanged = Effect.gen(function* () {
    while (true) {
      yield* Effect.sleep(longestRest)
      const hasChanged = !isClaimed && !(yield* isUnchanged)
      // The retry may have begun during the read.
      if (hasChanged && !isClaimed) return yield* new Moved()
    }
  })
  const delivery = deliverOne(storesOf(shared), subscriber, envelope, failures, supervise(shared, lane, entry, claim))
  yield* Effect.raceFirst(delivery, untilChanged)
}, Effect.scoped)

/** Delivers the lane's first event. It fails as `FollowerFailed` if that blocks the key, and with `Moved` if it has to wait. */
export const deliverFirst = Effect.fnUntraced(function* <R>(
  shared: Shared<R>,
  lane: Lane<R>
): Effect.fn.Return<void, FollowerFailed | Moved | UnreadableEvent | StorageError, R> {
  const entry = lane.queue[0]!
  while (entry.envelope === "unread") yield* readEnvelopes(shared, lane)
  if (entry.envelope === "skipped") return
  if (entry.hasFailed) return yield* deliverAgain(shared, lane, entry, entry.envelope)
  yield* deliverOne(storesOf(shared), shared.subscriber, entry.envelope, [], supervise(shared, lane, entry))
})
