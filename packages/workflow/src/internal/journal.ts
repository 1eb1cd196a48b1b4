/** Reads and writes executions. All in this process who use one share a copy of it, so a step needs no read. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as RcMap from "effect/RcMap"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import type { Envelope, Header } from "eventfold/Envelope"
import * as Errors from "eventfold/Errors"
import { EventStore, readAll, type StoredEvent } from "eventfold/EventStore"
import * as Metadata from "eventfold/Metadata"
import * as Repository from "eventfold/Repository"
import { Storage } from "eventfold/Storage"
import * as TenantResolver from "eventfold/TenantResolver"
import { type ExecutionEvent, SignalReceived, Started } from "../ExecutionEvent.ts"
import type { LayerError } from "../Executions.ts"
import { aggregateName, define, type Definitions, keyOf, type Ref, refOf, snapshotEvery } from "./definitions.ts"
import { makeRefresher } from "./refresher.ts"
import { childSignal, evolve, initial, type State } from "./state.ts"
import type { Summary } from "./summary.ts"
import { now } from "./time.ts"

export type JournalError = Repository.WriteError | LayerError

/** Proposes events. Those that do not count are left out, and after a conflict it is asked again. */
export type Decide = (state: State, at: number) => ReadonlyArray<ExecutionEvent>

interface Known extends Repository.Versioned<State> {
  /** The event that started the execution, if it was among those that this process has read or written. */
  readonly start?: Header | undefined
}

const isStart = ({ event }: Envelope<ExecutionEvent>): boolean => event._tag === Started.name

const foldIn = ({ start, state }: Known, envelope: Envelope<ExecutionEvent>): Known => ({
  state: evolve(state, envelope.event),
  version: envelope.version,
  start: start ?? (isStart(envelope) ? envelope : undefined)
})

/** What this process knows of an execution. It only ever holds what is committed. */
export interface Copy extends Ref {
  known: Known
  readonly turn: Semaphore.Semaphore
  readonly waiters: Set<() => void>
}

export interface Journal extends Definitions {
  readonly storage: Storage["Service"]
  /** The caller's tenant, which is `""` without tenancy. */
  readonly tenant: Effect.Effect<string, Errors.TenantMissing | Errors.NotAllowed>
  /** Where the caller's execution with this id is. */
  readonly locate: (id: string) => Effect.Effect<Ref, Errors.TenantMissing | Errors.NotAllowed>
  /** Reads nothing, so the copy may be behind or empty. */
  readonly open: (ref: Ref) => Effect.Effect<Copy, never, Scope.Scope>
  readonly read: (copy: Copy) => Effect.Effect<State, JournalError>
  /** Decides on the copy as it is, and gives the state afterwards. It joins the caller's transaction. */
  readonly change: (copy: Copy, decide: Decide) => Effect.Effect<State, JournalError>
  /** Waits for a state, whichever process brings it about. */
  readonly until: (copy: Copy, holds: (state: State) => boolean) => Effect.Effect<State>
  readonly history: (ref: Ref) => Stream.Stream<Envelope<ExecutionEvent>, Repository.ReadError>
  /** Runs work in a context made from the execution alone: its tenant, and its start as the cause. */
  readonly asExecution: (copy: Copy) => <A, E>(work: Effect.Effect<A, E>) => Effect.Effect<A, E | JournalError>
  /** Makes the storage ready for executions, which writes to it. The first change does so too. */
  readonly prepare: Effect.Effect<unknown, LayerError>
  /** Told of each change that this process commits. */
  readonly observers: Set<(summary: Summary) => void>
}

const lastVersion = Number.MAX_SAFE_INTEGER

