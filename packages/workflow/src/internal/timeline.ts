/**
 * Keeps a pass in step with the record. Branches get their results in the order in which those happened, and only once
 * the code has reached everything that the record has before them. So a race ends the same way in every pass, and
 * code that has departed from the record is stopped before it does anything new.
 */
import * as Deferred from "effect/Deferred"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import { interruptSelf, type Recorder } from "./recorder.ts"
import { describeKey, type Milestone, milestonesOf } from "./state.ts"
import { inRealTime } from "./time.ts"

/** What a branch waits for. */
export interface Turn {
  /** `start` is permission to do something that is not on record. The others are results: a signal, or a step's success or failure. */
  readonly kind: "start" | "signal" | "success" | "failure"
  /** Its place in the record, which is `Infinity` for a start. */
  readonly place: number
  /** Whether the branch also waits until the code has reached the milestones before that place. */
  readonly followsMilestones: boolean
}

export interface Timeline {
  /** Notes that the code has asked for a step, a timer or a race. */
  readonly reach: (key: string) => void
  /** Stops expecting what was done within a race. */
  readonly skipRace: (name: string) => void
  readonly awaitTurn: (turn: Turn) => Effect.Effect<void>
  /** Like `awaitTurn`, but does not wait for the results of other branches. */
  readonly awaitMilestones: (turn: Turn) => Effect.Effect<void>
  /** Whether a branch has yet to get a result that is on record. */
  readonly isBehind: () => boolean
  /** No branch gets a result meanwhile. */
  readonly pauseFor: <A>(effect: Effect.Effect<A>) => Effect.Effect<A>
  /** No milestone counts as missing meanwhile, since the caller may be on its way to it. */
  readonly allowFor: <A>(effect: Effect.Effect<A>) => Effect.Effect<A>
  /** Checks that the body has reached all its milestones, and from then on expects those of its finalizers. */
  readonly endBody: (finalizers: number) => Effect.Effect<void>
}

interface Waiter extends Turn {
  readonly resume: () => void
}

/** How much longer than it first took a branch may be on its way to a milestone. */
export const graceMillis = 2000

