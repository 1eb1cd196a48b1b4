/** Checks what a decision across streams has returned. */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { InvalidInput } from "../../Errors.ts"
import type * as Event from "../../Event.ts"

type Drafts = ReadonlyArray<Event.Draft<Event.Tagged>>

/** The events for each of the streams with these names. Events under any other name would be dropped, so they are refused. */
export const eventsByPart = (
  names: ReadonlyArray<string>,
  decided: unknown
): Result.Result<Array<Drafts>, InvalidInput> => {
  const refuse = (problem: string) => Result.fail(new InvalidInput({ input: "decision", problem }))
  if (!Predicate.isObject(decided) || ![Object.prototype, null].includes(Object.getPrototypeOf(decided)))
    return refuse(`expected events by the names of their streams, as in Result.succeed({ ${names[0]}: [event] })`)
  const stray = Object.keys(decided).find((name) => !names.includes(name))
  if (stray !== undefined)
    return refuse(`it has events for ${JSON.stringify(stray)}, which is no stream of the boundary`)
  // Each list is checked when its events are.
  return Result.succeed(
    names.map((name) => ((Object.hasOwn(decided, name) ? decided[name] : undefined) ?? []) as Drafts)
  )
}
