/**
 * A body keeps the values that it was given in its own variables, where no erasure reaches them. So once one of their
 * subjects has been forgotten, it starts no further step. It is replayed instead, and gets `Forgotten`.
 */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { type SubjectId, subjectKey } from "eventfold/KeyStore"
import { forgotten } from "eventfold/Personal"
import { inRealTime } from "#core/shared/realTime"
import type { Journal } from "../journal/journal.ts"
import { pause } from "../journal/time.ts"
import type { Shape } from "../model/personal.ts"
import type { Recorder } from "./recorder.ts"

/** The personal values of one pass. */
export interface Erasures {
  /** Opens a text for the body. A failure is a sentence. */
  readonly reveal: (shape: Shape | undefined, text: string) => Effect.Effect<Result.Result<string, string>>
  /** Like `HeldValues.declare`, for the pass's workflow. */
  readonly declare: (part: string, shape: Shape | undefined) => Effect.Effect<void>
  /** Call it after a transaction. A rollback drops the declarations made within it, but not its steps' results. */
  readonly declareAgain: Effect.Effect<void>
  /** Whether the body has been given `Forgotten`, and so may take another path than the record has. */
  readonly hasGivenForgotten: () => boolean
  /** Stops the run if it holds a value that has been erased. `key` is the step that is about to start. */
  readonly beforeStep: (key: string, running: ReadonlySet<string>) => Effect.Effect<void>
}

export const makeErasures = ({ personal, storage }: Journal, recorder: Recorder, tenant: string): Erasures => {
  /** Each with the last act after which its key was seen. */
  const held = new Map<string, { readonly subject: SubjectId; checkedAfter?: string }>()
  /** The steps that have found the pass to be out of date. */
  const stopped = new Set<string>()

  let hasGivenForgotten = false

  /** The parts that were declared within a transaction. */
  const uncommitted = new Map<string, Shape>()

  const declare = Effect.fnUntraced(function* (part: string, shape: Shape | undefined) {
    if (shape !== undefined && (yield* storage.inTransaction)) uncommitted.set(part, shape)
    yield* recorder.fetch(personal.declare(recorder.state().summary.workflow, part, shape?.ast))
  })

  const declareAgain = Effect.gen(function* () {
    for (const [part, shape] of uncommitted) {
      yield* declare(part, shape)
      uncommitted.delete(part)
    }
  })

  const holdsErased = Effect.gen(function* () {
    const act = yield* personal.lastAct
    const doubtful = [...held.values()].filter(({ checkedAfter }) => checkedAfter !== act)
    if (doubtful.length > 0 && (yield* personal.isAnyForgotten(doubtful.map(({ subject }) => subject)))) return true
    for (const each of doubtful) each.checkedAfter = act
    return false
  })

  /** A replay would cut off the steps in flight, so they get some time to finish. A transaction may be in their way. */
  const awaitOthers = Effect.fnUntraced(function* (running: ReadonlySet<string>) {
    if (yield* storage.inTransaction) return
    const finished = Effect.repeat(pause("20 millis"), { until: () => [...running].every((key) => stopped.has(key)) })
    yield* inRealTime(Effect.timeoutOption(finished, storage.settings.leaseDuration))
  })

  const stopIfErased = Effect.fnUntraced(function* (key: string, running: ReadonlySet<string>) {
    if (stopped.size === 0 && !(yield* recorder.fetch(holdsErased))) return
    stopped.add(key)
    yield* awaitOthers(running)
    return yield* recorder.halt()
  })

  return {
    reveal: (shape, stored) =>
      Effect.map(
        recorder.fetch(personal.reveal(tenant, shape?.ast, stored)),
        Result.map(({ subjects, text }) => {
          for (const subject of subjects) if (!held.has(subjectKey(subject))) held.set(subjectKey(subject), { subject })
          hasGivenForgotten ||= text.includes(forgotten._tag)
          return text
        })
      ),
    declare,
    declareAgain,
    hasGivenForgotten: () => hasGivenForgotten,
    beforeStep: (key, running) => (held.size === 0 ? Effect.void : stopIfErased(key, running))
  }
}
