/** Calls of the functions that write commits. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Commit } from "eventfold/Commit"
import { type Commits, type Outcome, slotOf, type Waits } from "../../dialect/commits.ts"
import type { Rows } from "../../dialect/fragments.ts"
import { arrayOf } from "./arrays.ts"
import { parametersOf } from "./commitParameters.ts"
import { makeCaller } from "./functions.ts"
import { millis } from "./timeouts.ts"

type Outcomes = Effect.Effect<ReadonlyArray<Outcome>, SqlError>

type Places = ReadonlyArray<number>
type Unwritten = readonly [refused: Places, blocked: Places] | readonly [null, null]

const isOneEvent = ({ appends, epochs, followers, rows, rowsRead, streamsRead }: Commit): boolean =>
  appends.length === 1 &&
  appends[0]!.events.length === 1 &&
  epochs.length === 1 &&
  followers.length + rows.length + rowsRead.length + streamsRead.length === 0

const parametersOfOne = ({ appends: [append], epochs: [epoch] }: Commit): Array<unknown> => {
  const { command, events, expectedVersion, follows, followsRecordedAt, metadata, recordedAt, stream } = append!
  const { id, name, occurredAt, payload, schemaVersion } = events[0]!
  const place = [stream.tenant, stream.aggregate, stream.id, expectedVersion, follows, followsRecordedAt]
  const header = [recordedAt, metadata, command?.key, command?.fingerprint]
  return [slotOf(epoch!.aggregate), epoch!.epoch, ...place, ...header, id, name, schemaVersion, occurredAt, payload]
}

export const makeCommits = (sql: SqlClient, prefix: string): Commits => {
  const [commit, commitOne] = [makeCaller(sql, `${prefix}commit`), makeCaller(sql, `${prefix}commit_one`)]
  const lockEpochs = makeCaller(sql, `${prefix}lock_epochs`)

  /** Turns false once a statement outside a transaction has run at another level. Its checks would miss what its locks waited for. */
  let defaultsToReadCommitted = true

  /** The two statements are one transaction, and the setting ends with it. */
  const atReadCommitted = (parameters: ReadonlyArray<unknown>): Rows<Unwritten> =>
    Effect.map(sql.batch([sql`SET transaction_isolation = 'read committed'`, commit(parameters)]), ([, rows]) =>
      rows.map((row) => Object.values(row) as unknown as Unwritten)
    )

  const writeAny = (commits: ReadonlyArray<Commit>, waits: Waits, isOwnTransaction: boolean): Outcomes => {
    const parameters = parametersOf(commits, waits, isOwnTransaction)
    const send =
      isOwnTransaction && !defaultsToReadCommitted
        ? atReadCommitted(parameters)
        : (commit(parameters).values as Rows<Unwritten>)
    return Effect.flatMap(send, (rows) => {
      const [refused, blocked] = rows[0]!
      if (refused === null) {
        defaultsToReadCommitted = false
        return writeAny(commits, waits, isOwnTransaction)
      }
      const outcomes = commits.map((): Outcome => "written")
      for (const place of refused) outcomes[place - 1] = "refused"
      for (const place of blocked) outcomes[place - 1] = "blocked"
      return Effect.succeed(outcomes)
    })
  }

  return {
    write: (commits, waits) =>
      Effect.withFiber((fiber) => {
        const isOwnTransaction = Context.getOrUndefined(fiber.context, sql.transactionService) === undefined
        if (commits.length > 1 || !defaultsToReadCommitted || !isOneEvent(commits[0]!))
          return writeAny(commits, waits, isOwnTransaction)
        return Effect.flatMap(commitOne(parametersOfOne(commits[0]!)).values as Rows<[Outcome | null]>, (rows) => {
          const [outcome] = rows[0]!
          const isSettled = outcome !== null && (outcome !== "blocked" || waits === "never")
          return isSettled ? Effect.succeed([outcome]) : writeAny(commits, waits, isOwnTransaction)
        })
      }),
    lockEpochs: (slots, within) => lockEpochs([arrayOf(slots), millis(within)]).raw
  }
}
