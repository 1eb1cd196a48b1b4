import { Effect } from "effect"
import { commitToVisible } from "./followers.ts"
console.log(
  await Effect.runPromise(
    Effect.scoped(commitToVisible(Number(process.argv[2]), Number(process.argv[3] ?? 1.5))) as any
  )
)
