/** Commands as the steps of a workflow. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Activity from "effect/workflow/Activity"
import { type WorkflowEngine, WorkflowInstance } from "effect/workflow/WorkflowEngine"
import type * as Errors from "eventfold/Errors"
import * as Repository from "eventfold/Repository"
import { persistently } from "./internal/retry.ts"

/** The errors that any command can have. They say nothing of the business, so a step need not declare them. */
export type Mishap =
  | Repository.WriteError
  | Errors.AggregateNotFound
  | Errors.IdempotencyKeyReused
  | Errors.FollowerFailed
  | Errors.FollowerMismatch

/**
 * An activity whose command counts once, however often it is cut off: pass `once` as the command's options. It fails
 * with the refusals that `error` declares. It waits out a failing storage, after which only asking again tells whether
 * the command was stored. Any other error is a defect.
 */
export const step = <R, Error extends Schema.Codec<unknown, unknown> = Schema.Never>(options: {
  /** Unique within the workflow. */
  readonly name: string
  readonly error?: Error | undefined
  readonly execute: (once: {
    readonly idempotencyKey: string
  }) => Effect.Effect<unknown, NoInfer<Error["Type"]> | Mishap, R>
}): Effect.Effect<void, Error["Type"], R | WorkflowEngine | WorkflowInstance> => {
  const { error, execute, name } = options
  const isRefusal = Schema.is(error ?? Schema.Never)
  return Activity.make({
    name,
    error,
    execute: WorkflowInstance.use(({ executionId }) => Repository.idFor(`${executionId}/${name}`)).pipe(
      Effect.flatMap((idempotencyKey) => persistently(Effect.suspend(() => execute({ idempotencyKey })))),
      Effect.catch((error) => (isRefusal(error) ? Effect.fail<Error["Type"]>(error) : Effect.die(error))),
      Effect.asVoid
    )
  })
}
