/** MySQL and MariaDB. */
import * as Effect from "effect/Effect"
import { type Dialect, type Int, ofStream, rowsOf, selectSnapshot, type Vendor } from "../../dialect/fragments.ts"
import { makeAppend } from "./appends.ts"
import { checkServer } from "./fitness.ts"
import { guardOf } from "./guard.ts"
import { makeRowLocks } from "./locks.ts"
import { makeLog, now } from "./log.ts"
import { migrations, repeatable } from "./schema.ts"
import { makeSessions, readCommitted } from "./sessions.ts"
import { makeWire, split, tuples } from "./wire.ts"

const make: Vendor["make"] = Effect.fnUntraced(function* (sql, prefix, names, leaseDuration) {
  const wire = makeWire(sql)
  const { given, run, runAll } = wire
  const sessions = makeSessions(sql, wire, yield* checkServer(sql, wire, prefix), leaseDuration)

  const firstEvents: Dialect["firstEvents"] = (columns, stream, after, count) => sql`
    SELECT ${columns} FROM ${names("events")} FORCE INDEX (PRIMARY)
    WHERE ${ofStream(sql, stream)} AND version > ${after} ORDER BY version LIMIT ${count}`

  return {
    run,
    begin: readCommitted,
    adopt: guardOf,
    configure: sessions.configure,
    now: now(sql),
    hasTable: (name) => sql`
      SELECT 1 FROM information_schema.tables WHERE table_schema = database() AND table_name = ${name}`,
    given,
    split,
    lookUp: (given, table, condition, index) =>
      sql`${given} STRAIGHT_JOIN ${table} e FORCE INDEX (${sql.literal(index)}) ON ${condition}`,
    firstEvents,
    // A join would read each stream whole.
    inRanges: (columns, ranges) => {
      const selects = ranges.map(
        ({ after, stream, until }, n) => sql`(${firstEvents(sql`${columns}, ${n}`, stream, after, until - after)})`
      )
      return sql`${sql.join(" UNION ALL ", false)(selects)}`
    },
    among: (_table, generation, ids) =>
      sql`generation = ${generation} AND (tenant, row_key) IN (${tuples(ids.map(({ key, tenant }) => [tenant, key]))})`,

    rows: (first, columns) => sql`VALUES ${tuples(rowsOf(columns).map((row) => [first, ...row]))}`,
    onConflict: (key, columns, condition) => {
      const [first] = key.split(",")
      if (columns.length === 0) return sql.literal(`ON DUPLICATE KEY UPDATE ${first} = ${first}`)
      const offered = (column: string) => sql.literal(`VALUES(${column})`)
      const next = (column: string) =>
        condition === undefined
          ? offered(column)
          : sql`if(${condition(offered)}, ${offered(column)}, ${sql.literal(column)})`
      return sql`ON DUPLICATE KEY UPDATE ${sql.csv(columns.map((column) => sql`${sql.literal(column)} = ${next(column)}`))}`
    },
    returning: (statement, columns, source) =>
      Effect.map(runAll([statement, sql`SELECT ${columns} FROM ${source()}`]), ([rows]) => rows as never),
    count: (statement) =>
      Effect.map(runAll<[Int]>([statement, "SELECT row_count()"]), ([rows]) => Number(rows![0]![0])),
    // MySQL uses no index for a comparison of rows.
    beyond: (columns, operator) =>
      columns
        .slice(0, -1)
        .reduceRight(
          (rest, [column, value]) =>
            sql`(${sql.literal(`${column} ${operator}`)} ${value} OR (${sql.literal(column)} = ${value} AND ${rest}))`,
          sql`${sql.literal(`${columns.at(-1)![0]} ${operator}`)} ${columns.at(-1)![1]}`
        ),

    append: makeAppend(sql, names, wire, sessions),
    appendOne: undefined,
    lanes: 2,
    ...makeLog(sql, prefix, names, wire, sessions),

    latestSnapshot: selectSnapshot(sql, names),
    ...makeRowLocks(sql, names, wire, sessions),
    channel: undefined
  } satisfies Dialect
})

export const mysql: Vendor = { migrations, repeatable, make }
