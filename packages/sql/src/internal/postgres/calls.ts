/** Calls of the functions that append and number. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Dialect, Int, Rows } from "../dialect.ts"
import { arrayOf } from "./arrays.ts"

/** The most appends that one call of `number` moves. */
const numberingBatch = 10_000

export const makeCalls = (
  sql: SqlClient,
  prefix: string
): Pick<Dialect, "append" | "appendOne" | "number" | "head"> => {
  const caller = (name: string, arity: number, columns = "*") => {
    const statement = `SELECT ${columns} FROM ${prefix}${name}(${Array.from({ length: arity }, (_, index) => `$${index + 1}`)})`
    return <Row extends ReadonlyArray<unknown>>(parameters: ReadonlyArray<unknown>) =>
      Effect.map(sql.unsafe(statement, parameters).values as Rows<Row>, (rows) => rows[0]!)
  }
  const [callAppend, callAppendOne] = [caller("append", 21), caller("append_one", 14)]
  const callNumber = caller("number", 4, "moved, head, origin, seen::text, done::text")

  const append: Dialect["append"] = (appends, waits) => {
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

  const appendOne: Dialect["appendOne"] = ({
    command,
    events,
    expectedVersion,
    follows,
    metadata,
    recordedAt,
    stream
  }) => {
    const { id, name, occurredAt, payload, schemaVersion } = events[0]!
    const header = [
      stream.tenant,
      stream.aggregate,
      stream.id,
      expectedVersion,
      follows,
      recordedAt,
      metadata,
      command?.key,
      command?.fingerprint
    ]
    return callAppendOne<[boolean]>([...header, id, name, schemaVersion, occurredAt, payload]).pipe(
      Effect.map(([written]) => written),
      Effect.catchIf(
        ({ reason }) => reason._tag === "UniqueViolation" || reason._tag === "LockTimeoutError",
        () => Effect.succeed(false)
      )
    )
  }

  /** What the last round of numbering left for the next. It expires, so that nothing stays hidden behind it for long. */
  let hint: { readonly values: ReadonlyArray<unknown>; readonly expiresAt: number } | undefined

  const numberOnce = Effect.suspend(() => {
    const { expiresAt, values } =
      hint !== undefined && hint.expiresAt > Date.now() ? hint : { values: [], expiresAt: Date.now() + 60_000 }
    const [origin = null, seen = null, done = null] = values
    return callNumber<[moved: Int, head: Int, ...hint: Array<unknown>]>([numberingBatch, origin, seen, done]).pipe(
      Effect.tap(([, , ...values]) => Effect.sync(() => (hint = { values, expiresAt })))
    )
  }).pipe(
    Effect.retry({
      while: ({ reason }) => reason._tag === "UniqueViolation" || reason._tag === "SerializationError",
      times: 100
    })
  )

  return {
    append,
    appendOne,
    number: numberOnce.pipe(
      Effect.repeat({ while: ([moved]) => Number(moved) === numberingBatch }),
      Effect.map(([, head]) => Number(head))
    ),
    head: Effect.map(caller("head", 0)<[Int]>([]), ([head]) => Number(head))
  }
}
