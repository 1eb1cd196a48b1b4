/** Decisions across streams and rows of inline views. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Aggregate from "eventfold/Aggregate"
import * as Boundary from "eventfold/Boundary"
import * as Event from "eventfold/Event"
import { EventStore } from "eventfold/EventStore"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import * as Storage from "eventfold/Storage"
import * as View from "eventfold/View"
import {
  add,
  Added,
  added,
  as,
  Counter,
  counterOptions,
  counters,
  fails,
  holdOpen,
  type Kit,
  ledger,
  ledgerProjection,
  noted,
  ones,
  streamOf,
  Totals,
  totalsOptions,
  valueAt,
  wholeLog
} from "./fixtures.ts"

const Named = Event.make("user.named", { name: Schema.String })
const Renamed = Event.make("user.renamed", { from: Schema.String, to: Schema.String })
type UserEvent = typeof Named.Type | typeof Renamed.Type

const userOptions = {
  name: "user",
  events: [Named, Renamed],
  schema: Schema.String,
  initial: "",
  evolve: {
    "user.named": (_: string, { name }: typeof Named.Type) => name,
    "user.renamed": (_: string, { to }: typeof Renamed.Type) => to
  }
}
const User = Aggregate.make(userOptions)

/** Who has each name. */
const ownersView = <const T extends View.Tenancy>(tenancy: T, name = "owners") =>
  View.make({
    name,
    version: 1,
    events: [Named, Renamed],
    key: ({ event }) => (event._tag === "user.named" ? event.name : [event.from, event.to]),
    schema: Schema.String,
    initial: "",
    evolve: {
      "user.named": (_, _event, { stream }) => stream.id,
      "user.renamed": (_, { to }, { stream }, key) => (key === to ? stream.id : View.remove)
    },
    tenancy
  })
const Owners = ownersView(false)

/** One row with the events of both aggregates, which shows the order that they were folded in. */
const Story = View.make({
  name: "story",
  version: 1,
  events: [Added, Named],
  key: () => "all",
  schema: Schema.Array(Schema.String),
  initial: [],
  evolve: {
    "counter.added": (story, _, { stream, version }) => [...story, `${stream.id}@${version}`],
    "user.named": (story, _, { stream, version }) => [...story, `${stream.id}@${version}`]
  }
})

const withTotals = Repository.make(Counter, { inline: [Totals] })
const withOwners = Repository.make(User, { inline: [Owners] })
const create = { create: true }

/** A repository that is made like this shares no cache and no queue with the others, as if in another process. */
const elsewhere = <A, E, R>(make: Effect.Effect<A, E, R>) =>
  EventStore.use((store) => Effect.provideService(make, EventStore, { ...store }))

const rivals = [
  ["this process", <A, E, R>(make: Effect.Effect<A, E, R>) => make],
  ["another process", elsewhere]
] as const

/** Gives a user a name, unless someone has it. */
const claimIn = <E, R, T extends View.Tenancy>(
  view: View.View<string, UserEvent, T>,
  users: Repository.Repository<string, UserEvent, E, R>,
  id: string,
  name: string
) =>
  Boundary.execute({ user: users.at(id, create), owner: View.at(view, name) }, ({ owner, user }) =>
    owner === ""
      ? Result.succeed({ user: [user === "" ? Named.make({ name }) : Renamed.make({ from: user, to: name })] })
      : Result.fail({ owner })
  )

const claim = <E, R>(users: Repository.Repository<string, UserEvent, E, R>, id: string, name: string) =>
  claimIn(Owners, users, id, name)

const move =
  (amount: number) =>
  ({ from }: { readonly from: number }) =>
    from < amount ? Result.fail({ has: from }) : Result.succeed({ from: [added(-amount)], to: [added(amount)] })

/** Runs `rival` in the middle of the first decision, after that has read its parts. `seen` gets what each one read. */
const interrupted =
  <States, A, E, R>(
    seen: Array<unknown>,
    rival: Effect.Effect<unknown, unknown, R>,
    decide: (states: States) => Result.Result<A, E>
  ) =>
  (states: States): Effect.Effect<A, E, R> =>
    Effect.andThen(seen.push(states) === 1 ? Effect.orDie(rival) : Effect.void, Effect.fromResult(decide(states)))

