/** Reads that share a statement with those of other callers. */
import * as Effect from "effect/Effect"
import type { StorageError } from "eventfold/Errors"
import { makeBatcher } from "./batcher.ts"
import type { Database } from "./database.ts"

/** Outside transactions, calls that come together are run together. `run` gives one result for each, in order. */
export const shareOutsideTransactions = <In, Out>(
  { background, inTransaction, lanes }: Database,
  run: (calls: ReadonlyArray<In>) => Effect.Effect<ReadonlyArray<Out>, StorageError>
): ((call: In) => Effect.Effect<Out, StorageError>) => {
  const shared = makeBatcher(background, lanes, run)
  return (call) =>
    Effect.flatMap(inTransaction, (open) => (open ? Effect.map(run([call]), ([own]) => own!) : shared(call)))
}
