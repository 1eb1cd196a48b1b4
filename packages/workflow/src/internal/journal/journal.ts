/** Reads and writes executions. All in this process who use one share a copy of it, so a step needs no read. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as RcMap from "effect/RcMap"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type * as Stream from "effect/Stream"
import type { Envelope } from "eventfold/Envelope"
import * as Errors from "eventfold/Errors"
import { EventStore } from "eventfold/EventStore"
import * as Metadata from "eventfold/Metadata"
import * as Repository from "eventfold/Repository"
import { Storage } from "eventfold/Storage"
import * as TenantResolver from "eventfold/TenantResolver"
import { type ExecutionEvent, SignalReceived } from "../../ExecutionEvent.ts"
import type { LayerError } from "../../Executions.ts"
import { define, type Definitions, keyOf, type Ref, refOf } from "../model/definitions.ts"
import { textLength } from "../model/limits.ts"
import { bytesOf, childSignal, evolve, type State } from "../model/state.ts"
import type { Summary } from "../model/summary.ts"
import { makeBoundedMap } from "#core/shared/boundedMap"
import { type Known, makeReader, nothingKnown, type Reader } from "./reader.ts"
import { makeRefresher } from "./refresher.ts"
import { now } from "./time.ts"

export type JournalError = Repository.WriteError | LayerError

/** Proposes events. Those that do not count are left out, and after a conflict it is asked again. */
export type Decide = (state: State, at: number) => ReadonlyArray<ExecutionEvent>

/** What this process knows of an execution. It only holds what was committed, which a rewind may since have undone. */
export interface Copy extends Ref {
  known: Known
  readonly turn: Semaphore.Semaphore
  readonly waiters: Set<() => void>
}

export interface Journal extends Definitions, Pick<Reader, "load"> {
  readonly storage: Storage["Service"]
  /** The caller's tenant, which is `""` without tenancy. */
  readonly tenant: Effect.Effect<string, Errors.TenantMissing | Errors.NotAllowed>
  /** Where the caller's execution with this id is. */
  readonly locate: (id: string) => Effect.Effect<Ref, Errors.TenantMissing | Errors.NotAllowed>
  /** Reads nothing, so the copy may be behind, empty or from before a rewind. */
  readonly open: (ref: Ref) => Effect.Effect<Copy, never, Scope.Scope>
  readonly read: (copy: Copy) => Effect.Effect<State, JournalError>
  /** Decides on the copy as it is, and gives the state afterwards. It joins the caller's transaction. */
  readonly change: (copy: Copy, decide: Decide) => Effect.Effect<State, JournalError>
  /** Waits for a state, whichever process brings it about. */
  readonly until: (copy: Copy, holds: (state: State) => boolean) => Effect.Effect<State>
  readonly history: (ref: Ref) => Stream.Stream<Envelope<ExecutionEvent>, Repository.ReadError>
  /** Runs work in a context made from the execution alone: its tenant, and its start as the cause. */
  readonly asExecution: (copy: Copy) => <A, E>(work: Effect.Effect<A, E>) => Effect.Effect<A, E>
  /** Makes the storage ready for executions, which writes to it. The first change does so too. */
  readonly prepare: Effect.Effect<unknown, LayerError>
  /** Told of each change that this process commits. */
  readonly observers: Set<(summary: Summary) => void>
}

/** An execution with this many events is worth keeping in memory while nobody uses it. */
const longVersion = 100