const rowsOf = <Value, Ev extends Event.Tagged, T extends View.Tenancy>(view: View.View<Value, Ev, T>) =>
  Effect.map(View.list(view), ({ rows }) => Object.fromEntries(rows.map(({ key, value }) => [key, value])))

const places = Effect.map(wholeLog, (log) => log.map(({ stream, version }) => `${stream.id}@${version}`))

const committing = ({ check }: Kit): void => {
  check("a decision appends to several streams, and gives a receipt for each one that it read", function* () {
    const heard: Array<string> = []
    const repository = yield* Repository.make(Counter, {
      inline: [Totals],
      afterCommit: (events) => Effect.sync(() => void heard.push(events[0]!.stream.id))
    })
    for (const id of ["a", "c"]) yield* repository.save(id, 0, [added(5)])
    const parts = { from: repository.at("a"), to: repository.at("b", create), other: repository.at("c") }
    expect(yield* Boundary.execute(parts, move(2), { metadata: { note: "rent" } })).toMatchObject({
      from: { stream: streamOf("a"), version: 2, state: 3, events: [added(-2)], replayed: false },
      to: { version: 1, state: 2, events: [added(2)], envelopes: [{ metadata: { note: "rent" } }] },
      other: { version: 1, state: 5, events: [] }
    })
    expect(yield* rowsOf(Totals)).toEqual({ a: 3, b: 2, c: 5 })
    expect(heard).toEqual(["a", "c", "a", "b"])
  })

  check("if any part fails, nothing is stored", function* () {
    const projection = ledgerProjection((amount) => (amount === 13 ? Effect.fail({ unlucky: true }) : Effect.void))
    const repository = yield* Repository.make(Counter, { inline: [Totals, projection] })
    yield* repository.save("a", 0, [{ id: "taken", event: added(20) }])
    const [from, to] = [repository.at("a"), repository.at("b", create)]
    const giving = (draft: Event.Draft<typeof Added.Type>) =>
      Boundary.execute({ from, to }, () => Result.succeed({ from: [added(-1)], to: [draft] }))

    yield* fails(Boundary.execute({ from, to }, move(21)), { has: 20 })
    yield* fails(Boundary.execute({ from, to }, move(13)), { unlucky: true })
    yield* fails(giving({ _tag: "counter.added", amount: 0.5 }), { _tag: "InvalidEvent" })
    yield* fails(giving({ id: "taken", event: added(1) }), { _tag: "DuplicateEventId", id: "taken" })
    yield* fails(Boundary.execute({ from, to: repository.at("b") }, move(1)), {
      _tag: "AggregateNotFound",
      stream: streamOf("b")
    })
    yield* fails(Boundary.execute({ to, from: repository.at("a", { expectedVersion: 2 }) }, move(1)), {
      _tag: "VersionConflict",
      stream: streamOf("a"),
      expected: 2,
      actual: 1
    })
    expect([yield* places, yield* rowsOf(Totals), yield* ledger.read]).toEqual([["a@1"], { a: 20 }, [20]])

    yield* Boundary.execute({ from, to }, move(1))
    expect([yield* rowsOf(Totals), yield* ledger.read]).toEqual([{ a: 19, b: 1 }, [20, -1, 1]])
  })

  check("a boundary may have 1000 parts, and no more", function* () {
    const repository = yield* withTotals
    const ids = Array.from({ length: 500 }, (_, index) => `c${index}`)
    const streams = Object.fromEntries(ids.map((id) => [id, repository.at(id, create)]))
    const rows = Object.fromEntries(ids.map((id) => [`row of ${id}`, View.at(Totals, id)]))
    const everyOther = Object.fromEntries(ids.filter((_, index) => index % 2 === 0).map((id) => [id, ones(1)]))
    const parts = { ...streams, ...rows } as typeof streams // the decision ignores the rows
    yield* Boundary.execute(parts, () => Result.succeed(everyOther))
    expect(yield* View.count(Totals)).toBe(250)
    yield* fails(
      Boundary.execute({ ...parts, more: repository.at("more") }, () => Result.succeed({})),
      { _tag: "LimitExceeded", max: 1000, actual: 1001 }
    )
  })

  check("bad input fails with an error that names the cause", function* () {
    const [repository, again] = [yield* withTotals, yield* counters]
    const [a, row] = [repository.at("a", create), View.at(Totals, "a")]
    // JavaScript runs what the types forbid.
    const run = (parts: unknown, decided: unknown = {}, options?: Boundary.Options) =>
      Boundary.execute(parts as { a: typeof a }, () => Result.succeed(decided as {}), options)
    const invalid = (text: string) => ({ _tag: "InvalidInput", message: expect.stringContaining(text) })

    yield* fails(run({ a, b: again.at("a") }), invalid(`"a" and "b" are both`))
    yield* fails(run({ a }, { a: ones(1), typo: ones(1) }), invalid(`events for "typo"`))
    yield* fails(run({ a, row }, { row: ones(1) }), invalid(`events for "row"`))
    yield* fails(run({ a }, ones(1)), invalid("by the names of their streams"))
    yield* fails(run({ a }, { a: added(1) }), invalid("an array of events"))
    yield* fails(run({ a }, { a: [Named.make({ name: "Ada" })] }), { _tag: "InvalidEvent", event: "user.named" })
    for (const parts of [{}, { row }]) yield* fails(run(parts), invalid("no stream"))
    for (const parts of [undefined, [a]]) yield* fails(run(parts), invalid("named parts"))
    yield* fails(run({ a, b: repository }), invalid(`"b" was made neither`))
    yield* fails(run({ a: repository.at("") }), invalid("stream id"))
    yield* fails(run({ a: repository.at("a", { expectedVersion: -1 }) }), invalid("expected version"))
    yield* fails(run({ a, row: View.at(Totals, 1 as never) }), invalid("view key"))
    yield* fails(run({ a }, {}, { idempotencyKey: "" }), invalid("idempotency key"))

    const Later = View.make({ ...totalsOptions, name: "later" })
    const notInline = { _tag: "ViewUnavailable", view: "later", message: expect.stringContaining("inline") }
    yield* fails(run({ a, row: View.at(Later, "a") }), notInline)
    yield* Projector.catchUp(Later)
    yield* fails(run({ a, row: View.at(Later, "a") }), notInline)
    expect(yield* wholeLog).toEqual([])
  })
}

