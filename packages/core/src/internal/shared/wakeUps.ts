/** What idle loops wait by. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as PubSub from "effect/PubSub"
import type * as Scope from "effect/Scope"
import type { Storage, Topic } from "../../Storage.ts"

/** Starts listening, and gives an effect that waits for the next wake-up or the next poll, whichever is first. */
export const listen = (
  storage: Storage["Service"],
  topic: Topic,
  pollInterval: Duration.Duration
): Effect.Effect<Effect.Effect<void>, never, Scope.Scope> =>
  Effect.map(storage.listen(topic), (wakeUps) =>
    Effect.asVoid(Effect.timeoutOption(PubSub.take(wakeUps), pollInterval))
  )

/** For the statements of an idle loop, whose spans would bury the ones that matter. */
export const quietly = Effect.withTracerEnabled(false)
