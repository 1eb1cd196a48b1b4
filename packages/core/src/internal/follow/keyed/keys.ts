/** The key within which a subscriber keeps events in order. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { Positioned } from "../../../Envelope.ts"
import { FollowerFailed, type StorageError } from "../../../Errors.ts"
import type { Dispatch, Subscriber } from "../../../Subscriber.ts"
import { keyEditionOf } from "../../catalog/editions.ts"
import type { Stores } from "../../context/stores.ts"
import { checkedKey } from "../../model/partitions.ts"
import { sha256 } from "../../model/sha256.ts"

/**
 * A digest of the event's tenant and of the key that the application gives it. That key may be personal data, and of
 * any length, so only the digest is kept. Throws if the application's function throws, or gives no string.
 */
export const keyOf = <R>({ key }: Subscriber<R>, { event, position, stream }: Positioned<Dispatch<R>>): string => {
  const [first] = event.calls
  if (key === undefined || first === undefined) return ""
  const [, ownEnvelope] = first
  const given = checkedKey(key({ ...ownEnvelope(), position }))
  return sha256(JSON.stringify([stream.tenant, given])).slice(0, 32)
}

/**
 * Identifies the code that gives the keys. A parked event that has another keying gets its key anew. A needless change
 * costs only that work, so this takes in every sign of one: the version, the function's source, and its results in trials.
 */
export const keyingOf = ({ events }: Stores, subscriber: Subscriber<unknown>): Effect.Effect<string, StorageError> =>
  Effect.map(keyEditionOf(events, subscriber), (edition) =>
    sha256(`${subscriber.version} ${edition} ${String(subscriber.key)}`).slice(0, 12)
  )

/** An event without a key has no known place in any order, so the subscriber has to stop at it. */
export const keyOrFailure = <R>(
  subscriber: Subscriber<R>,
  envelope: Positioned<Dispatch<R>>
): Result.Result<string, FollowerFailed> =>
  Result.try({
    try: () => keyOf(subscriber, envelope),
    catch: (cause) => new FollowerFailed({ follower: subscriber.name, position: envelope.position, cause })
  })
