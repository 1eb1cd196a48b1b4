/** Keeps a worker and an operator from retrying the same failed event at once. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { StorageError } from "../../Errors.ts"
import type { Lock } from "../../Lock.ts"
import type { Stores } from "../context/stores.ts"
import { acquire, everyThirdOf, release } from "../shared/lease.ts"
import { ownerName } from "./lease.ts"

/** Claims the event until the scope closes. Gives false if someone else has it. */
export const claimRetry = Effect.fnUntraced(function* (
  { settings }: Stores,
  lock: Lock["Service"],
  subscriber: string,
  position: number
): Effect.fn.Return<boolean, StorageError, Scope.Scope> {
  const name = `${subscriber}/retry/${position}`
  const lease = { lock, name, owner: ownerName("retry"), duration: settings.leaseDuration }
  const isOurs = yield* Effect.acquireRelease(acquire(lease), (isOurs) => (isOurs ? release(lease) : Effect.void))
  if (!isOurs) return false
  yield* Effect.forkScoped(
    everyThirdOf(
      lease,
      Effect.orElseSucceed(acquire(lease), () => true)
    )
  )
  return true
})
