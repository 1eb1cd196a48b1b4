import { expect, it } from "@effect/vitest"
import { Effect, Result, Schema } from "effect"
import { Aggregate, Event, View } from "eventfold"
import { Property } from "eventfold/testing"

const Pushed = Event.make("stack.pushed", { item: Schema.Union([Schema.String, Schema.Date]) })
const Popped = Event.make("stack.popped", {})
const State = Schema.Struct({ items: Schema.mutable(Schema.Array(Schema.String)), depth: Schema.Int })
type State = typeof State.Type

const push = (item: string | Date) => () => Result.succeed([Pushed.make({ item })])
const pop = () => (state: State) => (state.depth === 0 ? Result.fail("empty") : Result.succeed([Popped.make({})]))
const pushed = (state: State, { item }: typeof Pushed.Type): State => ({
  items: [...state.items, String(item)],
  depth: state.depth + 1
})
const popped = (state: State): State => ({ items: state.items.slice(0, -1), depth: state.depth - 1 })

const stack = (onPush = pushed, onPop = popped) =>
  Aggregate.make({
    name: "stack",
    events: [Pushed, Popped],
    schema: State,
    initial: { items: [], depth: 0 },
    evolve: { "stack.pushed": onPush, "stack.popped": onPop }
  })
const decisions = { push: [Schema.String, push], pop: [Schema.Void, pop] } as const
const invariants = { "depth counts the items": ({ depth, items }: State) => depth === items.length && depth >= 0 }

const catches = (
  name: string,
  problem: string,
  steps: number,
  check: Effect.Effect<unknown, Property.PropertyFailed>
) =>
  it.effect(`catches ${name}`, () =>
    Effect.gen(function* () {
      const failure = yield* Effect.flip(check)
      expect(failure.problem).toContain(problem)
      expect(failure.steps).toHaveLength(steps)
    })
  )

it.effect("passes a sound aggregate, reaching only states that its decisions allow", () =>
  Effect.gen(function* () {
    const accepted = yield* Property.check(stack(), { decisions, invariants })
    expect(accepted.pop).toBeGreaterThan(100)
    expect(accepted.push).toBeGreaterThanOrEqual(accepted.pop)
  })
)

it.effect("shrinks to the shortest sequence, and prints it with a seed that repeats it", () =>
  Effect.gen(function* () {
    const forgetful = stack(pushed, (state) => (state.depth === 3 ? { ...state, depth: 2 } : popped(state)))
    const failure = yield* Effect.flip(Property.check(forgetful, { decisions, invariants, seed: 42 }))
    expect(failure.message).toBe(`Invariant "depth counts the items" fails on {"items":["","",""],"depth":2}
after these decisions:
  1. push("") → [{"_tag":"stack.pushed","item":""}]
  2. push("") → [{"_tag":"stack.pushed","item":""}]
  3. push("") → [{"_tag":"stack.pushed","item":""}]
  4. pop() → [{"_tag":"stack.popped"}]
Repeat it with { seed: 42 }`)
    expect(yield* Effect.flip(Property.check(forgetful, { decisions, invariants, seed: 42 }))).toEqual(failure)
  })
)

const mutating = (state: State, event: typeof Pushed.Type) => (
  state.items.push(String(event.item)),
  { ...state, depth: state.depth + 1 }
)
catches("a fold that mutates its state", "mutates its state", 1, Property.check(stack(mutating), { decisions }))

class Opaque extends Schema.Class<Opaque>("Opaque")(State.fields) {
  override toString() {
    return "Opaque"
  }
}
const opaque = Aggregate.make({
  name: "stack",
  events: [Pushed, Popped],
  schema: Opaque,
  initial: new Opaque({ items: [], depth: 0 }),
  evolve: { "stack.pushed": (state) => (state.items.push(""), state), "stack.popped": (state) => state }
})
catches("a mutation that toString hides", "mutates its state", 1, Property.check(opaque, { decisions }))

const scribbling = (state: State, event: typeof Pushed.Type) => pushed(state, Object.assign(event, { item: "seen" }))
catches("a fold that mutates its event", "mutates its event", 1, Property.check(stack(scribbling), { decisions }))

catches(
  "a decision that mutates the state",
  `Decision "peek" mutates`,
  2,
  Property.check(stack(), {
    decisions: { ...decisions, peek: [Schema.Void, () => (state) => (state.items.pop(), Result.succeed([]))] }
  })
)

for (const [name, impure] of [
  ["Math.random", Math.random],
  ["Date.now", () => Date.now()],
  ["new Date", () => new Date().getFullYear()]
] as const) {
  const aggregate = stack((state) => ({ ...state, items: [String(impure())] }))
  catches(`a fold that uses ${name}`, "is not deterministic", 1, Property.check(aggregate, { decisions }))
}

catches(
  "an event that changes in storage",
  "does not survive encoding",
  1,
  Property.check(stack(), { decisions: { push: [Schema.Date, push] } })
)

catches(
  "a state that its snapshot would lose part of",
  "A snapshot at version 2 cannot hold",
  2,
  Property.check(
    stack(pushed, (state) => ({ ...popped(state), last: state.items.at(-1) })),
    { decisions }
  )
)

const initials = new WeakSet<object>()
const byIdentity = stack(
  (state, event) => {
    const next = pushed(state, event)
    return initials.add(next) && next
  },
  (state) => (initials.has(state) ? popped(state) : state)
)
catches(
  "a fold that goes another way after a snapshot",
  "but a full replay",
  2,
  Property.check(byIdentity, { decisions })
)

catches(
  "a view that mutates its row",
  `View "all" mutates`,
  2,
  Property.check(stack(), {
    decisions,
    views: [
      View.make({
        name: "all",
        version: 1,
        events: [Pushed],
        key: () => "all",
        schema: State,
        initial: { items: [], depth: 0 },
        evolve: { "stack.pushed": mutating }
      })
    ]
  })
)

catches(
  "an invariant that throws",
  "too deep",
  2,
  Property.check(stack(), {
    decisions,
    invariants: { shallow: ({ depth }) => void expect(depth, "too deep").toBeLessThan(2) }
  })
)
catches(
  "decisions that never get anywhere",
  "nothing was checked",
  0,
  Property.check(stack(), { decisions: { pop: decisions.pop } })
)
