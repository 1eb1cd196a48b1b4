/** PostgreSQL numbers in a function. Each call gets a hint from the last one, which says what is numbered already. */
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { SqlError } from "effect/sql/SqlError"
import type { Statement } from "effect/sql/Statement"
import type { Mark } from "eventfold/EventStore"
import { fieldOf } from "../../dialect/errors.ts"
import type { Int, Names, Rows } from "../../dialect/fragments.ts"
import { type HeadRow, makeMarks, toHead } from "../../dialect/marks.ts"
import type { Numbering } from "../../dialect/numbering.ts"
import type { EventRow } from "../../dialect/shortcuts.ts"
import type { Syntax } from "../../dialect/syntax.ts"
import { logText } from "./logText.ts"
import { markIsGone } from "./numberFunction.ts"
import { run } from "./sessions.ts"

/** The most appends that one call moves. */
const numberingBatch = 10_000

/** Each minute, so many pages of `pending` are searched, or a tenth of them if that is more. */
const auditPages = 1000

type Hint = readonly [origin: string | null, seen: string | null, done: string | null]

const noHint: Hint = [null, null, null]

type Numbered = [moved: Int, ...HeadRow, latest: string | null, ...Hint]

const hasRaced = ({ reason }: SqlError): boolean =>
  reason._tag === "UniqueViolation" || reason._tag === "SerializationError"

const hasLostMark = ({ reason }: SqlError): boolean => fieldOf(reason.cause, "code") === markIsGone

const makeNumber = (sql: SqlClient, prefix: string): Numbering["number"] => {
  const pending = `${prefix}pending`
  let hint = noHint
  let audited = { at: Date.now(), until: 0, pages: 0 }
  const minutesDue = (): number => Math.floor((Date.now() - audited.at) / 60_000)

  /**
   * A row that was copied in, as by a restore, names another transaction than its own, and the hint may hide it. So the
   * table is searched for such rows: a part at a time, since behind an old transaction it grows without end.
   */
  const auditHint = Effect.gen(function* () {
    const [, seen, done] = hint
    const from = audited.until < audited.pages ? audited.until : 0
    const until = Math.min(2 ** 32 - 1, from + minutesDue() * Math.max(auditPages, Math.ceil(audited.pages / 10)))
    const statement = sql`
      SELECT count(*), pg_relation_size(${pending}::regclass) / current_setting('block_size')::bigint
      FROM ${sql.literal(pending)} WHERE ctid >= ${`(${from},0)`}::tid AND ctid < ${`(${until},0)`}::tid
        AND seq + 0 <= ${done}::bigint AND pg_visible_in_snapshot(tx, ${seen}::pg_snapshot)`
    const [hidden, pages] = (yield* statement.valuesUnprepared as Rows<[Int, Int]>)[0]!
    if (hidden > 0) hint = noHint
    audited = { at: Date.now(), until, pages: Number(pages) }
  })

  const call = `SELECT moved, head, head_stamp, last_lost, latest, origin, seen::text, done::text
    FROM ${prefix}number_and_read($1, $2, $3, $4, $5, $6)`
  const numberOnce = ({ position, stamp }: Mark) =>
    Effect.suspend(() => sql.unsafe(call, [position, stamp, numberingBatch, ...hint]).values as Rows<Numbered>)

  /** It makes a schedule only after a race, since a follower at the head waits for each call. */
  const numberAll: Numbering["number"] = (known) =>
    numberOnce(known).pipe(
      Effect.catchIf(hasRaced, () => Effect.retry(numberOnce(known), { while: hasRaced, times: 100 })),
      Effect.catchIf(hasLostMark, () => Effect.succeed([])),
      Effect.flatMap(([row]) => {
        // A restore may have put back rows that the hint hides.
        if (row === undefined) return Effect.succeed(void (hint = noHint))
        const [moved, head, headStamp, lastLost, latest, ...next] = row
        hint = next
        if (Number(moved) === numberingBatch) return numberAll(known)
        const rows: Array<EventRow> | undefined = latest === null ? undefined : JSON.parse(latest)
        return Effect.succeed({ ...toHead([head, headStamp, lastLost]), rows })
      })
    )

  return (known) =>
    Effect.suspend(() => (minutesDue() < 1 ? numberAll(known) : Effect.andThen(auditHint, numberAll(known))))
}

export const makeNumbering = (sql: SqlClient, prefix: string, names: Names, { given }: Syntax): Numbering => {
  const marks = makeMarks(sql, prefix, logText(prefix))
  return {
    marks,
    number: makeNumber(sql, prefix),
    head: Effect.map(run<HeadRow>(sql`${marks.head}`), ([row]) => toHead(row!)),
    takePositions: (positions) =>
      run(sql`
        INSERT INTO ${names("log")} (position, first_version, size, tenant, aggregate, stream_id)
        SELECT position, 1, 1, '', '', '' FROM ${given([["position", "bigint", positions]])}`),
    // The join makes a row of nulls of an empty result, so that no row at all can mean that the mark is gone.
    runAt: <Row extends ReadonlyArray<unknown>>(mark: Mark, select: Statement<object>) =>
      Effect.map(
        run<Row>(sql`SELECT found.* FROM (SELECT) one LEFT JOIN (${select}) found ON true WHERE ${marks.holds(mark)}`),
        (rows) => (rows.length === 0 ? undefined : rows[0]![0] === null ? [] : rows)
      )
  }
}
