import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Result, Schema } from "effect"
import { Aggregate, AggregateNotFound, Boundary, Event, Repository, View } from "eventfold"
import { Faults, Property, Scenario } from "eventfold/testing"
import { Account, Deposited } from "../../core/test/account.ts"

const Named = Event.make("user.named", { from: Schema.String, to: Schema.String })
const userOptions = {
  name: "user",
  events: [Named],
  schema: Schema.String,
  initial: "",
  evolve: { "user.named": (_: string, { to }: typeof Named.Type) => to }
}
const User = Aggregate.make(userOptions)

const takenOptions = {
  name: "taken",
  version: 1,
  events: [Named],
  key: ({ event: { from, to } }: { event: typeof Named.Type }) => (from === "" ? to : [from, to]),
  schema: Schema.Boolean,
  initial: false,
  evolve: { "user.named": (_: boolean, { to }: typeof Named.Type, _envelope: unknown, key: string) => key === to }
}
const Taken = View.make(takenOptions)

const named = (from: string, to: string) => Named.make({ from, to })
const rename =
  (to: string) =>
  ({ taken, user }: { user: string; taken: boolean }) =>
    taken ? Result.fail("taken") : Result.succeed({ user: [named(user, to)] })
const partsOf = (id: string, name: string, view = Taken) => ({
  user: Scenario.at(User, id, { create: true }),
  taken: View.at(view, name)
})
const diff = (actual: unknown, expected: unknown) => expect.objectContaining({ actual, expected })

describe("given, when, then", () => {
  const wantsAda = Scenario.boundary(partsOf("u2", "Ada")).given(User, "u1", [named("", "Ada")])

  it("folds the rows from the events of any stream", () => {
    wantsAda.when(rename("Ada")).thenRefused("taken")
    const outcome = wantsAda
      .given(User, "u1", [named("Ada", "Grace")])
      .given(User, "u2", [named("", "Alan")])
      .when(rename("Ada"))
      .thenEvents({ user: [named("Alan", "Ada")] })
      .thenState({ user: "Ada", taken: true })
    expect(() => outcome.thenState({ taken: false })).toThrow(
      diff({ state: { taken: true } }, { state: { taken: false } })
    )
    expect(() => outcome.thenRefused("taken")).toThrow("The decision's refusal")
    expect(() => wantsAda.when(rename("Ada")).thenEvents({})).toThrow(diff({ refused: "taken" }, { events: {} }))
  })

  it("takes a stream that is left out for one with no events, and keeps aggregates apart", () => {
    const outcome = Scenario.boundary({ user: Scenario.at(User, "x"), account: Scenario.at(Account, "x") })
      .given(User, "x", [named("", "Ada")])
      .given(Account, "x", [Deposited.make({ cents: 2 })])
      .when(({ account }) => Result.succeed({ user: [], account: [Deposited.make({ cents: account.balance })] }))
    const account = [Deposited.make({ cents: 2 })]
    outcome.thenEvents({ account }).thenEvents({ account, user: [] }).thenState({ user: "Ada" })
    expect(() => outcome.thenEvents({})).toThrow(diff({ events: { account } }, { events: {} }))
  })

  it("refuses what Boundary.execute would", () => {
    const user = Scenario.at(User, "u", { create: true })
    const nothing = () => Result.succeed({})
    Scenario.boundary({ user: Scenario.at(User, "u") })
      .when(nothing)
      .thenRefused(new AggregateNotFound({ stream: { tenant: "", aggregate: "user", id: "u" } }))
    expect(() => Scenario.boundary({ a: user, b: user }).when(nothing)).toThrow(`"a" and "b" are both`)
    expect(() => Scenario.boundary({ taken: View.at(Taken, "") }).when(nothing)).toThrow("no stream")
    // @ts-expect-error a row takes no events
    expect(() => wantsAda.when(() => Result.succeed({ user: [], taken: [] }))).toThrow(`events for "taken"`)
    // @ts-expect-error the event is another aggregate's
    expect(() => wantsAda.when(() => Result.succeed({ user: [Deposited.make({ cents: 1 })] }))).toThrow(
      "account.deposited"
    )
  })

  it.effect("runs a decision that needs the clock, on definitions with tenancy", () =>
    Effect.gen(function* () {
      const Member = Aggregate.make({ ...userOptions, tenancy: true })
      const taken = View.at(View.make({ ...takenOptions, tenancy: true }), "0")
      const outcome = yield* Scenario.boundary({ user: Scenario.at(Member, "u", { create: true }), taken }).whenEffect(
        () => Effect.map(Clock.currentTimeMillis, (now) => ({ user: [named("", String(now))] }))
      )
      outcome.thenState({ user: "0", taken: true })
      expect(() => outcome.thenEvents({})).toThrow("The decision's events")
    })
  )

  it("gives each of an event's keys its own row", () => {
    const view = Scenario.view(Taken).given("u", [named("", "Ada"), named("Ada", "Grace")])
    view.thenRows({ Ada: false, Grace: true })
    expect(() => view.thenRows({ Grace: true })).toThrow("The rows of")
  })
})

