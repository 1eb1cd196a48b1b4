/** Two releases, each with a storage of its own, decide on different versions of one view. */
import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Result, Schema } from "effect"
import type { SqlClient } from "effect/sql"
import { Aggregate, Boundary, Event, Repository, View } from "eventfold"
import { SqlStorage } from "eventfold/sql"
import {
  mysql,
  mysqlUrl,
  postgres,
  postgresUrl,
  scratchDatabase,
  scratchMysql
} from "../../../test/support/databases.ts"

const Left = Event.make("left", { doctor: Schema.String })
const Doctor = Aggregate.make({
  name: "doctor",
  events: [Left],
  schema: Schema.Boolean,
  initial: false,
  evolve: { left: () => true }
})

/** Gives the command by which a doctor leaves, unless the other one has. */
const release = Effect.fnUntraced(function* (version: number, client: Layer.Layer<SqlClient.SqlClient, unknown>) {
  const Away = View.make({
    name: "away",
    version,
    events: [Left],
    key: ({ event }) => event.doctor,
    schema: Schema.Boolean,
    initial: false,
    evolve: { left: () => true }
  })
  const here = Effect.provideContext(yield* Layer.build(Layer.fresh(Layer.provide(SqlStorage.layer(), client))))
  const doctors = yield* here(Repository.make(Doctor, { inline: [Away] }))
  return (own: string, other: string) =>
    here(
      Boundary.execute({ own: doctors.at(own, { create: true }), isAlone: View.at(Away, other) }, ({ isAlone }) =>
        Result.succeed({ own: isAlone ? [] : [Left.make({ doctor: own })] })
      )
    )
})

const servers = [
  { name: "PostgreSQL", url: postgresUrl, scratch: scratchDatabase(), connect: postgres },
  { name: "MySQL", url: mysqlUrl, scratch: scratchMysql, connect: mysql }
]

for (const { connect, name, scratch, url } of servers)
  describe.skipIf(url === undefined)(`on ${name}`, () => {
    it.live("of two decisions that each read the key which the other writes, only one commits", () =>
      Effect.gen(function* () {
        const database = yield* scratch
        const [first, second] = [yield* release(1, connect(database)), yield* release(2, connect(database))]
        const race = (n: number) => Effect.all([first(`a${n}`, `b${n}`), second(`b${n}`, `a${n}`)], { concurrency: 2 })
        const races = yield* Effect.forEach([...Array(40).keys()], race, { concurrency: 4 })
        expect(races.map(([a, b]) => a.own.version + b.own.version)).toEqual(races.map(() => 1))
      }).pipe(Effect.scoped)
    )
  })
