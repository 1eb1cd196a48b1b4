/** What the old and the new process of the upgrade test have in common. */
import { type Effect, Layer, Schema } from "effect"
import { Activity, Workflow } from "effect/workflow"
import { EventSourcedEngine } from "eventfold/workflow"

/** One of each kind that format 1 stored in its own way, and one that looks like a digest. */
export const fingerprints = [
  "",
  `{"iban":"secret é😀'\\"}`,
  "secret ".repeat(73),
  "secret ".repeat(200),
  "secret \0 \ud800",
  `\x01sha256:${"a".repeat(64)}`,
  "\x01sha256:"
]

export const Slow = Workflow.make("slow", {
  payload: { key: Schema.String },
  idempotencyKey: ({ key }) => key,
  success: Schema.String
})

export const slowEngine = (execute: Effect.Effect<string>) =>
  Slow.toLayer(() => Activity.make({ name: "step", success: Schema.String, execute })).pipe(
    Layer.provideMerge(EventSourcedEngine.layerWith({ tenancy: true }))
  )
