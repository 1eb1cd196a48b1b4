import * as Effect from "effect/Effect"
import { type CommandFailed, fail } from "./exits.ts"

/** Fails if any of these followers has open failures, since those stay open until someone retries or dismisses them. */
export const failIfOpen = (
  followers: ReadonlyArray<{ readonly name: string; readonly failures: number }>
): Effect.Effect<void, CommandFailed> => {
  const counts = followers
    .filter(({ failures }) => failures > 0)
    .map(({ failures, name }) => `"${name}" has ${failures} open ${failures === 1 ? "failure" : "failures"}`)
  return counts.length === 0 ? Effect.void : fail("failed", `${counts.join(", ")}. See "eventfold failures list"`)
}
