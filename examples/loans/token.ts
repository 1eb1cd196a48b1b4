/** Prints a token for a service that has the same `LOANS_SECRET`. */
import { NodeRuntime } from "@effect/platform-node"
import { Console, Effect } from "effect"
import { Tokens } from "./http/tokens.ts"

const [tenant, user] = process.argv.slice(2)

Effect.gen(function* () {
  const { isTemporary, issue } = yield* Tokens
  if (!isTemporary && tenant && user) return yield* Console.log(yield* issue(tenant, user))
  yield* Console.error("Usage: LOANS_SECRET=<the service's secret> npm run --silent token -- <tenant> <user>")
  process.exitCode = 2
}).pipe(Effect.provide(Tokens.layer), NodeRuntime.runMain)
