/** The way of an append: into the caller's transaction, or else with its neighbours into one statement and one commit. */
import * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import { streamKey } from "eventfold/Envelope"
import type { StorageError } from "eventfold/Errors"
import { type Append, type EventStore, explainRefusal } from "eventfold/EventStore"
import { toStorageError } from "../dialect/errors.ts"
import type { Int, Outcome } from "../dialect/fragments.ts"
import { makeBatcher } from "../session/batcher.ts"
import type { Database } from "../session/database.ts"
import { backOff } from "../session/time.ts"

/** A larger append gains little from company, and would keep it waiting. */
const isSmall = ({ events, metadata }: Append): boolean =>
  events.length <= 16 && events.reduce((size, { payload }) => size + payload.length + metadata.length, 0) <= 16_384

export const makeAppend = (database: Database): EventStore["Service"]["append"] => {
  const { dialect, names, select, sql } = database

  /** A group has one append for each stream. Any other, and every member of a group that fails, is to go alone. */
  const sendGroup = (appends: ReadonlyArray<Append>): Effect.Effect<ReadonlyArray<Outcome>, SqlError> => {
    if (dialect.appendOne !== undefined && appends.length === 1 && appends[0]!.events.length === 1) {
      return Effect.map(dialect.appendOne(appends[0]!), (written) => [written ? "written" : "blocked"])
    }
    const streams = new Set<string>()
    const members = appends.filter(({ stream }) => streams.size < streams.add(streamKey(stream)).size)
    return Effect.map(dialect.append(members, "never"), (outcomes) => {
      let next = 0
      return appends.map((append) => (append === members[next] ? outcomes[next++]! : "blocked"))
    })
  }
  const inCompany = makeBatcher(database.background, dialect.lanes, (appends: ReadonlyArray<Append>) =>
    Effect.mapError(sendGroup(appends), toStorageError)
  )

  /** While another transaction has its stream, an append waits here, and not on a connection that others need. */
  const alone = Effect.fnUntraced(function* (append: Append, onSend: () => void) {
    const send = database.write(
      Effect.suspend(() => (onSend(), dialect.append([append], isSmall(append) ? "never" : "once it has its stream")))
    )
    for (let attempt = 0; ; attempt++) {
      const outcome = (yield* send)[0]!
      if (outcome !== "blocked") return outcome
      yield* backOff(attempt, 2, 250)
    }
  })

  const eventsWithIds = Effect.fnUntraced(function* (events: Append["events"], tenant: string) {
    const ids = dialect.given([["id", "text", events.map(({ id }) => id)]])
    const column = (name: string) =>
      sql`(SELECT ${sql.literal(name)} FROM ${names("events")} WHERE id = given.id AND tenant = ${tenant})`
    const rows = yield* select<[string, string, string, Int, Int]>(sql`
      SELECT id, ${sql.csv(["aggregate", "stream_id", "version", "recorded_at"].map(column))}
      FROM ${ids} WHERE ${column("version")} IS NOT NULL`)
    return rows.map(([id, aggregate, streamId, version, recordedAt]) => ({
      id,
      stream: { tenant, aggregate, id: streamId },
      version: Number(version),
      recordedAt: Number(recordedAt)
    }))
  })

  return Effect.fnUntraced(function* (append) {
    /** Sends that may have been stored. */
    let sent = 0
    let outcome: Outcome = "blocked"
    if (yield* database.inTransaction) {
      outcome = (yield* database.writeInTurn(dialect.append([append], "always")))[0]!
    } else if (isSmall(append)) {
      const goAlone = (error: StorageError) =>
        error.reason === "Busy" ? Effect.fail(error) : Effect.sync(() => (sent++, "blocked" as const))
      outcome = yield* Effect.catch(inCompany(append), goAlone)
    }
    if (outcome === "blocked") outcome = yield* alone(append, () => sent++)
    if (outcome === "written") return "appended"

    const parts = dialect.split(append.events, ({ id }) => id.length)
    const taken = (yield* Effect.forEach(parts, (part) => eventsWithIds(part, append.stream.tenant))).flat()
    const refusal = explainRefusal(append, outcome, taken)
    if (refusal !== "repeated") return yield* refusal
    // If what is stored is this very append, an earlier send arrived and only its reply was lost.
    return sent > 1 && taken[0]!.recordedAt === append.recordedAt ? "appended" : "repeated"
  })
}
