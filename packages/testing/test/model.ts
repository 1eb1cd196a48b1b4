/**
 * A bank that uses the repository and the runner in many ways at once, and the model that it must agree with: a list of
 * the events that are stored, and what each caller was told.
 */
import { Effect, Fiber, Layer, Option, Predicate, PubSub, Random, Result, Schedule, Schema, Stream } from "effect"
import {
  Aggregate,
  Boundary,
  CheckpointStore,
  type Envelope,
  Event,
  EventLog,
  Failures,
  Projection,
  Projector,
  Publisher,
  Relay,
  Repository,
  Storage,
  Subscriber,
  TenantResolver,
  View,
  ViewStore
} from "eventfold"
import { Faults } from "eventfold/testing"
import { deepStrictEqual as same, ok } from "node:assert"

/**
 * `op` names the command, and `before` is the balance that it was decided on. `saw` has the number of events in another
 * stream, or in a row of `Grouped`, that its decision only read.
 */
const Moved = Event.make("account.moved", {
  op: Schema.String,
  cents: Schema.Int,
  before: Schema.Int,
  saw: Schema.optionalKey(
    Schema.Struct({ part: Schema.Literals(["stream", "row"]), key: Schema.String, count: Schema.Int })
  )
})
type Moved = typeof Moved.Type

const Ledger = Schema.Struct({ balance: Schema.Int, ops: Schema.Array(Schema.String) })
type Ledger = typeof Ledger.Type
const empty: Ledger = { balance: 0, ops: [] }
const apply = ({ balance, ops }: Ledger, { cents, op }: Moved) => ({ balance: balance + cents, ops: [...ops, op] })
const fold = { events: [Moved], schema: Ledger, initial: empty, evolve: { "account.moved": apply } }

const Account = Aggregate.make({ ...fold, name: "account", tenancy: true, snapshot: { version: 1, every: 3 } })
const perAccount = (name: string) =>
  View.make({ ...fold, name, version: 1, tenancy: true, key: ({ stream }) => stream.id })
const [Inline, Async] = [perAccount("inline"), perAccount("async")]
const Shared = View.make({ ...fold, name: "shared", version: 1, tenancy: "shared", key: () => "all" })

/** Each event is in the row of its account, and in a row that it shares with the tenant's other accounts. */
const groupsOf = ({ event, stream }: Envelope.Envelope<Moved>) => [stream.id, event.cents < 0 ? "out" : "in"]
const Grouped = View.make({ ...fold, name: "grouped", version: 1, tenancy: true, key: groupsOf })
const inline = [Inline, Grouped]

/** A list that commits with the storage's transactions, as a projection's own table would. */
const row = { tenant: "", key: "ops" }
const readJournal = ViewStore.ViewStore.use((store) => store.get({ generation: "journal" }, [row])).pipe(
  Effect.map(([found]): Array<string> => JSON.parse(found?.value ?? "[]"))
)
const writeJournal = (ops: ReadonlyArray<string>) =>
  ViewStore.ViewStore.use((store) =>
    store.put("journal", [{ ...row, fullKey: null, stamp: 0, value: JSON.stringify(ops), entries: undefined }])
  )
const Journal = Projection.make({
  name: "journal",
  version: 1,
  events: [Moved],
  handle: ({ event }) => Effect.flatMap(readJournal, (ops) => writeJournal([...ops, event.op])),
  reset: writeJournal([]),
  tenancy: "shared"
})

const move =
  (op: string, ...amounts: Array<number>) =>
  ({ balance }: Ledger) => {
    const events = amounts.map((cents) => Moved.make({ op, cents, before: (balance += cents) - cents }))
    return balance < 0 ? Result.fail({ _tag: "Overdrawn" } as const) : Result.succeed(events)
  }

const earnsBonus = ({ cents, op }: Moved) => cents === 9 && !op.startsWith("bonus")

const noIds = (): Array<string> => []
const tenants = ["acme", "zeta"]
const ids = ["a", "b"]
const isStorageError = Predicate.isTagged("StorageError")
const persistently = <A, E, R>(effect: Effect.Effect<A, E, R>) =>
  Effect.retry(effect, { while: isStorageError, schedule: Schedule.spaced(5) })

const checkpoints = Faults.without(CheckpointStore.CheckpointStore.use((store) => store.list()))

