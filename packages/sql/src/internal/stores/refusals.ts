/** Finds which part of a commit does not hold. It locks nothing, and takes one statement unless that would be too large. */
import * as Effect from "effect/Effect"
import type { Fragment } from "effect/sql/Statement"
import { type Answer, type Commit, explainTakenIds, marksOf, type StreamVersion } from "eventfold/Commit"
import { type StreamId, streamKey } from "eventfold/Envelope"
import { type StorageError, VersionConflict } from "eventfold/Errors"
import { slotOf } from "../dialect/commits.ts"
import { type Column, type Int, keyHolds, ofGivenStream } from "../dialect/fragments.ts"
import { streamKeyColumns } from "../dialect/purges.ts"
import { ofLastEvent, type Streams } from "../dialect/streams.ts"
import type { Database } from "../session/database.ts"
import { shareOutsideTransactions } from "../session/sharing.ts"
import { hasMarks, isLost } from "./inlineMarks.ts"

/**
 * Gives the reason why a commit does not hold, or nothing if every part does. If `isInDoubt`, the reason may be that an
 * earlier send of it was stored.
 */
export type Examine = (commit: Commit, isInDoubt: boolean) => Effect.Effect<Answer | undefined, StorageError>

/** A kind of lookup. It selects `n` and two numbers from a table that is named `given` and has these columns. */
interface Lookup {
  readonly columns: ReadonlyArray<readonly [name: string, type: Column[1]]>
  readonly select: (given: Fragment) => Fragment
}

interface Question {
  readonly lookup: Lookup
  readonly values: Column[2]
  /** Are set by `answer`, and stay null where nothing was found. */
  first: number | null
  second: number | null
}

const makeLookups = ({ names, sql }: Database, streams: Streams) => {
  const events = names("events")
  const withId = (column: Fragment) =>
    sql`(SELECT ${column} FROM ${events} e WHERE e.id = given.id AND e.tenant = given.tenant)`
  const flag = (condition: Fragment) => sql`CASE WHEN ${condition} THEN 1 ELSE 0 END`

  return {
    /** The version of the event that has the id, or 0 if that is in another stream; and when it was recorded. */
    id: {
      columns: [...streamKeyColumns, ["id", "text"]],
      select: (given) => sql`
        SELECT n, ${withId(sql`CASE WHEN ${ofGivenStream(sql)} THEN e.version ELSE 0 END`)}, ${withId(sql`e.recorded_at`)}
        FROM ${given} WHERE ${withId(sql`e.version`)} IS NOT NULL`
    },
    /** The stream's version, and 1 if its last event is another than the one that was read. */
    stream: {
      columns: [...streamKeyColumns, ["last_id", "text"], ["last_at", "bigint"]],
      select: (given) => sql`
        SELECT n, ${ofLastEvent(sql, streams, sql`e.version`)},
          ${ofLastEvent(sql, streams, flag(sql`e.id <> given.last_id OR e.recorded_at <> given.last_at`))}
        FROM ${given}`
    },
    /** The version at which the idempotency key was committed. */
    command: {
      columns: [...streamKeyColumns, ["command_key", "text"]],
      select: (given) => sql`SELECT n, e.version, 0 FROM ${streams.joinCommands(given)}`
    },
    epoch: {
      columns: [["slot", "bigint"]],
      select: (given) =>
        sql`SELECT n, (SELECT epoch FROM ${names("epochs")} s WHERE s.slot = given.slot), 0 FROM ${given}`
    },
    /** 1 if there are marks, and 1 if one of them says that the follower is lost. */
    marks: {
      columns: [["generation", "text"]],
      select: (given) => sql`
        SELECT n, ${flag(hasMarks(sql, names, sql`given.generation`))}, ${flag(isLost(sql, names, sql`given.generation`))}
        FROM ${given}`
    },
    /** 1 if the subject's entry in the key store begins with the text. */
    key: {
      columns: [
        ["tenant", "text"],
        ["kind", "text"],
        ["subject_id", "text"],
        ["key_start", "text"]
      ],
      select: (given) => sql`SELECT n, ${flag(keyHolds(sql, names))}, 0 FROM ${given}`
    },
    /** The row's stamp. */
    row: {
      columns: [
        ["generation", "text"],
        ["tenant", "text"],
        ["row_key", "text"]
      ],
      select: (given) => sql`
        SELECT n, (
          SELECT stamp FROM ${names("view_rows")} r
          WHERE r.generation = given.generation AND r.tenant = given.tenant AND r.row_key = given.row_key), 0
        FROM ${given}`
    }
  } satisfies Record<string, Lookup>
}

const sizeOf = ({ values }: Question): number =>
  values.reduce<number>((size, value) => size + (typeof value === "string" ? value.length : 16), 0)