export const makeTimeline = Effect.fnUntraced(function* (recorder: Recorder, lease: Duration.Duration) {
  const milestones = milestonesOf(recorder.state())
  const isFirstPass = recorder.state().places === 0
  /** The milestones that the code has yet to reach, latest first. */
  let expected = milestones.filter(({ origin }) => origin.finalizers === undefined)
  const [reached, skippedRaces] = [new Set<string>(), new Set<string>()]
  /** In the order of their places. */
  let waiters: Array<Waiter> = []
  let lastServed: Fiber.Fiber<unknown, unknown> | undefined
  let firstToAsk: Fiber.Fiber<unknown, unknown> | undefined
  let hasBranches = false
  let [pauses, allowances, changes] = [0, 0, 0]
  const changed = Latch.makeUnsafe()

  const noteChange = (): void => {
    changes++
    if (waiters.length > 0) changed.openUnsafe()
  }

  const firstMissing = (): Milestone | undefined => {
    const isDone = ({ key, origin }: Milestone) =>
      reached.has(key) || origin.races.some((race) => skippedRaces.has(race))
    while (expected.length > 0 && isDone(expected.at(-1)!)) expected.pop()
    return expected.at(-1)
  }

  const isReady = ({ followsMilestones, place }: Turn): boolean =>
    !followsMilestones || place <= (firstMissing()?.place ?? Infinity)

  const departFrom = ({ key }: Milestone): Effect.Effect<void> =>
    recorder.depart(
      `The record has ${describeKey(key)}, which this code did not reach in its turn. Was it renamed, removed or moved?`
    )

  /** A step's failure ends the branches beside it. They get their successes first, so that those are compensated. */
  const takeNext = (): ReadonlyArray<Waiter> => {
    const first = pauses === 0 ? waiters.find(isReady) : undefined
    if (first === undefined) return []
    const success = first.kind === "failure" && waiters.find((waiter) => waiter.kind === "success" && isReady(waiter))
    if (first.kind !== "start") return waiters.splice(waiters.indexOf(success || first), 1)
    const starts = waiters.filter(isReady)
    waiters = waiters.filter((waiter) => !isReady(waiter))
    return starts
  }

  const serve = Effect.gen(function* () {
    while (true) {
      yield* Effect.suspend(() => (waiters.length > 0 ? Effect.void : (changed.closeUnsafe(), changed.await)))
      // Every branch first runs as far as it can, since it may be about to ask for an earlier result.
      for (let seen = -1; seen !== changes; yield* Effect.andThen(Effect.yieldNow, Effect.yieldNow)) seen = changes
      const next = takeNext()
      for (const { resume } of next) resume()
      if (next.length > 0 || waiters.length === 0) continue

      const [missing, seen] = [pauses + allowances === 0 ? firstMissing() : undefined, changes]
      changed.closeUnsafe()
      const patience = missing === undefined ? Infinity : graceMillis + Math.min(missing.lead, Duration.toMillis(lease))
      yield* inRealTime(Effect.timeoutOption(changed.await, patience))
      if (missing !== undefined && seen === changes) return yield* departFrom(missing)
    }
  })
  // A finalizer cannot be interrupted, so one that waits has to be told that the run is over.
  const dismiss = Effect.sync(() => waiters.splice(0).forEach(({ resume }) => resume()))
  const scope = yield* Effect.scope
  const startServing = yield* Effect.cached(
    Effect.forkIn(
      Effect.ensuring(Effect.raceFirst(serve, Effect.exit(Deferred.await(recorder.stopped))), dismiss),
      scope
    )
  )
  const context = yield* Effect.context<never>()

  const queue = (turn: Turn) =>
    Effect.callback<void>((resume) => {
      if (!recorder.isGoing()) return resume(Effect.void)
      const waiter: Waiter = { ...turn, resume: () => resume(Effect.void) }
      waiters.splice(waiters.findLastIndex(({ place }) => place <= turn.place) + 1, 0, waiter)
      noteChange()
      return Effect.sync(() => {
        waiters = waiters.filter((other) => other !== waiter)
        noteChange()
      })
    })

  const timeline: Timeline = {
    reach: (key) => {
      if (milestones.length > 0) reached.add(key)
      hasBranches ||= (firstToAsk ??= Fiber.getCurrent()) !== Fiber.getCurrent()
      noteChange()
    },
    skipRace: (name) => {
      skippedRaces.add(name)
      noteChange()
    },
    awaitTurn: (turn) =>
      Effect.withFiber((fiber) => {
        // Steps that follow each other in one branch, with no other branch waiting, need no queue.
        const isNext =
          turn.kind === "start" ? isFirstPass || fiber === lastServed : turn.kind === "success" && fiber === lastServed
        const served = Effect.suspend(() => ((lastServed = fiber), recorder.isGoing() ? Effect.void : interruptSelf))
        if (isNext && waiters.length === 0 && pauses === 0 && isReady(turn)) return served
        return Effect.andThen(
          Effect.andThen(Effect.uninterruptible(Effect.setContext(startServing, context)), queue(turn)),
          served
        )
      }),
    awaitMilestones: (turn) => Effect.suspend(() => (isReady(turn) ? Effect.void : timeline.awaitTurn(turn))),
    isBehind: () => waiters.some(({ kind }) => kind !== "start"),
    pauseFor: (effect) =>
      Effect.acquireUseRelease(
        Effect.sync(() => pauses++),
        () => effect,
        () => Effect.sync(() => (pauses--, noteChange()))
      ),
    allowFor: (effect) =>
      Effect.acquireUseRelease(
        Effect.sync(() => (allowances++, noteChange())),
        () => effect,
        () => Effect.sync(() => (allowances--, noteChange()))
      ),
    endBody: (finalizers) =>
      Effect.suspend(() => {
        const missing = firstMissing()
        if (missing !== undefined) return Effect.andThen(departFrom(missing), interruptSelf)
        // Branches may add their compensations in another order each time, and a late result may add one more.
        expected = hasBranches ? [] : milestones.filter(({ origin }) => origin.finalizers === finalizers)
        return Effect.void
      })
  }
  return timeline
})
