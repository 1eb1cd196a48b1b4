/** What a view's checkpoints say about when its rows change. */
import type { Checkpoint, Definition } from "../../CheckpointStore.ts"
import type * as View from "../../View.ts"
import { select } from "../model/checkpointPlan.ts"
import { isInline } from "../model/storedDefinition.ts"

export interface Progress {
  /** The definition of the generation that readers see, if there is one. */
  readonly definition: Definition | undefined
  /** Differs when readers get another generation, or this one takes other events. */
  readonly generation: string
  /** Every row has the events up to this position. */
  readonly slowest: number
  /** No row has an event above this position. */
  readonly fastest: number
  /** Differs when any checkpoint has moved. */
  readonly positions: string
}

/** `all` are the checkpoints that have the view's name, of all generations and partitions. */
export const progressOf = (view: View.Any, all: ReadonlyArray<Checkpoint>): Progress => {
  const own = select(view, all)
  const live = own?.role === "live" ? own : undefined
  const common = { definition: live?.definition, generation: JSON.stringify([live?.id, live?.definition]) }
  // An inline view has each event as soon as it is committed, and a read of a missing view has nothing to wait for.
  if (live === undefined || isInline(live.definition))
    return { ...common, slowest: Infinity, fastest: Infinity, positions: "" }
  return {
    ...common,
    slowest: live.position,
    fastest: Math.max(...all.map(({ position }) => position)),
    positions: JSON.stringify(all.map(({ id, position }) => `${id} ${position}`).sort())
  }
}
