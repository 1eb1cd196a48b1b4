/** MySQL's reads of streams. */
import type { SqlClient } from "effect/sql/SqlClient"
import { type Names, ofGivenCommand, ofStream } from "../../dialect/fragments.ts"
import type { Streams } from "../../dialect/streams.ts"

export const makeStreams = (sql: SqlClient, names: Names): Streams => {
  const firstEvents: Streams["firstEvents"] = (columns, stream, after, count) => sql`
    SELECT ${columns} FROM ${names("events")} FORCE INDEX (PRIMARY)
    WHERE ${ofStream(sql, stream)} AND version > ${after} ORDER BY version LIMIT ${count}`

  return {
    firstEvents,
    // A join would read each stream whole.
    inRanges: (columns, ranges) => {
      const selects = ranges.map(
        ({ after, stream, until }, n) => sql`(${firstEvents(sql`${columns}, ${n}`, stream, after, until - after)})`
      )
      return sql`${sql.join(" UNION ALL ", false)(selects)}`
    },
    firstRecordedAfter: (stream, time) => sql`
      SELECT version FROM ${names("events")} FORCE INDEX (PRIMARY)
      WHERE ${ofStream(sql, stream)} AND recorded_at > ${time} ORDER BY version LIMIT 1`,
    eventsByKey: sql`${names("events")} e FORCE INDEX (PRIMARY)`,
    joinCommands: (given) =>
      sql`${given} STRAIGHT_JOIN ${names("events")} e FORCE INDEX (by_command) ON ${ofGivenCommand(sql)}`
  }
}
