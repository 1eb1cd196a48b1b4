/** Wraps the loop with all that follows a conflict: whether to decide again, how often, and after whom. */
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import { StorageError, VersionConflict } from "../../../Errors.ts"
import { makeTurnRequest } from "../../history/writersTurn.ts"
import { hasNewEpoch } from "../bases.ts"
import type { Attempt, Conflict, Decided, Done, Seen } from "../command.ts"
import { isSameEvent } from "../loader.ts"
import type { Steps } from "../loop.ts"
import { IsNested, type Turn } from "./turns.ts"

/** After so many lost races, a command asks its rivals to give way. */
const lossesBeforeClaim = 3

/** Attempts that keep their decision, as after a conflict on a row that was only written, have this limit of their own. */
const maxResends = 1000

/** Inside a transaction, rows that are refused so often at the very same stamps are hidden by its isolation. */
const maxRepeats = 5

const movedStream = (before: Seen, now: Seen): number =>
  now.streams.findIndex(({ epoch, last, version }, index) => {
    const old = before.streams[index]!
    return version !== old.version || !isSameEvent(last, old.last) || epoch !== old.epoch
  })

const movedRow = (before: Seen, now: Seen): number =>
  now.rows.findIndex(({ ahead, key, loaded }, index) => {
    const old = before.rows[index]!
    return key !== old.key || loaded.version !== old.loaded.version || (ahead ?? old.ahead) !== undefined
  })

const isRace = ({ reason }: Conflict): boolean =>
  reason === "stream changed" || reason === "row changed" || reason === "overtaken"

/** `end` has to be called once the loop is over, however it ends. */
export const withContention = <E, R>(
  attempt: Attempt,
  steps: Steps<E, R>
): { readonly steps: Steps<E | VersionConflict | StorageError, R>; readonly end: () => void } => {
  const { committer, rows, streams } = attempt.command
  const { fairness, storage, turns } = committer
  const usualPlace = attempt.place
  const isOpen = usualPlace === "in a transaction"
  let retriesLeft = attempt.command.isPatient ? Infinity : storage.settings.conflictRetries
  let resends = 0
  let losses = 0
  let repeats = 0
  /** The decision of the last attempt that met a conflict. */
  let last: Decided | undefined
  let turn: Turn | undefined
  let withdrawClaim: (() => void) | undefined

  const endTurn = (): void => {
    turn?.end()
    turn = undefined
  }
  // Whoever others may be waiting for does not wait in turn: a transaction, a claimant, or a decision's own command.
  const giveWay: Attempt["giveWay"] = (keys) => {
    const wait = fairness.beforeCommit(attempt, keys, withdrawClaim === undefined && !attempt.isNested)
    if (wait !== undefined) endTurn()
    return wait
  }
  // Do not inline `giveWay` here. V8 takes a function in `object.field = () => ...` for a long-lived method, and
  // allocates it in old space. It would keep each finished command in memory until the next full collection.
  attempt.onQueued = endTurn
  attempt.giveWay = isOpen ? undefined : giveWay

  /** Those who have lost queue up, and newcomers behind them, so that a slow decision is not overtaken for ever. */
  const load: Steps<E, R>["load"] = () => {
    if (isOpen || attempt.isNested || turn !== undefined) return steps.load()
    const key = turns.contendedBy(attempt.command) ?? attempt.lost?.conflict.keys[0]
    if (key === undefined) return steps.load()
    return Effect.andThen(
      turns.take(key, (taken) => (turn = taken)),
      steps.load
    )
  }

  const decideAnew = (seen: Seen) =>
    turn === undefined && losses === 0 ? steps.decide(seen) : Effect.provideService(steps.decide(seen), IsNested, true)

  const decide = (seen: Seen): Effect.Effect<Decided, E | VersionConflict | StorageError, R> => {
    if (attempt.lost === undefined) return decideAnew(seen)
    const { conflict, seen: before } = attempt.lost
    const moved = movedStream(before, seen)
    if (moved === -1 && movedRow(before, seen) === -1) {
      // Either the caller has fixed the version, or two reads agree, and the transaction's isolation hides the winner.
      const isFinal = streams[0]!.loads !== "latest" || !(before.isFromMemory || seen.isFromMemory)
      if (conflict.error !== undefined && isFinal) return Effect.fail(conflict.error)
      // A decision that has encrypted values itself cannot be kept if one of its keys may be gone.
      const needsKeys = conflict.reason === "epoch changed" && (attempt.command.keysUsed?.().length ?? 0) > 0
      if (resends++ < maxResends && repeats < maxRepeats)
        return needsKeys ? decideAnew(seen) : Effect.succeed({ ...last!, seen })
      const problem =
        conflict.reason === "epoch changed"
          ? "the storage kept refusing the commit's epochs, followers or keys. A KeyStore that changes the values of another must not say isCheckedByCommits"
          : "the rows of an inline view kept changing. In a transaction, its isolation may hide their present state"
      return Effect.fail(new StorageError({ reason: isOpen ? "Deadlock" : "Busy", problem }))
    }
    // A first attempt on a cached state is never the last word.
    const isFree = !isRace(conflict)
      ? resends++ < maxResends
      : retriesLeft-- > 0 || (losses === 1 && before.isFromMemory)
    if (isFree) return decideAnew(seen)
    const index = Math.max(0, moved)
    const [expected, actual] = [before.streams[index]!.version, seen.streams[index]!.version]
    const row = moved === -1 && { view: rows[movedRow(before, seen)]!.view.name }
    return Effect.fail(new VersionConflict({ stream: streams[index]!.stream, expected, actual, ...row }))
  }

  const afterConflict = (decided: Decided, conflict: Conflict): Effect.Effect<void> => {
    last = decided
    repeats =
      isOpen && conflict.stamps !== undefined && conflict.stamps === attempt.lost?.conflict.stamps ? repeats + 1 : 0
    attempt.lost = { seen: decided.seen, conflict }
    if (conflict.reason === "epoch changed") attempt.epochChanges++
    // `save` and `append` cannot move on to a newer version, so only the store's answer to them alone ends them.
    const isFixed = streams[0]!.loads !== "latest" && conflict.reason !== "row changed" && isRace(conflict)
    if (!isOpen)
      attempt.place =
        conflict.reason === "disbanded" || conflict.reason === "unconfirmed" || isFixed ? "alone" : usualPlace
    if (!isRace(conflict) || (isFixed && conflict.error === undefined)) return Effect.void

    const count = Metric.update(streams[0]!.streams.counters.conflicts, 1)
    if (++losses < lossesBeforeClaim || conflict.keys.length === 0) return count
    withdrawClaim?.()
    const claim = fairness.claim(attempt, conflict)
    withdrawClaim = claim.withdraw
    return conflict.reason === "overtaken" ? count : Effect.andThen(count, claim.pause)
  }

  let askForTurn: Effect.Effect<void> | undefined
  const afterEpochs = ({ seen }: Decided): Effect.Effect<void> => {
    if (isOpen || committer.lock === undefined || !hasNewEpoch(attempt.command, seen)) return Effect.void
    return (askForTurn ??= makeTurnRequest(committer.lock))
  }

  const commit: Steps<E, R>["commit"] = (decided) =>
    Effect.flatMap(steps.commit(decided), (outcome): Effect.Effect<Done | Conflict> =>
      outcome._tag === "Done"
        ? Effect.succeed(outcome)
        : Effect.as(Effect.andThen(afterConflict(decided, outcome), afterEpochs(decided)), outcome)
    )

  return { steps: { load, decide, commit }, end: () => (endTurn(), withdrawClaim?.()) }
}
