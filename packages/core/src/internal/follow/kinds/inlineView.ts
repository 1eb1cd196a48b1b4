/** A view that appends write. Each row knows its stream's version, so whoever comes to a row next fills any gap in it. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { Checkpoint } from "../../../CheckpointStore.ts"
import { describeError } from "../../../Errors.ts"
import type * as View from "../../../View.ts"
import { outsideTransaction, type Stores } from "../../context/stores.ts"
import { plan } from "../../model/checkpointPlan.ts"
import { isInline } from "../../model/storedDefinition.ts"
import { storedKey } from "../../model/storedKey.ts"
import { foldStream } from "../../views/writes.ts"
import { carryOut, exclusively, Moved } from "../checkpoints.ts"
import { inTransaction } from "../deliveries.ts"
import { finishGeneration } from "../generations.ts"
import type { BatchError, Inline, Policy, Run } from "../policy.ts"
import { catchUp, silent } from "../runner.ts"

/** A batch's transaction. Appends wait for the rows that it has locked, so it backs off rather than wait for theirs. */
export const givingWayToAppends = <A, R>(
  run: Run<R>,
  body: Effect.Effect<A, BatchError, R>
): Effect.Effect<A, BatchError, R> =>
  Effect.catchIf(
    inTransaction(run, body, Duration.millis(20)),
    (error) => error._tag === "StorageError" && error.reason === "Busy",
    () => Effect.delay(Effect.fail(new Moved()), "250 millis")
  )

/** Folds into a generation the appends that have committed since its position. They wrote only the live one. */
export const foldUnnumbered = Effect.fnUntraced(function* (stores: Stores, view: View.Any, checkpoint: Checkpoint) {
  const { definition, position } = checkpoint
  if (!isInline(definition)) return
  for (const { stream, until } of yield* stores.events.appendedAfter(position, definition.inline))
    yield* foldStream(stores, view, checkpoint, stream, until, [])
})

/** Other code may have appended without the view since it was last followed, as before a release is rolled back. */
const repairGaps = Effect.fnUntraced(function* <R>(stores: Stores, policy: Policy<R>) {
  if (yield* stores.storage.inTransaction) return
  yield* Effect.catch(catchUp(stores, policy, silent), (error) =>
    Effect.logWarning(`Inline view "${policy.follower.name}" could not be checked for gaps. ${describeError(error)}`)
  )
})

export const inlineView = <R>(view: View.Any, policy: () => Policy<R>): Inline<R> => ({
  whyNot: (aggregate) => {
    if ((view.tenancy === true) !== (aggregate.tenancy === true)) return "their tenancy differs"
    const foreign = view.decoder.names?.find((name) => !aggregate.codec.names.includes(name))
    return foreign === undefined ? undefined : `"${foreign}" is not one of its events`
  },

  setUp: Effect.fnUntraced(function* (stores, inlineFor) {
    const { name } = view
    const isReady = Effect.map(stores.checkpoints.list(name), (all) => {
      const planned = plan(view, all, { inlineFor })
      return planned._tag === "Use" && planned.checkpoint.role === "live"
    })
    if (yield* isReady) return yield* repairGaps(stores, policy())

    yield* outsideTransaction(stores.storage, `Building "${name}" for Repository.make`)
    // Someone else may replace the generation, before it is live, by one that appends would not write.
    do {
      yield* exclusively(stores, name, (all) => carryOut(stores, name, plan(view, all, { inlineFor })))
      yield* finishGeneration(stores, policy(), silent)
    } while (!(yield* isReady))
  }),

  write: (stores, generation, events) => {
    const { stream, version } = events.at(-1)!
    // The code that has taken the view over fills the gap.
    return generation === undefined ? Effect.void : foldStream(stores, view, generation, stream, version, events)
  },

  hasWritten: Effect.fnUntraced(function* ({ views }, { id }, { stream, version }) {
    const [row] = yield* views.get({ generation: id }, [{ tenant: stream.tenant, key: yield* storedKey(stream.id) }])
    return row !== undefined && row.streamVersion >= version
  })
})
