/**
 * An append looks without locking, and then inserts: whoever inserts a stream's next version has the stream. A locking
 * read would lock the gap after the stream, which is where other streams begin.
 */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import { SerializationError, SqlError } from "effect/sql/SqlError"
import type { Fragment } from "effect/sql/Statement"
import type { Append } from "eventfold/EventStore"
import type { Appends, Outcome } from "../../dialect/appends.ts"
import { type Int, type Names, ofGivenStream, ofStream, streamColumns } from "../../dialect/fragments.ts"
import { isLocked } from "./errors.ts"
import type { Guard } from "./guard.ts"
import type { MysqlSessions } from "./sessions.ts"
import { split, tuples, type Wire } from "./wire.ts"

const isClash = ({ reason }: SqlError): boolean => reason._tag === "UniqueViolation"

const membersOf = (appends: ReadonlyArray<Append>) =>
  appends.flatMap((append, n) => append.events.map((event, index) => ({ n, append, event, index })))

export const makeAppends = (
  sql: SqlClient,
  names: Names,
  { given, run, runAll }: Wire,
  sessions: MysqlSessions
): Appends => {
  const events = names("events")

  /** Statements that select the appends which do not follow their stream's last event, or have an id that is taken. */
  const selectConflicts = (appends: ReadonlyArray<Append>): Array<Fragment> => {
    const places = given([
      ...streamColumns(appends.map(({ stream }) => stream)),
      ["expected", "bigint", appends.map(({ expectedVersion }) => expectedVersion)],
      ["previous_id", "text", appends.map(({ follows }) => follows ?? null)],
      ["previous_at", "bigint", appends.map(({ followsRecordedAt }) => followsRecordedAt ?? null)]
    ])
    // The last event is asked for, and not the next version, which may be missing. Only an order by the whole key is
    // read from the index here.
    const misplaced = sql`
      SELECT n FROM ${places} WHERE expected <> coalesce((
        SELECT if(e.id <> previous_id OR e.recorded_at <> previous_at, -1, e.version)
        FROM ${events} e FORCE INDEX (PRIMARY) WHERE ${ofGivenStream(sql)}
        ORDER BY e.stream_id DESC, e.aggregate DESC, e.tenant DESC, e.version DESC LIMIT 1), 0)`
    return split(membersOf(appends), ({ append, event }) => event.id.length + append.stream.tenant.length).map(
      (part, index) => {
        const ids = given([
          ["n", "bigint", part.map(({ n }) => n)],
          ["id", "text", part.map(({ event }) => event.id)],
          ["tenant", "text", part.map(({ append }) => append.stream.tenant)]
        ])
        const taken = sql`
          SELECT n FROM ${ids} STRAIGHT_JOIN ${events} e FORCE INDEX (by_id) ON e.id = given.id AND e.tenant = given.tenant`
        return index === 0 ? sql`${misplaced} UNION ALL ${taken}` : taken
      }
    )
  }

  /** The writes, in messages that each fit in a packet. Each is spelled out only when its turn comes. */
  const inserts = (appends: ReadonlyArray<Append>): Array<() => Array<Fragment>> => {
    const parts = split(
      membersOf(appends),
      ({ append: { metadata, stream }, event }) =>
        event.payload.length + event.id.length + event.name.length + metadata.length + stream.id.length + 256
    )
    const pending = sql`
      INSERT INTO ${names("pending")} (tenant, aggregate, stream_id, first_version, size)
      VALUES ${tuples(appends.map(({ events, expectedVersion, stream }) => [stream.tenant, stream.aggregate, stream.id, expectedVersion + 1, events.length]))}`
    return parts.map((part) => () => {
      const rows = part.map(({ append, event, index }) => {
        const { expectedVersion, metadata, recordedAt, stream } = append
        const command = index === 0 ? append.command : undefined
        const place = [stream.tenant, stream.aggregate, stream.id, expectedVersion + index + 1]
        const content = [event.id, event.name, event.schemaVersion, event.occurredAt, event.payload]
        const ofCommand = [command?.key, command?.fingerprint, command && append.events.length]
        return [...place, ...content, recordedAt, metadata, ...ofCommand]
      })
      const insert = sql`
        INSERT INTO ${events} (tenant, aggregate, stream_id, version, id, name, schema_version, occurred_at, payload,
          recorded_at, metadata, command_key, command_fingerprint, command_events)
        VALUES ${tuples(rows)}`
      return part === parts.at(-1) ? [insert, pending] : [insert]
    })
  }

  /** The stream's version; or one more, if that is the expected one, as when a snapshot hides the winner of a race. */
  const refuse = ({ expectedVersion, stream }: Append): Effect.Effect<Outcome, SqlError> =>
    Effect.map(run<[Int | null]>(sql`SELECT max(version) FROM ${events} WHERE ${ofStream(sql, stream)}`), ([row]) =>
      Number(row![0]) === expectedVersion ? expectedVersion + 1 : Number(row![0])
    )

  const inTransaction = Effect.fnUntraced(function* (append: Append, guard: Guard, isPatient: boolean) {
    for (const statement of selectConflicts([append]))
      if ((yield* run(statement)).length > 0) return yield* refuse(append)
    const [first, ...rest] = inserts([append])
    // An insert that waits for a rival keeps a lock on the gap if that rolls back. At READ COMMITTED this does not.
    const wait = sql`
      SELECT 1 FROM ${events} WHERE ${ofStream(sql, append.stream)} AND version = ${append.expectedVersion + 1}
      FOR UPDATE ${sql.literal(isPatient ? "" : "NOWAIT")}`
    const start = runAll(guard.isReadCommitted ? [wait, ...first!()] : first!())
    // A statement that clashes undoes itself, but not the ones before it.
    const tooLate = new SerializationError({ message: "Another transaction took an event id", cause: undefined })
    const others = Effect.forEach(rest, (message) => runAll(message()), { discard: true }).pipe(
      Effect.mapError((error) => (isClash(error) ? new SqlError({ reason: tooLate }) : error))
    )
    const write = Effect.catchIf(Effect.as(Effect.andThen(start, others), true), isClash, () => Effect.succeed(false))
    const isWritten = yield* Effect.catchIf(
      guard.together(write),
      (error) => !isPatient && isLocked(error),
      () => Effect.undefined
    )
    if (isWritten === undefined) return "blocked"
    return isWritten ? "written" : yield* refuse(append)
  })

  /** With `peeks`, it stays away from the rows of open transactions. Without, meeting one fails every member at once. */
  const inOwnTransaction = Effect.fnUntraced(function* (
    appends: ReadonlyArray<Append>,
    peeks: boolean
  ): Effect.fn.Return<ReadonlyArray<Outcome>, SqlError> {
    const [conflicting, held] = [new Set<Append>(), new Set<Append>()]
    for (const statement of selectConflicts(appends)) {
      const [committed, open = []] = yield* peeks ? sessions.peek<[Int]>(statement) : runAll<[Int]>([statement])
      for (const [n] of committed!) conflicting.add(appends[Number(n)]!)
      for (const [n] of open) held.add(appends[Number(n)]!)
    }
    const ready = appends.filter((append) => !conflicting.has(append) && !held.has(append))
    // After a clash, the next look tells which append it was.
    const outcome = yield* (ready.length === 0 ? Effect.void : sessions.commit(inserts(ready), "briefly")).pipe(
      Effect.as<Outcome>("written"),
      Effect.catchIf(
        (error) => isClash(error) || error.reason._tag === "LockTimeoutError" || error.reason._tag === "DeadlockError",
        () => Effect.succeed<Outcome>("blocked")
      )
    )
    if (outcome === "blocked" && !peeks && ready.length > 1) return yield* inOwnTransaction(appends, true)
    return yield* Effect.forEach(appends, (append) =>
      conflicting.has(append) ? refuse(append) : Effect.succeed<Outcome>(held.has(append) ? "blocked" : outcome)
    )
  })

  const append: Appends["append"] = (appends, waits) =>
    Effect.flatMap(sessions.guard, (guard) =>
      guard === undefined
        ? // If another server took over between the look and the insert, the append could follow events that it lacks.
          sessions.onOneConnection(inOwnTransaction(appends, !sessions.canDecline))
        : Effect.forEach(appends, (append) => inTransaction(append, guard, waits === "always"))
    )

  return { append }
}
