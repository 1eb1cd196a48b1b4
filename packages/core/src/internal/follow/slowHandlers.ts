/**
 * Shows other processes which event a slow handler is on. The note cannot go on the checkpoint, which a projection's
 * own transaction has locked. So it is a short lease, with the note in place of an owner, and a crash leaves nothing behind.
 */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { StorageError } from "../../Errors.ts"
import { Lock } from "../../Lock.ts"
import { Storage } from "../../Storage.ts"
import { acquire, type Lease, release } from "../shared/lease.ts"
import { quietly } from "../shared/wakeUps.ts"

/** A handler at work on the event at `position`, since a time in milliseconds. A projection's handler has no name. */
const Handling = Schema.Struct({
  position: Schema.Finite,
  handler: Schema.optionalKey(Schema.String),
  since: Schema.Finite
})
export type Handling = typeof Handling.Type

const parse = Schema.decodeUnknownOption(Schema.fromJsonString(Handling))

/** The handlers are looked at this often. One that has taken half as long by then is slow. */
const interval = Duration.seconds(1)
const noteLifetime = Duration.seconds(5)

const noteOf = (follower: string): string => `${follower}/handling`

/** The handler of a follower that has been at work the longest, in any process, if it is a slow one. */
export const slowestHandler = (
  lock: Lock["Service"],
  follower: string
): Effect.Effect<Handling | undefined, StorageError> =>
  Effect.map(lock.owner(noteOf(follower)), (note) => Option.getOrUndefined(parse(note)))

/** A follower has one note, whichever workers run its partitions. An older handler takes it from a younger one. */
const show = Effect.fnUntraced(function* (note: Lease, { since }: Handling) {
  if (yield* acquire(note)) return
  const other = yield* note.lock.owner(note.name)
  if (other === undefined || Option.exists(parse(other), (shown) => shown.since <= since)) return
  yield* Effect.andThen(note.lock.release(note.name, other), acquire(note))
})

const keepShowing = (lock: Lock["Service"], follower: string, oldest: () => Handling | undefined) => {
  let shown: Lease | undefined
  const withdraw = Effect.suspend(() => (shown === undefined ? Effect.void : release(shown)))
  const update = Effect.clockWith(
    Effect.fnUntraced(function* (clock) {
      const handling = oldest()
      const isSlow = handling && clock.currentTimeMillisUnsafe() - handling.since >= Duration.toMillis(interval) / 2
      const owner = isSlow ? JSON.stringify(handling) : undefined
      if (owner !== shown?.owner) yield* withdraw
      shown = owner === undefined ? undefined : { lock, name: noteOf(follower), owner, duration: noteLifetime }
      if (shown !== undefined) yield* Effect.ignore(show(shown, handling!))
    })
  )
  return Effect.forever(Effect.andThen(update, Effect.sleep(interval))).pipe(Effect.ensuring(withdraw), quietly)
}

/**
 * Runs a batch's `work`, and asks `oldest` each second what it is doing. A batch that ends sooner costs one timer and no
 * statement. The batch does not wait for its note to be withdrawn, which on SQLite has to wait for the batch.
 */
export const showingSlowHandlers = <A, E, R>(
  follower: string,
  oldest: () => Handling | undefined,
  work: Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> => {
  const showing = Effect.gen(function* () {
    yield* Effect.sleep(interval)
    // Whoever runs a follower has both services.
    const services = Option.all([yield* Effect.serviceOption(Storage), yield* Effect.serviceOption(Lock)])
    const [storage, lock] = Option.getOrThrow(services)
    return yield* storage.detach(keepShowing(lock, follower, oldest))
  })
  return Effect.acquireUseRelease(
    Effect.forkDetach(showing),
    () => work,
    (fiber) => Effect.sync(() => fiber.interruptUnsafe())
  )
}

/** Runs the work of a subscriber's handler on the event at `position`, and shows it if it takes long. */
export type WhileHandling = <A, E, R>(
  position: number,
  handler: string,
  work: Effect.Effect<A, E, R>
) => Effect.Effect<A, E, R>

/** `showingSlowHandlers` for a subscriber, any number of whose handlers may be at work. */
export const watchingHandlers = <A, E, R>(
  follower: string,
  use: (whileHandling: WhileHandling) => Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> =>
  Effect.clockWith((clock) => {
    // A set keeps its order, so the first in it is the oldest.
    const running = new Set<Handling>()
    const whileHandling: WhileHandling = (position, handler, work) =>
      Effect.acquireUseRelease(
        Effect.sync(() => {
          const handling = { position, handler, since: clock.currentTimeMillisUnsafe() }
          running.add(handling)
          return handling
        }),
        () => work,
        (handling) => Effect.sync(() => running.delete(handling))
      )
    return showingSlowHandlers(follower, () => running.values().next().value, use(whileHandling))
  })
