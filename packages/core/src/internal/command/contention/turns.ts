/** Lets the commands that compete for a stream or a row decide one at a time. It only saves work. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { nowOn } from "../../shared/activity.ts"
import type { Command } from "../command.ts"
import { rowKeysOf } from "../inline/reads.ts"

export interface Turn {
  /** Ends the turn, or gives up the place in the queue. */
  readonly end: () => void
}

export interface Turns {
  /** One of the streams and rows that the command reads and that others are queueing for, if there is one. */
  readonly contendedBy: (command: Command) => string | undefined
  /** Waits for a turn. `onQueued` is called first, so that the caller can end it even if it is interrupted. */
  readonly take: (key: string, onQueued: (turn: Turn) => void) => Effect.Effect<void>
}

/** A decision may run a command of its own, which must not wait for the command that is being decided. */
export const IsNested = Context.Reference<boolean>("eventfold/IsNested", { defaultValue: () => false })

/** A turn lapses after this many milliseconds, so that a command which hangs does not hold up the rest. */
const patience = 5000

interface Waiter {
  wake: (() => void) | undefined
  since: number | undefined
}

export const makeTurns = (): Turns => {
  /** The first in each queue has the turn. */
  const queues = new Map<string, Set<Waiter>>()

  const leave = (key: string, waiter: Waiter, clock: Clock.Clock): void => {
    const queue = queues.get(key)
    if (queue?.delete(waiter) !== true) return
    const [next] = queue
    if (next === undefined) return void queues.delete(key)
    if (next.since !== undefined) return
    next.since = nowOn(clock)
    next.wake?.()
  }

  /** Every waiter watches whoever has the turn. */
  const endLapsedTurns = (key: string, clock: Clock.Clock): Effect.Effect<never> =>
    Effect.forever(
      Effect.suspend(() => {
        const [first] = queues.get(key) ?? []
        const left = patience - (nowOn(clock) - (first?.since ?? nowOn(clock)))
        return left > 0 ? clock.sleep(Duration.millis(left)) : Effect.sync(() => leave(key, first!, clock))
      })
    )

  return {
    contendedBy: (command) =>
      queues.size === 0
        ? undefined
        : [...command.streams.map(({ key }) => key), ...rowKeysOf(command)].find((key) => queues.has(key)),

    take: (key, onQueued) =>
      Clock.clockWith((clock) => {
        const queue = queues.get(key) ?? new Set()
        const waiter: Waiter = { wake: undefined, since: queue.size === 0 ? nowOn(clock) : undefined }
        queues.set(key, queue.add(waiter))
        onQueued({ end: () => leave(key, waiter, clock) })
        if (waiter.since !== undefined) return Effect.void
        const woken = Effect.callback<void>((resume) => {
          // The next command goes on by itself, and not inside the call that ends this one's turn.
          waiter.wake = () => resume(Effect.yieldNow)
          if (waiter.since !== undefined) waiter.wake()
        })
        return Effect.raceFirst(woken, endLapsedTurns(key, clock))
      })
  }
}
