/** What a view's checkpoints say about when its rows change. */
import type { Checkpoint, Definition } from "../../CheckpointStore.ts"
import type * as View from "../../View.ts"
import type { RowId } from "../../ViewStore.ts"
import { select } from "../model/checkpointPlan.ts"
import { reachedFor } from "../model/partitions.ts"
import { isInline } from "../model/storedDefinition.ts"
import { rowKey } from "../views/rows.ts"

export interface Progress {
  /** The definition of the generation that readers see, if there is one. */
  readonly definition: Definition | undefined
  /** Differs when readers get another generation, or this one takes other events. */
  readonly generation: string
  /** Every row has the events up to this position. */
  readonly slowest: number
  /** The row has the events up to this position. It is further than `slowest` if the row's partition is. */
  readonly reachedBy: (row: RowId) => number
}

/** `all` are the checkpoints that have the view's name. */
export const progressOf = (view: View.Any, all: ReadonlyArray<Checkpoint>): Progress => {
  const own = select(view, all)
  const live = own?.role === "live" ? own : undefined
  const common = { definition: live?.definition, generation: JSON.stringify([live?.id, live?.definition]) }
  // An inline view has each event as soon as it is committed, and a read of a missing view has nothing to wait for.
  return live === undefined || isInline(live.definition)
    ? { ...common, slowest: Infinity, reachedBy: () => Infinity }
    : { ...common, slowest: live.position, reachedBy: (row) => reachedFor(live, rowKey(row)) }
}
