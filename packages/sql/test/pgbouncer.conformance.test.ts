import { afterAll, beforeAll } from "@effect/vitest"
import { Effect, Exit, Layer, Scope } from "effect"
import { SqlStorage } from "eventfold/sql"
import { Conformance } from "eventfold/testing"
import { postgres, pgBouncerUrl, scratchDatabase, throughPgBouncer } from "../../../test/support/databases.ts"

const scope = Scope.makeUnsafe()
let url = ""
let tests = 0

beforeAll(async () => {
  if (pgBouncerUrl !== undefined)
    url = throughPgBouncer(await Effect.runPromise(Scope.provide(scratchDatabase(), scope)))
})
afterAll(() => Effect.runPromise(Scope.close(scope, Exit.void)))

Conformance.suite("PostgreSQL behind PgBouncer in transaction mode", {
  skip: pgBouncerUrl === undefined,
  layer: (settings) =>
    Layer.provide(SqlStorage.layer({ ...settings, tablePrefix: `test${++tests}_` }), postgres(url, { prepare: false })),
  concurrentWriters: true
})
