/** Seeded faults around any storage, and a check that a follower survives them. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Random from "effect/Random"
import type * as Scope from "effect/Scope"
import type { InvalidInput } from "eventfold/Errors"
import type * as Follower from "eventfold/Follower"
import type * as Storage from "eventfold/Storage"
import type * as View from "eventfold/View"
import * as checks from "./internal/faults/check.ts"
import { FaultCheckFailed } from "./internal/faults/failure.ts"
import * as injectors from "./internal/faults/injector.ts"
import { makeFaulty } from "./internal/faults/stores.ts"
import * as time from "./internal/faults/time.ts"

export { FaultCheckFailed }

/**
 * - `failedStatement`: a statement or a commit fails. Its transaction is lost, and after a deadlock runs again.
 * - `lostReply`: a write commits, and its caller gets an error.
 * - `lateCommit`: a write commits late, perhaps after its caller got an error.
 * - `crash`: a process stops between two steps, and starts again.
 * - `expiredLease`: a worker stalls, loses its leases, and goes on unaware.
 * - `lostWakeUp`: a notification reaches nobody.
 * - `redelivery`: a batch is handled, and its checkpoint fails to move.
 */
export type Kind =
  | "failedStatement"
  | "lostReply"
  | "lateCommit"
  | "crash"
  | "expiredLease"
  | "lostWakeUp"
  | "redelivery"

/** Every kind of fault. */
export const kinds: ReadonlyArray<Kind> = injectors.kinds

/** How often each kind has struck. */
export type Counts = Readonly<Record<Kind, number>>

/** A call of the storage or of a handler, or the reply to a write. */
export interface Step {
  /** Milliseconds since the layer was built. */
  readonly at: number
  readonly process: string
  readonly step: string
  readonly fault: Kind | undefined
}

/** Which faults strike. */
export interface Options {
  /** 1 by default. */
  readonly seed?: number | undefined
  /** All kinds by default. Give some kinds, or for each its chance, from 0 to 1, at a step that it can strike. */
  readonly faults?: ReadonlyArray<Kind> | { readonly [K in Kind]?: number } | undefined
}

/** The faults of `layer`. */
export class Faults extends Context.Service<
  Faults,
  {
    readonly trace: Effect.Effect<ReadonlyArray<Step>>
    readonly heal: Effect.Effect<void>
    readonly asProcess: <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, Exclude<R, Scope.Scope>>
  }
>()("eventfold/testing/Faults") {}

/** The storage that it is provided with, under faults. It seeds `Random` too, which workers back off by. */
export const layer = (options: Options = {}): Layer.Layer<Storage.Services | Faults, InvalidInput, Storage.Services> =>
  Layer.effectContext(
    Effect.gen(function* () {
      const injector = yield* injectors.makeInjector(options)
      const { asProcess, heal, random, trace } = injector
      return makeFaulty(yield* Effect.context<Storage.Services>(), injector).stores.pipe(
        Context.add(Faults, { asProcess, heal, trace: Effect.sync(() => [...trace]) }),
        Context.add(Random.Random, random)
      )
    })
  )

/** Every step so far that a fault could have struck. */
export const trace: Effect.Effect<ReadonlyArray<Step>, never, Faults> = Faults.use(({ trace }) => trace)

/** How often each kind has struck so far. */
export const counts: Effect.Effect<Counts, never, Faults> = Effect.map(trace, injectors.countsOf)

/** Ends the faults, and waits for the late commits to land. */
export const heal: Effect.Effect<void, never, Faults> = Faults.use(({ heal }) => heal)

/** Runs `effect` with no faults, as for setting up or looking on. */
export const without = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.provideService(effect, injectors.Spared, true)

/**
 * Runs `effect` as a process, which is what a crash strikes. It is then interrupted, none of its finalizers reaches the
 * storage, and it starts again from the top.
 */
export const asProcess = <A, E, R>(
  effect: Effect.Effect<A, E, R>
): Effect.Effect<A, E, Faults | Exclude<R, Scope.Scope>> => Faults.use(({ asProcess }) => asProcess(effect))

/**
 * Runs `effect` on a test clock of its own, which moves on whenever every fiber waits. Provide `MemoryStorage.layer` and
 * `layer` inside it, and a seed replays exactly.
 */
export const simulate: <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R> = time.simulate

/** Options of `check`. `seed` is that of the first run. */
export interface CheckOptions<Given, Read, Setup, Stored, StorageNeeds, Provided, LayerNeeds> extends Options {
  /** Writes the history. It runs once, with no faults, and every run gets the events that it stored. */
  readonly given: Effect.Effect<unknown, unknown, Given>
  /** Gives what the follower has built. For a view, all of its rows by default. */
  readonly read?: Effect.Effect<unknown, unknown, Read> | undefined
  /** Starts each run, as by creating tables. A projection's `reset` follows it. */
  readonly setup?: Effect.Effect<unknown, unknown, Setup> | undefined
  /** Memory by default. Each build must give an empty storage. */
  readonly storage?: Layer.Layer<Storage.Services | Stored, unknown, StorageNeeds> | undefined
  /** Other services, built anew for each run on top of the storage. */
  readonly layer?: Layer.Layer<Provided, unknown, LayerNeeds> | undefined
  /** By default time is real with a `storage`, and otherwise simulated. */
  readonly realTime?: boolean | undefined
  /** The seeds to try: 50 by default, or 5 in real time. */
  readonly runs?: number | undefined
}

/**
 * Has two workers run the follower under faults, once for each seed, and fails with `FaultCheckFailed` unless its read
 * model ends as in a clean run. Gives how often each kind of fault struck.
 */
export const check = <
  F extends Follower.Any,
  Given = never,
  Read = never,
  Setup = never,
  Stored = never,
  StorageNeeds = never,
  Provided = never,
  LayerNeeds = never
>(
  follower: F,
  options: CheckOptions<Given, Read, Setup, Stored, StorageNeeds, Provided, LayerNeeds> &
    (F extends View.Any ? unknown : { readonly read: unknown })
): Effect.Effect<
  Counts,
  FaultCheckFailed | InvalidInput,
  | StorageNeeds
  | Exclude<Exclude<Follower.Services<F> | Given | Read | Setup, Provided> | LayerNeeds, Storage.Services | Stored>
> =>
  // Each run provides the storage and the layer, and the rest comes from the caller's context.
  checks.check(follower as Follower.Any<never>, options as checks.Erased)
