/** An append joins the caller's transaction. Outside one, appends that come together share a statement and a commit. */
import * as Effect from "effect/Effect"
import type { SqlError } from "effect/sql/SqlError"
import { streamKey } from "eventfold/Envelope"
import { StorageError } from "eventfold/Errors"
import { type Append, type EventStore, explainRefusal } from "eventfold/EventStore"
import { Unshared } from "eventfold/Storage"
import type { Appends, Outcome } from "../dialect/appends.ts"
import type { Int } from "../dialect/fragments.ts"
import { makeBatcher } from "../session/batcher.ts"
import type { Database } from "../session/database.ts"
import { makePause } from "../session/retries.ts"

/** A larger append gains little from a batch, and would keep the batch's other appends waiting. */
const isSmall = ({ events, metadata }: Append): boolean =>
  events.length <= 16 && events.reduce((size, { payload }) => size + payload.length + metadata.length, 0) <= 16_384

export const makeAppend = (database: Database, writer: Appends): EventStore["Service"]["append"] => {
  const { names, select, sql, syntax, toStorageError } = database

  /** A batch takes one append for each stream. A stream's other appends are reported as blocked, and so are sent alone. */
  const sendBatch = (appends: ReadonlyArray<Append>): Effect.Effect<ReadonlyArray<Outcome>, SqlError> => {
    if (writer.appendOne !== undefined && appends.length === 1 && appends[0]!.events.length === 1) {
      return Effect.map(writer.appendOne(appends[0]!), (written) => [written ? "written" : "blocked"])
    }
    const streams = new Set<string>()
    const members = appends.filter(({ stream }) => streams.size < streams.add(streamKey(stream)).size)
    return Effect.map(writer.append(members, "never"), (outcomes) => {
      let next = 0
      return appends.map((append) => (append === members[next] ? outcomes[next++]! : "blocked"))
    })
  }
  const appendBatched = makeBatcher(database.background, database.lanes, (appends: ReadonlyArray<Append>) =>
    Effect.mapError(sendBatch(appends), toStorageError)
  )

  /** While another transaction has its stream, an append waits here, and not on a connection that others need. */
  const appendAlone = Effect.fnUntraced(function* (append: Append, onSend: () => void) {
    const send = database.write(
      Effect.suspend(() => {
        onSend()
        return writer.append([append], isSmall(append) ? "never" : "once it has its stream")
      })
    )
    const pause = yield* makePause("2 millis", "250 millis")
    while (true) {
      const outcome = (yield* send)[0]!
      if (outcome !== "blocked") return outcome
      yield* pause
    }
  })

  const eventsWithIds = Effect.fnUntraced(function* (events: Append["events"], tenant: string) {
    const ids = syntax.given([["id", "text", events.map(({ id }) => id)]])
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
      const waits = (yield* Unshared) ? "once it has its stream" : "always"
      outcome = (yield* database.writeInTurn(writer.append([append], waits)))[0]!
      if (outcome === "blocked")
        return yield* new StorageError({ reason: "Busy", problem: "another transaction has the stream" })
    } else if (isSmall(append)) {
      const goAlone = (error: StorageError) =>
        error.reason === "Busy" ? Effect.fail(error) : Effect.sync(() => (sent++, "blocked" as const))
      outcome = yield* Effect.catch(appendBatched(append), goAlone)
    }
    if (outcome === "blocked") outcome = yield* appendAlone(append, () => sent++)
    if (outcome === "written") return "appended"

    const parts = syntax.split(append.events, ({ id }) => id.length)
    const taken = (yield* Effect.forEach(parts, (part) => eventsWithIds(part, append.stream.tenant))).flat()
    const refusal = explainRefusal(append, outcome, taken)
    if (refusal !== "repeated") return yield* refusal
    // If what is stored is this very append, an earlier send arrived and only its reply was lost.
    return sent > 1 && taken[0]!.recordedAt === append.recordedAt ? "appended" : "repeated"
  })
}
