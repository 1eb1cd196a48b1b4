/** Tracks `DurableDeferred.raceAll`. An engine sees of it only a look for the winner's signal, and then that signal. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"

export interface Race {
  readonly name: string
  /** The place of its result, if it had one when this pass began it. */
  readonly settledAt: number | undefined
  isOpen: boolean
  /** Whether a branch has added a compensation or another finalizer to the workflow. */
  hasFinalizers: boolean
}

const Races = Context.Reference<ReadonlyArray<Race>>("eventfold/workflow/Races", { defaultValue: () => [] })

export const isRace = (signal: string): boolean => signal.startsWith("raceAll/")

/** The races that a fiber is a branch of, outermost first. */
export const racesOf = (fiber: Fiber.Fiber<unknown, unknown>): ReadonlyArray<Race> =>
  fiber.getRef(Races).filter(({ isOpen }) => isOpen)

export const currentRaces: Effect.Effect<ReadonlyArray<Race>> = Effect.withFiberSucceed(racesOf)

/** The caller forks the branches next, and they inherit its context. It keeps that context, so a race is closed too. */
export const enterRace = (race: Race): Effect.Effect<void> =>
  Effect.withFiberSucceed((fiber) => fiber.setContext(Context.add(fiber.context, Races, [...racesOf(fiber), race])))

/** Effect tells an engine nothing of a compensation. All that shows is that a branch uses the workflow's scope. */
export const watchForFinalizers = (scope: Scope.Scope): void => {
  let { state } = scope
  Object.defineProperty(scope, "state", {
    get: () => {
      const fiber = Fiber.getCurrent()
      for (const race of fiber === undefined ? [] : racesOf(fiber)) race.hasFinalizers = true
      return state
    },
    set: (next) => {
      state = next
    }
  })
}

export const countFinalizers = ({ state }: Scope.Scope): number =>
  state._tag === "Open" ? (state.finalizers?.size ?? 1) : 0
