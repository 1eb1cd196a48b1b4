/** A subscriber's handlers act on the world, so its checkpoint moves after them, and it is never rebuilt. */
import type { Positioned } from "../../../Envelope.ts"
import type { Dispatch, Subscriber } from "../../../Subscriber.ts"
import { withAttempts } from "../attempts.ts"
import { atLeastOnce } from "../deliveries.ts"
import { deliver } from "../dispatch.ts"
import { keyedDelivery, makeBacklog } from "../keyed/backlog.ts"
import { keyOf } from "../keyed/keys.ts"
import type { Delivery, Policy } from "../policy.ts"
import { startFrom } from "./start.ts"

/** Without a key no event could overtake another, so nothing is parked, and the checkpoint stands at a failure that blocks. */
const oneAtATime = <R>(subscriber: Subscriber<R>): Delivery<R> =>
  atLeastOnce((run, batch, onDone) =>
    withAttempts(run, (attempts) =>
      // The batch came from this subscriber's own decoder.
      deliver(run.stores, subscriber, batch as ReadonlyArray<Positioned<Dispatch<R>>>, onDone, attempts)
    )
  )

export const subscriberPolicy = <R>(subscriber: Subscriber<R>): Policy<R> => ({
  follower: subscriber,
  start: startFrom(subscriber.from),
  keyOf: (envelope) => keyOf(subscriber, envelope as Positioned<Dispatch<R>>),
  backlog: makeBacklog(subscriber),
  delivery: subscriber.key === undefined ? oneAtATime(subscriber) : keyedDelivery()
})
