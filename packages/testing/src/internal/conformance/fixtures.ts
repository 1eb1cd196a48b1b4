/** The small domain, and the helpers, that the conformance tests share. */
import { expect } from "@effect/vitest"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import * as Aggregate from "eventfold/Aggregate"
import { CheckpointStore } from "eventfold/CheckpointStore"
import * as Commit from "eventfold/Commit"
import type { Envelope } from "eventfold/Envelope"
import { StorageError } from "eventfold/Errors"
import * as Event from "eventfold/Event"
import * as EventLog from "eventfold/EventLog"
import { EventStore } from "eventfold/EventStore"
import * as Failures from "eventfold/Failures"
import type * as Follower from "eventfold/Follower"
import * as Projection from "eventfold/Projection"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import type * as Settings from "eventfold/Settings"
import * as Storage from "eventfold/Storage"
import * as TenantResolver from "eventfold/TenantResolver"
import * as View from "eventfold/View"
import { ViewStore } from "eventfold/ViewStore"

export type Check = (
  behaviour: string,
  body: (skip: () => void) => Generator<Effect.Effect<unknown, unknown, Storage.Services | Scope.Scope>, void, never>,
  settings?: Settings.Options
) => void

export interface Kit {
  readonly check: Check
  readonly checkIf: (condition: boolean) => Check
  readonly concurrentWriters: boolean
  readonly raisePositions: ((position: number) => Effect.Effect<unknown, unknown>) | undefined
}

export const Added = Event.make("counter.added", { amount: Schema.Int })
export const Noted = Event.make("counter.noted", { text: Schema.String })
export const added = (amount: number): typeof Added.Type => Added.make({ amount })
export const noted = (text: string): typeof Noted.Type => Noted.make({ text })
export const ones = (count: number): Array<typeof Added.Type> => Array.from({ length: count }, () => added(1))
export const add = (amount: number) => () => Result.succeed([added(amount)])

export const counterOptions = {
  name: "counter",
  events: [Added, Noted],
  schema: Schema.Int,
  initial: 0,
  evolve: {
    "counter.added": (total: number, { amount }: typeof Added.Type) => total + amount,
    "counter.noted": (total: number) => total
  }
}
export const Counter = Aggregate.make(counterOptions)
export const counters = Repository.make(Counter)

export const totalsOptions = {
  name: "totals",
  version: 1,
  events: [Added],
  key: ({ stream }: Envelope<unknown>) => stream.id,
  schema: Schema.Int,
  initial: 0,
  evolve: { "counter.added": counterOptions.evolve["counter.added"] }
}
export const Totals = View.make(totalsOptions)

/** `Totals` once it has learnt to count each note as 1000. */
export const totalsWithNotes = (version: number) =>
  View.make({
    ...totalsOptions,
    version,
    events: [Added, Noted],
    evolve: { ...totalsOptions.evolve, "counter.noted": (total) => total + 1000 }
  })

/** The amounts in the order in which they were folded: all of them, and the even or the odd ones. */
export const Sequence = View.make({
  name: "sequence",
  version: 1,
  events: [Added],
  key: ({ event }) => ["all", event.amount % 2 === 0 ? "even" : "odd"],
  schema: Schema.Array(Schema.Int),
  initial: [],
  evolve: { "counter.added": (amounts, { amount }) => [...amounts, amount] },
  indexes: { length: (amounts) => amounts.length }
})

/** What is made like this shares no cache and no queue with anything else, as if it were in another process. */
export const inAnotherProcess = <A, E, R>(make: Effect.Effect<A, E, R>) =>
  Effect.updateService(make, EventStore, (store) => ({ ...store }))

/** A repository of counters, as another process would have it. */
export const elsewhere = <F extends Follower.ReadModel = never>(inline: ReadonlyArray<F> = []) =>
  inAnotherProcess(Repository.make(Counter, { inline }))

export const as = <A, E, R>(tenant: string, effect: Effect.Effect<A, E, R>) =>
  effect.pipe(TenantResolver.withTenant(tenant), Effect.provide(TenantResolver.layer))

export const streamOf = (id: string) => ({ tenant: "", aggregate: "counter", id })

export const valueAt = <Value, Ev extends Event.Tagged>(
  view: View.View<Value, Ev, false | "shared", unknown>,
  key: string
) => Effect.map(View.get(view, key), Option.getOrUndefined)

/** The value in a view's only generation, which readers do not see until that has caught up. */
export const unfinishedValueAt = Effect.fnUntraced(function* (name: string, key: string) {
  const [checkpoint] = yield* checkpointsOf(name)
  const [row] = yield* (yield* ViewStore).get({ generation: checkpoint!.id }, [{ tenant: "", key }])
  return row === undefined ? undefined : Number(row.value)
})

export const wholeLog = Stream.runCollect(EventLog.stream({ events: "all", tenant: EventLog.allTenants }))

