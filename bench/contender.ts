import type { Effect, Scope } from "effect"

type Work<A> = Effect.Effect<A, unknown>

/** One way to do the work, on an empty database. A state is the sum of its stream's `cents`. */
export interface Contender {
  readonly append: (id: string, expectedVersion: number, count: number) => Work<unknown>
  /** Loads, decides and appends one event. Gives the new state. */
  readonly command: (id: string) => Work<number>
  /** Gives the state, with nothing remembered from earlier calls. */
  readonly load: (id: string) => Work<number>
  readonly countEvents: Work<number>
  /** Catches up from the start, and gives the number of events handled. */
  readonly catchUp: (into: "nothing" | "totals") => Work<number>
  /** Keeps the totals up to date, without end. `eagerly` is for a contender that can be made to poll without pause. */
  readonly follow: (eagerly: boolean) => Work<unknown>
  readonly total: (id: string) => Work<number>
}

export type Open = (url: string) => Effect.Effect<Contender, unknown, Scope.Scope>
