/**
 * Outside a transaction, a batch is one message that locks, asserts, writes and commits. In a caller's transaction, a
 * commit with rows takes two: one to lock and check, and one to write.
 */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { SerializationError, SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import type { Commit } from "eventfold/Commit"
import type { Commits, Outcome } from "../../dialect/commits.ts"
import { isClash } from "../../dialect/errors.ts"
import type { Int, Names } from "../../dialect/fragments.ts"
import { makeChecks } from "./commitChecks.ts"
import { type Locking, makeCommitLocks } from "./commitLocks.ts"
import { makeCommitWrites } from "./commitWrites.ts"
import { isLocked, isOutOfRange } from "./errors.ts"
import type { Server } from "./fitness.ts"
import type { Guard } from "./guard.ts"
import { waitingAtMost } from "./locks.ts"
import type { MysqlSessions } from "./sessions.ts"
import { combine, type Step } from "./steps.ts"
import type { Wire } from "./wire.ts"

/** Reported as a deadlock, so that the transaction is run again. */
const tooLate = (message: string): SqlError =>
  new SqlError({ reason: new SerializationError({ message, cause: undefined }) })

/** What a lock selects, in a caller's transaction, if it finds a change. The checks select numbers from 0 up. */
const changed = -1

const onlyAppends = ({ followers, rows, rowsRead, streamsRead }: Commit): boolean =>
  followers.length + rows.length + rowsRead.length + streamsRead.length === 0

export const makeCommits = (
  sql: SqlClient,
  names: Names,
  wire: Wire,
  sessions: MysqlSessions,
  server: Server
): Commits => {
  const checks = makeChecks(sql, names, wire)
  const locks = makeCommitLocks(sql, names, wire, server)
  const writes = makeCommitWrites(sql, names, wire, locks)

  /** Only an error ends a message early. `~0` is the largest number, so adding to it is one in every `sql_mode`. */
  const failIf = (count: Fragment): Fragment => sql`~0 + (${count})`

  const assertUnlocked = (commits: ReadonlyArray<Commit>): Array<Step> =>
    checks.ofUnlocked(commits).map(({ size, statements }) => ({
      size,
      statements: () => statements().map((select) => sql`SELECT ${failIf(sql`count(*)`)} FROM (${select}) AS found`)
    }))

  /** Gives the numbers that the steps select. */
  const run = (steps: ReadonlyArray<Step>): Effect.Effect<Array<number>, SqlError> =>
    Effect.map(
      Effect.forEach(combine(steps), ({ statements }) => wire.runAll<[Int | null]>(statements())),
      (results) => results.flat(3).flatMap((value) => (value === null ? [] : [Number(value)]))
    )

  /** Locks first and then checks, so there is nothing to undo after a refusal. */
  const lockAndWrite = Effect.fnUntraced(function* (commit: Commit, locking: Locking) {
    const commits = [commit]
    const locksOfParts = [locks.epochs, locks.rows, locks.streamsRead].flatMap((lock) => lock(commits, locking))
    const found = yield* run([...locksOfParts, ...checks.lookAt(commits).steps])
    if (found.some((number) => number !== changed)) return "refused"
    if (found.length > 0) return yield* tooLate("An epoch or a row changed after this transaction took its snapshot")

    const { appends, rows } = commit
    const clear = locking.locksGaps ? yield* writes.clearEntriesByKey(rows) : writes.clearEntries(rows)
    const steps = [...writes.events(appends, locking), ...clear, ...writes.rows(rows), ...writes.pending(appends)]
    const messages = combine(steps)
    yield* run(messages.slice(0, 1))
    // A statement that clashes undoes itself, but not the ones before it.
    yield* Effect.mapError(run(messages.slice(1)), (error) =>
      isClash(error) ? tooLate("Another transaction took a version or an event id") : error
    )
    return "written"
  })

  /** A commit that has only appends and epochs needs no placeholder, so one message can assert and write it. */
  const appendAtOnce = (commit: Commit, locking: Locking): Effect.Effect<Outcome, SqlError> => {
    const { appends } = commit
    const messages = combine([
      ...locks.epochs([commit], { ...locking, report: failIf }),
      ...assertUnlocked([commit]),
      ...writes.events(appends, locking),
      ...writes.pending(appends)
    ])
    if (messages.length > 1) return lockAndWrite(commit, locking)
    return Effect.catchIf(Effect.as(run(messages), "written"), isOutOfRange, () => lockAndWrite(commit, locking))
  }

  const inTransaction = (commit: Commit, guard: Guard, waits: boolean): Effect.Effect<Outcome, SqlError> => {
    const { isReadCommitted } = guard
    const write = (onlyAppends(commit) ? appendAtOnce : lockAndWrite)(commit, {
      waits,
      probes: isReadCommitted,
      locksGaps: !isReadCommitted,
      report: (differs) => sql`if(${differs}, ${changed}, NULL)`
    })
    return guard.together(Effect.catchIf(write, isClash, () => Effect.succeed<Outcome>("refused"))).pipe(
      Effect.catchIf(
        (error) => !waits && isLocked(error),
        () => Effect.succeed<Outcome>("blocked")
      )
    )
  }

  const asserting: Locking = { waits: false, probes: !server.isMariaDb, locksGaps: false, report: failIf }

  /** If one of the commits does not hold, or meets a lock, it stores none. */
  const storeAll = (commits: ReadonlyArray<Commit>): Effect.Effect<"written" | "outdated" | "locked", SqlError> => {
    const [appends, rows] = [commits.flatMap(({ appends }) => appends), commits.flatMap(({ rows }) => rows)]
    const steps = [
      ...assertUnlocked(commits),
      ...[locks.followers, locks.epochs, locks.rows, locks.streamsRead].flatMap((lock) => lock(commits, asserting)),
      ...writes.events(appends, asserting),
      ...writes.clearEntries(rows),
      ...writes.rows(rows),
      ...writes.pending(appends)
    ]
    const messages = combine(steps).map(({ statements }) => statements)
    return Effect.matchEffect(sessions.commit(messages, "briefly"), {
      onSuccess: () => Effect.succeed("written" as const),
      onFailure: (error) => {
        if (isClash(error) || isOutOfRange(error)) return Effect.succeed("outdated" as const)
        const isHeld = isLocked(error) || error.reason._tag === "DeadlockError"
        return isHeld ? Effect.succeed("locked" as const) : Effect.fail(error)
      }
    })
  }

  /** Leaves out the commits that do not hold; and with `peeks`, those whose parts open transactions have written. */
  const lookAndStore = Effect.fnUntraced(function* (
    commits: ReadonlyArray<Commit>,
    peeks: boolean
  ): Effect.fn.Return<Map<Commit, Outcome>, SqlError> {
    const outcomes = new Map<Commit, Outcome>()
    const { owners, steps } = checks.lookAt(commits)
    const settle = (found: ReadonlyArray<[Int]>, outcome: Outcome): void => {
      for (const [n] of found)
        for (const commit of owners[Number(n)]!) if (outcomes.get(commit) !== "refused") outcomes.set(commit, outcome)
    }
    for (const { statements } of steps) {
      const [select] = statements()
      const [committed, open = []] = yield* peeks ? sessions.peek<[Int]>(select!) : wire.runAll<[Int]>([select!])
      settle(committed!, "refused")
      settle(open, "blocked")
    }

    const ready = commits.filter((commit) => !outcomes.has(commit))
    if (ready.length === 0) return outcomes
    const result = yield* storeAll(ready)
    // One more look tells which commit it was, and lets the others pass.
    if (!peeks && (result === "outdated" || (result === "locked" && ready.length > 1)))
      return new Map([...outcomes, ...(yield* lookAndStore(ready, true))])
    for (const commit of ready) outcomes.set(commit, result === "written" ? "written" : "blocked")
    return outcomes
  })

  /** A look costs one round trip and a message that fails costs two, so it looks first while there are conflicts. */
  let lastBatchHadConflict = false

  const inOwnTransaction = Effect.fnUntraced(function* (commits: ReadonlyArray<Commit>) {
    const looksFirst = lastBatchHadConflict
    if (!looksFirst && (yield* storeAll(commits)) === "written") return commits.map((): Outcome => "written")
    const found = yield* lookAndStore(commits, !looksFirst)
    const outcomes = commits.map((commit) => found.get(commit)!)
    lastBatchHadConflict = outcomes.some((outcome) => outcome !== "written")
    return outcomes
  })

  return {
    write: (commits, waits) =>
      Effect.flatMap(sessions.guard, (guard) =>
        guard === undefined
          ? inOwnTransaction(commits)
          : Effect.forEach(commits, (commit) => inTransaction(commit, guard, waits === "always"))
      ),
    lockEpochs: (slots, within) => waitingAtMost(wire.run(locks.slots(slots)), within)
  }
}
