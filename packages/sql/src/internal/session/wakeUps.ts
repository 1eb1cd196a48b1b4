/** Wake-ups within the process, and through the database's channel to other processes. */
import type * as Context from "effect/Context"
import * as SecureRandom from "effect/crypto/SecureRandom"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as PubSub from "effect/PubSub"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { Storage, Topic } from "eventfold/Storage"
import type { Channel } from "../dialect/sessions.ts"
import { makeOutbox, noOutbox, type Outbox } from "./outbox.ts"

const allTopics: ReadonlyArray<Topic> = ["events", "checkpoints", "leases"]

type WakeUps = Pick<Storage["Service"], "notify" | "listen"> & Pick<Outbox, "offerWakeUp">

export const makeWakeUps = Effect.fnUntraced(function* (
  channel: Channel | undefined,
  background: Context.Context<never>,
  replyTimeout: Duration.Duration
): Effect.fn.Return<WakeUps, never, Scope.Scope> {
  const inBackground = Effect.setContext(background)
  const wakeUps = PubSub.sliding<void>(1)
  const local = yield* Effect.all({ events: wakeUps, checkpoints: wakeUps, leases: wakeUps })
  const wake = (topics: ReadonlyArray<Topic>) =>
    Effect.forEach(topics, (topic) => PubSub.publish(local[topic], undefined), { discard: true })

  const self = SecureRandom.randomHexUnsafe(8)
  const { offerWakeUp, post } = channel === undefined ? noOutbox : yield* makeOutbox(channel, self, background)
  const hasListener = Latch.makeUnsafe()

  if (channel?.open !== undefined) {
    let heardAt = 0
    const receive = (message: string) => {
      heardAt = performance.now()
      const words = message.split(" ")
      return wake(words[0] === self ? [] : allTopics.filter((topic) => words.includes(topic)))
    }
    // A silent connection looks like a quiet channel. So after a quiet spell, the connection has to answer a new LISTEN.
    // A timeout on each wait would pass every message through another fiber, on its way to those who wait.
    const quietSpell = Effect.gen(function* () {
      const millis = 2 * Duration.toMillis(replyTimeout)
      for (let left = millis; left > 0; left = heardAt + millis - performance.now()) yield* Effect.sleep(left)
    })
    yield* channel.open.pipe(
      Effect.timeout(replyTimeout),
      // Whatever was sent while nobody listened is made up for.
      Effect.tap(wake(allTopics)),
      Effect.flatMap((next) => Effect.raceFirst(Effect.forever(Effect.flatMap(next, receive)), quietSpell)),
      Effect.scoped,
      Effect.forever,
      Effect.ignoreCause({ log: "Debug", message: "The connection for wake-ups was lost" }),
      Effect.repeat(Schedule.jittered(Schedule.spaced("250 millis"))),
      (listen) => hasListener.whenOpen(channel.listener.withPermit(listen)),
      inBackground,
      Effect.forkScoped
    )
  }

  return {
    offerWakeUp,
    notify: (topic) =>
      Effect.suspend(() => {
        post(topic)
        return Effect.asVoid(PubSub.publish(local[topic], undefined))
      }),
    listen: (topic) => Effect.andThen(hasListener.open, PubSub.subscribe(local[topic]))
  }
})
