/** What must hold of every fold, whatever its domain. A check that does not hold throws `Broken`. */
import * as Equal from "effect/Equal"
import { format } from "effect/Formatter"
import * as Result from "effect/Result"
import type * as Schema from "effect/Schema"
import * as Aggregate from "eventfold/Aggregate"

export class Broken extends Error {}

/** All the data in a value, whatever its `toString` or `toJSON` shows. */
const contents = (value: unknown, path: ReadonlyArray<unknown> = []): unknown => {
  if (typeof value !== "object" || value === null) return value
  if (path.includes(value)) return path.indexOf(value)
  if (value instanceof Date) return value.getTime()
  const parts = value instanceof Map || value instanceof Set ? [...value.entries()] : Object.entries(value)
  return parts.flat().map((part) => contents(part, [...path, value]))
}

/** Runs `use`, which must leave each of `inputs` as it is. */
export const withoutMutation = <A>(label: string, inputs: Record<string, unknown>, use: () => A): A => {
  const before = Object.entries(inputs).map(([name, value]) => [name, value, format(value), contents(value)] as const)
  const result = use()
  for (const [name, value, text, data] of before) {
    if (!Equal.equals(contents(value), data))
      throw new Broken(`${label} mutates its ${name}: ${text} became ${format(value)}`)
  }
  return result
}

/** Runs `use` at another date and time, so that code that reads the clock gives another result, however fast it runs. */
const later = <A>(use: () => A): A => {
  const RealDate = Date
  const now = (): number => RealDate.now() + 40_000_061_001
  globalThis.Date = new Proxy(RealDate, {
    construct: (target, args) => Reflect.construct(target, args.length === 0 ? [now()] : args),
    get: (target, key) => (key === "now" ? now : Reflect.get(target, key))
  })
  try {
    return use()
  } finally {
    globalThis.Date = RealDate
  }
}

/** One step of a fold, which must mutate nothing and give the same result twice. */
export const pureStep = <State>(label: string, state: State, event: unknown, step: () => State): State => {
  const next = withoutMutation(label, { state, event }, step)
  const again = later(step)
  if (!Equal.equals(next, again))
    throw new Broken(`${label} is not deterministic: it gave ${format(next)}, then ${format(again)}`)
  return next
}

/** The value that a stored copy of `state` gives back, which must be equal. */
export const throughStorage = <State>(
  label: string,
  owner: { readonly schema: Schema.Codec<State, unknown> },
  state: State
): State =>
  Result.getOrThrowWith(
    Result.flatMap(Aggregate.encodeState(owner, state), (text) => Aggregate.decodeState(owner, text)),
    (problem) => new Broken(`${label} cannot hold ${format(state)}: ${problem}`)
  )
