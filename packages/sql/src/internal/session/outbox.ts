/**
 * Sends this process's wake-ups to the others. A commit that comes alone sends its own. Under load, one message follows
 * all the commits that were made since the last.
 */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import type { Topic } from "eventfold/Storage"
import type { Channel, WakeUp } from "../dialect/sessions.ts"

/** After each message. Under load it keeps messages from outnumbering commits; a lone commit never waits for it. */
const pauseMillis = 5

/** After a commit has failed that was sent with a message, commits are sent without one for so long. */
const distrustMillis = 60_000

export interface Outbox {
  readonly post: (topic: Topic) => void
  /** Gives the message for a commit to take along, unless messages are being sent anyway. */
  readonly offerWakeUp: () => WakeUp | undefined
}

export const noOutbox: Outbox = { post: () => {}, offerWakeUp: () => undefined }

/** `self` begins each message, so that this process can tell its own. */
export const makeOutbox = Effect.fnUntraced(function* (
  channel: Channel,
  self: string,
  background: Context.Context<never>
): Effect.fn.Return<Outbox, never, Scope.Scope> {
  const inBackground = Effect.setContext(background)
  const unsent = new Set<Topic>()
  const hasUnsent = Latch.makeUnsafe()
  let nextOfferAt = 0
  /** Whether a commit has sent its own message in this very turn, so that the `post` of its caller need not. */
  let isAnswered = false

  const offerNoneFor = (millis: number): void => {
    nextOfferAt = Math.max(nextOfferAt, performance.now() + millis)
  }

  const send = Effect.suspend(() => {
    const topics = [...unsent]
    unsent.clear()
    hasUnsent.closeUnsafe()
    if (topics.length === 0) return Effect.void
    return channel.send([self, ...topics].join(" ")).pipe(
      Effect.onInterrupt(() => Effect.sync(() => topics.forEach((topic) => unsent.add(topic)))),
      Effect.ignore
    )
  })
  yield* Effect.addFinalizer(() => inBackground(Effect.timeoutOption(Effect.interruptible(send), "1 second")))
  yield* Effect.forkScoped(
    inBackground(Effect.forever(hasUnsent.whenOpen(Effect.andThen(send, Effect.sleep(pauseMillis)))))
  )

  const wakeUp: WakeUp = {
    message: `${self} events`,
    onSent: () => {
      isAnswered = true
      // Not every caller posts, and a later post is for another commit.
      queueMicrotask(() => (isAnswered = false))
    },
    onFailure: () => offerNoneFor(distrustMillis)
  }

  return {
    post: (topic) => {
      if (topic === "events") {
        offerNoneFor(pauseMillis)
        if (isAnswered) return void (isAnswered = false)
      }
      unsent.add(topic)
      hasUnsent.openUnsafe()
    },
    offerWakeUp: () => {
      if (performance.now() < nextOfferAt) return undefined
      offerNoneFor(pauseMillis)
      return wakeUp
    }
  }
})
