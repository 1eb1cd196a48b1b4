import { Effect } from "effect"
import { commandsBesideViews, onNewDatabase } from "./followers.ts"
for (let i = 0; i < Number(process.argv[2] ?? 1); i++)
  console.log(
    await Effect.runPromise(onNewDatabase((url) => commandsBesideViews(url, Number(process.argv[3] ?? 1.5))) as any)
  )
