/** A view is folded in its checkpoint's transaction. It is built in a new generation, which goes live at the head. */
import * as Effect from "effect/Effect"
import type * as View from "../../../View.ts"
import { plan } from "../../model/checkpointPlan.ts"
import { isInline } from "../../model/storedDefinition.ts"
import { foldBatch } from "../../views/writes.ts"
import { carryOut, exclusively } from "../checkpoints.ts"
import { exactlyOnce, inTransaction } from "../deliveries.ts"
import { finishGeneration, promote } from "../generations.ts"
import type { Policy } from "../policy.ts"
import { foldUnnumbered, givingWayToAppends, inlineView } from "./inlineView.ts"

export const viewPolicy = <R>(view: View.Any): Policy<R> => {
  const policy: Policy<R> = {
    follower: view,
    start: () => Effect.succeed({ position: 0 }),
    delivery: exactlyOnce({
      handle: ({ checkpoint, stores }, batch) => foldBatch(stores, view, checkpoint, batch),
      transact: (run, body) =>
        run.checkpoint.role === "live" && isInline(run.checkpoint.definition)
          ? givingWayToAppends(run, body)
          : inTransaction(run, body)
    }),
    goLive: {
      when: "at the head",
      run: (run) => promote(run, (checkpoint) => foldUnnumbered(run.stores, view, checkpoint))
    },
    rebuild: Effect.fnUntraced(function* (stores, onProgress) {
      yield* exclusively(stores, view.name, (all) => carryOut(stores, view.name, plan(view, all, "rebuild")))
      return yield* finishGeneration(stores, policy, onProgress)
    }),
    inline: inlineView(view, () => policy)
  }
  return policy
}
