/** A worker's time with one execution: from its claim until it finishes, suspends or is given up. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as HashMap from "effect/HashMap"
import * as Metadata from "eventfold/Metadata"
import { StatusChanged } from "../ExecutionEvent.ts"
import type { Ref } from "./definitions.ts"
import { asTenant, type Decide, type Journal } from "./journal.ts"
import { type Definition, runPass } from "./pass.ts"
import { makeRecorder } from "./recorder.ts"
import type { State } from "./state.ts"
import { inRealTime, pause } from "./time.ts"

export const giveUp: Decide = (_, at) => [StatusChanged.make({ at, status: "pending", worker: null, error: null })]

/** Whatever came during the pass may be what it waits for. Then the execution is kept, for another pass. */
const suspend =
  (began: State, error: string | null): Decide =>
  ({ requests, signals }, at) =>
    requests > began.requests || (error === null && HashMap.size(signals) > HashMap.size(began.signals))
      ? []
      : [StatusChanged.make({ at, status: "suspended", worker: null, error })]

export const run = Effect.fnUntraced(function* (journal: Journal, definition: Definition, ref: Ref, worker: string) {
  const copy = yield* journal.open(ref)
  const recorder = makeRecorder(journal, copy, worker)
  const { flush, isOurs, state, stopped } = recorder
  const { correlationId, summary, wasCutOff } = state()

  const passes = Effect.gen(function* () {
    for (let isRedoing = wasCutOff; isOurs(state());) {
      const began = state()
      const outcome = yield* runPass(journal, definition, copy, recorder, isRedoing)
      isRedoing = outcome._tag === "preempted"
      if (outcome._tag === "finished") yield* flush(() => [outcome.event])
      else if (outcome._tag === "preempted") yield* flush()
      else {
        yield* flush(suspend(began, outcome.error))
        if (outcome.error !== null && state().summary.error !== null)
          yield* Effect.logWarning(`Workflow ${JSON.stringify(summary.workflow)} failed, and waits to be resumed`)
      }
    }
  })
  const showSlowSteps = Effect.forever(Effect.andThen(pause(journal.storage.settings.pollInterval), flush()))
  const taken = journal.until(copy, (state) => !isOurs(state))
  // If this fails too, the execution is taken over as after a crash.
  const handOver = Deferred.succeed(stopped, undefined).pipe(
    Effect.andThen(flush(giveUp)),
    Effect.interruptible,
    Effect.timeout("2 seconds"),
    inRealTime,
    Effect.ignoreCause,
    Effect.forkDetach({ startImmediately: true }),
    Effect.flatMap(Fiber.await)
  )

  yield* asTenant(ref.tenant, Effect.raceAllFirst([passes, Deferred.await(stopped), taken, showSlowSteps])).pipe(
    Effect.ensuring(Effect.suspend(() => (isOurs(state()) ? handOver : Effect.void))),
    Metadata.provide({ correlationId: correlationId ?? ref.stream }),
    Effect.annotateLogs({ executionId: ref.stream })
  )
}, Effect.scoped)
