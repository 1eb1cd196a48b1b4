/** Gives each follower the policy of its kind. */
import * as Effect from "effect/Effect"
import type { FollowerFailed, FollowerMismatch, StorageError } from "../../../Errors.ts"
import type * as Follower from "../../../Follower.ts"
import { identify } from "../../catalog/editions.ts"
import type { Stores } from "../../context/stores.ts"
import type { Policy } from "../policy.ts"
import { projectionPolicy } from "./projection.ts"
import { relayPolicy } from "./relay.ts"
import { subscriberPolicy } from "./subscriber.ts"
import { viewPolicy } from "./view.ts"

export const policyOf = <R>(follower: Follower.Any<R>): Policy<R> => {
  switch (follower.kind) {
    case "view":
      return viewPolicy(follower)
    case "projection":
      return projectionPolicy(follower)
    case "subscriber":
      return subscriberPolicy(follower)
    case "relay":
      return relayPolicy(follower)
  }
}

/** The policy for code that writes the follower, whose edition is therefore recorded first. */
export const policyToRun = <R>(
  stores: Stores,
  follower: Follower.Any<R>
): Effect.Effect<Policy<R>, FollowerFailed | FollowerMismatch | StorageError> =>
  Effect.map(identify(stores, follower), policyOf)
