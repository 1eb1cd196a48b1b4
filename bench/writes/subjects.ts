/** What the rows ask of a contender. Its module exports an `Open` for each subject that it has, under that name. */
import type { Effect, Scope } from "effect"
import type { State } from "./order.ts"

export interface Subject {
  /** Runs between the warm-up and the measurement. */
  readonly afterWarmUp?: () => Promise<unknown>
}

/** These read the database, with nothing remembered from the writes. */
export interface Stored extends Subject {
  readonly state: (id: string) => Promise<State>
  readonly countEvents: () => Promise<number>
}

export interface Streams extends Stored {
  /** Appends `count` orders at the expected version. */
  readonly save: (id: string, version: number, count: number) => Promise<unknown>
  /** Loads, decides and appends one order, and gives the new state. Only eventfold uses the key. */
  readonly execute: (id: string, idempotencyKey?: string) => Promise<State>
}

export interface Transfers extends Stored {
  /** Decides on both states, and appends one order to each stream or to neither. */
  readonly transfer: (from: string, to: string) => Promise<unknown>
}

/** Each write also changes its stream's row, which has an index on `cents`. */
export interface Viewed extends Streams {
  readonly row: (id: string) => Promise<{ readonly orders: number; readonly cents: number } | undefined>
  readonly countRows: (minimumCents: number) => Promise<number>
}

/** An enrolment is a student's order for a course. `state` gives the fold of a course's orders. */
export interface Enrolments extends Stored {
  /** Gives `false` if the course is full, or the student has as many courses as are allowed. */
  readonly enrol: (course: string, student: string) => Promise<boolean>
  readonly countCourses: (student: string) => Promise<number>
}

export interface Workflows extends Subject {
  /** Runs a workflow whose input is an order and the items, and gives its result: the number of its steps. */
  readonly run: (id: string, steps: number) => Promise<number>
  readonly countStepsRun: () => number
  readonly countCompleted: () => Promise<number>
}

export interface Subjects {
  readonly streams: Streams
  readonly transfers: Transfers
  readonly viewed: Viewed
  readonly enrolments: Enrolments
  readonly workflows: Workflows
}

/** `items` is the number of items in a state. */
export type Open<A> = (url: string, items: number) => Effect.Effect<A, unknown, Scope.Scope>