describe("property checks", () => {
  const Input = Schema.Struct({ id: Schema.Literals(["u1", "u2", "u3"]), name: Schema.Literals(["Ada", "Grace"]) })
  const renaming = (view = Taken) =>
    [Input, ({ id, name }: typeof Input.Type) => Property.boundary(partsOf(id, name, view), rename(name))] as const
  const unique = ({ states }: Property.Stored) => new Set(states(User).values()).size === states(User).size

  it.effect("pass a rule that every decision keeps", () =>
    Effect.gen(function* () {
      const accepted = yield* Property.checkBoundaries({
        decisions: { rename: renaming() },
        invariants: {
          unique,
          "the rows are the names in use": ({ rows, states }) =>
            [...rows(Taken)].every(([name, taken]) => taken === [...states(User).values()].includes(name))
        }
      })
      expect(accepted.rename).toBeGreaterThan(100)
    })
  )

  it.effect("find the shortest way in which a plain command breaks the rule", () =>
    Effect.gen(function* () {
      const failure = yield* Effect.flip(
        Property.checkBoundaries({
          decisions: {
            rename: renaming(),
            force: [
              Input,
              ({ id, name }) =>
                Property.command(Property.at(User, id, { create: true }), (user) => Result.succeed([named(user, name)]))
            ]
          },
          invariants: { unique }
        })
      )
      expect(failure.problem).toMatch(/^Invariant "unique" fails on \{"user":\{"u\d":"(\w+)","u\d":"\1"\}\}$/)
      expect(failure.steps).toEqual([
        expect.stringMatching(/^(rename|force)\(/),
        expect.stringMatching(/^force\(.*→ \{"u\d":\[\{"_tag":"user.named"/)
      ])
    })
  )

  it.effect("check the fold of a view that a decision reads, under each of an event's keys", () =>
    Effect.gen(function* () {
      let calls = 0
      const Unsteady = View.make({
        ...takenOptions,
        evolve: { "user.named": (_, { to }, _envelope, key) => key === to || calls++ % 2 === 0 },
        trials: false
      })
      const failure = yield* Effect.flip(Property.checkBoundaries({ decisions: { rename: renaming(Unsteady) } }))
      expect(failure.problem).toContain(`View "taken" is not deterministic`)
      expect(failure.steps).toHaveLength(2)
    })
  )

  it.effect("catch a decision that mutates what it reads", () =>
    Effect.gen(function* () {
      const greedy = Property.boundary({ account: Property.at(Account, "a", { create: true }) }, ({ account }) =>
        Result.succeed({ account: [Deposited.make({ cents: Object.assign(account, { balance: 1 }).balance })] })
      )
      const failure = yield* Effect.flip(
        Property.checkBoundaries({ decisions: { greedy: [Schema.Void, () => greedy] } })
      )
      expect(failure.problem).toContain(`Decision "greedy" mutates its states`)
    })
  )
})

it.effect("a view with several keys survives faults, on a history that decisions wrote", () =>
  Effect.gen(function* () {
    const given = Effect.gen(function* () {
      const users = yield* Repository.make(User, { inline: [Taken] })
      for (const [index, name] of ["Ada", "Grace", "Alan", "Ada", "Grace"].entries())
        yield* Boundary.execute(
          { user: users.at(`u${index % 2}`, { create: true }), taken: View.at(Taken, name) },
          rename(name)
        )
    })
    expect((yield* Faults.check(Taken, { given, runs: 10 })).crash).toBeGreaterThan(0)
  })
)
