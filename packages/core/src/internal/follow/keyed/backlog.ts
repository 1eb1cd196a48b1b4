/** Gives a subscriber a dispatcher for as long as it holds its lease, and a new one whenever the store has changed under it. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { ParentSpan } from "effect/Tracer"
import type { Positioned } from "../../../Envelope.ts"
import { FollowerFailed, FollowerPaused, UnreadableEvent } from "../../../Errors.ts"
import type { Dispatch, Subscriber } from "../../../Subscriber.ts"
import { mismatch } from "../../model/storedDefinition.ts"
import { type Activity, asProgress, CurrentActivity } from "../../shared/activity.ts"
import { quietly } from "../../shared/wakeUps.ts"
import { noteFailure } from "../attempts.ts"
import { refuseIfPaused } from "../checkpoints.ts"
import type { Backlog, Batch, Delivery, Run } from "../policy.ts"
import { watchingHandlers } from "../slowHandlers.ts"
import { type Dispatcher, makeDispatcher, ownRevision, patience } from "./dispatcher.ts"
import { keyingOf } from "./keys.ts"
import { isBlocked, parkedKeys, rekey } from "./parked.ts"
import { refuseIfStillUnreadable, rememberUnreadable } from "./unreadable.ts"

/** One hold of the lease. */
interface Hold<R> {
  readonly start: (run: Run<R>, keying: string) => Effect.Effect<Dispatcher<R>>
  readonly stop: Effect.Effect<void>
  dispatcher: Dispatcher<R> | undefined
}

/** Partitions may share a policy, so the state of a hold travels with its fiber. */
const CurrentHold = Context.Reference<Hold<any> | undefined>("eventfold/KeyedHold", { defaultValue: () => undefined }) // its subscriber gives the type

const withHold = <A, E, R>(use: (hold: Hold<R>) => Effect.Effect<A, E>): Effect.Effect<A, E> =>
  Effect.flatMap(CurrentHold, (hold) => use(hold!))

/** Nobody else has parked anything, since that moves the position. Nor has the database lost a save. */
const continues = <R>({ isSound, run: before }: Dispatcher<R>, { checkpoint }: Run<R>): boolean =>
  isSound &&
  checkpoint.position === before.checkpoint.position &&
  ownRevision(checkpoint) >= ownRevision(before.checkpoint)

/** The runner accounts for the time, and each handler has its timeout. The lease still has to know of their transactions. */
const besideTheRunner = (activity: Activity): Activity => ({
  clock: activity.clock,
  accountedUntil: 0,
  get transactions() {
    return activity.transactions
  },
  set transactions(count) {
    activity.transactions = count
  }
})

const reportTrouble = <R>({ lanes }: Dispatcher<R>) =>
  Effect.suspend(() => (lanes.trouble === undefined ? Effect.void : Effect.failCause(lanes.trouble)))

/** Waits until each key is through its events or is blocked. */
const finish = Effect.fnUntraced(function* <R>(dispatcher: Dispatcher<R>) {
  const { lanes, save, savingUntil } = dispatcher
  lanes.retries = false
  // A save may find more for the lanes to do.
  do yield* Effect.andThen(savingUntil(lanes.quiet.await), save)
  while (!lanes.quiet.isOpen())
  yield* reportTrouble(dispatcher)
})

/** Lets the handlers end that are running at a pause. Gives true if the subscriber is resumed before they have. */
const outlastPause = Effect.fnUntraced(function* <R>({ isSound, lanes, pause }: Dispatcher<R>) {
  pause.saw(true)
  while (isSound && [...lanes.byKey.values()].some(({ isMidEvent }) => isMidEvent)) {
    yield* Effect.sleep(patience)
    if (yield* Effect.isSuccess(pause.check)) return true
  }
  return false
}, asProgress())

/** Gives the events before one that stops the subscriber some time. They would otherwise be cut off at each new try. */
const finishBefore = Effect.fnUntraced(function* <R>(dispatcher: Dispatcher<R>, error: unknown) {
  const { isSound, run } = dispatcher
  if (!isSound || !(error instanceof FollowerFailed || error instanceof UnreadableEvent)) return
  const { revision } = run.checkpoint
  yield* Effect.ignore(Effect.timeout(finish(dispatcher), run.stores.settings.leaseDuration))
  // A save counts as progress, and so takes the error off the checkpoint.
  if (run.checkpoint.revision > revision) yield* noteFailure(run, error)
})

