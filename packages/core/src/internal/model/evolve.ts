import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type * as Event from "../../Event.ts"
import type { Ensure } from "./define.ts"
import { copy, tryCopy } from "./folds/copies.ts"

/** Gives the function that makes a fresh initial state, which no fold can change for another stream or row. */
export const initialOf = <State>(ensure: Ensure, schema: Schema.Codec<State, unknown>, given: State): (() => State) => {
  const own = tryCopy(schema, given)
  ensure(
    Option.isSome(own),
    "initial cannot be copied, so all streams would share it. Use plain data, or a class that its schema describes"
  )
  const initial = Option.getOrThrow(own)
  return () => copy(schema, initial)
}

/** Joins a table of functions, one for each event, into one function. */
export const evolver = <State, Ev extends Event.Tagged, Next, Extra = void, Key = void>(
  ensure: Ensure,
  names: ReadonlyArray<string>,
  table: object,
  schema: Schema.Codec<State, unknown>
): ((state: State, event: Ev, extra: Extra, key: Key) => Next) => {
  const steps = new Map<string, (state: State, event: Ev, extra: Extra, key: Key) => Next>(Object.entries(table))
  ensure(names.length > 0, "it lists no events")
  for (const name of names) ensure(typeof steps.get(name) === "function", `evolve has no function for "${name}"`)
  for (const name of steps.keys()) ensure(names.includes(name), `evolve has "${name}", which is not in events`)
  return (state, event, extra, key) => {
    const step = steps.get(event._tag)
    if (step === undefined) ensure(false, `it does not declare the event "${event._tag}"`)
    const next = step!(state, event, extra, key)
    if (next === undefined && !Schema.is(schema)(undefined))
      ensure(false, `evolve returned nothing for "${event._tag}". It must return the next state`)
    return next
  }
}
