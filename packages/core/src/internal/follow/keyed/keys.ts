/** The key within which a subscriber keeps events in order. */
import * as Result from "effect/Result"
import type { Positioned } from "../../../Envelope.ts"
import { FollowerFailed, InvalidInput } from "../../../Errors.ts"
import type { Dispatch, Subscriber } from "../../../Subscriber.ts"
import { sha256 } from "../../model/sha256.ts"

/**
 * A digest of the event's tenant and of the key that the application gives it. That key may be personal data, and of
 * any length, so only the digest is kept. Throws if the application's function throws, or gives no string.
 */
export const keyOf = <R>({ key }: Subscriber<R>, { event, position, stream }: Positioned<Dispatch<R>>): string => {
  const [first] = event.calls
  if (key === undefined || first === undefined) return ""
  const [, ownEnvelope] = first
  const given: unknown = key({ ...ownEnvelope(), position })
  if (typeof given !== "string") {
    const problem = `expected a string, but the function gave ${given === null ? "null" : typeof given}`
    throw new InvalidInput({ input: "key", problem })
  }
  return sha256(JSON.stringify([stream.tenant, given])).slice(0, 32)
}

/**
 * Changes whenever the keys may have: with the subscriber's version, and with the source of its function. A parked event
 * that has another keying gets its key anew.
 */
export const keyingOf = ({ key, version }: Subscriber<unknown>): string =>
  sha256(`${version} ${String(key)}`).slice(0, 12)

/** An event without a key has no known place in any order, so the subscriber has to stop at it. */
export const keyOrFailure = <R>(
  subscriber: Subscriber<R>,
  envelope: Positioned<Dispatch<R>>
): Result.Result<string, FollowerFailed> =>
  Result.try({
    try: () => keyOf(subscriber, envelope),
    catch: (cause) => new FollowerFailed({ follower: subscriber.name, position: envelope.position, cause })
  })
