/**
 * Moves each partition's lease to the runner that has the partition's shard. That runner asks for the lease, and any
 * other holder then gives it back.
 *
 * A `Singleton` for each partition would be simpler, but it runs nowhere while its shard is on a runner that has not
 * registered it, as during a deployment that adds a follower. Here such a runner never asks, so the lease stays in use.
 */
import type { Place, Placement } from "#core/follow/placement"
import { acquire, everyThirdOf, type Lease, release } from "#core/shared/lease"
import { listen, quietly } from "#core/shared/wakeUps"
import { Sharding } from "effect/cluster/Sharding"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { InvalidSetting } from "eventfold/Errors"
import * as Settings from "eventfold/Settings"
import { Storage } from "eventfold/Storage"
import { partitionShards } from "./shards.ts"

/** A request is a lease too, so that of a runner which has crashed runs out. */
const requestFor = (lease: Lease): Lease => ({ ...lease, name: `${lease.name}/wanted` })

const isWantedByAnother = (lease: Lease) =>
  Effect.map(quietly(lease.lock.owner(requestFor(lease).name)), (owner) => (owner ?? lease.owner) !== lease.owner)

/** A lease that is free is taken within this time, and so costs no request. */
const firstRequestDelay = Duration.millis(100)

/** `isChosen` says from memory whether this runner has the partition's shard. */
const placementBy = (
  isChosen: () => boolean,
  storage: Storage["Service"],
  pollInterval: Duration.Duration
): Placement => {
  /** Keeps asking until the shard has moved on. It ends at once if the shard's last runner has yet to withdraw its request. */
  const ask = (request: Lease): Effect.Effect<void> => {
    const renew = Effect.orElseSucceed(acquire(request), () => false)
    const keepAsking = Effect.gen(function* () {
      if (yield* renew) yield* Effect.andThen(storage.notify("leases"), everyThirdOf(request, renew))
    })
    const shardMoves = Effect.repeat(Effect.sleep(pollInterval), { while: isChosen })
    return Effect.ensuring(Effect.raceFirst(keepAsking, shardMoves), release(request))
  }

  const shouldGiveWay = (lease: Lease) => (isChosen() ? Effect.succeed(false) : isWantedByAnother(lease))

  return {
    mayTake: (lease) => Effect.map(shouldGiveWay(lease), (should) => !should),
    whileWaiting: Effect.fnUntraced(function* (lease) {
      yield* Effect.sleep(Duration.min(firstRequestDelay, pollInterval))
      while (true) {
        if (isChosen()) yield* ask(requestFor(lease))
        yield* Effect.sleep(pollInterval)
      }
    }),
    untilAskedFor: Effect.fnUntraced(function* (lease) {
      const wakeUp = yield* listen(storage, "leases", pollInterval)
      do yield* wakeUp
      while (!(yield* Effect.orElseSucceed(shouldGiveWay(lease), () => false)))
    }, Effect.scoped)
  }
}

export const placeInCluster = Effect.fnUntraced(function* (
  shardGroup: string,
  options: Settings.Options
): Effect.fn.Return<Place, InvalidSetting, Sharding | Storage> {
  if (typeof shardGroup !== "string" || shardGroup === "")
    return yield* new InvalidSetting({ setting: "shardGroup", problem: "expected the name of a shard group" })
  const [sharding, storage] = [yield* Sharding, yield* Storage]
  const { pollInterval } = yield* Settings.resolve(options, storage.settings)
  const shardOf = partitionShards(sharding, shardGroup)
  return (follower, index) => {
    const shard = shardOf(follower, index)
    return placementBy(() => sharding.hasShardId(shard), storage, pollInterval)
  }
})
