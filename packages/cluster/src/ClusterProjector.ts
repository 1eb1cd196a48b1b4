/** Runs followers on the runners of an Effect Cluster, which spreads their partitions over them. */
import { CurrentPlacement } from "#core/follow/placement"
import type { Sharding } from "effect/cluster/Sharding"
import * as Layer from "effect/Layer"
import type * as Errors from "eventfold/Errors"
import type * as Follower from "eventfold/Follower"
import * as Projector from "eventfold/Projector"
import { placeInCluster } from "./internal/placement.ts"

/** Options of `layer`. */
export interface Options extends Projector.Options {
  /** The shard group whose runners get the partitions. It is `"default"` unless only some runners run followers. */
  readonly shardGroup?: string | undefined
}

/**
 * `Projector.layer`, with each partition on the runner that the cluster chooses for it. A follower without partitions
 * counts as one. While the chosen runner cannot run a partition, because it lacks the follower or fails on it, another
 * one does. No guarantee rests on the cluster.
 */
export const layer = <F extends Follower.Any>(
  followers: ReadonlyArray<F>,
  { shardGroup = "default", ...options }: Options = {}
): Layer.Layer<
  Projector.Projector,
  Errors.InvalidSetting | Errors.InvalidDefinition | Errors.StorageError,
  Sharding | Projector.Services | Follower.Services<F>
> =>
  Layer.provide(
    Projector.layer(followers, options),
    Layer.effect(CurrentPlacement, placeInCluster(shardGroup, options))
  )