const conflicting = ({ check }: Kit): void => {
  for (const [where, make] of rivals) {
    check(`it decides again when ${where} changes a part that it only read, present or absent`, function* () {
      const [repository, rival] = [yield* withTotals, yield* make(withTotals)]
      const kinds = { stream: (id: string) => repository.at(id, create), row: (id: string) => View.at(Totals, id) }
      for (const [id, partAt] of Object.entries(kinds))
        for (const before of [0, 1]) {
          const seen: Array<unknown> = []
          const { copy } = yield* Boundary.execute(
            { copy: repository.at(`copy ${id} ${before}`, create), source: partAt(id) },
            interrupted(seen, rival.execute(id, add(1), create), ({ source }) =>
              Result.succeed({ copy: [added(source)] })
            )
          )
          expect(seen, id).toMatchObject([{ source: before }, { source: before + 1 }])
          expect(copy).toMatchObject({ version: 1, state: before + 1 })
        }
    })

    check(`neither a refusal nor an empty result rests on what ${where} has changed`, function* () {
      const [repository, rival] = [yield* withTotals, yield* make(withTotals)]
      const kinds = { stream: (id: string) => repository.at(id), row: (id: string) => View.at(Totals, id) }
      const outcomes = { refusal: Result.fail("too few"), empty: Result.succeed({}) }
      for (const [kind, partAt] of Object.entries(kinds))
        for (const [outcome, otherwise] of Object.entries(outcomes))
          for (const when of ["before", "during"]) {
            const id = `${kind} ${outcome} ${when}`
            // This leaves the stream and its row in the cache.
            yield* repository.execute(id, add(1), create)
            const change = rival.execute(id, add(1))
            if (when === "before") yield* change
            const { copy } = yield* Boundary.execute(
              { copy: repository.at(`copy ${id}`, create), source: partAt(id) },
              interrupted(
                [],
                when === "during" ? change : Effect.void,
                ({ source }): Result.Result<{ copy?: Array<typeof Added.Type> }, string> =>
                  source < 2 ? otherwise : Result.succeed({ copy: [added(source)] })
              )
            )
            expect(copy.state, id).toBe(2)
          }
    })

    check(`a name is given once, and is free again once its row is removed, with rivals in ${where}`, function* () {
      const both = [yield* withOwners, yield* make(withOwners)] as const
      const outcomes = yield* Effect.forEach(
        [0, 1, 2, 3, 4, 5, 6, 7],
        (index) => Effect.result(claim(both[index % 2]!, `u${index}`, "Ada")),
        { concurrency: "unbounded" }
      )
      const owner = `u${outcomes.findIndex(Result.isSuccess)}`
      expect(outcomes.filter(Result.isFailure)).toEqual(Array(7).fill(Result.fail({ owner })))

      yield* claim(both[0], owner, "Grace")
      yield* claim(both[1], "late", "Ada")
      yield* fails(claim(both[0], owner, "Ada"), { owner: "late" })
      expect(yield* rowsOf(Owners)).toEqual({ Ada: "late", Grace: owner })
    })
  }

  check("of two decisions that each only read what the other writes, the second sees the first", function* () {
    const [here, there] = [yield* withTotals, yield* elsewhere(withTotals)]
    for (const [where, rival] of Object.entries({ here, there }))
      for (const kind of ["stream", "row"]) {
        const [a, b] = [`a ${where} ${kind}`, `b ${where} ${kind}`]
        const unlessOther = (repository: typeof here, own: string, other: string) =>
          Boundary.execute(
            {
              own: repository.at(own, create),
              other: kind === "stream" ? repository.at(other, create) : View.at(Totals, other)
            },
            ({ other }) => Effect.as(Effect.sleep(5), other === 0 ? { own: ones(1) } : {})
          )
        const receipts = yield* Effect.all([unlessOther(here, a, b), unlessOther(rival, b, a)], { concurrency: 2 })
        expect(receipts.map(({ own }) => own.version).sort(), a).toEqual([0, 1])
      }
  })

  check(
    "decisions that share no stream and no row never conflict",
    function* () {
      const both = [yield* withTotals, yield* elsewhere(withTotals)]
      let decisions = 0
      const writer = Effect.fnUntraced(function* (index: number) {
        const repository = both[index % 2]!
        const parts = {
          from: repository.at(`${index} from`, create),
          to: repository.at(`${index} to`, create),
          absent: repository.at(`${index} absent`, create),
          row: View.at(Totals, `${index} to`),
          absentRow: View.at(Totals, `${index} no row`)
        }
        for (let round = 0; round < 5; round++)
          yield* Boundary.execute(parts, () => (decisions++, Result.succeed({ from: ones(1), to: ones(1) })))
      })
      yield* Effect.forEach([0, 1, 2, 3, 4, 5, 6, 7], writer, { concurrency: "unbounded" })
      expect([decisions, (yield* wholeLog).length]).toEqual([40, 80])
    },
    { conflictRetries: 0 }
  )

  check(
    "it fails with VersionConflict once conflictRetries is used up",
    function* () {
      const [repository, rival] = [yield* withTotals, yield* elsewhere(withTotals)]
      for (const [id, source, culprit] of [
        ["stream", repository.at("stream", create), { stream: streamOf("stream") }],
        ["row", View.at(Totals, "row"), { view: "totals" }]
      ] as const) {
        const overtaken = Boundary.execute({ copy: repository.at("copy", create), source }, () =>
          Effect.as(rival.execute(id, add(1), create), { copy: ones(1) })
        )
        yield* fails(overtaken, { _tag: "VersionConflict", ...culprit })
      }
      expect(yield* repository.find("copy")).toEqual(Option.none())
    },
    { conflictRetries: 1 }
  )
}

