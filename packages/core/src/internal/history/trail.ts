/**
 * Work that takes many transactions can outlast a failover, and so may go on although its earlier steps are lost. Steps that
 * append no event leave no trace of that in the log. So they count themselves in a row, which goes back in time with them.
 */
import * as SecureRandom from "effect/crypto/SecureRandom"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { StorageError } from "../../Errors.ts"
import type { Stores } from "../context/stores.ts"

/** Each run has one row of this generation, which no checkpoint has. */
const generation = "eventfold trails"

/** Call it in the transaction of each step. It fails if the database has lost the step before. */
export type Trail = Effect.Effect<void, StorageError>

/** All that is committed by now counts as the first step. */
export const startTrail = Effect.fnUntraced(function* ({
  storage,
  views
}: Stores): Effect.fn.Return<Trail, StorageError, Scope.Scope> {
  const id = { tenant: "", key: SecureRandom.randomHexUnsafe(16) }
  const put = (value: string | null) =>
    views.put(generation, [{ ...id, fullKey: null, value, stamp: 0, entries: undefined }])
  let committed = 0

  const trail = Effect.gen(function* () {
    const [row] = yield* views.get({ generation }, [id])
    const steps = Number(row?.value ?? 0)
    if (steps < committed) {
      const problem = "the database has lost a part of this work, as by a failover. Run it again"
      return yield* new StorageError({ reason: "Rewound", problem })
    }
    yield* put(String(steps + 1))
    yield* storage.afterCommit(Effect.sync(() => void (committed = steps + 1)))
  })
  yield* Effect.acquireRelease(storage.transaction(trail), () => Effect.ignore(storage.transaction(put(null))), {
    interruptible: true
  })
  return trail
})
