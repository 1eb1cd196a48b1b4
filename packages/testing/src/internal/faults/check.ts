/** Compares runs under faults with a clean one. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Random from "effect/Random"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import type { Append } from "eventfold/Commit"
import { describeError, InvalidInput } from "eventfold/Errors"
import { EventStore } from "eventfold/EventStore"
import type * as Follower from "eventfold/Follower"
import * as MemoryStorage from "eventfold/MemoryStorage"
import * as Projector from "eventfold/Projector"
import { type Services, Storage } from "eventfold/Storage"
import type * as View from "eventfold/View"
import type { CheckOptions, Counts, Step } from "../../Faults.ts"
import { inRealTime } from "#core/shared/realTime"
import { FaultCheckFailed } from "./failure.ts"
import { countsOf, type Injector, makeInjector, Spared } from "./injector.ts"
import { differences, readingOf } from "./readings.ts"
import { runUnderFaults, recordHistory, rowsOf, settle, write } from "./runs.ts"
import { type Faulty, makeFaulty } from "./stores.ts"
import { simulate } from "./time.ts"

/** The options without their type parameters. The public signature has already required their services. */
export type Erased = CheckOptions<never, never, never, never, never, never, never>

const refuse = (input: string, problem: string) => Effect.fail(new InvalidInput({ input, problem }))

export const check = Effect.fnUntraced(function* (
  definition: Follower.Any<never>,
  options: Erased
): Effect.fn.Return<Counts, FaultCheckFailed | InvalidInput> {
  // A view's trials are turned off, so that the runs below can judge even a view that the trials would refuse as impure.
  const follower = definition.kind === "view" ? { ...definition, underTrial: undefined } : definition
  const { faults, given, layer = Layer.empty, seed: first = 1, setup = Effect.void } = options
  const { storage = MemoryStorage.layer, realTime = options.storage !== undefined, runs = realTime ? 5 : 50 } = options
  if (!Number.isSafeInteger(runs) || runs < 1) return yield* refuse("runs", "expected a whole number from 1")
  if (!Number.isSafeInteger(first)) return yield* refuse("seed", "expected a whole number")
  if (!Effect.isEffect(given)) return yield* refuse("given", "expected an Effect that writes the history")
  if (follower.kind !== "view" && !Effect.isEffect(options.read))
    return yield* refuse("read", `expected an Effect that gives what ${follower.kind} "${follower.name}" has built`)

  /** Faults are off, except where `body` turns them on. */
  const onEmptyStorage = <A>(
    seed: number,
    body: (injector: Injector, faulty: Faulty) => Effect.Effect<A, unknown, Services | Scope.Scope>
  ): Effect.Effect<A, FaultCheckFailed | InvalidInput> =>
    Effect.gen(function* () {
      const injector = yield* makeInjector({ seed, faults })
      const real = yield* Layer.build(Layer.fresh(storage))
      if ((yield* Context.get(real, EventStore).head) > 0)
        return yield* refuse("storage", "each build of the layer must give an empty storage")
      const faulty = makeFaulty(real, injector)
      const service = Context.get(faulty.stores, Storage)
      // Simulated time jumps ahead while a handler waits for real I/O, which would time the handler out.
      const settings = realTime ? service.settings : { ...service.settings, handlerTimeout: Duration.days(1) }
      const context = Context.merge(real, faulty.stores).pipe(
        Context.add(Storage, { ...service, settings }),
        Context.add(Random.Random, injector.random)
      )
      return yield* Effect.andThen(setup, () => body(injector, faulty)).pipe(
        Effect.provide(Layer.fresh(layer)),
        Effect.provideContext(context)
      )
    }).pipe(
      Effect.scoped,
      // Any other error happened without an injected fault, so the test itself is broken.
      Effect.catch((error) =>
        error instanceof FaultCheckFailed || error instanceof InvalidInput ? Effect.fail(error) : Effect.die(error)
      ),
      Effect.provideService(Spared, true),
      // Workers log every fault that they meet.
      Effect.provideService(References.MinimumLogLevel, "None"),
      realTime ? inRealTime : simulate
    )

  const history: ReadonlyArray<Append> = yield* onEmptyStorage(0, () => Effect.andThen(given, recordHistory))
  const read = Effect.map(options.read ?? rowsOf(follower as View.Any, history), readingOf) // only a view may lack `read`
  // A first catch-up on the empty log fixes the position of a follower that starts from "now".
  const start = Effect.andThen(
    follower.kind === "projection" ? follower.reset : Effect.void,
    Projector.catchUp(follower)
  )

  const cleanRun = (seed: number) =>
    onEmptyStorage(seed, () =>
      Effect.gen(function* () {
        yield* start
        const before = yield* Effect.catchCause(read, () => Effect.succeed(readingOf(undefined)))
        yield* Effect.sleep(seed)
        const failures = yield* Effect.andThen(write(history), settle(follower))
        return { before, failures, after: yield* read, appends: (yield* recordHistory).length > history.length }
      })
    )
  const clean = yield* cleanRun(1)
  if (differences(clean.before, clean.after).length === 0) {
    const problem = "the read model is the same before and after the history, so it would show nothing"
    return yield* refuse("check", [problem, ...clean.failures.slice(0, 1)].join("; "))
  }
  const [difference] = differences(clean.after, (yield* cleanRun(2)).after)
  if (difference !== undefined) {
    const advice = "Empty the read model in `setup`, and leave times and random values out of `read`"
    return yield* refuse("check", `two clean runs differ: ${difference}. ${advice}`)
  }

  const limit = Duration.millis((realTime ? 2000 : 20_000) + 50 * history.length)
  const struck: Array<Step> = []
  for (let seed = first; seed < first + runs; seed++) {
    yield* onEmptyStorage(seed, (injector, faulty) =>
      Effect.gen(function* () {
        yield* start
        // What a follower appends would fall between the history's events, in other places than in the clean run.
        if (clean.appends) yield* write(history)
        const found = yield* runUnderFaults(injector, faulty, follower, clean.appends ? [] : history, limit).pipe(
          Effect.andThen(settle(follower)),
          Effect.zipWith(read, (failures, after) => [
            ...(failures.length > clean.failures.length ? failures : []),
            ...differences(clean.after, after)
          ]),
          Effect.catchCause((cause) => Effect.succeed([`it fails for good: ${describeError(Cause.squash(cause))}`]))
        )
        const faults = injector.trace.filter(({ fault }) => fault !== undefined)
        if (found.length > 0)
          return yield* new FaultCheckFailed({ follower: follower.name, seed, faults, differences: found })
        struck.push(...faults)
      })
    )
  }
  if (struck.length === 0)
    return yield* refuse("check", "no fault struck, so it showed nothing. Raise `runs` or the chances")
  return countsOf(struck)
})
