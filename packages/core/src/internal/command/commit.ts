/** The loop's third step. It puts a decision's appends, inline rows and versions into one commit, and sends that. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import { type Append, type Commit, storedEventsOf, type StreamVersion } from "../../Commit.ts"
import { DuplicateEventId, InvalidEvent, StorageError, VersionConflict } from "../../Errors.ts"
import { hasNewEpoch } from "./bases.ts"
import {
  type Attempt,
  type Change,
  changesIn,
  type Command,
  type Conflict,
  conflict,
  type Decided,
  type Done,
  streamChanged
} from "./command.ts"
import type { Claim } from "./contention/groups.ts"
import { type Followed, follow } from "./inline/followed.ts"
import { sendWithProjections } from "./inline/projections.ts"
import { hasLostToStranger } from "./inline/reads.ts"
import { recall } from "./receipts.ts"
import { doubtAfter, type Sent, send } from "./send.ts"
import { noteAppended } from "./wholeReads.ts"

/** The commit, and a claim for each stream and row in it. */
const propose = (attempt: Attempt, decided: Decided, followed: Followed) => {
  const changes = changesIn(decided)
  const appends: Array<Append> = []
  const streamsRead: Array<StreamVersion> = []
  const claims = attempt.command.streams.map(({ key, loads, stream, streams }, index): Claim => {
    const before = decided.seen.streams[index]!
    const change = changes[index]
    const { last, version } = before
    if (change?.append !== undefined) appends.push(change.append)
    else streamsRead.push({ stream, expectedVersion: version, follows: last?.id, followsRecordedAt: last?.recordedAt })
    return {
      key,
      cache: streams.cache,
      kind: "stream",
      before,
      after: change?.next ?? before,
      canFollow: loads === "latest"
    }
  })
  const isGuard = attempt.place === "in a transaction" && attempt.command.guards && changes.length > 0
  const { epochs, followers, rows, rowsRead } = followed
  const onlyChecks = appends.length === 0 && !isGuard
  const keys = attempt.command.keysUsed?.() ?? []
  const commit: Commit = { appends, streamsRead, rows, rowsRead, epochs, followers, keys, onlyChecks }
  return { commit, claims: followed.claims.length === 0 ? claims : claims.concat(followed.claims) }
}

/** Runs once the outermost transaction has committed. */
const announce = ({ committer, streams }: Command, changes: ReadonlyArray<Change>): Effect.Effect<void> =>
  Effect.withFiber(({ context }) =>
    changes.reduce((earlier, { append, stored }, index) => {
      if (stored.length === 0) return earlier
      const { afterCommit, counters } = streams[index]!.streams
      noteAppended(committer.events)
      counters.appended.updateUnsafe(stored.length, context)
      if (afterCommit === undefined) return earlier
      const hook = Effect.suspend(() => afterCommit(storedEventsOf(append!))) // with personal values as they are stored
      return Effect.andThen(earlier, Effect.ignoreCause(hook, { log: "Error" }))
    }, committer.storage.notify("events"))
  )

const explain = (sent: Exclude<Sent, "committed" | InvalidEvent>, claims: ReadonlyArray<Claim>): Conflict => {
  if (sent instanceof VersionConflict) return { ...streamChanged(sent), error: sent }
  if (sent instanceof DuplicateEventId || sent === "repeated") return conflict("unconfirmed")
  if (typeof sent !== "string") return sent
  if (sent !== "row changed") return conflict(sent === "blocked" ? "disbanded" : sent)
  const rows = claims.filter(({ kind }) => kind === "row")
  return {
    ...conflict(
      sent,
      rows.map(({ key }) => key)
    ),
    stamps: rows.map(({ before }) => before.version).join()
  }
}

type Result = Effect.Effect<Done | Conflict, unknown, unknown>

const postponed = Effect.succeed(conflict("postponed"))

/** The decision stands, whether it gave events or a refusal. */
const finish = ({ changes }: Decided): Result =>
  Exit.map(changes, (all): Done => ({ _tag: "Done", receipts: all.map(({ receipt }) => receipt) }))

