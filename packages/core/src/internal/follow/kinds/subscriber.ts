/** A subscriber's handlers act on the world, so its checkpoint moves after them, and it is never rebuilt. */
import * as Effect from "effect/Effect"
import type { Positioned } from "../../../Envelope.ts"
import type { Dispatch, Subscriber } from "../../../Subscriber.ts"
import { watchAttempts } from "../attempts.ts"
import { atLeastOnce } from "../deliveries.ts"
import { deliver } from "../dispatch.ts"
import { keyOf } from "../keyed/keys.ts"
import type { Policy } from "../policy.ts"
import { startFrom } from "./start.ts"

export const subscriberPolicy = <R>(subscriber: Subscriber<R>): Policy<R> => ({
  follower: subscriber,
  start: startFrom(subscriber.from),
  keyOf: (envelope) => keyOf(subscriber, envelope as Positioned<Dispatch<R>>),
  delivery: atLeastOnce((run, batch, onDone) =>
    Effect.flatMap(watchAttempts(run), (attempts) =>
      // The batch came from this subscriber's own decoder.
      deliver(run.stores, subscriber, batch as ReadonlyArray<Positioned<Dispatch<R>>>, onDone, attempts)
    )
  )
})
