// The type checker runs these. At run time they only have to load.
import { expectTypeOf, it } from "@effect/vitest"
import { Clock, Context, Effect, Option, Record, Result, Schema } from "effect"
import { Aggregate, Boundary, Event, Projection, Projector, Repository, type TenantResolver, View } from "eventfold"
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

    View.list(Indexed, { where: { size: { startsWith: "b", lt: "c" } }, orderBy: "total", order: "desc" })
    View.list(Indexed, {
      where: {
        // @ts-expect-error a number has no prefix
        total: { startsWith: "1" },
        // @ts-expect-error a string's limit is a string
        size: { gte: 1 }
      },
      // @ts-expect-error no such index
      orderBy: "owner"
    })
    // @ts-expect-error this view has no index
    View.list(PaidIn, { orderBy: "total" })

    const ByKey = View.make({ ...paidInOptions, indexes: { own: (_, key) => key.length, isBig: (total) => total > 9 } })
    expectTypeOf(ByKey.Entries).toEqualTypeOf<{ readonly own: number; readonly isBig: boolean } | undefined>()
    // @ts-expect-error a boolean has no range
    View.list(ByKey, { where: { isBig: { gt: false } } })

    const many = View.getMany(Indexed, ["a"])
    expectTypeOf<Effect.Success<typeof many>>().toEqualTypeOf<Map<string, number>>()
    // @ts-expect-error one key is no list of keys
    View.getMany(Indexed, "a")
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

const Registered = Event.make("user.registered", { email: Schema.String })
const EmailChanged = Event.make("user.email-changed", { from: Schema.String, to: Schema.String })
const User = Aggregate.make({
  name: "user",
  events: [Registered, EmailChanged],
  schema: Schema.String,
  initial: "",
  evolve: { "user.registered": (_, { email }) => email, "user.email-changed": (_, { to }) => to }
})
const Taken = View.make({
  name: "taken-emails",
  version: 1,
  events: [Registered, EmailChanged],
  key: ({ event }) => (event._tag === "user.registered" ? event.email : [event.from, event.to]),
  schema: Schema.Boolean,
  initial: false,
  evolve: {
    "user.registered": () => true,
    "user.email-changed": (_, { to }, _envelope, key) => key === to
  }
})
const makeUsers = () => Repository.make(User, { inline: [Taken] })
declare const users: Effect.Success<ReturnType<typeof makeUsers>>
declare const email: string

it(
  "a decision across streams is typed by its parts, with no annotation",
  typeOnly(() => {
    const register = Boundary.execute(
      { user: users.at("u", { create: true }), taken: View.at(Taken, email) },
      ({ taken }) => (taken ? Result.fail(new Closed()) : Result.succeed({ user: [Registered.make({ email })] })),
      { idempotencyKey: "k" }
    )
    expectTypeOf<Effect.Success<typeof register>>().toEqualTypeOf<{
      readonly user: Repository.Receipt<string, typeof Registered.Type | typeof EmailChanged.Type>
    }>()
    expectTypeOf<Extract<Effect.Error<typeof register>, Closed | Frozen>>().toEqualTypeOf<Closed>()
    expectTypeOf<Effect.Services<typeof register>>().toEqualTypeOf<View.Services<false>>()

    const pure = Boundary.execute({ user: users.at("u"), account: accounts.at("a") }, (states) => {
      expectTypeOf(states).toEqualTypeOf<{ readonly user: string; readonly account: typeof State.Type }>()
      if (states.user === "") return Result.fail(new Closed())
      if (states.account.balance < 0) return Result.fail(new Frozen())
      if (states.account.balance === 0) return Result.succeed({})
      if (states.account.balance === 1) return Result.succeed({ user: [{ _tag: "user.registered", email }] })
      return Result.succeed({ user: [], account: [{ id: "x", event: Deposited.make({ cents: 1 }) }] })
    })
    expectTypeOf<Extract<Effect.Error<typeof pure>, Closed | Frozen>>().toEqualTypeOf<Closed | Frozen>()
    expectTypeOf<Effect.Services<typeof pure>>().toBeNever()

    const effectful = Boundary.execute({ account: accounts.at("a") }, ({ account }) =>
      Effect.gen(function* () {
        if (account.balance < 0) return yield* new Frozen()
        return account.balance === 0 ? {} : { account: [Deposited.make({ cents: yield* Rates })] }
      })
    )
    expectTypeOf<Effect.Services<typeof effectful>>().toEqualTypeOf<Rates>()
    expectTypeOf<Extract<Effect.Error<typeof effectful>, Closed | Frozen>>().toEqualTypeOf<Frozen>()

    const perTenant = Boundary.execute(
      { account: accounts.at("a"), paidIn: View.at(View.make({ ...paidInOptions, tenancy: true }), "a") },
      () => Result.fail(new Closed())
    )
    expectTypeOf<TenantResolver.TenantResolver>().toExtend<Effect.Services<typeof perTenant>>()
  })
)

it(
  "a boundary's parts may be named while the program runs",
  typeOnly(() => {
    const parts = Object.fromEntries(["a", "b"].map((id) => [id, accounts.at(id)]))
    const all = Boundary.execute(parts, (states) =>
      Result.succeed(Record.map(states, ({ balance }) => [Deposited.make({ cents: balance })]))
    )
    expectTypeOf<Effect.Success<typeof all>[string]["state"]>().toEqualTypeOf<typeof State.Type>()
  })
)

it(
  "mistakes in a decision across streams are reported where it returns",
  typeOnly(() => {
    const parts = { user: users.at("u"), account: accounts.at("a"), taken: View.at(Taken, email) }
    const user = [Registered.make({ email })]
    Boundary.execute(parts, () =>
      // @ts-expect-error the event is another aggregate's
      Result.succeed({ account: user })
    )
    Boundary.execute(parts, () =>
      // @ts-expect-error a row takes no events
      Result.succeed({ user, taken: user })
    )
    Boundary.execute(parts, () =>
      // @ts-expect-error no part has this name
      Result.succeed({ user, acount: [Deposited.make({ cents: 1 })] })
    )
    Boundary.execute(parts, () =>
      // @ts-expect-error nor this one
      Effect.succeed({ usr: user })
    )
    Boundary.execute(parts, ({ taken }) =>
      // @ts-expect-error one of the branches has an unknown name
      taken ? Result.fail(new Closed()) : Result.succeed({ user, other: user })
    )
    Boundary.execute(parts, () =>
      // @ts-expect-error events go under their stream's name
      Result.succeed(user)
    )
    Boundary.execute(parts, () =>
      // @ts-expect-error a decision returns a Result or an Effect
      ({ user })
    )
    // @ts-expect-error the decision reads a part that is not there
    Boundary.execute(parts, ({ other }) => Result.fail(other))
    // @ts-expect-error a repository is no part
    Boundary.execute({ users }, () => Result.succeed({}))
    const nothing = Boundary.execute(parts, () => Result.succeed({}))
    // @ts-expect-error a row has no receipt
    Effect.map(nothing, ({ taken }) => taken)
  })
)