const afterRefusal = Effect.fnUntraced(function* (
  { committer, streams }: Command,
  decided: Decided,
  { basis }: Followed,
  claims: ReadonlyArray<Claim>,
  sent: Exclude<Sent, "committed">
): Effect.fn.Return<Done | Conflict, unknown> {
  if (sent instanceof InvalidEvent) return yield* sent
  const { seen } = decided
  // Ids that were chosen on a stale state are no resend, and no reuse.
  if (!seen.isFromMemory || streams[0]!.loads !== "latest") {
    if (sent instanceof DuplicateEventId) return yield* sent
    // A resend need not have the first attempt's payloads, and it is the first that counts.
    if (sent === "repeated") {
      const receipts = yield* Effect.forEach(changesIn(decided), ({ next }, index) =>
        recall(streams[index]!, { after: seen.streams[index]!.version, until: next.version })
      )
      return { _tag: "Done", receipts }
    }
  }
  const lost = explain(sent, claims)
  // A store reports a stream before an epoch. One that has gone back may have been purged, which raises the epochs.
  if (lost.reason === "epoch changed" || lost.hasGoneBack === true) yield* committer.bases.refreshStale(basis)
  return lost
})

const sendFollowed = (attempt: Attempt, decided: Decided, followed: Followed): Result => {
  const { command, place } = attempt
  const { committer, streams } = command
  const { seen } = decided
  if (hasNewEpoch(command, seen)) return postponed

  const { claims, commit } = propose(attempt, decided, followed)
  // One fresh read needs no second look. Nor do the refusals of `save` and `append`, which rest on no state.
  const isSettled = streams[0]!.loads !== "latest" || (streams.length + seen.rows.length === 1 && !seen.isFromMemory)
  if (commit.onlyChecks && isSettled) return finish(decided)

  const wait = commit.onlyChecks ? undefined : attempt.giveWay?.(claims.map(({ key }) => key))
  if (wait !== undefined) {
    doubtAfter("stream changed", claims)
    return Effect.andThen(wait, postponed)
  }

  const sending =
    followed.projections.length > 0
      ? sendWithProjections(attempt, commit, claims, followed.projections)
      : place === "in a group"
        ? committer.groups.submit(commit, claims, attempt.onQueued)
        : send(attempt, commit, claims)
  return Effect.flatMap(sending, (sent: Sent) => {
    if (sent !== "committed") return afterRefusal(command, decided, followed, claims, sent)
    if (commit.appends.length === 0) return finish(decided)
    const afterwards = Effect.andThen(announce(command, changesIn(decided)), followed.afterCommit)
    return Effect.andThen(committer.storage.afterCommit(afterwards), finish(decided))
  })
}

const followAndSend = (attempt: Attempt, decided: Decided): Result =>
  Effect.matchCauseEffect(follow(attempt, decided.seen, changesIn(decided)), {
    onSuccess: (followed) => sendFollowed(attempt, decided, followed),
    onFailure: (cause) => {
      if (Exit.isFailure(decided.changes) || Cause.squash(cause) instanceof StorageError) return Effect.failCause(cause)
      if (attempt.lost?.conflict.reason !== "unconfirmed") return Effect.succeed(conflict("unconfirmed"))
      // An inline view that fails on rows that were just read is one more way to refuse the events.
      return followAndSend(attempt, { seen: decided.seen, changes: Exit.failCause(cause) })
    }
  })

export const commit = (attempt: Attempt, decided: Decided): Result => {
  if (!decided.seen.rows.some(({ ahead }) => ahead)) return followAndSend(attempt, decided)
  // The restrictions were checked by the present epochs, so it may not be sent in any other after this read.
  if (hasNewEpoch(attempt.command, decided.seen)) return postponed
  return Effect.flatMap(hasLostToStranger(attempt, decided.seen), (hasLost) =>
    hasLost ? postponed : followAndSend(attempt, decided)
  )
}