const repeating = ({ check }: Kit): void => {
  check("an idempotency key gives the first receipts back, and is refused for another request", function* () {
    const [repository, other] = [yield* withTotals, yield* elsewhere(withTotals)]
    yield* repository.save("a", 0, [added(5)])
    const options = { idempotencyKey: "k", fingerprint: "5 from a" }
    const transfer = (through: typeof repository, to = "b", fingerprint = options.fingerprint) =>
      Boundary.execute({ from: through.at("a"), to: through.at(to, create) }, move(5), { ...options, fingerprint })

    const all = yield* Effect.forEach([repository, other, repository, other], (each) => transfer(each), {
      concurrency: "unbounded"
    })
    const first = all.find(({ from }) => !from.replayed)!
    const replay = { from: { ...first.from, replayed: true }, to: { ...first.to, replayed: true } }
    expect(all.filter((each) => each !== first)).toEqual([replay, replay, replay])

    for (const id of ["a", "b"]) yield* repository.execute(id, add(10))
    expect(yield* transfer(other)).toEqual(replay)
    const reused = { _tag: "IdempotencyKeyReused", key: "k" }
    yield* fails(transfer(repository, "b", "6 from a"), reused)
    yield* fails(transfer(repository, "c"), reused)
    yield* fails(repository.execute("b", add(1), options), reused)
    expect(yield* rowsOf(Totals)).toEqual({ a: 10, b: 15 })
  })

  check("a key is used up only by events, and covers the streams that got none", function* () {
    const [repository, other] = [yield* counters, yield* elsewhere(counters)]
    const toLower = (through: typeof repository, isWanted: boolean) =>
      Boundary.execute(
        { a: through.at("a", create), b: through.at("b", create) },
        ({ a, b }) => Result.succeed(!isWanted ? {} : a <= b ? { a: ones(1) } : { b: ones(1) }),
        { idempotencyKey: "k" }
      )
    yield* toLower(repository, false)
    expect(yield* toLower(repository, true)).toMatchObject({ a: { version: 1, replayed: false } })
    for (const through of [repository, other])
      expect(yield* toLower(through, true)).toMatchObject({ a: { version: 1, replayed: true }, b: { events: [] } })
    expect(yield* places).toEqual(["a@1"])
  })

  check("events with ids of their own are stored once, however often they are sent", function* () {
    const [repository, other] = [yield* withTotals, yield* elsewhere(withTotals)]
    const send = (through: typeof repository, ids: readonly [string, string], rival: Effect.Effect<unknown, unknown>) =>
      Boundary.execute(
        { a: through.at("a", create), b: through.at("b", create) },
        interrupted([], rival, () =>
          Result.succeed({ a: [{ id: ids[0], event: added(1) }], b: [{ id: ids[1], event: added(2) }] })
        )
      )
    // Both copies were decided at the same versions, so the second is a resend.
    expect(yield* send(repository, ["x", "y"], send(other, ["x", "y"], Effect.void))).toMatchObject({
      a: { version: 1, state: 1, replayed: true },
      b: { version: 1, state: 2, replayed: true }
    })
    for (const ids of [
      ["x", "y"],
      ["new", "y"],
      ["twice", "twice"]
    ] as const)
      yield* fails(send(repository, ids, Effect.void), { _tag: "DuplicateEventId" })
    expect([yield* places, yield* rowsOf(Totals)]).toEqual([["a@1", "b@1"], { a: 1, b: 2 }])
  })
}