export const conflictAt = ({ expectedVersion, stream }: StreamVersion, actual: number): VersionConflict =>
  new VersionConflict({ stream, expected: expectedVersion, actual })

export const makeExamine = (database: Database, streams: Streams, isSmall: (commit: Commit) => boolean): Examine => {
  const { select, sql, syntax } = database
  const lookups = makeLookups(database, streams)

  const answer = Effect.fnUntraced(function* (questions: ReadonlyArray<Question>) {
    for (const part of syntax.split(questions, sizeOf)) {
      const selects = Array.from(
        Map.groupBy(part.keys(), (n) => part[n]!.lookup),
        ([{ columns, select }, places]) => {
          const values = columns.map(([name, type], c): Column => [name, type, places.map((n) => part[n]!.values[c]!)])
          return select(syntax.given([["n", "bigint", places], ...values]))
        }
      )
      const rows = yield* select<[Int, Int | null, Int | null]>(sql`${sql.join(" UNION ALL ", false)(selects)}`)
      for (const [n, first, second] of rows) {
        part[Number(n)]!.first = first === null ? null : Number(first)
        part[Number(n)]!.second = second === null ? null : Number(second)
      }
    }
  })
  const answerShared = shareOutsideTransactions(database, (calls: ReadonlyArray<ReadonlyArray<Question>>) =>
    Effect.as(answer(calls.flat()), calls)
  )

  return Effect.fnUntraced(function* (commit, isInDoubt) {
    const questions: Array<Question> = []
    const ask = (lookup: Lookup, ...values: Column[2]): Question => {
      questions.push({ lookup, values, first: null, second: null })
      return questions.at(-1)!
    }
    const askOf = (lookup: Lookup, { aggregate, id, tenant }: StreamId, ...values: Column[2]): Question =>
      ask(lookup, id, aggregate, tenant, ...values)

    const ids = commit.appends.flatMap(({ events, recordedAt, stream }) =>
      events.map(({ id }) => ({ id, stream, recordedAt, found: askOf(lookups.id, stream, id) }))
    )
    const ends = new Map<string, Question>()
    const versions = [...commit.appends, ...commit.streamsRead].map((version, index) => {
      const { follows = null, followsRecordedAt = null, stream } = version
      const [key, command] = [streamKey(stream), commit.appends[index]?.command]
      const isFirst = !ends.has(key)
      if (isFirst) ends.set(key, askOf(lookups.stream, stream, follows, followsRecordedAt))
      return { version, isFirst, end: ends.get(key)!, keyUse: command && askOf(lookups.command, stream, command.key) }
    })
    const epochs = commit.epochs.map(({ aggregate, epoch }) => ({
      epoch,
      found: ask(lookups.epoch, slotOf(aggregate))
    }))
    const followers = commit.followers
      .filter(({ state }) => state !== "behind")
      .map(({ generation, state }) => ({ state, found: ask(lookups.marks, marksOf(generation)) }))
    const keys = commit.keys.map(({ start, subject: { id, kind, tenant } }) =>
      ask(lookups.key, tenant, kind, id, start)
    )
    const rows = [...commit.rows, ...commit.rowsRead].map(({ expectedStamp, generation, key, tenant }) => ({
      expectedStamp,
      found: ask(lookups.row, generation, tenant, key)
    }))

    yield* isSmall(commit) ? answerShared(questions) : answer(questions)

    const taken = ids.filter(({ found }) => found.first !== null)
    if (taken.length > 0) {
      const reason = explainTakenIds(
        commit,
        taken.map(({ found, id, stream }) => ({ id, stream, version: found.first! }))
      )
      const isThisCommit = isInDoubt && taken.every(({ found, recordedAt }) => found.second === recordedAt)
      return reason === "repeated" && isThisCommit ? "committed" : reason
    }
    if (isInDoubt && ids.length === 0 && commit.rows.length > 0) {
      const written = commit.rows.filter(({ stamp }, index) => stamp === (rows[index]!.found.first ?? 0))
      if (written.length === commit.rows.length || written.some(({ stamp }) => stamp !== 0)) return "committed"
    }

    for (const { end, isFirst, keyUse, version } of versions) {
      const hasMoved = isFirst && ((end.first ?? 0) !== version.expectedVersion || end.second === 1)
      if (hasMoved || (keyUse !== undefined && keyUse.first !== null)) return conflictAt(version, end.first ?? 0)
    }
    if (epochs.some(({ epoch, found }) => found.first !== epoch)) return "epoch changed"
    if (keys.some(({ first }) => first === 0)) return "epoch changed"
    if (followers.some(({ found, state }) => (state === "lost" ? found.second === 0 : found.first === 1)))
      return "epoch changed"
    return rows.some(({ expectedStamp, found }) => (found.first ?? 0) !== expectedStamp) ? "row changed" : undefined
  })
}
