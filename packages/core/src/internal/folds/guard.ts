/** Keeps a fold that changes its states in place from changing a constant that it has returned. */
import { copy } from "./copies.ts"
import { findingsOf } from "./sample.ts"
import type { Fold } from "./trials.ts"

/** Gives the state that a step on this event has returned, or a copy if trials show that others could share it. */
export const ownState = <State>(fold: Fold | undefined, event: string, state: State): State =>
  typeof state === "object" && fold !== undefined && findingsOf(fold).leaksAt.has(event)
    ? copy(fold.schema, state)
    : state
