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
  /** Notes that these keys are about to be written. If `mayWait` and someone else is to go first, it gives that wait instead. */
  readonly beforeCommit: (
    attempt: Attempt,
    keys: ReadonlyArray<string>,
    mayWait: boolean
  ) => Effect.Effect<void> | undefined
  /**
   * Asks everyone else to leave the conflict's keys to this command, until `withdraw`. The `pause` keeps its retries from
   * being used up before a rival has looked.
   */
  readonly claim: (
    attempt: Attempt,
    conflict: Conflict
  ) => { readonly pause: Effect.Effect<void>; readonly withdraw: () => void }
}

/** In milliseconds. */
const times = {
  /** A run of commits ends after a pause of this length, or twice that. */
  pause: 100,
  /** Between two looks for a lease. */
  look: 25,
  poll: 3,
  /** How long a process that has won keeps the lease while it has more to write. */
  slice: 60,
  /** How long a lease outlives a process that dies. */
  lease: 250,
  /** No truce lasts longer. */
  longest: 1000
}

/** A shorter run of commits is not worth a look. */
const longRun = 32

const maxClaimedKeys = 4

/** Every claimant also keeps this lease alive, under one owner's name, so that one look serves for all keys. */
const anyClaim = { name: "turns", owner: "claimants" }

/** Commits to one key that follow each other closely. */
interface Run {
  commits: number
  lookedAt: number
  lastAt: number
}

/** A key on which this process is giving way, or is asking others to. */
interface Truce {
  /** That of the key's lease. */
  readonly name: string
  readonly clock: Clock.Clock
  readonly isOver: () => boolean
  /** Closed while another process has the lease. */
  readonly isOurs: Latch.Latch
  readonly claimants: Set<Attempt>
  /** Whether a claimant may have lost to another process. */
  needsLease: boolean
  /** Closed while there are claimants whom the commands of this very process keep beating. */
  readonly isShared: Latch.Latch
}

const leaseLength = Duration.millis(times.lease)

const pauseOn = (clock: Clock.Clock): Effect.Effect<void> => clock.sleep(Duration.millis(times.poll))

export const makeFairness = (storage: Storage["Service"], lock: Lock["Service"] | undefined): Fairness => {
  const owner = SecureRandom.randomHexUnsafe(8)
  const truces = new Map<string, Truce>()
  let [runs, olderRuns, turnedAt] = [new Map<string, Run>(), new Map<string, Run>(), -Infinity]

  let [lookedAt, isAnyoneClaiming] = [-Infinity, false]

  /** Gives way while another process has the key's lease. If there are claimants, it ends by taking the lease. */
  const giveWay = Effect.fnUntraced(function* (lock: Lock["Service"], truce: Truce) {
    const { claimants, clock, isOurs, isOver, name } = truce
    while (!isOver()) {
      const isWanted = truce.needsLease && claimants.size > 0
      if (isWanted ? yield* renew(lock, name) : ((yield* lock.owner(name)) ?? owner) === owner) break
      isOurs.closeUnsafe()
      yield* pauseOn(clock)
    }
    isOurs.openUnsafe()
  })

  const renew = (lock: Lock["Service"], name: string) =>
    Effect.andThen(lock.acquire(anyClaim.name, anyClaim.owner, leaseLength), lock.acquire(name, owner, leaseLength))

  /** Keeps a truce for as long as anyone needs it. */
  const watch = Effect.fnUntraced(function* (key: string, truce: Truce) {
    const { claimants, clock, isOver, name } = truce
    if (lock !== undefined && (truce.needsLease || claimants.size === 0)) yield* giveWay(lock, truce)
    const takenAt = nowOn(clock)
    let renewedAt = takenAt
    const hasMore = (now: number): boolean =>
      truce.needsLease && now - takenAt < times.slice && now - (runs.get(key)?.lastAt ?? -Infinity) < times.slice / 3
    for (let now = renewedAt; !isOver() && (claimants.size > 0 || hasMore(now)); now = nowOn(clock)) {
      if (lock !== undefined && truce.needsLease && now - renewedAt > times.lease / 3) {
        renewedAt = now
        yield* renew(lock, name)
      }
      yield* pauseOn(clock)
    }
    if (lock !== undefined && truce.needsLease) yield* lock.release(name, owner)
  })

  const lookForClaims = (lock: Lock["Service"]): Effect.Effect<void> =>
    Effect.map(lock.owner(anyClaim.name), (found) => void (isAnyoneClaiming = found !== undefined)).pipe(
      Effect.ignoreCause,
      quietly
    )

  /** The truce on a key. If there is none, it begins one, which is watched in the background. */
  const truceOn = (key: string, { clock, fork }: Attempt): Truce => {
    if (truces.has(key)) return truces.get(key)!
    const deadline = nowOn(clock) + times.longest
    const truce: Truce = {
      name: `turn ${Fnv1a.hash32(key) >>> 0}`,
      clock,
      isOver: () => nowOn(clock) >= deadline,
      isOurs: Latch.makeUnsafe(true),
      isShared: Latch.makeUnsafe(true),
      claimants: new Set(),
      needsLease: false
    }
    const end = Effect.sync(() => {
      truces.delete(key)
      for (const latch of [truce.isOurs, truce.isShared]) latch.openUnsafe()
    })
    truces.set(key, truce)
    fork(
      Effect.andThen(Effect.yieldNow, watch(key, truce)).pipe(
        Effect.ignoreCause,
        Effect.ensuring(end),
        storage.detach,
        quietly
      )
    )
    return truce
  }

  const closedLatchOf = ({ isOurs, isShared }: Truce): Latch.Latch | undefined =>
    [isOurs, isShared].find((latch) => !latch.isOpen())

  return {
    beforeCommit: (attempt, keys, mayWait) => {
      const now = nowOn(attempt.clock)
      if (now - turnedAt > times.pause)
        [runs, olderRuns, turnedAt] = [new Map(), now - turnedAt > 2 * times.pause ? new Map() : runs, now]
      for (const key of keys) {
        const truce = truces.size === 0 ? undefined : truces.get(key)
        const latch = truce && mayWait ? closedLatchOf(truce) : undefined
        if (latch !== undefined) return latch.await
        let run = runs.get(key)
        if (run === undefined) runs.set(key, (run = olderRuns.get(key) ?? { commits: 0, lookedAt: now, lastAt: now }))
        run.lastAt = now
        if (++run.commits < longRun || now - run.lookedAt < times.look || lock === undefined) continue
        if (now - lookedAt >= times.look) {
          lookedAt = now
          attempt.fork(lookForClaims(lock))
        }
        if (isAnyoneClaiming) {
          run.lookedAt = now
          truceOn(key, attempt)
        }
      }
      return undefined
    },

    claim: (attempt, { keys, reason }) => {
      const joined = keys.slice(0, maxClaimedKeys).map((key) => truceOn(key, attempt))
      for (const truce of joined) {
        truce.claimants.add(attempt)
        truce.needsLease ||= reason !== "overtaken"
        if (attempt.place !== "in a group" || reason === "overtaken") truce.isShared.closeUnsafe()
      }
      const withdraw = (): void => {
        for (const { claimants, isShared } of joined)
          if (claimants.delete(attempt) && claimants.size === 0) isShared.openUnsafe()
      }
      return { pause: pauseOn(attempt.clock), withdraw }
    }
  }
}
