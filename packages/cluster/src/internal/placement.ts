/**
 * Moves each lease to the runner that has the shard of the lease's name. That runner asks for the lease, and any other
 * holder then gives it back.
 *
 * A `Singleton` for each partition would be simpler, but it runs nowhere while its shard is on a runner that has not
 * registered it, as during a deployment that adds a follower. Here such a runner never asks, so the lease stays in use.
 */
import type { Placement } from "#core/follow/placement"
import { acquire, everyThirdOf, type Lease, release } from "#core/shared/lease"
import { listen, quietly } from "#core/shared/wakeUps"
import * as EntityId from "effect/cluster/EntityId"
import { Sharding } from "effect/cluster/Sharding"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { InvalidSetting } from "eventfold/Errors"
import * as Settings from "eventfold/Settings"
import { Storage } from "eventfold/Storage"

/** A request is a lease too, so that of a runner which has crashed runs out. */
const requestFor = (lease: Lease): Lease => ({ ...lease, name: `${lease.name}/wanted` })

const isWantedByAnother = (lease: Lease) =>
  Effect.map(quietly(lease.lock.owner(requestFor(lease).name)), (owner) => (owner ?? lease.owner) !== lease.owner)

export const makePlacement = Effect.fnUntraced(function* (
  shardGroup: string,
  options: Settings.Options
): Effect.fn.Return<Placement, InvalidSetting, Sharding | Storage> {
  if (typeof shardGroup !== "string" || shardGroup === "")
    return yield* new InvalidSetting({ setting: "shardGroup", problem: "expected the name of a shard group" })
  const [sharding, storage] = [yield* Sharding, yield* Storage]
  const { pollInterval } = yield* Settings.resolve(options, storage.settings)

  /** The cluster answers from memory. */
  const isChosen = ({ name }: Lease): boolean =>
    sharding.hasShardId(sharding.getShardId(EntityId.make(name), shardGroup))

  /** Keeps asking until the shard has moved on. It ends at once if the shard's last owner has yet to withdraw its request. */
  const ask = (lease: Lease): Effect.Effect<void> => {
    const request = requestFor(lease)
    const renew = Effect.orElseSucceed(acquire(request), () => false)
    const keepAsking = Effect.gen(function* () {
      if (yield* renew) yield* Effect.andThen(storage.notify("leases"), everyThirdOf(request, renew))
    })
    const shardMoves = Effect.repeat(Effect.sleep(pollInterval), { while: () => isChosen(lease) })
    return Effect.ensuring(Effect.raceFirst(keepAsking, shardMoves), release(request))
  }

  const shouldGiveWay = (lease: Lease) => (isChosen(lease) ? Effect.succeed(false) : isWantedByAnother(lease))

  return {
    mayTake: (lease) => Effect.map(shouldGiveWay(lease), (should) => !should),
    // A lease that is free has been taken before the first look, and so costs no request.
    whileWaiting: (lease) =>
      Effect.suspend(() => (isChosen(lease) ? ask(lease) : Effect.void)).pipe(
        Effect.andThen(Effect.sleep(pollInterval)),
        Effect.forever,
        Effect.delay(Duration.min(pollInterval, Duration.millis(100)))
      ),
    untilAskedFor: Effect.fnUntraced(function* (lease) {
      const wakeUp = yield* listen(storage, "leases", pollInterval)
      do yield* wakeUp
      while (!(yield* Effect.orElseSucceed(shouldGiveWay(lease), () => false)))
    }, Effect.scoped)
  }
})
