/** All in this process who use an execution share a copy of it, so a step needs no read. */
import * as Effect from "effect/Effect"
import { streamKey } from "eventfold/Envelope"
import type { HeldWriter } from "#core/command/held"
import { type Ref, streamOf } from "../model/definitions.ts"
import type { State } from "../model/state.ts"
import { type Known, nothingKnown } from "./reader.ts"

/** What this process knows of an execution. It only holds what was committed, which a rewind may since have undone. */
export interface Copy extends Ref {
  known: Known
  users: number
  readonly waiters: Set<() => void>
}

export interface Copies {
  /** By `streamKey`. */
  readonly inUse: ReadonlyMap<string, Copy>
  /** Reads nothing, so the copy may be behind, empty or from before a rewind. */
  readonly using: <A, E, R>(ref: Ref, use: (copy: Copy) => Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
}

/** An execution with this many events is worth keeping in memory while nobody uses it. */
const longVersion = 100

const uncacheable: Known = { ...nothingKnown, bytes: Infinity }

/** Takes in a state, unless the copy has a later one. Of two with the same version, the one loaded anew counts. */
export const learn = (copy: Copy, known: Known): void => {
  const { epoch, state, version } = copy.known
  const lead = known.state.rewinds - state.rewinds || known.version - version
  if (lead < 0 || (lead === 0 && known.epoch === epoch)) return
  copy.known = known
  for (const check of copy.waiters) check()
}

/** There is no `cache` until the first write. */
export const makeCopies = (cache: () => HeldWriter<State, never>["cache"] | undefined): Copies => {
  const inUse = new Map<string, Copy>()

  const take = (key: string, { stream, tenant }: Ref): Copy => {
    let copy = inUse.get(key)
    if (copy === undefined)
      inUse.set(
        key,
        (copy = { tenant, stream, known: cache()?.last(key) ?? nothingKnown, users: 0, waiters: new Set() })
      )
    copy.users++
    return copy
  }

  const leave = (key: string, copy: Copy): void => {
    if (--copy.users > 0) return
    inUse.delete(key)
    const { known } = copy
    cache()?.keep(key, known.version >= longVersion && known.state.result === null ? known : uncacheable)
  }

  const using: Copies["using"] = (ref, use) => {
    const key = streamKey(streamOf(ref))
    return Effect.acquireUseRelease(
      Effect.sync(() => take(key, ref)),
      use,
      (copy) => Effect.sync(() => leave(key, copy))
    )
  }

  return { inUse, using }
}
