/** Calls of the functions that append. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Append } from "eventfold/EventStore"
import type { Appends } from "../../dialect/appends.ts"
import type { Int, Rows } from "../../dialect/fragments.ts"
import { arrayOf } from "./arrays.ts"

export const makeAppends = (sql: SqlClient, prefix: string): Appends => {
  const caller = (name: string, arity: number) => {
    const statement = `SELECT * FROM ${prefix}${name}(${Array.from({ length: arity }, (_, index) => `$${index + 1}`)})`
    return <Row extends ReadonlyArray<unknown>>(parameters: ReadonlyArray<unknown>) =>
      Effect.map(sql.unsafe(statement, parameters).values as Rows<Row>, (rows) => rows[0]!)
  }
  const [callAppend, callAppendOne] = [caller("append_v2", 22), caller("append_one_v2", 15)]

  const append: Appends["append"] = (appends, waits) => {
    const events = appends.flatMap(({ events }) => events)
    let first = 1
    const parameters = [
      waits !== "always",
      waits === "once it has its stream",
      arrayOf(appends.map(({ stream }) => stream.tenant)),
      arrayOf(appends.map(({ stream }) => stream.aggregate)),
      arrayOf(appends.map(({ stream }) => stream.id)),
      arrayOf(appends.map(({ expectedVersion }) => expectedVersion)),
      arrayOf(appends.map(({ follows }) => follows ?? null)),
      arrayOf(appends.map(({ followsRecordedAt }) => followsRecordedAt ?? null)),
      arrayOf(appends.map(({ events }) => events.length)),
      arrayOf(appends.map(({ recordedAt }) => recordedAt)),
      appends.map(({ metadata }) => metadata).join("\n"),
      arrayOf(appends.map(({ command }) => command?.key ?? null)),
      arrayOf(appends.map(({ command }) => command?.fingerprint ?? null)),
      arrayOf(appends.map(({ events }) => (first += events.length) - events.length)),
      arrayOf(appends.flatMap(({ events }, index) => events.map(() => index + 1))),
      arrayOf(events.map(({ id }) => id)),
      arrayOf(events.map(({ name }) => name)),
      arrayOf(events.map(({ schemaVersion }) => schemaVersion)),
      arrayOf(events.map(({ occurredAt }) => occurredAt)),
      events.map(({ payload }) => payload).join("\n"),
      1,
      appends.length
    ]
    return Effect.map(callAppend<[ReadonlyArray<Int | null>]>(parameters), ([outcomes]) =>
      outcomes.map((outcome) => (outcome === null ? "blocked" : outcome < 0 ? "written" : Number(outcome)))
    )
  }

  const appendOne = (only: Append) => {
    const { command, events, expectedVersion, follows, metadata, recordedAt, stream } = only
    const { id, name, occurredAt, payload, schemaVersion } = events[0]!
    const place = [stream.tenant, stream.aggregate, stream.id, expectedVersion, follows, only.followsRecordedAt]
    const header = [...place, recordedAt, metadata, command?.key, command?.fingerprint]
    return callAppendOne<[boolean]>([...header, id, name, schemaVersion, occurredAt, payload]).pipe(
      Effect.map(([written]) => written),
      Effect.catchIf(
        ({ reason }) => reason._tag === "UniqueViolation" || reason._tag === "LockTimeoutError",
        () => Effect.succeed(false)
      )
    )
  }

  return { append, appendOne }
}
