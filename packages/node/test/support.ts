import { Effect, Layer } from "effect"
import { SqlClient } from "effect/sql"
import { NodeStorage } from "eventfold/node"
import { run, start } from "../../../test/support/processes.ts"

export const bin = "packages/node/src/internal/bin.ts"

/** The bin on a database, with the test's own connection to it. */
export const deployment = Effect.fnUntraced(function* (url: string, settings: Record<string, string> = {}) {
  const services = yield* Layer.build(NodeStorage.layerSql({ url, pooler: "EVENTFOLD_POOLER" in settings }))
  yield* Effect.provide(
    SqlClient.SqlClient.use((sql) => sql`CREATE TABLE journal (id text)`),
    services
  )
  const options = (env?: Record<string, string>) => ({
    env: { EVENTFOLD_DATABASE_URL: url, EVENTFOLD_APP: "packages/node/test/fixtures/app.ts", ...settings, ...env }
  })
  return {
    here: Effect.provideContext(services),
    cli: (line: string, env?: Record<string, string>) => run([bin, ...line.split(" ")], options(env)),
    spawn: (line: string, env?: Record<string, string>) => start([bin, ...line.split(" ")], options(env))
  }
})
