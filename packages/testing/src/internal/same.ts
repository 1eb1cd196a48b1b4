import { expect } from "@effect/vitest"
import * as Equal from "effect/Equal"

/** Passes if Effect, which knows its own data types, or Vitest finds them equal. Vitest shows the diff. */
export const assertSame = (actual: unknown, expected: unknown, message: string): void => {
  if (Equal.equals(actual, expected)) return
  expect(actual, message).toStrictEqual(expected)
}
