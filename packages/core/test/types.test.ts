// The type checker runs these. At run time they only have to load.
import { expectTypeOf, it } from "@effect/vitest"
import { Clock, Context, Effect, Option, Result, Schema } from "effect"
import { Aggregate, Event, Projection, Projector, Repository, type TenantResolver, View } from "eventfold"
import { Account, accountOptions, Deposited, Opened, PaidIn, paidInOptions, State } from "./account.ts"

class Closed extends Schema.TaggedError<Closed>()("Closed", {}) {}
class Frozen extends Schema.TaggedError<Frozen>()("Frozen", {}) {}
class Rates extends Context.Service<Rates, number>()("Rates") {}

const typeOnly = (_body: () => unknown) => () => {}
declare const accounts: Effect.Success<ReturnType<typeof make>>
const make = () => Repository.make(Account)

it(
  "a command's type has each refusal and each service of its decision",
  typeOnly(() => {
    const pure = accounts.execute("a", ({ balance }) => {
      if (balance < 0) return Result.fail(new Closed())
      return balance > 9
        ? Result.fail(new Frozen())
        : Result.succeed([Deposited.make({ cents: 1 }), { id: "x", event: Opened.make({ owner: "" }) }])
    })
    expectTypeOf<Extract<Effect.Error<typeof pure>, Closed | Frozen>>().toEqualTypeOf<Closed | Frozen>()
    expectTypeOf<Effect.Services<typeof pure>>().toBeNever()
    expectTypeOf<Effect.Success<typeof pure>["state"]>().toEqualTypeOf<typeof State.Type>()

    const effectful = accounts.execute("a", () =>
      Effect.andThen(
        Clock.currentTimeMillis,
        Effect.map(Rates, (cents) => [Deposited.make({ cents })])
      )
    )
    expectTypeOf<Effect.Services<typeof effectful>>().toEqualTypeOf<Rates>()
    expectTypeOf<Extract<Effect.Error<typeof effectful>, Closed>>().toBeNever()
    expectTypeOf<Effect.Error<typeof effectful>>().not.toBeUnknown()
  })
)

it(
  "mistakes in definitions and commands do not compile",
  typeOnly(() => {
    // @ts-expect-error an event is left out
    Aggregate.make({ ...accountOptions, evolve: { "account.opened": (state) => state } })
    // @ts-expect-error the initial state lacks a field
    Aggregate.make({ ...accountOptions, initial: { owner: "" } })
    // @ts-expect-error the upgrade lacks a field
    Opened.upgrade({ owner: Schema.String, country: Schema.String }, ({ owner }) => ({ owner }))
    // @ts-expect-error the aggregate does not declare this event
    accounts.save("a", 0, [Event.make("other", {}).make({})])
    // @ts-expect-error a decision returns a Result or an Effect
    accounts.execute("a", () => [Deposited.make({ cents: 1 })])
  })
)

it(
  "tenancy puts the resolver in the type of every use",
  typeOnly(() => {
    const load = Effect.flatMap(Repository.make(Aggregate.make({ ...accountOptions, tenancy: true })), (repository) =>
      repository.get("a")
    )
    const read = View.get(View.make({ ...paidInOptions, tenancy: true }), "a")
    const plain = View.get(PaidIn, "a")
    expectTypeOf<TenantResolver.TenantResolver>().toExtend<Effect.Services<typeof load>>()
    expectTypeOf<TenantResolver.TenantResolver>().toExtend<Effect.Services<typeof read>>()
    expectTypeOf<TenantResolver.TenantResolver>().not.toExtend<Effect.Services<typeof plain>>()
    expectTypeOf<Effect.Success<typeof plain>>().toEqualTypeOf<Option.Option<number>>()
  })
)

it(
  "queries are typed by the view's indexes",
  typeOnly(() => {
    const Indexed = View.make({
      ...paidInOptions,
      indexes: { total: (total) => total, size: (total) => (total > 9 ? ["big" as const] : undefined) }
    })
    View.list(Indexed, { where: { total: { gte: 1 }, size: "big" } })
    // @ts-expect-error no such index
    View.list(Indexed, { where: { owner: "Ada" } })
    // @ts-expect-error no such entry
    View.count(Indexed, { where: { size: "small" } })
    // @ts-expect-error strings have no ranges
    View.count(Indexed, { where: { size: { gte: "big" } } })
  })
)

it(
  "a projection's services reach whoever runs it, and its errors whoever writes it inline",
  typeOnly(() => {
    const projection = Projection.make({
      name: "p",
      version: 1,
      events: [Deposited],
      handle: ({ event, position }) =>
        Effect.flatMap(Rates, (rate) => (event.cents * rate > position ? Effect.fail(new Frozen()) : Effect.void)),
      reset: Effect.void
    })
    const run = Projector.catchUp(projection)
    expectTypeOf<Effect.Services<typeof run>>().toEqualTypeOf<Projector.Services | Rates>()
    const write = Effect.flatMap(Repository.make(Account, { inline: [projection, PaidIn] }), (repository) =>
      repository.save("a", 0, [])
    )
    expectTypeOf<Extract<Effect.Error<typeof write>, Frozen>>().toEqualTypeOf<Frozen>()
    expectTypeOf<Rates>().toExtend<Effect.Services<typeof write>>()
  })
)

it(
  "a function with no parameters may return literals",
  typeOnly(() => {
    const schema = Schema.Struct({
      status: Schema.Literals(["open", "closed"]),
      flags: Schema.Array(Schema.Literal(1))
    })
    const initial = { status: "open", flags: [] } as const
    Aggregate.make({
      name: "a",
      events: [Opened],
      schema,
      initial,
      evolve: { "account.opened": () => ({ status: "closed", flags: [1] }) }
    })
    View.make({
      ...paidInOptions,
      schema: schema.fields.status,
      initial: "open",
      evolve: { "account.deposited": () => "closed" }
    })

    Aggregate.make({
      name: "a",
      events: [Opened],
      schema,
      initial,
      // @ts-expect-error no such status
      evolve: { "account.opened": () => ({ status: "ajar", flags: [] }) }
    })
  })
)
