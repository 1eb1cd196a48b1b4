/** How the loop folds, copies and measures the states of one aggregate. */
import * as Option from "effect/Option"
import type * as Aggregate from "../../Aggregate.ts"
import type * as Event from "../../Event.ts"
import type { StoredEvent } from "../../EventStore.ts"
import { copyWithIdentities, tryCopy } from "../model/folds/copies.ts"
import { canCopyLazily, copyLazily } from "../model/folds/lazyCopies.ts"
import { limits } from "../model/limits.ts"
import { estimateSize } from "../model/sizes.ts"

export interface Model<State = unknown, Ev extends Event.Tagged = Event.Tagged> {
  readonly initial: () => State
  /** It may change the state in place. */
  readonly evolve: (state: State, event: Ev, stored: StoredEvent) => State
  /**
   * A copy that shares nothing which could be changed. If there is no way to make one, it gives the state itself. With
   * `bytes`, the rough size of a state that will never be changed, the work may be put off until the copy is read.
   */
  readonly copy: (state: State, bytes?: number) => State
  /** The same, for `evolve` to go on from. */
  readonly copyToFold: (state: State) => State
  /** Roughly the memory that a state takes. It is infinite for one that is not to be cached, being huge or impossible to copy. */
  readonly bytesOf: (state: State) => number
  /** Says that the events between two states leave every inline view's rows as they are, so that none need be folded. */
  readonly leavesViews?: (before: State, after: State) => boolean
}

/** In memory, each number, field and item takes about this much more than in JSON. */
const bytesPerPart = 16

/** A smaller state, of less than some hundred items, is quicker to copy whole. */
const lazyFromBytes = 8192

export const modelOf = (aggregate: Aggregate.Any): Model => {
  /** Once one state could not be copied, callers may hold the originals, so none is cached any more. */
  let canCopy = true
  return {
    initial: () => aggregate.initial,
    evolve: (state, event) => aggregate.evolve(state, event),
    copy: (state, bytes = Infinity) => {
      if (typeof state !== "object") return state
      if (bytes >= lazyFromBytes && bytes < Infinity && state !== null && canCopyLazily(state)) return copyLazily(state)
      const copied = tryCopy(aggregate.schema, state)
      canCopy &&= Option.isSome(copied)
      return Option.getOrElse(copied, () => state)
    },
    copyToFold: (state) => copyWithIdentities(aggregate.schema, state),
    bytesOf: (state) => {
      if (!canCopy) return Infinity
      const { bytes, parts } = estimateSize(state, limits.valueBytes)
      return bytes > limits.valueBytes ? Infinity : bytes + bytesPerPart * parts
    }
  }
}