/** An append takes several times its size in memory, so large ones wait until they fit into this many characters. */
const largeAppends = { from: 64 * 1024, together: 8 * 1024 * 1024 }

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

  const { advance, history, load, readOn } = makeReader(store, definitions, storage.settings.cacheBytes)
  const idle = makeBoundedMap<Known>(storage.settings.cacheBytes, ({ state }) => bytesOf(state))
  const inUse = new Map<string, Copy>()
  const copies = yield* RcMap.make({
    lookup: (key: string) =>
      Effect.acquireRelease(
        Effect.sync((): Copy => {
          const known = idle.get(key) ?? nothingKnown
          idle.delete(key)
          const copy: Copy = { ...refOf(key), known, turn: Semaphore.makeUnsafe(1), waiters: new Set() }
          inUse.set(key, copy)
          return copy
        }),
        (copy) =>
          Effect.sync(() => {
            if (inUse.get(key) === copy) inUse.delete(key)
            if (copy.known.version >= longVersion && copy.known.state.result === null) idle.set(key, copy.known)
          })
      )
  })
  const open: Journal["open"] = (ref) => RcMap.get(copies, keyOf(ref))

  const learn = (copy: Copy, known: Known): void => {
    const rewinds = known.state.rewinds - copy.known.state.rewinds
    if (rewinds < 0 || (rewinds === 0 && known.version <= copy.known.version)) return
    copy.known = known
    for (const check of copy.waiters) check()
  }

  const asExecution: Journal["asExecution"] = (copy) => (work) =>
    Effect.suspend(() => {
      const { start } = copy.known
      const cause = { id: start?.id ?? copy.stream, metadata: { correlationId: copy.stream, ...start?.metadata } }
      return work.pipe(Metadata.causedBy(cause), TenantResolver.actAs(copy.tenant))
    })

  const read: Journal["read"] = Effect.fnUntraced(function* (copy) {
    const from = copy.known
    const known = yield* readOn(copy, from)
    if (yield* storage.inTransaction) return known.state
    // What the copy has learnt meanwhile may be from before a rewind, which this read could not have found.
    if (copy.known !== from && known.version > copy.known.version) return yield* read(copy)
    learn(copy, known)
    return known.state
  })

  /** A child's result and its parents' signals commit together. */
  const write = (ref: Ref, from: Known, events: ReadonlyArray<ExecutionEvent>, state: State, at: number) => {
    const append = Effect.flatMap(repositories, ({ listed, unlisted }) =>
      (state.summary === from.state.summary ? unlisted : listed).append(ref.stream, from.version, events, {
        follows: from.lastId
      })
    ).pipe(TenantResolver.actAs(ref.tenant))
    if (state.result === null || from.state.result !== null || state.parents.length === 0) return append
    const signal = SignalReceived.make({ at, name: childSignal(ref.stream), exit: state.result })
    const tell = (stream: string) =>
      Effect.scoped(Effect.flatMap(open({ ...ref, stream }), (parent) => change(parent, () => [signal])))
    return storage.transaction(Effect.tap(append, Effect.forEach(state.parents, tell)))
  }

  const room = Semaphore.makeUnsafe(largeAppends.together)
  /** A transaction does not wait for room, since those who have it may be waiting for the transaction. */
  const inRoom = <A, E>(events: ReadonlyArray<ExecutionEvent>, append: Effect.Effect<A, E>): Effect.Effect<A, E> => {
    const length = events.reduce((sum, event) => sum + textLength(event), 0)
    if (length < largeAppends.from) return append
    return Effect.flatMap(storage.inTransaction, (isOpen) =>
      isOpen ? append : room.withPermits(Math.min(length, largeAppends.together))(append)
    )
  }

  const compete = Effect.fnUntraced(function* (ref: Ref, from: Known, decide: Decide) {
    while (true) {
      const at = yield* now
      let { state } = from
      const events = decide(state, at).filter((event) => state !== (state = evolve(state, event)))
      if (events.length === 0) return from

      const outcome = yield* Effect.result(inRoom(events, write(ref, from, events, state, at)))
      if (outcome._tag === "Success")
        return outcome.success.envelopes.reduce((known, each) => advance(known, known.state, each), { ...from, state })
      const newer = outcome.failure._tag === "VersionConflict" ? yield* readOn(ref, from) : from
      // A transaction's isolation may hide the winner.
      if (newer.lastId === from.lastId) return yield* outcome.failure
      from = newer
    }
  })

  const committed = (copy: Copy, known: Known): State => {
    learn(copy, known)
    for (const observe of observers) observe(known.state.summary)
    return known.state
  }

  /** A transaction may not wait for a turn, since whoever has it may be waiting for the transaction. */
  const changeInTransaction = Effect.fnUntraced(function* (copy: Copy, decide: Decide) {
    const copied = copy.known
    const seen = yield* readOn(copy, copied)
    // Events that the transaction's isolation hides look like events that a rewind has taken. An append tells which.
    const onCopy = seen.version < copied.version ? yield* compete(copy, copied, decide) : copied
    const known = onCopy === copied ? yield* compete(copy, seen, decide) : onCopy
    // So it is left to a later read to find a rewind.
    const withoutRewind = (copy: Copy) => (known.state.rewinds === copy.known.state.rewinds ? known : copy.known)
    yield* storage.afterCommit(
      Effect.scoped(Effect.map(open(copy), (copy) => void committed(copy, withoutRewind(copy))))
    )
    return known.state
  })

  const change: Journal["change"] = (copy, decide) =>
    Effect.flatMap(storage.inTransaction, (isOpen) => {
      if (isOpen) return changeInTransaction(copy, decide)
      const inTurn = Effect.suspend(() => compete(copy, copy.known, decide))
      return copy.turn.withPermit(Effect.map(inTurn, (known) => committed(copy, known)))
    })

  const whileRefreshed = yield* makeRefresher(inUse, read)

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
    }).pipe(whileRefreshed)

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
    load,
    asExecution,
    prepare: repositories,
    observers
  }
  return journal
})