const withTenants = ({ check }: Kit): void => {
  check("each tenant has its own streams and rows, and a shared view's rule spans all tenants", function* () {
    const [Own, Shared] = [ownersView(true, "own"), ownersView("shared", "shared")]
    const users = yield* Repository.make(Aggregate.make({ ...userOptions, tenancy: true }), { inline: [Own, Shared] })
    const ada = claimIn(Own, users, "u1", "Ada")
    for (const tenant of ["acme", "zeta"])
      expect((yield* as(tenant, ada)).user).toMatchObject({ stream: { tenant }, version: 1 })
    yield* fails(as("acme", claimIn(Own, users, "u2", "Ada")), { owner: "u1" })

    yield* as("acme", claimIn(Shared, users, "u3", "Grace"))
    yield* fails(as("zeta", claimIn(Shared, users, "u4", "Grace")), { owner: "u3" })
    expect([yield* as("acme", rowsOf(Own)), yield* as("zeta", rowsOf(Own))]).toEqual([
      { Ada: "u1", Grace: "u3" },
      { Ada: "u1" }
    ])
  })

  check("one decision may join a tenant's stream and a shared one", function* () {
    const users = yield* Repository.make(Aggregate.make({ ...userOptions, tenancy: true }))
    const seats = yield* Repository.make(Aggregate.make({ ...counterOptions, tenancy: "shared" }))
    const join = Boundary.execute({ user: users.at("u", create), seats: seats.at("all", create) }, ({ seats }) =>
      Result.succeed({ user: [Named.make({ name: `number ${seats + 1}` })], seats: ones(1) })
    )
    yield* as("acme", join)
    expect(yield* as("zeta", join)).toMatchObject({
      user: { stream: { tenant: "zeta" }, version: 1, state: "number 2" },
      seats: { stream: { tenant: "" }, version: 2 }
    })
  })
}

