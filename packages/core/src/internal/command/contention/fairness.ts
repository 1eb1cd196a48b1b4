/**
 * A process that commits to one stream or row without pause always beats one that is further from the database. So a
 * command that keeps losing takes a lease on that key. A process that has been writing a key for a while looks for such
 * a lease, and stops until it is released. No guarantee rests on this, so its errors are ignored.
 */
import type * as Clock from "effect/Clock"
import * as SecureRandom from "effect/crypto/SecureRandom"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fnv1a from "effect/encoding/Fnv1a"
import * as Latch from "effect/Latch"
import type { Lock } from "../../../Lock.ts"
import type { Storage } from "../../../Storage.ts"
import { nowOn } from "../../shared/activity.ts"
import { quietly } from "../../shared/wakeUps.ts"
import type { Attempt, Conflict } from "../command.ts"

export interface Fairness {
  /** Notes that these keys are about to be written. It gives a wait instead, if someone else is to go first. */
  readonly beforeCommit: (attempt: Attempt, keys: ReadonlyArray<string>) => Effect.Effect<void> | undefined
  /** Asks everyone else to leave the conflict's keys to this command, from `start` until `withdraw`. */
  readonly claim: (
    attempt: Attempt,
    conflict: Conflict
  ) => { readonly start: Effect.Effect<void>; readonly withdraw: () => void }
}

/** In milliseconds. */
const times = {
  /** A run of commits ends after a pause of this length, or twice that. */
  pause: 100,
  /** Between two looks for a lease. */
  look: 25,
  /** The same, where no rival can run out of retries meanwhile. */
  patientLook: 400,
  poll: 3,
  /** How long a process that has won keeps the lease while it has more to write. */
  slice: 40,
  /** No lease and no wait lasts longer. */
  longest: 1000
}

/** A shorter run of commits is not worth a look. */
const longRun = 32

const maxClaimedKeys = 4

/** Commits to one key that follow each other closely. */
interface Run {
  commits: number
  lookedAt: number
  lastAt: number
}

/** A key on which this process is giving way, or is asking others to. */
interface Truce {
  /** Closed while another process has the lease. */
  readonly isOurs: Latch.Latch
  readonly claimants: Set<Attempt>
  /** Closed while there are claimants whom the commands of this very process keep beating. */
  readonly isShared: Latch.Latch
}

export const makeFairness = (storage: Storage["Service"], lock: Lock["Service"] | undefined): Fairness => {
  const owner = SecureRandom.randomHexUnsafe(8)
  const truces = new Map<string, Truce>()
  let [runs, olderRuns, turnedAt] = [new Map<string, Run>(), new Map<string, Run>(), -Infinity]

  /** Keeps a truce for as long as anyone needs it, and gives way or holds the lease meanwhile. */
  const watch = Effect.fnUntraced(function* (key: string, truce: Truce, clock: Clock.Clock) {
    const name = `turn ${Fnv1a.hash32(key) >>> 0}`
    const [pause, deadline] = [clock.sleep(Duration.millis(times.poll)), nowOn(clock) + times.longest]
    const isWanted = (): boolean => truce.claimants.size > 0 && nowOn(clock) < deadline
    let isHeld = false
    while (lock !== undefined && nowOn(clock) < deadline) {
      isHeld = isWanted() && (yield* lock.acquire(name, owner, Duration.millis(times.longest)))
      if (isHeld || (((yield* lock.owner(name)) ?? owner) === owner && !isWanted())) break
      truce.isOurs.closeUnsafe()
      yield* pause
    }
    truce.isOurs.openUnsafe()
    while (isWanted()) yield* pause
    if (!isHeld) return
    const sliceEnd = nowOn(clock) + times.slice
    const hasMore = (): boolean => nowOn(clock) - (runs.get(key)?.lastAt ?? -Infinity) < times.slice / 2
    while (nowOn(clock) < sliceEnd && hasMore()) yield* pause
    yield* lock!.release(name, owner)
  })

  const beginTruce = (key: string, clock: Clock.Clock): { truce: Truce; start: Effect.Effect<void> } => {
    const truce = { isOurs: Latch.makeUnsafe(true), isShared: Latch.makeUnsafe(true), claimants: new Set<Attempt>() }
    const end = Effect.sync(() => (truces.delete(key), truce.isOurs.openUnsafe(), truce.isShared.openUnsafe()))
    const watching = watch(key, truce, clock).pipe(Effect.ignoreCause, Effect.ensuring(end), storage.detach, quietly)
    const start = Effect.suspend(() =>
      truces.has(key) ? Effect.void : (truces.set(key, truce), Effect.asVoid(Effect.forkDetach(watching)))
    )
    return { truce, start: Effect.uninterruptible(start) }
  }

  const waitFor = (attempt: Attempt, { claimants, isOurs, isShared }: Truce): Latch.Latch | undefined => {
    if (!isOurs.isOpen()) return isOurs
    return isShared.isOpen() || claimants.has(attempt) ? undefined : isShared
  }

  return {
    beforeCommit: (attempt, keys) => {
      const now = nowOn(attempt.clock)
      if (now - turnedAt > times.pause)
        [runs, olderRuns, turnedAt] = [new Map(), now - turnedAt > 2 * times.pause ? new Map() : runs, now]
      const look = attempt.command.isPatient ? times.patientLook : times.look
      for (const key of keys) {
        const truce = truces.size === 0 ? undefined : truces.get(key)
        const latch = truce && !attempt.isNested ? waitFor(attempt, truce) : undefined
        if (latch !== undefined) return latch.await
        let run = runs.get(key)
        if (run === undefined) runs.set(key, (run = olderRuns.get(key) ?? { commits: 0, lookedAt: now, lastAt: now }))
        run.lastAt = now
        if (++run.commits < longRun || now - run.lookedAt < look || truce !== undefined || !lock) continue
        run.lookedAt = now
        attempt.fork(beginTruce(key, attempt.clock).start)
      }
      return undefined
    },

    claim: (attempt, { keys, reason }) => {
      const joined: Array<Truce> = []
      const join = (key: string) =>
        Effect.map(beginTruce(key, attempt.clock).start, () => {
          const truce = truces.get(key)
          if (truce === undefined) return
          joined.push(truce)
          truce.claimants.add(attempt)
          if (attempt.place !== "in a group" || reason === "overtaken") truce.isShared.closeUnsafe()
        })
      // The pause keeps its retries from being used up before a rival has looked.
      const pause = attempt.clock.sleep(Duration.millis(times.poll))
      return {
        start: Effect.andThen(Effect.forEach(keys.slice(0, maxClaimedKeys), join), pause),
        withdraw: () => {
          for (const { claimants, isShared } of joined)
            if (claimants.delete(attempt) && claimants.size === 0) isShared.openUnsafe()
        }
      }
    }
  }
}
