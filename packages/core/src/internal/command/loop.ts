/** The one loop of every write: load, decide, commit, and after a conflict go again. */
import * as Effect from "effect/Effect"
import type { Conflict, Decided, Done, Seen } from "./command.ts"

/** `load.ts`, `decide.ts` and `commit.ts` are the plain steps, and `run.ts` puts the wrappers around them. */
export interface Steps<E, R> {
  readonly load: () => Effect.Effect<Seen, E, R>
  readonly decide: (seen: Seen) => Effect.Effect<Decided, E, R>
  readonly commit: (decided: Decided) => Effect.Effect<Done | Conflict, E, R>
}

export const loop = Effect.fnUntraced(function* <E, R>({ commit, decide, load }: Steps<E, R>) {
  while (true) {
    const seen = yield* load()
    const decided = yield* decide(seen)
    const outcome = yield* commit(decided)
    if (outcome._tag === "Done") return outcome.receipts
  }
})
