/** Decides at each step whether a fault strikes, and keeps the record. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Option from "effect/Option"
import * as Random from "effect/Random"
import * as Scheduler from "effect/Scheduler"
import type * as Scope from "effect/Scope"
import { InvalidInput } from "eventfold/Errors"
import type { Counts, Kind, Options, Step } from "../../Faults.ts"

/** A kind of fault that can strike only a few steps has a higher chance. */
const defaultChances: Record<Kind, number> = {
  failedStatement: 0.02,
  lostReply: 0.05,
  lateCommit: 0.08,
  crash: 0.01,
  expiredLease: 0.02,
  lostWakeUp: 0.25,
  redelivery: 0.15
}

export const kinds = Object.keys(defaultChances) as ReadonlyArray<Kind>

export const countsOf = (steps: ReadonlyArray<Step>): Counts =>
  Object.fromEntries(kinds.map((kind) => [kind, steps.filter(({ fault }) => fault === kind).length])) as Counts

const chancesOf = (faults: Options["faults"] = kinds): Effect.Effect<ReadonlyMap<string, number>, InvalidInput> => {
  const chances: Array<readonly [string, number]> = Array.isArray(faults)
    ? faults.map((kind: Kind) => [kind, defaultChances[kind]])
    : Object.entries(faults)
  for (const [kind, chance] of chances) {
    const problem = !Object.hasOwn(defaultChances, kind)
      ? `${JSON.stringify(kind)} is none of ${kinds.join(", ")}`
      : !(chance >= 0 && chance <= 1) && `the chance of ${kind} must be from 0 to 1`
    if (problem) return Effect.fail(new InvalidInput({ input: "faults", problem }))
  }
  return Effect.succeed(new Map(chances))
}

/** A simulated process, from its start until it crashes. */
export interface Process {
  readonly name: string
  readonly crash: Deferred.Deferred<void>
}

export const hasCrashed = (process: Process | undefined): boolean =>
  process !== undefined && Deferred.isDoneUnsafe(process.crash)

export const Current = Context.Reference<Process | undefined>("eventfold/Faults/Process", {
  defaultValue: () => undefined
})

export const Spared = Context.Reference<boolean>("eventfold/Faults/Spared", { defaultValue: () => false })

export interface Injector {
  readonly random: Random.Random
  readonly trace: ReadonlyArray<Step>
  /** Records a step, and gives the fault that strikes it, if any. A crashed process gets no further than this. */
  readonly step: (name: string, open: ReadonlyArray<Kind>) => Effect.Effect<Kind | undefined>
  /** Lets a crash strike between any two effects that make up `effect`. */
  readonly crashWithin: <A, E, R>(name: string, effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
  /** Runs `effect` up to `millis` from now, even if the caller has gone by then. */
  readonly later: (millis: number, effect: Effect.Effect<unknown, unknown>) => Effect.Effect<Fiber.Fiber<void>>
  readonly pause: (millis: number) => Effect.Effect<void>
  readonly asProcess: <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, Exclude<R, Scope.Scope>>
  readonly heal: Effect.Effect<void>
}

export const makeInjector = Effect.fnUntraced(function* ({
  faults,
  seed = 1
}: Options): Effect.fn.Return<Injector, InvalidInput, Scope.Scope> {
  if (!Number.isSafeInteger(seed)) return yield* new InvalidInput({ input: "seed", problem: "expected a whole number" })
  const chances = yield* chancesOf(faults)
  const random = yield* Random.withSeed(Random.Random, String(seed))
  const clock = yield* Clock.Clock
  const start = clock.currentTimeMillisUnsafe()
  const delayed = yield* FiberSet.make<void, never>()
  const trace: Array<Step> = []
  let healed = false
  let processes = 0
  /** The most operations that a handler has taken. A crash is as likely at any of them. */
  let longest = 8

  const isSpared = (fiber: Fiber.Fiber<unknown, unknown>): boolean => healed || fiber.getRef(Spared)
  const strikes = (kind: Kind, boost = 1): boolean => random.nextDoubleUnsafe() < boost * (chances.get(kind) ?? 0)
  const record = (process: Process | undefined, step: string, fault: Kind | undefined): void => {
    trace.push({
      at: Math.round(clock.currentTimeMillisUnsafe() - start),
      process: process?.name ?? "main",
      step,
      fault
    })
    if (fault === "crash") Deferred.doneUnsafe(process!.crash, Effect.void)
  }

  const step: Injector["step"] = (name, open) =>
    Effect.withFiber((fiber) => {
      const process = fiber.getRef(Current)
      if (hasCrashed(process)) return Effect.interrupt
      if (isSpared(fiber)) return Effect.undefined
      // Steps take uneven time, so that each seed interleaves the fibers in its own way.
      if (random.nextDoubleUnsafe() < 0.4) return Effect.andThen(Effect.yieldNow, step(name, open))
      const fault = open.find((kind) => (kind !== "crash" || process !== undefined) && strikes(kind))
      record(process, name, fault)
      return fault === "crash" ? Effect.interrupt : Effect.succeed(fault)
    })

  const crashWithin: Injector["crashWithin"] = (name, effect) =>
    Effect.withFiber((fiber) => {
      const process = fiber.getRef(Current)
      if (process === undefined || isSpared(fiber)) return effect
      const scheduler = fiber.getRef(Scheduler.Scheduler)
      const fatal = strikes("crash", 30) ? Math.ceil(longest * random.nextDoubleUnsafe()) : Infinity
      let operations = 0
      // The runtime asks its scheduler before every operation, also in the fibers that `effect` forks.
      return Effect.provideService(effect, Scheduler.Scheduler, {
        executionMode: scheduler.executionMode,
        makeDispatcher: () => scheduler.makeDispatcher(),
        shouldYield: (asking) => {
          longest = Math.max(longest, ++operations)
          if (operations !== fatal || healed || hasCrashed(process)) return scheduler.shouldYield(asking)
          record(process, name, "crash")
          asking.interruptUnsafe()
          return true
        }
      })
    })

  const later: Injector["later"] = (millis, effect) =>
    Effect.suspend(() =>
      FiberSet.run(delayed, Effect.delay(Effect.ignore(effect), Math.ceil(millis * random.nextDoubleUnsafe())))
    )
  const pause: Injector["pause"] = (millis) => Effect.flatMap(later(millis, Effect.void), Fiber.join)

  const asProcess = Effect.fnUntraced(function* <A, E, R>(effect: Effect.Effect<A, E, R>) {
    const name = `process ${++processes}`
    while (true) {
      const process = { name, crash: Deferred.makeUnsafe<void>() }
      const life = Effect.exit(Effect.provideService(Effect.scoped(effect), Current, process))
      const exit = yield* Effect.raceFirst(Effect.asSome(life), Effect.as(Deferred.await(process.crash), Option.none()))
      if (Option.isSome(exit) && !hasCrashed(process)) return yield* exit.value
      yield* pause(20)
    }
  })

  const heal = Effect.suspend(() => {
    healed = true
    return FiberSet.awaitEmpty(delayed)
  })

  return { random, trace, step, crashWithin, later, pause, asProcess, heal }
})
