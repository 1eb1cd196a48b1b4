/** A commit joins the caller's transaction. Outside one, commits that come together share a statement and a transaction. */
import * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import { type Answer, type Commit, empty, rowKey, type StreamVersion, streamVersionsOf } from "eventfold/Commit"
import { streamKey } from "eventfold/Envelope"
import { StorageError } from "eventfold/Errors"
import type { EventStore } from "eventfold/EventStore"
import { Unshared } from "eventfold/Storage"
import type { Commits, Outcome } from "../dialect/commits.ts"
import type { Streams } from "../dialect/streams.ts"
import { makeBatcher } from "#core/shared/batcher"
import type { Database } from "../session/database.ts"
import type { Outbox } from "../session/outbox.ts"
import { makePause } from "../session/retries.ts"
import { conflictAt, makeExamine } from "./refusals.ts"

/** A larger commit gains little from a batch, and would keep the batch's other commits waiting. */
const small = { items: 32, characters: 32_768 }

const isSmall = ({ appends, rows, rowsRead, streamsRead }: Commit): boolean => {
  let items = rows.length + rowsRead.length + streamsRead.length
  let characters = 0
  for (const { events, metadata } of appends) {
    items += events.length
    if (items > small.items) return false
    for (const { payload } of events) characters += payload.length + metadata.length
  }
  for (const { clearedIndexes, entries, fullKey, value } of rows) {
    items += clearedIndexes.length + entries.length
    characters += (fullKey?.length ?? 0) + (value?.length ?? 0)
  }
  return items <= small.items && characters <= small.characters
}

/** How long a commit that was told not to wait is tried again. */
const patienceMillis = 25

const keysOf = (commit: Commit): Array<string> => {
  const keys = streamVersionsOf(commit).map(({ stream }) => streamKey(stream))
  for (const row of commit.rows) keys.push(rowKey(row.generation, row))
  for (const row of commit.rowsRead) keys.push(rowKey(row.generation, row))
  return keys
}

/** All that a commit assumes of the followers of one name, as text. */
const statesOf = ({ followers }: Commit, name: string): string =>
  followers.reduce((all, each) => (each.name === name ? `${all}${each.state} ${each.generation}\0` : all), "")

/** Gives a test that admits commits to one `write`, if they have no stream or row in common and agree on followers. */
const makeAdmission = (): ((commit: Commit) => boolean) => {
  const taken = new Set<string>()
  /** For each follower's name, the first commit that has it. */
  const firsts = new Map<string, Commit>()
  return (commit) => {
    const keys = keysOf(commit)
    for (const key of keys) if (taken.has(key)) return false
    for (const { name } of commit.followers)
      if (firsts.has(name) && statesOf(firsts.get(name)!, name) !== statesOf(commit, name)) return false

    for (const key of keys) taken.add(key)
    for (const { name } of commit.followers) if (!firsts.has(name)) firsts.set(name, commit)
    return true
  }
}

/** What is known of a commit's earlier sends. */
interface Sends {
  /** One of them failed, and may have been stored all the same. */
  isInDoubt: boolean
}

type Result = ReturnType<EventStore["Service"]["commit"]>

const committed = Effect.succeed("committed" as const)

const conclude = (answer: Answer | StorageError): Result =>
  typeof answer === "string" ? Effect.succeed(answer) : Effect.fail(answer)

/**
 * For a commit that was refused, although none of its streams has moved and all its parts are seen to hold. Rows and
 * marks can change and change back, so a commit that has any is worth another attempt.
 */
const withoutReason = ({ followers, rows, rowsRead }: Commit, inTransaction: boolean): Answer | StorageError => {
  if (rows.length + rowsRead.length > 0) return "row changed"
  if (followers.length > 0) return "epoch changed"
  const [reason, cause] = inTransaction
    ? (["Deadlock", "The transaction's isolation may hide an event that has one of its ids"] as const)
    : (["Failed", "The database may have just been restored, or a unique index added to its tables"] as const)
  return new StorageError({ reason, problem: `a commit was refused although all its versions hold. ${cause}` })
}

/** A commit that only takes the stream, and so waits for whoever has it. It is refused if the stream has moved. */
const lockOf = ({ expectedVersion, stream }: StreamVersion): Commit => ({
  ...empty,
  streamsRead: [{ stream, expectedVersion }]
})