export const amountsInLog = Stream.runCollect(
  Stream.map(EventLog.stream({ events: [Added] }), ({ event }) => event.amount)
)

export const checkpointsOf = (name: string) => CheckpointStore.use((store) => store.list(name))

export const commitOf = (append: Commit.Append): Commit.Commit => ({ ...Commit.empty, appends: [append] })

/** Stores an event that no repository would accept. */
export const appendRaw = (id: string, expectedVersion: number, name: string, schemaVersion: number, payload: string) =>
  EventStore.use((store) =>
    store.commit(
      commitOf({
        stream: streamOf(id),
        expectedVersion,
        events: [{ id: `raw-${id}-${expectedVersion}`, name, schemaVersion, payload, occurredAt: null }],
        metadata: "{}",
        recordedAt: 0
      })
    )
  )

/** Runs an effect that must fail with an error that has these fields. */
export const fails = <A, E, R>(effect: Effect.Effect<A, E, R>, fields: object): Effect.Effect<void, never, R> =>
  Effect.map(Effect.result(effect), (result) =>
    expect(Result.isFailure(result) ? result.failure : { succeeded: result.success }).toMatchObject(fields)
  )

/** Waits until an effect gives a value that matches. */
export const eventually = <A, E, R>(
  effect: Effect.Effect<A, E, R>,
  expected: unknown
): Effect.Effect<void, unknown, R> =>
  effect.pipe(
    Effect.flatMap((value) =>
      Effect.try({ try: () => expect({ value }).toMatchObject({ value: expected }), catch: (error) => error })
    ),
    Effect.retry({ schedule: Schedule.spaced("10 millis"), times: 1500 })
  )

/** Runs `effect` in a transaction that stays open until `commit` or `rollBack`. */
export const holdOpen = Effect.fnUntraced(function* <A, E, R>(effect: Effect.Effect<A, E, R>) {
  const [done, verdict] = [yield* Deferred.make<void>(), yield* Deferred.make<void, "rolled back">()]
  const body = effect.pipe(Effect.andThen(Deferred.succeed(done, undefined)), Effect.andThen(Deferred.await(verdict)))
  const fiber = yield* Effect.forkScoped(Storage.transaction(body))
  yield* Effect.raceFirst(Deferred.await(done), Fiber.join(fiber))
  return {
    commit: Effect.andThen(Deferred.succeed(verdict, undefined), Fiber.join(fiber)),
    rollBack: Effect.andThen(Deferred.fail(verdict, "rolled back"), Fiber.await(fiber))
  }
})

/** A `Projector.layer` that stands for a process, and can be stopped. */
export const startWorker = Effect.fnUntraced(function* (
  followers: ReadonlyArray<Follower.Any<ViewStore>>,
  options?: Projector.Options
) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const context = yield* Layer.buildWithScope(Projector.layer(followers, options), scope)
  return { status: Effect.provide(Projector.status, context), stop: Scope.close(scope, Exit.void) }
})

const ledgerRow = { tenant: "", key: "amounts" }

/** A list of numbers that commits with the storage's transactions, as a projection's own table would. */
export const ledger = {
  read: ViewStore.use((store) => store.get({ generation: "ledger" }, [ledgerRow])).pipe(
    Effect.map(([row]): Array<number> => JSON.parse(row?.value ?? "[]"))
  ),
  write: (amounts: ReadonlyArray<number>) =>
    ViewStore.use((store) =>
      store.put("ledger", [
        { ...ledgerRow, fullKey: null, stamp: 0, value: JSON.stringify(amounts), entries: undefined }
      ])
    )
}

const record = ({ event }: Envelope<typeof Added.Type>) =>
  Effect.flatMap(ledger.read, (amounts) => ledger.write([...amounts, event.amount]))

/** A projection that lists the amounts in the ledger, and runs `after` for each. */
export const ledgerProjection = <E = never>(
  after: (amount: number) => Effect.Effect<unknown, E> = () => Effect.void,
  version = 1,
  tenancy: TenantResolver.Tenancy = false
) =>
  Projection.make({
    name: "ledger",
    version,
    events: [Added],
    handle: (envelope) => Effect.andThen(record(envelope), () => after(envelope.event.amount)),
    reset: ledger.write([]),
    tenancy
  })

export const create = { create: true }

export const quick = { pollInterval: "20 millis" } as const

export const neverPoll = { pollInterval: "1 hour", waitTimeout: "30 seconds" } as const

export const upTo = (last: number): Array<number> => Array.from({ length: last }, (_, index) => index + 1)

export const cutOff = () => Effect.fail(new StorageError({ reason: "Unavailable", problem: "cut off" }))

export const withTotals = Repository.make(Counter, { inline: [Totals] })

export const tenantCounters = Repository.make(Aggregate.make({ ...counterOptions, tenancy: true }))

export const openFailures = Stream.runCollect(Failures.list())
