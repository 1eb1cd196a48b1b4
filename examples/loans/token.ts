/** Prints a token for a service that has the same `LOANS_SECRET`. */
import { NodeRuntime } from "@effect/platform-node"
import { Console, Effect, Schema } from "effect"
import { Role } from "./http/api.ts"
import { Tokens } from "./http/tokens.ts"

const [tenant, user, role = "borrower"] = process.argv.slice(2)

Effect.gen(function* () {
  const { isTemporary, issue } = yield* Tokens
  if (!isTemporary && tenant && user && Schema.is(Role)(role))
    return yield* Console.log(yield* issue(tenant, user, role))
  yield* Console.error(
    "Usage: LOANS_SECRET=<the service's secret> npm run --silent token -- <tenant> <user> [borrower|staff]"
  )
  process.exitCode = 2
}).pipe(Effect.provide(Tokens.layer), NodeRuntime.runMain)