const inTransactions = ({ check, checkIf, concurrentWriters }: Kit): void => {
  check("in a transaction it sees that transaction's writes, and is rolled back with it", function* () {
    const [repository, users] = [yield* withTotals, yield* withOwners]
    const work = Effect.gen(function* () {
      yield* repository.execute("a", add(5), create)
      yield* Boundary.execute({ from: repository.at("a"), to: repository.at("b", create) }, move(2))
      yield* claim(users, "u1", "Ada")
      yield* fails(claim(users, "u2", "Ada"), { owner: "u1" })
    })
    const undone = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
      fails(Storage.transaction(Effect.andThen(effect, Effect.fail({ undo: true }))), { undo: true })

    yield* undone(work)
    expect([yield* wholeLog, yield* rowsOf(Totals), yield* rowsOf(Owners)]).toEqual([[], {}, {}])
    yield* Storage.transaction(Effect.andThen(work, undone(claim(users, "u1", "Grace"))))
    yield* claim(users, "u2", "Grace")
    expect([yield* rowsOf(Totals), yield* rowsOf(Owners)]).toEqual([
      { a: 3, b: 2 },
      { Ada: "u1", Grace: "u2" }
    ])
  })

  for (const outcome of ["events", "an empty result"])
    checkIf(concurrentWriters)(`with ${outcome}, it holds what it read until its transaction ends`, function* () {
      const [repository, rival] = [yield* withTotals, yield* elsewhere(withTotals)]
      for (const id of ["stream", "row"]) yield* repository.save(id, 0, ones(1))
      const parts = {
        own: repository.at("own", create),
        stream: repository.at("stream"),
        absentStream: repository.at("absent stream", create),
        row: View.at(Totals, "row"),
        absentRow: View.at(Totals, "absent row")
      }
      const open = yield* holdOpen(
        Boundary.execute(parts, () => Result.succeed(outcome === "events" ? { own: ones(1) } : {}))
      )
      const done: Array<string> = []
      const write = (id: string) => Effect.map(rival.execute(id, add(1), create), () => done.push(id))
      const waiting = yield* Effect.forkChild(
        Effect.forEach(["stream", "absent stream", "row", "absent row"], write, { concurrency: "unbounded" })
      )
      yield* Effect.sleep("150 millis")
      yield* write("unrelated")
      expect(done).toEqual(["unrelated"])
      yield* Effect.andThen(open.commit, Fiber.join(waiting))
      expect(yield* rowsOf(Totals)).toMatchObject({ stream: 2, "absent stream": 1, row: 2, "absent row": 1 })
    })

  checkIf(concurrentWriters)("a decision waits for a transaction that has written its row", function* () {
    const users = yield* withOwners
    for (const ending of ["commit", "rollBack"] as const) {
      const open = yield* holdOpen(claim(users, `first ${ending}`, ending))
      const second = yield* Effect.forkChild(Effect.result(claim(users, `second ${ending}`, ending)))
      yield* Effect.sleep("50 millis")
      yield* open[ending]
      expect(Result.isSuccess(yield* Fiber.join(second))).toBe(ending === "rollBack")
    }
    expect(yield* rowsOf(Owners)).toEqual({ commit: "first commit", rollBack: "second rollBack" })
  })
}