/** A view is unavailable until it has caught up. Once it is live, it never is. */
const valueOf = Effect.fnUntraced(function* (view: typeof Async | typeof Shared, key: string) {
  const isLive = (yield* checkpoints).some(({ name, role }) => name === view.name && role === "live")
  const found = yield* Effect.catchTag(View.get<Ledger, Moved, View.Tenancy>(view, key), "ViewUnavailable", (error) =>
    isLive ? Effect.die(error) : Effect.succeedNone
  )
  return Option.getOrElse(found, () => empty)
})

const commandKinds = [
  ...(["keyed", "keyed", "plain", "save", "transfer", "rollback", "savepoint", "read", "wait"] as const),
  ...(["boundary", "reads a stream", "reads a row", "without the views"] as const)
] as const

const plan = Effect.fnUntraced(function* (op: string) {
  const [id, other] = yield* Random.shuffle(ids)
  return {
    op,
    kind: yield* Random.choice(commandKinds),
    tenant: yield* Random.choice(tenants).pipe(Effect.orDie),
    id: id!,
    other: other!,
    amounts: yield* Random.choice([[9], [9], [5], [2, 3], [-4], [-8]] as const),
    row: yield* Random.choice(["in", "out", other!] as const),
    isInTransaction: (yield* Random.next) < 0.25,
    pause: yield* Random.choice([0, 0, 10, 60] as const)
  }
})
type Command = Effect.Success<ReturnType<typeof plan>>

type Process = Effect.Effect<unknown, unknown, Storage.Services | TenantResolver.TenantResolver>

