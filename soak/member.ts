/** One process of a soak. It ends by itself at its deadline, in case the soak that started it is gone. */
import { NodeRuntime } from "@effect/platform-node"
import { Effect, Layer, Logger, Random } from "effect"
import { storage } from "./bank.ts"
import { despiteFaults, reader, roles } from "./roles.ts"

const [role, name, seed, seconds] = process.argv.slice(2) as [keyof typeof roles, string, string, string]

Effect.gen(function* () {
  const services = yield* despiteFaults(Layer.build(storage(process.env["EVENTFOLD_DATABASE_URL"]!)))
  yield* Effect.provideContext(Effect.all([roles[role](name), reader], { concurrency: "unbounded" }), services)
}).pipe(
  Effect.scoped,
  Effect.timeout(Number(seconds) * 1000),
  Effect.tapCause(Effect.logFatal),
  Random.withSeed(`${seed}/${name}`),
  Effect.provideService(Logger.LogToStderr, true),
  NodeRuntime.runMain({ disableErrorReporting: true })
)
