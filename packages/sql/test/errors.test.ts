import { describe, expect, it } from "@effect/vitest"
import { Effect, type Layer } from "effect"
import { SqlClient } from "effect/sql"
import { describeError } from "eventfold"
import { mysqlScratch, mysqlUrl, postgresScratch, postgresUrl } from "../../../test/support/databases.ts"

for (const [name, url, client, reasons] of [
  ["PostgreSQL", postgresUrl, postgresScratch(), ["unique constraint", "22P02"]],
  ["MySQL", mysqlUrl, mysqlScratch(), ["ER_DUP_ENTRY", "ER_TRUNCATED_WRONG_VALUE"]]
] as const) {
  describe.skipIf(url === undefined)(`on ${name}`, () => {
    it.live("the failure of a handler's statement is described by its reason, and without its values", () =>
      Effect.gen(function* () {
        const sql = yield* SqlClient.SqlClient
        yield* sql`CREATE TABLE owners (name varchar(20) PRIMARY KEY, age integer)`
        const insert = (name: string, age: unknown) => sql`INSERT INTO owners VALUES (${name}, ${age})`
        yield* insert("secret", 1)

        const errors = yield* Effect.forEach([insert("secret", 1), insert("other", "secret")], Effect.flip)
        const described = errors.map(describeError)
        expect(described.join()).not.toContain("secret")
        expect(described).toEqual(reasons.map((reason) => expect.stringContaining(reason)))
        expect(describeError(yield* Effect.flip(sql`SELECT 1 FROM nowhere`))).toContain("nowhere")
      }).pipe(Effect.provide(client as Layer.Layer<SqlClient.SqlClient, unknown>))
    )
  })
}
