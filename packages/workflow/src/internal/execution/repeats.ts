/** A name that is used twice in one pass would get the first use's result, and its own work would be dropped. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { describeKey } from "../model/state.ts"
import { CurrentPass, type Pass } from "./pass.ts"
import { interruptSelf } from "./recorder.ts"

/** One list for each enclosing `repeatable`, of the names that were used within it. */
const Lists = Context.Reference<ReadonlyArray<Array<string>>>("eventfold/workflow/UsedNames", {
  defaultValue: () => []
})

const depart = ({ recorder }: Pass, key: string): Effect.Effect<void> =>
  recorder.depart(
    `The code asked for ${describeKey(key)} twice. Give each use a name of its own, or use Activity.retry.`
  )

/** Suspends the execution if the name has been used. */
export const refuseRepeat = (pass: Pass, key: string): Effect.Effect<void> =>
  pass.used.has(key) || pass.running.has(key) ? Effect.andThen(depart(pass, key), interruptSelf) : Effect.void

/** Holds a name while its step runs. A step that is cut off has no result, and may be asked for again. */
export const exclusively = <A>(pass: Pass, key: string, step: Effect.Effect<A>): Effect.Effect<A> =>
  Effect.ensuring(
    Effect.suspend(() => (pass.running.add(key), step)),
    Effect.sync(() => pass.running.delete(key))
  )

/** In a transaction, which may be run again, a use counts once that commits. */
export const noteUse = (pass: Pass, key: string): Effect.Effect<void> =>
  Effect.withFiber((fiber) =>
    pass.afterCommit(
      Effect.suspend(() => {
        if (pass.used.has(key)) return depart(pass, key)
        pass.used.add(key)
        for (const list of fiber.getRef(Lists)) list.push(key)
        return Effect.void
      })
    )
  ).pipe(Effect.andThen(Effect.suspend(() => (pass.recorder.isGoing() ? Effect.void : interruptSelf))))

/** If `effect` does not succeed, it may run again with the same names. */
export const repeatable = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.flatMap(CurrentPass, (pass) => {
    const list: Array<string> = []
    return Effect.onExit(
      Effect.updateService(effect, Lists, (outer) => [...outer, list]),
      (exit) => Effect.sync(() => Exit.isSuccess(exit) || list.forEach((key) => pass?.used.delete(key)))
    )
  })
