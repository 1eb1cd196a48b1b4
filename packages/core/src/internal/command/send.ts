/** Sends one command's commit by itself, and tells the caches what came of it. */
import * as Effect from "effect/Effect"
import type { Answer, Commit } from "../../Commit.ts"
import type { StorageError } from "../../Errors.ts"
import type { EventStore } from "../../EventStore.ts"
import type { Attempt, Conflict } from "./command.ts"
import type { Claim } from "./contention/groups.ts"

/** What became of a command's commit. A group may end it without the store's having seen it. */
export type Sent = Answer | Conflict

export const ask = (
  events: EventStore["Service"],
  commit: Commit,
  waits: boolean
): Effect.Effect<Answer, StorageError> =>
  Effect.catch(events.commit(commit, waits), (error) =>
    error._tag === "StorageError" ? Effect.fail(error) : Effect.succeed(error)
  )

export const keepAll = (claims: ReadonlyArray<Claim>): void => {
  for (const { after, before, cache, key } of claims) if (after !== before) cache.keep(key, after)
}

/** Marks whatever may be out of date after a commit that did not succeed, or whose fate is not known. */
export const doubtAfter = (answer: Answer | "stream changed" | undefined, claims: ReadonlyArray<Claim>): void => {
  if (answer === "blocked" || answer === "epoch changed") return
  for (const { cache, key, kind } of claims) if (answer !== "row changed" || kind === "row") cache.doubt(key)
}

/** Until a transaction has committed, its own commands must not guess, and the others may have to wait for it. */
export const noteAnswer = (
  { command, place }: Attempt,
  claims: ReadonlyArray<Claim>,
  answer: Answer
): Effect.Effect<Answer> => {
  if (answer !== "committed") return Effect.sync(() => (doubtAfter(answer, claims), answer))
  if (place === "in a transaction")
    doubtAfter(
      undefined,
      claims.filter(({ after, before }) => after !== before)
    )
  return Effect.as(command.committer.storage.afterCommit(Effect.sync(() => keepAll(claims))), answer)
}

export const send = (
  attempt: Attempt,
  commit: Commit,
  claims: ReadonlyArray<Claim>
): Effect.Effect<Answer, StorageError> => {
  // It may wait for long, and those who queue behind it need not be waiting for the same transaction.
  attempt.onQueued?.()
  return Effect.flatMap(ask(attempt.command.committer.events, commit, true), (answer) =>
    noteAnswer(attempt, claims, answer)
  )
}
