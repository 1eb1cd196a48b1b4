/** Starts one worker for each partition of each follower, and keeps their statuses. */
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as FiberSet from "effect/FiberSet"
import * as Scope from "effect/Scope"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { InvalidDefinition } from "../../Errors.ts"
import type * as Follower from "../../Follower.ts"
import { Lock } from "../../Lock.ts"
import type { Options, State, Status } from "../../Projector.ts"
import * as Settings from "../../Settings.ts"
import { type Stores, stores } from "../context/stores.ts"
import { traitsOf } from "../model/followerTraits.ts"
import { countOf } from "../model/partitions.ts"
import { startsNow } from "../model/storedDefinition.ts"
import { policyToRun } from "./kinds/index.ts"
import { type Holder, leaseName, ownerName } from "./lease.ts"
import { type Open, opener } from "./opening.ts"
import { CurrentPlacement } from "./placement.ts"
import { runWorker } from "./worker.ts"

const whyNotRunnable = (followers: ReadonlyArray<Follower.Any>): string | undefined => {
  if (!Array.isArray(followers) || followers.some((follower) => follower?.kind === undefined))
    return "expected an array of views, projections, subscribers and relays"
  const keys = followers.map(({ kind, name, version }) =>
    traitsOf({ kind }).hasGenerations ? leaseName(name, { version }) : name
  )
  const twice = followers.find(
    ({ kind, name }, index) =>
      keys.indexOf(keys[index]!) < index || followers.some((other) => other.name === name && other.kind !== kind)
  )
  return twice && `two followers are named "${twice.name}"`
}

const byUrgency: ReadonlyArray<State["status"]> = ["failing", "paused", "catching-up", "live", "standing-by"]

/** A follower is in the most urgent of the states that its workers in this process are in. */
const mostUrgent = (states: ReadonlyArray<State>): State =>
  states.reduce((a, b) => (byUrgency.indexOf(b.status) < byUrgency.indexOf(a.status) ? b : a))

/**
 * Runs a worker for each partition that the checkpoint is found to have. Other code may have chosen more partitions than
 * this code, and none of them may be left without a worker when that code stops.
 */
const runWorkers = Effect.fnUntraced(function* <R>(
  stores: Stores,
  holder: Holder,
  follower: Follower.Any<R>,
  open: Open,
  report: (state: State) => Effect.Effect<void>
) {
  const fork = yield* FiberSet.makeRuntime<R>()
  const place = yield* CurrentPlacement
  const states: Array<State> = []
  const startWorker = (): void => {
    const index = states.push({ status: "catching-up" }) - 1
    const setState = (state: State) =>
      Effect.suspend(() => {
        states[index] = state
        return report(mostUrgent(states))
      })
    fork(
      runWorker(stores, { ...holder, placement: place(follower.name, index) }, follower, index, openAndStart, setState)
    )
  }
  const openAndStart: Open = (policy) =>
    Effect.map(open(policy), (checkpoint) => {
      while (states.length < countOf(checkpoint)) startWorker()
      return checkpoint
    })
  startWorker()
  return yield* Effect.never
}, Effect.scoped)

export const superviseAll = Effect.fnUntraced(function* <R>(
  followers: ReadonlyArray<Follower.Any<R>>,
  { worker = "worker", ...options }: Options
) {
  const problem = whyNotRunnable(followers)
  if (problem !== undefined) return yield* new InvalidDefinition({ definition: "Projector.layer", problem })

  const base = yield* stores
  const own = { ...base, settings: yield* Settings.resolve(options, base.settings) }
  const holder = { lock: yield* Lock, owner: ownerName(worker) }
  const statuses = yield* SubscriptionRef.make<ReadonlyArray<Status>>(
    followers.map(({ name, version }) => ({ name, version, status: "catching-up" }))
  )

  // When the storage is silent, each worker takes seconds to stop. So they all stop at once.
  const workers = yield* Scope.fork(yield* Effect.scope, "parallel")
  for (const [index, follower] of followers.entries()) {
    const setState = (state: State): Effect.Effect<void> =>
      Effect.suspend(() => {
        const next = { name: follower.name, version: follower.version, ...state }
        if (Equal.equals(next, SubscriptionRef.getUnsafe(statuses)[index])) return Effect.void
        return SubscriptionRef.update(statuses, (all) => all.with(index, next))
      })
    const open = opener(own)
    // The checkpoint learns of new events before this process can append one, so no older worker passes it.
    // If that fails or takes long, the worker goes on with it and reports what it meets.
    const opening = Effect.catchTag(
      own.storage.detach(Effect.flatMap(policyToRun(own, follower), open)),
      ["FollowerMismatch", "FollowerFailed", "FollowerPaused"],
      () => Effect.void
    )
    // Only "now" cannot be made up for later.
    yield* startsNow(follower) ? opening : Effect.ignore(Effect.timeout(opening, "5 seconds"))
    yield* Effect.forkIn(own.storage.detach(runWorkers(own, holder, follower, open, setState)), workers)
  }
  return { status: SubscriptionRef.get(statuses), changes: SubscriptionRef.changes(statuses) }
})
