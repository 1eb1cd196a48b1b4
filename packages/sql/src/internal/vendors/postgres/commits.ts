/** Calls of the functions that write commits. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Commit } from "eventfold/Commit"
import type { Commits, Outcome, Waits } from "../../dialect/commits.ts"
import type { Rows } from "../../dialect/fragments.ts"
import type { WakeUp } from "../../dialect/sessions.ts"
import { arrayOf } from "./arrays.ts"
import { parametersOf } from "./commitParameters.ts"
import { arePlain, plainParametersOf } from "./commitPlain.ts"
import { makeCaller } from "./functions.ts"
import { sendingWithCommit } from "./sessions.ts"
import { millis } from "./timeouts.ts"

type Outcomes = Effect.Effect<ReadonlyArray<Outcome>, SqlError>

type Places = ReadonlyArray<number>
type Unwritten = readonly [refused: Places, blocked: Places] | readonly [null, null]

const outcomesOf = (commits: ReadonlyArray<Commit>, refused: Places, blocked: Places = []): Outcomes => {
  const outcomes = commits.map((): Outcome => "written")
  for (const place of refused) outcomes[place - 1] = "refused"
  for (const place of blocked) outcomes[place - 1] = "blocked"
  return Effect.succeed(outcomes)
}

/** Calls a function that commits, and gives its one row. `isWritten` is a condition on that row, which is named `result`. */
const makeSender = <Row extends ReadonlyArray<unknown>>(
  sql: SqlClient,
  prefix: string,
  name: string,
  gives: "rows" | "one value",
  isWritten: string
): ((parameters: ReadonlyArray<unknown>, wakeUp: WakeUp | undefined) => Rows<Row>) => {
  const call = makeCaller(sql, `${prefix}${name}`, gives)
  const wakeIfWritten = `CASE WHEN ${isWritten} THEN ${sendingWithCommit(prefix, "$1")} END`
  return (parameters, wakeUp) => {
    if (wakeUp === undefined) return call(parameters).values as Rows<Row>
    const text = `SELECT *, ${wakeIfWritten} FROM ${prefix}${name}(${parameters.map((_, n) => `$${n + 2}`)}) result`
    return Effect.map(sql.unsafe(text, [wakeUp.message, ...parameters]).values as Rows<Row>, (rows) => {
      if (rows[0]!.at(-1) === true) wakeUp.onSent()
      return rows
    })
  }
}

export const makeCommits = (sql: SqlClient, prefix: string): Commits => {
  const commit = makeCaller(sql, `${prefix}commit`)
  const sendAny = makeSender<Unwritten>(sql, prefix, "commit", "rows", "all_refused = '{}' AND all_blocked = '{}'")
  const sendOne = makeSender<[Outcome | null]>(sql, prefix, "commit_one", "one value", "result = 'written'")
  const commitPlain = makeCaller(sql, `${prefix}commit_plain`, "one value")
  const lockEpochs = makeCaller(sql, `${prefix}lock_epochs`)

  /** Turns false once a statement outside a transaction has run at another level. Its checks would miss what its locks waited for. */
  let defaultsToReadCommitted = true

  /** The two statements are one transaction, and the setting ends with it. */
  const atReadCommitted = (parameters: ReadonlyArray<unknown>): Rows<Unwritten> =>
    Effect.map(sql.batch([sql`SET transaction_isolation = 'read committed'`, commit(parameters)]), ([, rows]) =>
      rows.map((row) => Object.values(row) as unknown as Unwritten)
    )

  const writeAny = (
    commits: ReadonlyArray<Commit>,
    waits: Waits,
    isOwnTransaction: boolean,
    wakeUp?: WakeUp
  ): Outcomes => {
    const parameters = parametersOf(commits, waits, isOwnTransaction)
    const send =
      isOwnTransaction && !defaultsToReadCommitted ? atReadCommitted(parameters) : sendAny(parameters, wakeUp)
    return Effect.flatMap(send, (rows) => {
      const [refused, blocked] = rows[0]!
      if (refused !== null) return outcomesOf(commits, refused, blocked)
      defaultsToReadCommitted = false
      return writeAny(commits, waits, isOwnTransaction)
    })
  }

  const writeOne: typeof writeAny = (commits, waits, isOwnTransaction, wakeUp) =>
    Effect.flatMap(sendOne(plainParametersOf(commits), wakeUp), (rows) => {
      const outcome = rows[0]![0]
      const isSettled = outcome !== null && (outcome !== "blocked" || waits === "never")
      return isSettled ? Effect.succeed([outcome]) : writeAny(commits, waits, isOwnTransaction)
    })

  const writePlain: typeof writeAny = (commits, waits, isOwnTransaction) =>
    Effect.flatMap(commitPlain(plainParametersOf(commits)).values as Rows<[Places | null]>, (rows) => {
      const refused = rows[0]![0]
      return refused === null ? writeAny(commits, waits, isOwnTransaction) : outcomesOf(commits, refused)
    })

  return {
    write: (commits, waits, wakeUp) =>
      Effect.withFiber((fiber) => {
        const isOwnTransaction = Context.getOrUndefined(fiber.context, sql.transactionService) === undefined
        const isPlain = defaultsToReadCommitted && arePlain(commits)
        return (!isPlain ? writeAny : commits.length === 1 ? writeOne : writePlain)(
          commits,
          waits,
          isOwnTransaction,
          wakeUp
        )
      }),
    lockEpochs: (slots, within) => lockEpochs([arrayOf(slots), millis(within)]).raw
  }
}
