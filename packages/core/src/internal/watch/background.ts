/** Work that runs in the background for as long as anyone uses it, once for all of its users. */
import type * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { memoize } from "effect/Function"
import * as Queue from "effect/Queue"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import type { EventStore } from "../../EventStore.ts"
import type { Stores } from "../context/stores.ts"
import { quietly } from "../shared/wakeUps.ts"

export interface Background<E> {
  /** Runs until the last user leaves, or until it fails. */
  readonly run: Effect.Effect<never, E>
}

interface Running<B, E> {
  readonly started: Deferred.Deferred<B, E>
  /** How each user is told of a failure. */
  readonly users: Set<(cause: Cause.Cause<E>) => unknown>
  fiber?: Fiber.Fiber<unknown>
}

/**
 * Gives the function by which a user joins the work for a store and a key, until its scope closes. The first user starts
 * the work. If it fails, so does each user's queue, and the next user starts it again.
 */
export const sharedBackground = <S extends Pick<Stores, "events" | "storage">, Key, B extends Background<E>, E, R>(
  start: (stores: S, key: Key) => Effect.Effect<B, E, R | Scope.Scope>
) => {
  const runningOn = memoize((_store: EventStore["Service"]) => new Map<Key, Running<B, E>>())

  const forget = (stores: S, key: Key, work: Running<B, E>): void => {
    const running = runningOn(stores.events)
    if (running.get(key) === work) running.delete(key)
  }

  const run = (stores: S, key: Key, work: Running<B, E>) =>
    start(stores, key).pipe(
      Effect.tap((background) => Deferred.succeed(work.started, background)),
      Effect.flatMap((background) => background.run),
      Effect.catchCause((cause) => {
        forget(stores, key, work)
        for (const fail of work.users) fail(cause)
        return Deferred.failCause(work.started, cause)
      }),
      Effect.scoped,
      // It outlives the user that starts it, and has no part in that user's transaction, trace or log lines.
      stores.storage.detach,
      quietly,
      Effect.provideService(References.CurrentLogAnnotations, {}),
      Effect.interruptible
    )

  return <A>(stores: S, key: Key, queue: Queue.Queue<A, E>): Effect.Effect<B, E, R | Scope.Scope> => {
    const user = (cause: Cause.Cause<E>): boolean => Queue.failCauseUnsafe(queue, cause)
    const enter = Effect.gen(function* () {
      const running = runningOn(stores.events)
      const work: Running<B, E> = running.get(key) ?? { started: Deferred.makeUnsafe(), users: new Set() }
      running.set(key, work)
      if (work.users.add(user).size === 1) work.fiber = yield* Effect.forkDetach(run(stores, key, work))
      return work
    })
    const leave = (work: Running<B, E>): Effect.Effect<void> => {
      work.users.delete(user)
      if (work.users.size > 0) return Effect.void
      forget(stores, key, work)
      return Fiber.interrupt(work.fiber!)
    }
    return Effect.flatMap(Effect.acquireRelease(enter, leave), ({ started }) => Deferred.await(started))
  }
}