const callersTenant = Effect.fnUntraced(function* (tenancy: TenantResolver.Tenancy | undefined) {
  const tenant =
    tenancy === false || tenancy === "shared" ? "" : Option.getOrElse(yield* TenantResolver.current, () => "")
  if (tenancy === true && tenant === "") return yield* new Errors.TenantMissing({ subject: "the workflow engine" })
  if (tenancy !== undefined || tenant === "") return tenant
  return yield* new Errors.NotAllowed({
    operation: "Using workflows for a tenant",
    problem: 'until their layer declares tenancy: true, or tenancy: "shared" to share executions among tenants'
  })
})

export const makeJournal = Effect.fnUntraced(function* (tenancy: TenantResolver.Tenancy | undefined) {
  const [storage, store] = [yield* Storage, yield* EventStore]
  const definitions = define(tenancy === true)
  const { aggregate, listing } = definitions

  const makeRepositories = Effect.all({
    listed: Repository.make(aggregate, { inline: [listing] }),
    // For events that leave the view's row as it is. The row knows its version, so the next write to it folds them in.
    unlisted: Repository.make(aggregate)
  })
  const services = yield* Effect.context<Effect.Services<typeof makeRepositories>>()
  let made: Effect.Success<typeof makeRepositories> | undefined
  /** Making a repository writes, so whoever only looks makes none. A rollback would undo what it wrote. */
  const repositories = Effect.suspend(() =>
    made !== undefined
      ? Effect.succeed(made)
      : Effect.tap(
          Effect.updateContext(makeRepositories, (own: Context.Context<never>) => Context.merge(own, services)),
          (fresh) => storage.afterCommit(Effect.sync(() => void (made = fresh)))
        )
  )

  const resolver = Context.pick(TenantResolver.TenantResolver)(yield* Effect.context<never>())
  const tenant = Effect.updateContext(callersTenant(tenancy), (own: Context.Context<never>) =>
    Context.merge(resolver, own)
  )
  const observers: Journal["observers"] = new Set()

  const copies = yield* RcMap.make({
    lookup: (key: string) =>
      Effect.sync((): Copy => {
        return {
          ...refOf(key),
          known: { state: initial, version: 0 },
          turn: Semaphore.makeUnsafe(1),
          waiters: new Set()
        }
      })
  })
  const open: Journal["open"] = (ref) => RcMap.get(copies, keyOf(ref))

  const learn = (copy: Copy, known: Known): void => {
    if (known.version <= copy.known.version) return
    copy.known = known
    for (const check of copy.waiters) check()
  }

  const ifOpen = <E>(key: string, use: (copy: Copy) => Effect.Effect<unknown, E>) =>
    Effect.scoped(
      Effect.flatMap(RcMap.getOption(copies, key), (copy) => (copy._tag === "Some" ? use(copy.value) : Effect.void))
    )

  const streamOf = ({ stream: id, tenant }: Ref) => ({ tenant, aggregate: aggregateName, id })
  const decode = (stored: StoredEvent) => Effect.fromResult(aggregate.codec.decode(stored))

  const history = (ref: Ref, after = 0) =>
    Stream.mapEffect(readAll(store, streamOf(ref), { after, until: lastVersion }), decode)

  /** A short stream takes one read. Of a long one, the first page gives the start, and a snapshot the most of the rest. */
  const readOn = Effect.fnUntraced(function* (ref: Ref, from: Known): Effect.fn.Return<Known, JournalError> {
    const page = yield* store.readStream(streamOf(ref), { after: from.version, until: lastVersion }, snapshotEvery)
    const known = (yield* Effect.forEach(page.events, decode)).reduce(foldIn, from)
    if (!page.more) return known
    if (from.version > 0 || made === undefined)
      return yield* Stream.runFold(history(ref, known.version), () => known, foldIn)
    const found = yield* TenantResolver.actAs(ref.tenant)(made.unlisted.find(ref.stream))
    return { ...known, ...Option.getOrUndefined(found) }
  })

  const asExecution: Journal["asExecution"] = (copy) =>
    Effect.fnUntraced(function* (work) {
      const start =
        copy.known.start ?? Option.getOrUndefined(yield* Stream.runHead(Stream.filter(history(copy), isStart)))
      const cause = { id: start?.id ?? copy.stream, metadata: { correlationId: copy.stream, ...start?.metadata } }
      return yield* work.pipe(Metadata.causedBy(cause), TenantResolver.actAs(copy.tenant))
    })

  const read: Journal["read"] = Effect.fnUntraced(function* (copy) {
    const known = yield* readOn(copy, copy.known)
    if (!(yield* storage.inTransaction)) learn(copy, known)
    return known.state
  })

  /** A child's result and its parents' signals commit together. */
  const write = (ref: Ref, from: Known, events: ReadonlyArray<ExecutionEvent>, state: State, at: number) => {
    const append = Effect.flatMap(repositories, ({ listed, unlisted }) =>
      (state.summary === from.state.summary ? unlisted : listed).append(ref.stream, from.version, events)
    ).pipe(TenantResolver.actAs(ref.tenant))
    if (state.result === null || from.state.result !== null || state.parents.length === 0) return append
    const signal = SignalReceived.make({ at, name: childSignal(ref.stream), exit: state.result })
    const tell = (stream: string) =>
      Effect.scoped(Effect.flatMap(open({ ...ref, stream }), (parent) => change(parent, () => [signal])))
    return storage.transaction(Effect.tap(append, Effect.forEach(state.parents, tell)))
  }

  const compete = Effect.fnUntraced(function* (ref: Ref, from: Known, decide: Decide) {
    while (true) {
      const at = yield* now
      let { state } = from
      const events = decide(state, at).filter((event) => state !== (state = evolve(state, event)))
      if (events.length === 0) return from

      const outcome = yield* Effect.result(write(ref, from, events, state, at))
      if (outcome._tag === "Success") {
        const { envelopes, version } = outcome.success
        return { state, version, start: from.start ?? envelopes.find(isStart) }
      }
      const newer = outcome.failure._tag === "VersionConflict" ? yield* readOn(ref, from) : from
      // A transaction's isolation may hide the winner, and a restored database may be behind the copy.
      if (newer.version === from.version) return yield* outcome.failure
      from = newer
    }
  })

  const committed = (copy: Copy, known: Known): void => {
    learn(copy, known)
    for (const observe of observers) observe(known.state.summary)
  }

  const change: Journal["change"] = Effect.fnUntraced(function* (copy, decide) {
    if (!(yield* storage.inTransaction)) {
      const inTurn = Effect.suspend(() => compete(copy, copy.known, decide))
      return yield* copy.turn.withPermit(Effect.map(inTurn, (known) => (committed(copy, known), known.state)))
    }
    // A transaction may not wait for a turn, since whoever has it may be waiting for the transaction.
    const known = yield* compete(copy, yield* readOn(copy, copy.known), decide)
    yield* storage.afterCommit(Effect.scoped(Effect.map(open(copy), (copy) => committed(copy, known))))
    return known.state
  })

  const whileFollowing = yield* makeRefresher({
    open: Effect.map(RcMap.keys(copies), (keys) => Array.from(keys)),
    refresh: (key, version) => ifOpen(key, (copy) => (copy.known.version < version ? read(copy) : Effect.void))
  })

  const until: Journal["until"] = (copy, holds) =>
    Effect.callback<State>((resume) => {
      const check = (): void => {
        const { state } = copy.known
        if (!holds(state)) return
        copy.waiters.delete(check)
        // The waiter goes on by itself, and not within the writer's turn.
        resume(Effect.as(Effect.yieldNow, state))
      }
      copy.waiters.add(check)
      check()
      return Effect.sync(() => void copy.waiters.delete(check))
    }).pipe(whileFollowing)

  const locate: Journal["locate"] = (id) => Effect.all({ tenant, stream: Repository.idFor(id) })
  const journal: Journal = {
    ...definitions,
    storage,
    tenant,
    locate,
    open,
    read,
    change,
    until,
    history,
    asExecution,
    prepare: repositories,
    observers
  }
  return journal
})
