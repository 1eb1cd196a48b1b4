/** Lets commands that compete for one stream go one at a time, so that none keeps losing. It only saves work. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { type StreamId, streamKey } from "../../Envelope.ts"

interface Turns {
  readonly isContended: (stream: StreamId) => boolean
  readonly inTurn: <A, E, R>(stream: StreamId, effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
}

/** A decision may run a command of its own, which must not wait for the turn that the decision has. */
const HasTurn = Context.Reference<boolean>("eventfold/HasTurn", { defaultValue: () => false })

/** A turn lapses after this, so that a command which hangs does not hold up the rest. */
const patience = "5 seconds"

export const makeTurns = (): Turns => {
  const queues = new Map<string, { readonly permit: Semaphore.Semaphore; members: number }>()

  const queued = <A, E, R>(key: string, effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
    Effect.acquireUseRelease(
      Effect.sync(() => {
        const queue = queues.get(key) ?? { permit: Semaphore.makeUnsafe(1), members: 0 }
        queues.set(key, queue)
        queue.members++
        return queue
      }),
      ({ permit }) =>
        Effect.scopedWith((scope) => {
          const turn = Scope.forkUnsafe(scope)
          const lapse = Effect.forkIn(Effect.delay(Scope.close(turn, Exit.void), patience), scope)
          return Scope.provide(permit.takeScoped(1), turn).pipe(
            Effect.andThen(lapse),
            Effect.andThen(Effect.provideService(effect, HasTurn, true))
          )
        }),
      (queue) => Effect.sync(() => void (--queue.members === 0 && queues.delete(key)))
    )

  return {
    isContended: (stream) => queues.size > 0 && queues.has(streamKey(stream)),
    inTurn: (stream, effect) => Effect.flatMap(HasTurn, (has) => (has ? effect : queued(streamKey(stream), effect)))
  }
}
