/** A commit of any size as messages that each fit in a packet. Most commits need only one. */
import type { Fragment } from "effect/sql/Statement"
import { itemOverhead, split } from "./wire.ts"

/** Statements that go in one message. They are spelled out only when that is sent, so a large commit is not held twice. */
export interface Step {
  /** The number of characters in its values. */
  readonly size: number
  readonly statements: () => ReadonlyArray<Fragment>
}

export const smallStep = (statement: Fragment): Step => ({ size: 0, statements: () => [statement] })

/** One step for each part of the items. No two of these steps fit in one message. */
export const stepsOf = <A>(
  items: ReadonlyArray<A>,
  sizeOf: (item: A) => number,
  statementsOf: (part: ReadonlyArray<A>) => ReadonlyArray<Fragment>
): Array<Step> =>
  split(items, sizeOf).map((part) => ({
    size: part.reduce((size, item) => size + sizeOf(item) + itemOverhead, 0),
    statements: () => statementsOf(part)
  }))

/** As few steps as packets allow, each with the statements of several. `merge` may make one statement of those. */
export const combine = (
  steps: ReadonlyArray<Step>,
  merge: (statements: ReadonlyArray<Fragment>) => ReadonlyArray<Fragment> = (statements) => statements
): Array<Step> =>
  stepsOf(
    steps,
    ({ size }) => size,
    (part) => merge(part.flatMap(({ statements }) => statements()))
  )
