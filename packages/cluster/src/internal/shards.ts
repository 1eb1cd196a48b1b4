/** Gives each partition its shard. */
import * as EntityId from "effect/cluster/EntityId"
import * as ShardId from "effect/cluster/ShardId"
import type { Sharding } from "effect/cluster/Sharding"

/**
 * The setting `shardsPerGroup`, which the cluster's layers keep to themselves. It is the highest shard that these ids
 * fall into. With thousands of shards that may be a little too low, but it is the same on every runner.
 */
const countShards = (shardOf: (id: string) => number): number => {
  let count = 1
  for (let id = 0; id < 10_000; id++) count = Math.max(count, shardOf(String(id)))
  return count
}

/**
 * A follower's partitions take consecutive shards, from the one of its name. The cluster gives each runner the same
 * number of shards, so partitions that go round all the shards are spread evenly, which a hash of each would not do.
 */
export const partitionShards = (
  sharding: Sharding["Service"],
  group: string
): ((follower: string, index: number) => ShardId.ShardId) => {
  const shardOf = (id: string): number => sharding.getShardId(EntityId.make(id), group).id
  const count = countShards(shardOf)
  // Shards are numbered from 1.
  return (follower, index) => ShardId.make(group, ((shardOf(follower) - 1 + index) % count) + 1)
}
