/** The loop's third step. It puts a decision's appends, inline rows and versions into one commit, and sends that. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Metric from "effect/Metric"
import type { Append, Commit, StreamVersion } from "../../Commit.ts"
import { streamKey } from "../../Envelope.ts"
import { DuplicateEventId, StorageError, VersionConflict } from "../../Errors.ts"
import { type Attempt, type Change, type Conflict, conflict, type Decided, type Done } from "./command.ts"
import type { Claim } from "./contention/groups.ts"
import { type Followed, follow } from "./inline/followed.ts"
import { sendWithProjections } from "./inline/projections.ts"
import { hasLostToStranger } from "./inline/reads.ts"
import { recall } from "./receipts.ts"
import { doubtAfter, type Sent, send } from "./send.ts"

const noChanges: ReadonlyArray<Change> = []

/** The commit, and a claim for each stream and row in it. */
const propose = (attempt: Attempt, { seen }: Decided, changes: ReadonlyArray<Change>, followed: Followed) => {
  const appends: Array<Append> = []
  const streamsRead: Array<StreamVersion> = []
  const claims = attempt.command.streams.map(({ key, loads, stream, streams }, index): Claim => {
    const [before, change] = [seen.streams[index]!, changes[index]]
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
  const commit: Commit = { appends, streamsRead, rows, rowsRead, epochs, followers, onlyChecks }
  return { commit, claims: followed.claims.length === 0 ? claims : claims.concat(followed.claims) }
}

/** Runs once the outermost transaction has committed. */
const announce = Effect.fnUntraced(function* ({ command }: Attempt, changes: ReadonlyArray<Change>) {
  yield* command.committer.storage.notify("events")
  for (const [index, { stored }] of changes.entries()) {
    if (stored.length === 0) continue
    const { afterCommit, counters } = command.streams[index]!.streams
    if (afterCommit !== undefined)
      yield* Effect.ignoreCause(
        Effect.suspend(() => afterCommit(stored)),
        { log: "Error" }
      )
    yield* Metric.update(counters.appended, stored.length)
  }
})

const explain = (sent: Exclude<Sent, "committed">, claims: ReadonlyArray<Claim>): Conflict => {
  if (sent instanceof VersionConflict) return conflict("stream changed", [streamKey(sent.stream)], sent)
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

const done = (receipts: Done["receipts"]): Done => ({ _tag: "Done", receipts })

export const commit = Effect.fnUntraced(function* (
  attempt: Attempt,
  decided: Decided
): Effect.fn.Return<Done | Conflict, unknown, unknown> {
  const { command, place } = attempt
  const { committer, streams } = command
  const { seen } = decided
  if (seen.rows.some(({ ahead }) => ahead) && (yield* hasLostToStranger(attempt, seen))) return conflict("postponed")

  let outcome = decided.changes
  const followed = Exit.isSuccess(outcome) ? yield* Effect.exit(follow(attempt, seen, outcome.value)) : undefined
  if (followed?._tag === "Failure") {
    if (Cause.squash(followed.cause) instanceof StorageError) yield* followed
    if (attempt.lost?.conflict.reason !== "unconfirmed") return conflict("unconfirmed")
    // An inline view that fails on rows that were just read is one more way to refuse the events.
    outcome = Exit.failCause(followed.cause)
  }
  const changes = Exit.isSuccess(outcome) ? outcome.value : noChanges
  const parts = followed?._tag === "Success" ? followed.value : yield* follow(attempt, seen, noChanges)
  const { claims, commit } = propose(attempt, decided, changes, parts)

  // Another command has learnt of a new epoch since this one loaded.
  if (
    seen.streams.some(({ epoch }, index) => epoch !== committer.standings.of(streams[index]!.stream.aggregate)!.epoch)
  )
    return conflict("postponed")

  // One fresh read needs no second look. Nor do the refusals of `save` and `append`, which rest on no state.
  const isSettled = streams[0]!.loads !== "latest" || (streams.length + seen.rows.length === 1 && !seen.isFromMemory)
  if (commit.onlyChecks && isSettled) return done((yield* outcome).map(({ receipt }) => receipt))

  const wait = commit.onlyChecks ? undefined : attempt.giveWay?.(claims.map(({ key }) => key))
  if (wait !== undefined) return yield* Effect.as(wait, (doubtAfter("stream changed", claims), conflict("postponed")))

  const sent = yield* parts.projections.length > 0
    ? sendWithProjections(attempt, commit, claims, parts.projections)
    : place === "in a group"
      ? committer.groups.submit(commit, claims, attempt.onQueued)
      : send(attempt, commit, claims)

  if (sent === "committed") {
    if (commit.appends.length > 0)
      yield* committer.storage.afterCommit(Effect.andThen(announce(attempt, changes), parts.afterCommit))
    return done((yield* outcome).map(({ receipt }) => receipt))
  }
  // Ids that were chosen on a stale state are no resend, and no reuse.
  if (!seen.isFromMemory || streams[0]!.loads !== "latest") {
    if (sent instanceof DuplicateEventId) return yield* sent
    // A resend need not have the first attempt's payloads, and it is the first that counts.
    if (sent === "repeated") {
      const ranges = changes.map(({ next }, index) => ({ after: seen.streams[index]!.version, until: next.version }))
      return done(yield* Effect.forEach(streams, (part, index) => recall(part, ranges[index]!)))
    }
  }
  const lost = explain(sent, claims)
  if (lost.reason === "epoch changed") yield* committer.standings.refreshStale(parts.basis)
  return lost
})
