/** Writes of events and inline rows, and the epochs that they depend on. */
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import * as Fnv1a from "effect/encoding/Fnv1a"
import type { SqlError } from "effect/sql/SqlError"
import type { Commit, RowVersion } from "eventfold/Commit"
import type { WakeUp } from "./sessions.ts"

/** What became of one commit. */
export type Outcome =
  | "written"
  /** A version did not hold, or an event id or an idempotency key was taken. `stores/refusals.ts` finds out which. */
  | "refused"
  /** It met a lock, and has to be sent again. */
  | "blocked"

/**
 * When a commit waits for locks. If it meets a lock and may not wait, its outcome is "blocked", and a transaction around
 * it has to be rolled back.
 * A large commit meets many short waits for room in the table, so it waits once it has its streams and rows.
 */
export type Waits = "never" | "once it has its parts" | "always"

/**
 * The table `epochs` has this many rows from the start, numbered from 0, and aggregates share them. So there is always a
 * row to lock, also for an aggregate that is first used inside a transaction.
 */
export const epochSlots = 256

/** The names are those of definitions, so there are few. */
const slots = new Map<string, number>()

/** Processes of every release have to agree on this, so it never changes. */
export const slotOf = (name: string): number => {
  if (!slots.has(name)) slots.set(name, (Fnv1a.hash32(name) >>> 0) % epochSlots)
  return slots.get(name)!
}

const compare = (a: string, b: string): number => (a < b ? -1 : a > b ? 1 : 0)

/** Commits that wait for their rows take them in this order, so that they do not deadlock. */
export const byRowKey = (a: RowVersion, b: RowVersion): number =>
  compare(a.generation, b.generation) || compare(a.tenant, b.tenant) || compare(a.key, b.key)

export interface Commits {
  /**
   * Writes commits, in one transaction where it can. They share no stream and no row, and do not differ in the state
   * that they assume of a follower's name. Inside a transaction there is only one, and a refusal leaves that usable.
   * None of them `onlyChecks`: `stores/refusals.ts` answers those. A `wakeUp` comes only with a single commit outside
   * transactions, and need not be sent.
   */
  readonly write: (
    commits: ReadonlyArray<Commit>,
    waits: Waits,
    wakeUp?: WakeUp
  ) => Effect.Effect<ReadonlyArray<Outcome>, SqlError>
  /** Waits for the commits that have checked these slots of `epochs`, and holds off others until the transaction ends. */
  readonly lockEpochs: (slots: ReadonlyArray<number>, within: Duration.Duration) => Effect.Effect<unknown, SqlError>
}
