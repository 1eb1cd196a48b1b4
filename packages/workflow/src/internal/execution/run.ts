/** A worker's time with one execution: from its claim until it finishes, suspends or is given up. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { SignalReceived, StatusChanged } from "../../ExecutionEvent.ts"
import { type Decide, type Journal } from "../journal/journal.ts"
import { persistently } from "../journal/retry.ts"
import { now, pause } from "../journal/time.ts"
import { voidExit } from "../model/codecs.ts"
import type { Ref } from "../model/definitions.ts"
import { dueTimers, nextDueAt, type State } from "../model/state.ts"
import { type Definition, type Pass, runPass } from "./pass.ts"
import { makeRecorder } from "./recorder.ts"

export const giveUp: Decide = (_, at) => [StatusChanged.make({ at, status: "pending", worker: null, error: null })]

export const fireTimers: Decide = (state, at) =>
  dueTimers(state, at).map((name) => SignalReceived.make({ at, name, exit: voidExit }))

/** Whatever came during the pass may be what it waits for. Then the execution is kept, for another pass. */
const suspend =
  (began: State, error: string | null): Decide =>
  (state, at) =>
    state.requests > began.requests || (error === null && state.signals > began.signals)
      ? []
      : [StatusChanged.make({ at, status: "suspended", worker: null, error, dueAt: nextDueAt(state) })]

export const run = Effect.fnUntraced(function* (journal: Journal, definition: Definition, ref: Ref, worker: string) {
  const copy = yield* journal.open(ref)
  const recorder = makeRecorder(journal, copy, worker)
  const { flush, isOurs, state, stopped } = recorder
  const { rewinds, summary, wasCutOff } = state()
  let began = state()
  const warn = Effect.logWarning(`Workflow ${JSON.stringify(summary.workflow)} failed, and waits to be resumed`)

  const childChecks: Pass["childChecks"] = new Set()

  /** Stores what is noted. The children whose starts that records are checked afterwards. */
  const flushAndCheck = Effect.gen(function* () {
    const checks = [...childChecks]
    yield* flush()
    if (state().rewinds !== rewinds) return
    const runCheck = (check: (typeof checks)[number]) =>
      Effect.map(persistently(check), () => childChecks.delete(check))
    yield* Effect.forEach(checks, runCheck, { concurrency: 16, discard: true })
  })

  const passes = Effect.gen(function* () {
    for (let isRedoing = wasCutOff; isOurs(state());) {
      if (dueTimers(state(), yield* now).length > 0) yield* flush(fireTimers)
      began = state()
      const outcome = yield* runPass(journal, definition, copy, recorder, childChecks, isRedoing)
      isRedoing = outcome._tag === "preempted"
      if (outcome._tag === "finished") yield* flush(() => [outcome.event])
      else if (outcome._tag === "preempted") yield* flush()
      else {
        yield* flush(suspend(began, outcome.error))
        if (outcome.error !== null && state().summary.error !== null) yield* warn
      }
    }
  })
  const showSlowSteps = Effect.forever(Effect.andThen(pause(journal.storage.settings.pollInterval), flushAndCheck))
  const taken = journal.until(copy, (state) => !isOurs(state))
  const leave = Effect.fnUntraced(function* () {
    const departure = yield* Effect.orElseSucceed(Deferred.await(stopped), () => undefined)
    if (departure !== undefined) yield* Effect.andThen(flush(suspend(began, departure.error)), warn)
    yield* flush(giveUp)
  })
  // If this fails too, the execution is taken over as after a crash.
  const handOver = Deferred.succeed(stopped, undefined).pipe(
    Effect.andThen(leave),
    Effect.interruptible,
    // Only the limit is in real time. The events have the program's time, by which workers look for what is due.
    Effect.raceFirst(pause("2 seconds")),
    Effect.ignoreCause,
    Effect.forkDetach({ startImmediately: true }),
    Effect.flatMap(Fiber.await)
  )

  yield* Effect.raceAllFirst([passes, Deferred.await(stopped), taken, showSlowSteps]).pipe(
    Effect.ensuring(Effect.suspend(() => (isOurs(state()) ? handOver : Effect.void))),
    Effect.andThen(() => (childChecks.size > 0 ? flushAndCheck : Effect.void)),
    journal.asExecution(copy),
    Effect.annotateLogs({ executionId: ref.stream })
  )
}, Effect.scoped)
