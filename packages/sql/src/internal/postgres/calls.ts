/** Calls of the functions that append and number. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Column, Dialect, Int, Rows } from "../dialect.ts"

/** The most appends that one call of `number` moves. */
const numberingBatch = 10_000

/** As an array literal, since the driver cannot bind an array whose numbers differ in size. */
export const numbers = (values: Column[2]): string => `{${values.map((value) => value ?? "NULL").join(",")}}`

const needsEscape = /["\\]/

/** The driver's own array literal searches every item for escapes by a slower way. */
const texts = (values: ReadonlyArray<string>): string | ReadonlyArray<string> =>
  values.some((value) => needsEscape.test(value)) ? values : `{"${values.join(`","`)}"}`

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
      texts(appends.map(({ stream }) => stream.tenant)),
      texts(appends.map(({ stream }) => stream.aggregate)),
      texts(appends.map(({ stream }) => stream.id)),
      numbers(appends.map(({ expectedVersion }) => expectedVersion)),
      appends.map(({ follows }) => follows ?? null),
      numbers(appends.map(({ events }) => events.length)),
      numbers(appends.map(({ recordedAt }) => recordedAt)),
      appends.map(({ metadata }) => metadata).join("\n"),
      appends.map(({ command }) => command?.key ?? null),
      appends.map(({ command }) => command?.fingerprint ?? null),
      numbers(appends.map(({ events }) => (first += events.length) - events.length)),
      numbers(appends.flatMap(({ events }, index) => events.map(() => index + 1))),
      texts(events.map(({ id }) => id)),
      texts(events.map(({ name }) => name)),
      numbers(events.map(({ schemaVersion }) => schemaVersion)),
      numbers(events.map(({ occurredAt }) => occurredAt)),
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