const withViews = ({ check }: Kit): void => {
  check("a row with events of several aggregates is folded in the log's order, as a rebuild folds it", function* () {
    const both = Effect.all([
      Repository.make(Counter, { inline: [Story] }),
      Repository.make(User, { inline: [Story, Owners] })
    ])
    const processes = [yield* both, yield* elsewhere(both)]
    const writer = Effect.fnUntraced(function* (index: number) {
      const [repository, users] = processes[index % 2]!
      for (let round = 0; round < 3; round++) {
        const [user, counter] = [users.at(`u${index}`, create), repository.at(`c${index}`, create)]
        const events = { counter: ones(2), user: [Named.make({ name: `name ${round}` })] }
        // The parts' order is not that of their names, nor that of the events.
        yield* Boundary.execute(round === 1 ? { counter, user } : { user, counter }, () => Result.succeed(events))
        yield* repository.execute("shared", add(1), create)
      }
    })
    yield* Effect.forEach([0, 1, 2, 3], writer, { concurrency: "unbounded" })

    const rows = Effect.all([rowsOf(Story), rowsOf(Owners)])
    const before = yield* rows
    expect(before[0]).toEqual({ all: yield* places })
    for (const view of [Story, Owners]) yield* Projector.rebuild(view)
    expect(yield* rows).toEqual(before)

    const [repository] = processes[0]!
    const { count } = yield* Boundary.execute(
      { count: repository.at("count", create), story: View.at(Story, "all") },
      ({ story }) => Result.succeed({ count: [added(story.length)] })
    )
    expect([count.state, yield* valueAt(Story, "all")]).toEqual([48, yield* places])
  })

  check("it reads, and writes, an inline view that none of its repositories lists", function* () {
    const listing = yield* elsewhere(withOwners)
    const [repository, users] = [yield* counters, yield* Repository.make(User)]
    yield* claim(users, "u1", "Ada")
    yield* fails(claim(users, "u2", "Ada"), { owner: "u1" })
    yield* fails(claim(listing, "u2", "Ada"), { owner: "u1" })

    // The view takes no event of this boundary's only aggregate.
    const { notes } = yield* Boundary.execute(
      { notes: repository.at("notes", create), owner: View.at(Owners, "Ada") },
      interrupted([], claim(listing, "u1", "Grace"), ({ owner }) => Result.succeed({ notes: [noted(owner)] }))
    )
    expect(notes.events).toEqual([noted("")])
  })

  for (const [where, make] of rivals)
    check(`it sees what a repository without the view has written in ${where}`, function* () {
      // The older repository was made before the view existed.
      const older = yield* make(Repository.make(User))
      const users = yield* withOwners
      const name = (id: string, name: string) => older.save(id, 0, [Named.make({ name })])
      yield* claim(users, "u0", "Zero")

      yield* name("before", "Ada")
      yield* fails(claim(users, "u1", "Ada"), { owner: "before" })

      const overtaken = Boundary.execute(
        { user: users.at("u1", create), owner: View.at(Owners, "Grace") },
        interrupted([], name("during", "Grace"), ({ owner }) =>
          owner === "" ? Result.succeed({ user: [Named.make({ name: "Grace" })] }) : Result.fail({ owner })
        )
      )
      yield* fails(overtaken, { owner: "during" })

      yield* name("open", "Alan")
      yield* older.save("before", 1, [Renamed.make({ from: "Ada", to: "Edsger" })])
      yield* Storage.transaction(
        Effect.all([
          fails(claim(users, "u1", "Alan"), { owner: "open" }),
          claim(users, "u1", "Ada"),
          fails(claim(users, "u2", "Ada"), { owner: "u1" })
        ])
      )
      const rows = { Zero: "u0", Ada: "u1", Grace: "during", Alan: "open", Edsger: "before" }
      expect(yield* rowsOf(Owners)).toEqual(rows)
      yield* Projector.rebuild(Owners)
      expect(yield* rowsOf(Owners)).toEqual(rows)
    })

  check("it sees what a repository without the view writes while the view is behind already", function* () {
    const [repository, older] = [yield* withTotals, yield* elsewhere(counters)]
    let written = 0
    const overtake = Effect.suspend(() => (written < 5 ? (written++, older.execute("c", add(1), create)) : Effect.void))
    const { copy } = yield* Boundary.execute(
      { copy: repository.at("copy", create), source: View.at(Totals, "c") },
      ({ source }) => Effect.as(overtake, { copy: [added(source)] })
    )
    expect(copy.state).toBe(written)
  })

  check("a new rule holds over old events, and across a rebuild in mid-decision", function* () {
    const older = yield* Repository.make(User)
    yield* older.save("old", 0, [Named.make({ name: "Ada" }), Renamed.make({ from: "Ada", to: "Grace" })])
    const [users, rival] = [yield* withOwners, yield* elsewhere(withOwners)]
    yield* fails(claim(users, "u1", "Grace"), { owner: "old" })
    yield* claim(users, "u1", "Ada")

    const overtaken = Boundary.execute(
      { user: users.at("u2", create), owner: View.at(Owners, "Alan") },
      interrupted([], Effect.andThen(Projector.rebuild(Owners), claim(rival, "u3", "Alan")), ({ owner }) =>
        owner === "" ? Result.succeed({ user: [Named.make({ name: "Alan" })] }) : Result.fail({ owner })
      )
    )
    yield* fails(overtaken, { owner: "u3" })
    expect(yield* rowsOf(Owners)).toEqual({ Ada: "u1", Alan: "u3", Grace: "old" })
  })
}

export const boundaries = (kit: Kit): void => {
  for (const declare of [committing, conflicting, repeating, withTenants, inTransactions, withViews]) declare(kit)
}
