/** Lets `eventfold/cluster` say which process should hold each lease. Without it, whoever comes first keeps a lease. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { StorageError } from "../../Errors.ts"
import type { Lease } from "../shared/lease.ts"

export interface Placement {
  /** Asked before each try to take the lease. If it answers false, the worker stands by. */
  readonly mayTake: (lease: Lease) => Effect.Effect<boolean, StorageError>
  /** Runs for as long as the worker waits for the lease. */
  readonly whileWaiting: (lease: Lease) => Effect.Effect<never>
  /** Runs while the worker holds the lease. When it ends, the worker stops and gives the lease back. */
  readonly untilAskedFor: (lease: Lease) => Effect.Effect<void>
}

export const firstComeFirstServed: Placement = {
  mayTake: () => Effect.succeed(true),
  whileWaiting: () => Effect.never,
  untilAskedFor: () => Effect.never
}

/** Gives the placement of one of a follower's partitions. A follower without partitions has index 0. */
export type Place = (follower: string, index: number) => Placement

/** `Projector.layer` reads it for its workers. Runs by hand are never placed. */
export const CurrentPlacement = Context.Reference<Place>("eventfold/CurrentPlacement", {
  defaultValue: () => () => firstComeFirstServed
})