export const makeCommit = (
  database: Database,
  writer: Commits,
  streams: Streams,
  offerWakeUp: Outbox["offerWakeUp"]
): EventStore["Service"]["commit"] => {
  const examine = makeExamine(database, streams, isSmall)

  /** The wake-up may time out at a lock, which undoes the commit. That is then sent again without it. */
  const sendOne = (commit: Commit): Effect.Effect<ReadonlyArray<Outcome>, SqlError> => {
    const wakeUp = commit.appends.length > 0 ? offerWakeUp() : undefined
    if (wakeUp === undefined) return writer.write([commit], "never")
    return Effect.catch(writer.write([commit], "never", wakeUp), (error) => {
      wakeUp.onFailure()
      return error.reason._tag === "LockTimeoutError" ? Effect.succeed(["blocked"] as const) : Effect.fail(error)
    })
  }

  /** A commit that is not admitted to its batch is reported as blocked, and so is sent alone. */
  const sendBatch = (commits: ReadonlyArray<Commit>): Effect.Effect<ReadonlyArray<Outcome>, SqlError> => {
    if (commits.length === 1) return sendOne(commits[0]!)
    const isAdmitted = commits.map(makeAdmission())
    if (!isAdmitted.includes(false)) return writer.write(commits, "never")
    const members = commits.filter((_, index) => isAdmitted[index])
    return Effect.map(writer.write(members, "never"), (outcomes) => {
      let next = 0
      return isAdmitted.map((admitted) => (admitted ? outcomes[next++]! : "blocked"))
    })
  }
  const sendBatched = makeBatcher(database.background, database.lanes, (commits: ReadonlyArray<Commit>) =>
    Effect.mapError(sendBatch(commits), database.toStorageError)
  )

  /** While another transaction has one of its parts, a commit waits here, and not on a connection that others need. */
  const sendAlone = Effect.fnUntraced(function* (commit: Commit, waits: boolean, sends: Sends) {
    const send = Effect.suspend(() => writer.write([commit], isSmall(commit) ? "never" : "once it has its parts")).pipe(
      Effect.tapError(() => Effect.sync(() => (sends.isInDoubt = true))),
      database.write
    )
    const deadline = performance.now() + patienceMillis
    let pause: Effect.Effect<void> | undefined
    while (true) {
      const outcome = (yield* send)[0]!
      if (outcome !== "blocked" || (!waits && !sends.isInDoubt && performance.now() > deadline)) return outcome
      pause ??= yield* makePause("2 millis", "250 millis")
      yield* pause
    }
  })

  const finishAlone = Effect.fnUntraced(function* (commit: Commit, waits: boolean, sends: Sends, soFar: Outcome) {
    const outcome = soFar === "blocked" ? yield* sendAlone(commit, waits, sends) : soFar
    if (outcome !== "refused") return outcome === "written" ? "committed" : "blocked"
    const explain = Effect.map(examine(commit, sends.isInDoubt), (answer) => answer ?? withoutReason(commit, false))
    const answer = yield* explain
    if (answer !== "epoch changed" || !sends.isInDoubt) return yield* conclude(answer)
    // A transaction may mark a follower after an earlier send has passed that check. That send still has the streams.
    const [first] = commit.appends
    if (first !== undefined) yield* sendAlone(lockOf(first), true, sends)
    return yield* conclude(yield* explain)
  })

  const outsideTransaction = (commit: Commit, waits: boolean): Result =>
    isSmall(commit)
      ? Effect.matchEffect(sendBatched(commit), {
          onSuccess: (outcome) =>
            outcome === "written" ? committed : finishAlone(commit, waits, { isInDoubt: false }, outcome),
          onFailure: (error) =>
            error.reason === "Busy" ? Effect.fail(error) : finishAlone(commit, waits, { isInDoubt: true }, "blocked")
        })
      : finishAlone(commit, waits, { isInDoubt: false }, "blocked")

  const isWrittenInTransaction = Effect.fnUntraced(function* (commit: Commit) {
    const waits = (yield* Unshared) ? "once it has its parts" : "always"
    const [outcome] = yield* database.writeInTurn(writer.write([commit], waits))
    if (outcome !== "blocked") return outcome === "written"
    return yield* new StorageError({ reason: "Busy", problem: "another transaction has a part of the commit" })
  })

  const explainInTransaction = Effect.fnUntraced(function* (commit: Commit) {
    const answer = yield* examine(commit, false)
    if (answer !== undefined) return answer
    // The transaction's snapshot may hide a rival's events from every read, but not from an attempt to lock their stream.
    for (const version of streamVersionsOf(commit))
      if (!(yield* isWrittenInTransaction(lockOf(version)))) return conflictAt(version, version.expectedVersion + 1)
    return withoutReason(commit, true)
  })

  const insideTransaction = (commit: Commit): Result =>
    Effect.flatMap(isWrittenInTransaction(commit), (isWritten) =>
      isWritten ? committed : Effect.flatMap(explainInTransaction(commit), conclude)
    )

  return (commit, waits = true) =>
    commit.onlyChecks
      ? Effect.flatMap(examine(commit, false), (answer) => conclude(answer ?? "committed"))
      : Effect.flatMap(database.inTransaction, (open) =>
          open ? insideTransaction(commit) : outsideTransaction(commit, waits)
        )
}