export const makeBacklog = <R>(subscriber: Subscriber<R>): Backlog<R> => {
  const { name } = subscriber

  /** The runner has ended, so nobody else would look at why the checkpoint has changed. */
  const finishByHand = (dispatcher: Dispatcher<R>) =>
    Effect.catchTag(
      finish(dispatcher),
      "Moved",
      Effect.fnUntraced(function* () {
        yield* Effect.forEach(yield* dispatcher.run.stores.checkpoints.list(name), refuseIfPaused)
        return yield* mismatch(subscriber, "Outdated", "its checkpoint was changed while it handled parked events")
      })
    )

  const during: Backlog<R>["during"] = ({ isByHand, lock }, work) =>
    watchingHandlers(name, (whileHandling) =>
      Effect.gen(function* () {
        // Whoever runs a follower by hand has no part in its events.
        const services = Context.omit(ParentSpan)(yield* Effect.context<R>()) as Context.Context<R>
        const activity = besideTheRunner(yield* CurrentActivity)
        let scope = Scope.makeUnsafe()
        const hold: Hold<R> = {
          dispatcher: undefined,
          start: Effect.fnUntraced(function* (run, keying) {
            scope = Scope.makeUnsafe()
            const dispatcher = yield* makeDispatcher(subscriber, run, keying, lock, whileHandling).pipe(
              Scope.provide(scope),
              Effect.updateContext<never, R>(() => Context.add(services, CurrentActivity, activity))
            )
            dispatcher.lanes.retries = !isByHand && subscriber.key !== undefined
            return (hold.dispatcher = dispatcher)
          }),
          stop: Effect.suspend(() => {
            hold.dispatcher = undefined
            return Scope.close(scope, Exit.void)
          })
        }
        const ifStarted = <A, E>(use: (dispatcher: Dispatcher<R>) => Effect.Effect<A, E>) =>
          Effect.suspend((): Effect.Effect<unknown, E> =>
            hold.dispatcher === undefined ? Effect.void : use(hold.dispatcher)
          )
        const isResumed = (error: unknown) =>
          error instanceof FollowerPaused && hold.dispatcher !== undefined
            ? outlastPause(hold.dispatcher)
            : Effect.succeed(false)
        const halt = ifStarted(({ lanes }) => lanes.halt)
        const saveIfSound = ifStarted(({ isSound, save }) => (isSound ? Effect.ignore(save) : Effect.void))

        const fiber = yield* work.pipe(
          Effect.tap(isByHand ? ifStarted(finishByHand) : Effect.void),
          Effect.retry({ while: isResumed }),
          Effect.tapError((error) => ifStarted((dispatcher) => finishBefore(dispatcher, error))),
          Effect.ensuring(Effect.all([halt, saveIfSound, hold.stop])),
          Effect.provideService(CurrentHold, hold),
          Effect.forkChild
        )
        // If the lease is lost, the handlers stop at once. The work may be in a save, which cannot be interrupted.
        return yield* Effect.onInterrupt(Fiber.join(fiber), () => Effect.andThen(halt, Fiber.interrupt(fiber)))
      })
    )

  const startOver = Effect.fnUntraced(function* (hold: Hold<R>, run: Run<R>) {
    yield* hold.stop
    yield* refuseIfStillUnreadable(run, subscriber)
    const hasParked = (yield* quietly(run.stores.failures.listParked(name, {}, 1))).length > 0
    const keying = yield* quietly(keyingOf(run.stores, subscriber))
    if (hasParked) yield* rekey(run.stores, subscriber, keying)
    const dispatcher = yield* hold.start(run, keying)
    if (hasParked) dispatcher.resume()
    return dispatcher
  })

  const tend = Effect.fnUntraced(function* (hold: Hold<R>, run: Run<R>) {
    const present = hold.dispatcher
    const dispatcher = present !== undefined && continues(present, run) ? present : yield* startOver(hold, run)
    dispatcher.run = run
    yield* dispatcher.save
    yield* Effect.tapErrorTag(reportTrouble(dispatcher), "UnreadableEvent", rememberUnreadable(run, subscriber))
    const { byKey, quiet } = dispatcher.lanes
    if (subscriber.key !== undefined || (quiet.isOpen() && byKey.size === 0)) return

    // These were parked when it had a key. Now all events are of one key, so they come before any batch.
    yield* finish(dispatcher)
    const blockedBy = byKey.get("")?.blockedBy
    if (blockedBy !== undefined) return yield* blockedBy
  })

  return {
    during,
    tend: (run) => withHold((hold: Hold<R>) => tend(hold, run)),
    due: withHold(({ dispatcher }: Hold<R>) => {
      if (dispatcher === undefined) return Effect.never
      // The short wait lets one save cover many events.
      return dispatcher.lanes.due.whenOpen(Effect.asVoid(Effect.timeoutOption(dispatcher.lanes.quiet.await, patience)))
    }),
    failing: withHold(({ dispatcher }: Hold<R>) => Effect.succeed(dispatcher?.lanes.failing)),
    isAtRest: ({ failures }, until) =>
      parkedKeys(failures, name).pipe(
        Stream.filter((key) => key.first.position <= until && !isBlocked(subscriber, key)),
        Stream.runHead,
        Effect.map((busy) => busy._tag === "None")
      ),
    has: ({ failures }, stream, version) => failures.hasParked(name, stream, version)
  }
}

/** The delivery of a subscriber with a key. Each step has tended the backlog first, so there is a dispatcher. */
export const keyedDelivery = <R>(): Delivery<R> => ({
  checkpointMoves: "after the batch",
  commit: (_run, batch, position) =>
    // The batch came from this subscriber's own decoder.
    withHold(({ dispatcher }: Hold<R>) =>
      dispatcher!.deliver(batch as Batch as ReadonlyArray<Positioned<Dispatch<R>>>, position)
    )
})
