/** A transaction during which no commit is in flight. */
import * as Data from "effect/Data"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { StorageError } from "../../Errors.ts"
import type { Stores } from "../context/stores.ts"
import { backOff } from "../shared/backOff.ts"
import { byStallClock } from "../shared/realTime.ts"

class WritersInTheWay extends Data.TaggedError("WritersInTheWay") {}

/**
 * Runs `body` in a transaction that has raised every epoch. It begins when all open commits have ended, and no other
 * begins until it ends. It may run again after a deadlock.
 */
export const holdingWriters = Effect.fnUntraced(function* <A, E, R>(
  { events, settings, storage }: Stores,
  body: Effect.Effect<A, E, R>
): Effect.fn.Return<A, E | StorageError, R> {
  // Commands queue behind each try, so a try is short at first, and the pause after it is twice as long.
  const nextWait = yield* Schedule.toStep(backOff("200 millis", "10 seconds"))
  while (true) {
    const [, wait] = yield* Effect.orDie(nextWait(0, undefined))
    const raise = Effect.mapError(events.raiseEpochs(undefined, wait), (error) =>
      error.reason === "Busy" ? new WritersInTheWay() : error
    )
    const transaction = storage.transaction(Effect.andThen(raise, Effect.asSome(body)), {
      share: "application",
      abandonAfter: settings.leaseDuration
    })
    const outcome = yield* Effect.catchIf(
      transaction,
      (error) => error instanceof WritersInTheWay,
      () => Effect.succeedNone
    )
    if (outcome._tag === "Some") return outcome.value
    if (Duration.toSeconds(wait) > 1) yield* Effect.logWarning("Waiting for open transactions that append events")
    yield* byStallClock(Effect.sleep(Duration.times(wait, 2)))
  }
})
