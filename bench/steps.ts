import { Effect, Schema } from "effect"
import { Activity } from "effect/workflow"
import { range } from "./measure.ts"

/** A workflow's body, whose steps each add one to the result of the step before. */
export const countSteps = Effect.fnUntraced(function* (steps: number, onStep: () => void) {
  let total = 0
  for (const step of range(steps)) {
    const execute = Effect.sync(() => (onStep(), total + 1))
    total = yield* Activity.make({ name: `step-${step}`, success: Schema.Int, execute })
  }
  return total
})
