/** The other process of the latency workload. */
import { Effect } from "effect"
import type { Open } from "./contender.ts"

const [module, url, eagerly] = process.argv.slice(2) as [string, string, string]
const { open }: { open: Open } = await import(module)

// It is killed when its round ends. The timeout is for when the benchmark itself was.
await Effect.runPromise(
  Effect.flatMap(open(url), ({ follow }) => follow(eagerly === "true")).pipe(Effect.scoped, Effect.timeout("5 minutes"))
)
