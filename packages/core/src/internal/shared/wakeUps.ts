/**
 * What idle loops wait by. The loops of a process wake together, so that what they then ask of the storage can share a
 * statement, however many they are.
 */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { memoize } from "effect/Function"
import * as PubSub from "effect/PubSub"
import type * as Scope from "effect/Scope"
import type { Storage, Topic } from "../../Storage.ts"

/** Wakes all of its listeners at once. It has no timer of its own: the first listener whose time is up rings it. */
export interface Bell {
  readonly ring: () => void
  /** Gives an effect that waits for the next ring, or for `atMost`. It returns at once if it has missed a ring. */
  readonly listen: (atMost: Duration.Duration) => Effect.Effect<void>
}

export const makeBell = (): Bell => {
  let rings = 0
  let waiting = new Set<(rung: Effect.Effect<void>) => void>()

  const ring = (): void => {
    const woken = waiting
    rings++
    waiting = new Set()
    for (const resume of woken) resume(Effect.void)
  }

  const listen: Bell["listen"] = (atMost) => {
    let heard = rings
    const nextRing = Effect.callback<void>((resume) => {
      if (heard < rings) return resume(Effect.void)
      waiting.add(resume)
      return Effect.sync(() => void waiting.delete(resume))
    })
    const wait = Effect.timeoutOption(nextRing, atMost)
    return Effect.suspend(() => (heard < rings ? Effect.void : wait)).pipe(
      Effect.map(() => {
        if (heard === rings) ring()
        heard = rings
      })
    )
  }

  return { ring, listen }
}

/** A bell that a storage's wake-ups ring, for as long as it has listeners. */
interface Line {
  readonly bell: Bell
  readonly fiber: Fiber.Fiber<never>
  listeners: number
}

const linesOf = memoize((_storage: Storage["Service"]) => new Map<Topic, Line>())

const openLine = (storage: Storage["Service"], topic: Topic): Line => {
  const bell = makeBell()
  const forward = Effect.flatMap(storage.listen(topic), (wakeUps) =>
    Effect.forever(Effect.map(PubSub.take(wakeUps), bell.ring))
  )
  return { bell, fiber: Effect.runFork(Effect.scoped(forward)), listeners: 0 }
}

/** Starts listening, and gives an effect that waits for the next wake-up or the next poll, whichever is first. */
export const listen = (
  storage: Storage["Service"],
  topic: Topic,
  pollInterval: Duration.Duration
): Effect.Effect<Effect.Effect<void>, never, Scope.Scope> => {
  const lines = linesOf(storage)
  const join = Effect.sync(() => {
    const line = lines.get(topic) ?? openLine(storage, topic)
    lines.set(topic, line)
    line.listeners++
    return line
  })
  const leave = (line: Line): Effect.Effect<void> => {
    if (--line.listeners > 0) return Effect.void
    lines.delete(topic)
    return Fiber.interrupt(line.fiber)
  }
  return Effect.map(Effect.acquireRelease(join, leave), ({ bell }) => bell.listen(pollInterval))
}

/** For the statements of an idle loop, whose spans would bury the ones that matter. */
export const quietly = Effect.withTracerEnabled(false)
