/** The key within which a subscriber keeps events in order. */
import type { Positioned } from "../../../Envelope.ts"
import { InvalidInput } from "../../../Errors.ts"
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
