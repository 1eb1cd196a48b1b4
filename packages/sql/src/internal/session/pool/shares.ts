/**
 * Keeps slow transactions from taking the whole pool. They queue here, and so leave a connection for the single
 * statements that renew leases, check health and run commands.
 */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { CurrentFollower, type Share } from "eventfold/Storage"

/** Waits for a place, and keeps it until the scope closes. */
type Gate = Effect.Effect<void, never, Scope.Scope>

/** A semaphore alone would let whoever gives a place up take it again at once, ahead of those who wait. */
const makeGate = (places: number): Gate => {
  const [queue, free] = [Semaphore.makeUnsafe(1), Semaphore.makeUnsafe(places)]
  return queue.withPermit(free.takeScoped(1))
}

/** The gates for the transactions of each share, and for those of the application's own calls. */
export type Shares = Record<Share | "application", Gate>

/** Gives each follower a gate of its own, which its partitions and keys go through together. */
const gateOfEachFollower = (places: number): Gate => {
  const gates = new Map<string, Gate>()
  return Effect.flatMap(CurrentFollower, (name) =>
    name === undefined ? Effect.void : (gates.get(name) ?? gates.set(name, makeGate(places)).get(name)!)
  )
}

/** With the nine connections that PostgreSQL's default pool has beside its listener, the limits are 8, 7, 6 and 5. */
export const makeShares = (poolSize: number): Shares => {
  // One transaction may be waiting for another to begin, so even a small pool admits two.
  const all = Math.max(2, poolSize - 1)
  const background = Math.max(1, all - 1, Math.min(2, poolSize - 1))
  const application = makeGate(all)
  const inBackground = Effect.andThen(makeGate(background), application)
  const ofShare = Math.ceil(0.8 * background)
  const oneShare = (): Gate => Effect.andThen(makeGate(ofShare), inBackground)
  const followers = Effect.andThen(gateOfEachFollower(Math.max(2, ofShare - 1)), oneShare())
  return { application, followers, workflows: oneShare() }
}