/** Runs the bank under the `Faults` of its context, and throws where it departs from the model. */
export const runBank = Effect.gen(function* () {
  /** For each command that has begun, the numbers of its events that may be stored. */
  const allowed = new Map<string, ReadonlyArray<number>>()
  /** Each state that a caller was given, which must be that of its stream at `version`, and reach `atLeast`. */
  const shown: Array<{ what: string; stream: string; state: Ledger; version: number; atLeast: number }> = []
  const acknowledged = new Map<string, number>()
  /** The commands that were written without the views, with the order in which they were acknowledged. */
  const skipping = new Map<string, number>()
  /** For each decision that only reads a part, how many of those had been acknowledged when it began. */
  const began = new Map<string, number>()
  let skipsAcknowledged = 0
  const sharedReads: Array<ReadonlyArray<string>> = []
  const [delivered, published, tailed, heard] = [noIds(), noIds(), noIds(), noIds()]

  const execute = Effect.fnUntraced(function* (
    accounts: Effect.Success<ReturnType<typeof repository>>,
    { amounts, id, isInTransaction, kind, op, other, row, tenant }: Command
  ) {
    const stream = `${tenant}/${id}`
    const atLeast = acknowledged.get(stream) ?? 0
    const saw = (what: string, state: Ledger, version = state.ops.length, floor = atLeast) =>
      shown.push({ what: `${what} of ${op}`, stream, state, version, atLeast: floor })
    const stored = (receipt: Repository.Receipt<Ledger, Moved>, count: number) => {
      allowed.set(op, [count])
      same(receipt.state.ops.at(-1), op, `the receipt of ${op} is another's`)
      saw("the receipt", receipt.state, receipt.version, 0)
      acknowledged.set(stream, Math.max(receipt.version, acknowledged.get(stream) ?? 0))
    }
    const create = { create: true }
    const keyed = { create: true, idempotencyKey: op }
    const mayStore = (count: number) => allowed.has(op) || allowed.set(op, [0, count])
    const submit = <A, E, R>(decision: Effect.Effect<A, E, R>) =>
      persistently(isInTransaction ? Storage.transaction(decision) : decision)

    switch (kind) {
      case "boundary": {
        mayStore(2)
        const both = Boundary.execute(
          { from: accounts.at(other, create), to: accounts.at(id, create) },
          ({ from, to }) => Result.all({ from: move(op, -3)(from), to: move(op, 3)(to) }),
          { idempotencyKey: op }
        )
        return stored((yield* submit(both)).to, 2)
      }
      case "reads a stream":
      case "reads a row": {
        mayStore(1)
        if (!began.has(op)) began.set(op, skipsAcknowledged)
        const [part, key] = kind === "reads a row" ? (["row", row] as const) : (["stream", other] as const)
        const decision = Boundary.execute(
          { own: accounts.at(id, create), read: part === "row" ? View.at(Grouped, key) : accounts.at(key, create) },
          ({ own, read }) =>
            Result.succeed({
              own: [Moved.make({ op, cents: 2, before: own.balance, saw: { part, key, count: read.ops.length } })]
            }),
          { idempotencyKey: op }
        )
        return stored((yield* submit(decision)).own, 1)
      }
      case "without the views": {
        mayStore(amounts.length)
        const older = yield* persistently(Repository.make(Account))
        skipping.set(op, Infinity)
        stored(yield* submit(older.execute(id, move(op, ...amounts), keyed)), amounts.length)
        return skipping.set(op, ++skipsAcknowledged)
      }
      case "keyed":
        mayStore(amounts.length)
        return stored(yield* persistently(accounts.execute(id, move(op, ...amounts), keyed)), amounts.length)
      case "plain":
      case "save": {
        // Without a key, a command whose outcome is unknown is never sent again.
        if (allowed.has(op)) return
        mayStore(amounts.length)
        const write = Effect.gen(function* () {
          if (kind === "plain") return yield* accounts.execute(id, move(op, ...amounts), create)
          const { state, version } = Option.getOrElse(yield* accounts.find(id), () => ({ state: empty, version: 0 }))
          return yield* accounts.save(id, version, yield* Effect.fromResult(move(op, ...amounts)(state)))
        })
        const refused = (error: unknown) => Effect.sync(() => isStorageError(error) || allowed.set(op, [0]))
        return stored(yield* Effect.tapError(write, refused), amounts.length)
      }
      case "transfer": {
        mayStore(2)
        const both = Effect.andThen(
          accounts.execute(other, move(op, -3), keyed),
          accounts.execute(id, move(op, 3), keyed)
        )
        return stored(yield* persistently(Storage.transaction(both)), 2)
      }
      case "rollback":
        allowed.set(op, [0])
        return yield* Storage.transaction(Effect.andThen(accounts.execute(id, move(op, 7), keyed), Effect.fail("undo")))
      case "savepoint": {
        mayStore(1)
        const undone = Effect.andThen(accounts.execute(id, move(`${op} undone`, 7), create), Effect.fail("undo"))
        const body = Effect.andThen(
          Effect.ignore(Storage.transaction(undone)),
          accounts.execute(id, move(op, 1), keyed)
        )
        return stored(yield* persistently(Storage.transaction(body)), 1)
      }
      case "read": {
        const found = Option.getOrElse(yield* accounts.find(id), () => ({ state: empty, version: 0 }))
        saw("the load", found.state, found.version)
        return saw("the inline view", yield* valueOf(Inline, id))
      }
      case "wait":
        yield* Projector.waitFor(
          Async,
          { stream: { tenant, aggregate: "account", id }, version: atLeast },
          { timeout: 200 }
        )
        return saw("the view after waitFor", yield* valueOf(Async, id))
    }
  })

  const afterCommit: Repository.AfterCommit = (events) =>
    Effect.sync(() => void heard.push(...events.map(({ id }) => id)))
  const repository = () => persistently(Repository.make(Account, { inline, afterCommit }))
  const expected = new Set<unknown>(["StorageError", "Overdrawn", "VersionConflict", "WaitTimeout"])

  /** After a crash it has a new repository, and goes on with the command that it was at. */
  const writer = (commands: Array<Command>) =>
    Effect.gen(function* () {
      const accounts = yield* repository()
      for (; commands.length > 0; commands.shift()) {
        yield* Effect.sleep(commands[0]!.pause)
        yield* execute(accounts, commands[0]!).pipe(
          TenantResolver.withTenant(commands[0]!.tenant),
          Effect.catch((error) =>
            error === "undo" || expected.has(Object(error)._tag) ? Effect.void : Effect.die(error)
          )
        )
      }
    })

  const Rewards = Subscriber.make({
    name: "rewards",
    from: "start",
    onFailure: yield* Random.choice(["record", "block"] as const),
    handlers: [
      Subscriber.handler({ name: "note", events: [Moved], handle: ({ id }) => Effect.sync(() => delivered.push(id)) }),
      Subscriber.handler({
        name: "bonus",
        events: [Moved],
        handle: Effect.fnUntraced(function* ({ event, stream }, { idempotencyKey }) {
          if (!earnsBonus(event)) return
          const accounts = yield* Repository.make(Account, { inline })
          yield* accounts.execute(stream.id, move(`bonus for ${event.op}`, 1), { idempotencyKey })
        })
      })
    ]
  })
  const followers = [Async, Shared, Inline, Grouped, Journal, Rewards, Relay.make({ name: "outbox" })]
  const withBroker = Effect.provideService(Publisher.Publisher, {
    publish: (messages) =>
      Effect.sync(() => void published.push(...messages.map(({ headers }) => headers["x-event-id"]!)))
  })
  const options = { batchSize: yield* Random.nextIntBetween(1, 6), pollInterval: 200, leaseDuration: 600 }
  const worker = withBroker(Layer.launch(Layer.fresh(Projector.layer(followers, options))))

  const wholeLog = { events: [Moved], tenant: EventLog.allTenants }
  let after = 0
  const tail = Effect.suspend(() =>
    Stream.runForEach(EventLog.subscribe({ ...wholeLog, after }), ({ id, position }) =>
      Effect.sync(() => ((after = position), tailed.push(id)))
    )
  )

  /** Looks at the views whenever a checkpoint has changed, and so just after each swap of generations. */
  const watch = Effect.gen(function* () {
    const changes = yield* (yield* Storage.Storage).listen("checkpoints")
    while (true) {
      yield* PubSub.take(changes)
      const { ops } = yield* valueOf(Shared, "all")
      ok(ops.length >= (sharedReads.at(-1)?.length ?? 0), "the shared view went back")
      sharedReads.push(ops)
      for (const [stream, atLeast] of new Map(acknowledged)) {
        const [tenant, id] = stream.split("/")
        const { ops } = yield* TenantResolver.withTenant(tenant!)(valueOf(Inline, id!))
        ok(ops.length >= atLeast, `the inline view of ${stream} lacks an acknowledged write`)
      }
    }
  }).pipe(Effect.scoped, Faults.without)

  const rebuild = Effect.gen(function* () {
    yield* Effect.sleep(yield* Random.nextIntBetween(0, 250))
    const follower = yield* Random.choice([Async, Shared, Inline, Grouped, Journal] as const)
    // A slow rebuild is overtaken by writers and workers.
    const pause = Effect.sleep(yield* Random.choice([0, 40] as const))
    yield* Effect.catchTags(Projector.rebuild(follower, { onProgress: () => pause }), {
      StorageError: () => Effect.void,
      // The journal's statements are its own, and so are their failures.
      FollowerFailed: (error) => (isStorageError(error.cause) ? Effect.void : Effect.die(error))
    })
  })

  const scripts = yield* Effect.forEach(["x", "y", "z"], (name) =>
    Effect.forEach([1, 2, 3, 4, 5, 6, 7], (index) => plan(`${name}${index}`))
  )
  const tenantOf = new Map(scripts.flat().map(({ op, tenant }) => [op, tenant]))
  // Clients send some requests twice, to another process.
  for (const [index, { kind }] of scripts[0]!.entries())
    if (["keyed", "transfer", "boundary", "reads a row"].includes(kind))
      scripts[1]!.splice(index, 0, scripts[0]![index]!)

  const daemons: Array<Process> = [worker, worker, persistently(tail), watch]
  const background = yield* Effect.forEach(daemons, (process) => Effect.forkScoped(Faults.asProcess(process)))
  const jobs: Array<Process> = [...scripts.map(writer), rebuild, rebuild, rebuild]
  yield* Effect.forEach(jobs, Faults.asProcess, { concurrency: "unbounded" }).pipe(
    Effect.andThen(Effect.sleep(300)),
    Effect.raceFirst(Fiber.joinAll(background))
  )
  yield* Faults.heal

  // The workers have to get there by themselves.
  const caughtUp = Effect.gen(function* () {
    yield* Failures.retry(Rewards)
    const head = yield* EventLog.head
    const done = (yield* checkpoints).filter(({ position, role }) => role === "live" && position === head)
    const open = yield* Stream.runCount(Failures.list())
    return done.length === followers.length && after === head && open === 0 && head === (yield* EventLog.head)
  })
  yield* Effect.repeat(caughtUp, { until: (done) => done, schedule: Schedule.spaced(100) }).pipe(
    Effect.timeoutOrElse({ duration: "1 minute", orElse: () => Effect.die("the followers never caught up") })
  )

  const log = yield* Stream.runCollect(EventLog.stream(wholeLog))
  const events = log.map(({ event }) => event)
  const keyOf = ({ stream }: Envelope.Header) => `${stream.tenant}/${stream.id}`
  const streams = Map.groupBy(log, keyOf)
  const stateOf = (stream: string, version = Infinity) =>
    (streams.get(stream) ?? []).slice(0, version).reduce((state, { event }) => apply(state, event), empty)

  for (const event of events.filter(earnsBonus)) allowed.set(`bonus for ${event.op}`, [1])
  for (const op of new Set([...allowed.keys(), ...events.map(({ op }) => op)])) {
    const count = events.filter((event) => event.op === op).length
    ok(allowed.get(op)?.includes(count), `${op} has ${count} events, and may have ${allowed.get(op) ?? 0}`)
  }
  for (const envelope of log) {
    const { event, stream, version } = envelope
    same(streams.get(keyOf(envelope))![version - 1], envelope, "versions are not consecutive in the log")
    same(event.before, stateOf(keyOf(envelope), version - 1).balance, `${event.op} was decided on a stale state`)
    same(stream.tenant, tenantOf.get(event.op.replace("bonus for ", "")), `${event.op} is with another tenant`)
  }
  const inRow = (envelopes: typeof log, tenant: string, key: string) =>
    envelopes.filter((envelope) => envelope.stream.tenant === tenant && groupsOf(envelope).includes(key))
  for (const [index, { event, stream }] of log.entries()) {
    if (event.saw === undefined) continue
    // An account's row has the same events as its stream.
    const { count, key, part } = event.saw
    const before = inRow(log.slice(0, index), stream.tenant, key)
    // A decision on a row may miss the simultaneous events of a writer without the view, and no others.
    const unseen = before.filter((each) => part === "row" && (skipping.get(each.event.op) ?? 0) > began.get(event.op)!)
    ok(count <= before.length && count >= before.length - unseen.length, `${event.op} read a stale ${part}`)
  }
  for (const tenant of tenants)
    for (const key of [...ids, "in", "out"])
      same(
        Option.getOrElse(yield* TenantResolver.withTenant(tenant)(View.get(Grouped, key)), () => empty).ops,
        inRow(log, tenant, key).map(({ event }) => event.op),
        `the row ${tenant}/${key} is not in the log's order`
      )
  for (const { atLeast, state, stream, version, what } of shown) {
    ok(version >= atLeast, `${what} lacks an acknowledged write`)
    same(state, stateOf(stream, version), `${what} is not the stream's state at version ${version}`)
  }

  const accounts = yield* Repository.make(Account)
  for (const [tenant, id] of tenants.flatMap((tenant) => ids.map((id) => [tenant, id] as const))) {
    const load = Effect.map(
      accounts.find(id),
      Option.map(({ state }) => state)
    )
    const all = Effect.all({ load, inline: View.get(Inline, id), async: View.get(Async, id) })
    for (const [what, value] of Object.entries(yield* TenantResolver.withTenant(tenant)(all)))
      same(
        Option.getOrElse(value, () => empty),
        stateOf(`${tenant}/${id}`),
        `${what} of ${tenant}/${id} is not the fold`
      )
  }

  const [ops, eventIds] = [events.map(({ op }) => op), log.map(({ id }) => id)]
  same((yield* valueOf(Shared, "all")).ops, ops, "the shared view is not the log")
  for (const read of sharedReads)
    same(read, ops.slice(0, read.length), "a read of the shared view is no prefix of the log")
  same(yield* readJournal, ops, "the projection is not the log")
  same(
    heard,
    [...new Set(heard)].filter((id) => eventIds.includes(id)),
    "afterCommit got an event twice, or one not stored"
  )
  same(tailed, eventIds, "the subscription is not the log")
  same([...new Set(delivered)], eventIds, "the subscriber's first deliveries are not the log")
  same([...new Set(published)], eventIds, "the relay's first messages are not the log")
  return { log, counts: yield* Faults.counts, trace: yield* Faults.trace, repeats: delivered.length - log.length }
}).pipe(Effect.scoped, Effect.provide(TenantResolver.layer))
