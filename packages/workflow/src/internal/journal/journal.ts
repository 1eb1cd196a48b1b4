/** Reads and writes executions. Its writes go through the loop that every command uses. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Semaphore from "effect/Semaphore"
import * as Errors from "eventfold/Errors"
import * as Metadata from "eventfold/Metadata"
import * as Repository from "eventfold/Repository"
import { Storage } from "eventfold/Storage"
import * as TenantResolver from "eventfold/TenantResolver"
import { parseJson } from "#core/codec/json"
import { type HeldWriter, makeHeldWriter } from "#core/command/held"
import { type HeldValues, makeHeldValues } from "#core/command/heldValues"
import { type ExecutionEvent, Finished, SignalReceived } from "../../ExecutionEvent.ts"
import type { LayerError } from "../../Executions.ts"
import { define, type Definitions, type Ref, streamOf } from "../model/definitions.ts"
import { textLength } from "../model/limits.ts"
import { childSignal, evolve, type State } from "../model/state.ts"
import type { Summary } from "../model/summary.ts"
import { type Copies, type Copy, learn, makeCopies } from "./copies.ts"
import { type Known, makeReader, type Reader } from "./reader.ts"
import { makeRefresher } from "./refresher.ts"
import { now } from "./time.ts"

export type JournalError = Repository.WriteError | LayerError

/** Proposes events. Those that do not count are left out, and after a conflict it is asked again. */
export type Decide = (state: State, at: number) => ReadonlyArray<ExecutionEvent>

export interface Journal extends Definitions, Pick<Reader, "history" | "load">, Pick<Copies, "using"> {
  readonly storage: Storage["Service"]
  readonly personal: Omit<HeldValues<ExecutionEvent>, "seal">
  /** The caller's tenant, which is `""` without tenancy. */
  readonly tenant: Effect.Effect<string, Errors.TenantMissing | Errors.NotAllowed>
  /** Where the caller's execution with this id is. */
  readonly locate: (id: string) => Effect.Effect<Ref, Errors.TenantMissing | Errors.NotAllowed>
  readonly read: (copy: Copy) => Effect.Effect<State, JournalError>
  /** Decides on the copy as it is, and gives the state afterwards. It joins the caller's transaction. */
  readonly change: (copy: Copy, decide: Decide) => Effect.Effect<State, JournalError>
  /** Waits for a state, whichever process brings it about. */
  readonly until: (copy: Copy, holds: (state: State) => boolean) => Effect.Effect<State>
  /** Calls `action` soon after a state comes about during the work. Unlike a race with `until`, this takes no fiber. */
  readonly watching: (
    copy: Copy,
    holds: (state: State) => boolean,
    action: () => void
  ) => <A, E, R>(work: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>
  /** Runs work in a context made from the execution alone: its tenant, and its start as the cause. */
  readonly asExecution: (copy: Copy) => <A, E>(work: Effect.Effect<A, E>) => Effect.Effect<A, E>
  /** Makes the storage ready for executions, which writes to it. The first change does so too. */
  readonly prepare: Effect.Effect<unknown, LayerError>
  /** Told of each change that this process commits. */
  readonly observers: Set<(summary: Summary) => void>
}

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

/** The events of a decision that count. */
const decideOn = (state: State, at: number, decide: Decide): ReadonlyArray<ExecutionEvent> =>
  decide(state, at).filter((event) => state !== (state = evolve(state, event)))

/** The parents that these events have a result for, and their signal. */
const resultForParents = ({ stream }: Ref, { parents }: State, events: ReadonlyArray<ExecutionEvent>) => {
  const end = parents.length === 0 ? undefined : events.find((event) => event._tag === Finished.name)
  if (end === undefined) return undefined
  const signal: Decide = (_, at) => [SignalReceived.make({ at, name: childSignal(stream), exit: end.exit })]
  return { parents: parents.filter((parent) => parent !== stream), signal }
}

export const makeJournal = Effect.fnUntraced(function* (tenancy: TenantResolver.Tenancy | undefined) {
  const storage = yield* Storage
  const definitions = define(tenancy === true)
  const { fold, history, load, readOn } = yield* makeReader(definitions, storage.settings.cacheBytes)
  const { inUse, using } = makeCopies(() => writer?.cache)
  const personal = yield* makeHeldValues<ExecutionEvent>()
  const observers: Journal["observers"] = new Set()

  const readLatest = Effect.fnUntraced(function* (copy: Copy): Effect.fn.Return<Known, Repository.ReadError> {
    const from = copy.known
    const known = yield* readOn(copy, from, writer?.epoch() ?? from.epoch)
    if (yield* storage.inTransaction) return known
    // What the copy has learnt meanwhile may be from before a rewind, which this read could not have found.
    if (copy.known !== from && known.version > copy.known.version) return yield* readLatest(copy)
    learn(copy, known)
    return known
  })
  const read: Journal["read"] = (copy) => Effect.map(readLatest(copy), ({ state }) => state)

  const makeWriter = makeHeldWriter(definitions.aggregate, definitions.listing, fold, {
    get: (key) => inUse.get(key)?.known,
    keep: (key, known) => {
      const copy = inUse.get(key)
      // Events that a transaction's isolation hides look like events that a rewind has taken, so only a read counts one.
      if (copy?.known.state.rewinds === known.state.rewinds) learn(copy, known)
      for (const observe of observers) observe(known.state.summary)
    },
    read: (key) => readLatest(inUse.get(key)!)
  })
  const services = yield* Effect.context<Effect.Services<typeof makeWriter>>()
  let writer: HeldWriter<State, ExecutionEvent> | undefined
  /** Making the writer writes, so whoever only looks makes none. A rollback would undo what it wrote. */
  const prepare = Effect.suspend(() =>
    writer !== undefined
      ? Effect.succeed(writer)
      : Effect.tap(
          Effect.updateContext(makeWriter, (own: Context.Context<never>) => Context.merge(own, services)),
          (fresh) => storage.afterCommit(Effect.sync(() => void (writer ??= fresh)))
        )
  )

  const resolver = Option.getOrUndefined(yield* Effect.serviceOption(TenantResolver.TenantResolver))
  const ofCaller = callersTenant(tenancy)
  const tenant =
    resolver === undefined
      ? ofCaller
      : Effect.updateContext(ofCaller, (own: Context.Context<never>) =>
          Context.merge(Context.make(TenantResolver.TenantResolver, resolver), own)
        )

  const asExecution: Journal["asExecution"] = (copy) => (work) =>
    Effect.suspend(() => {
      const { id, metadata } = copy.known.state.start ?? { id: copy.stream, metadata: "{}" }
      const cause = { id, metadata: { correlationId: copy.stream, ...parseJson(metadata) } }
      return work.pipe(Metadata.causedBy(cause), TenantResolver.actAs(copy.tenant))
    })

  const room = Semaphore.makeUnsafe(largeAppends.together)

  /** Keeps a parent's copy open during a write. It is no new stream, so an empty copy is read first. */
  const withParent = <A>(write: Effect.Effect<A, JournalError>, parent: Ref): Effect.Effect<A, JournalError> =>
    using(parent, (copy) => (copy.known.version > 0 ? write : Effect.andThen(read(copy), write)))

  /** A child's result and its parents' signals are one commit. So the copy is first asked which streams that takes. */
  const changeFrom = Effect.fnUntraced(function* (
    copy: Copy,
    decide: Decide,
    from: State
  ): Effect.fn.Return<State, JournalError> {
    const [isOpen, began] = [yield* storage.inTransaction, yield* now]
    let draft: ReadonlyArray<ExecutionEvent> | undefined = decideOn(from, began, decide)
    // The copy lacks what the caller's transaction has written.
    if (draft.length === 0 && !isOpen) return from
    const parents =
      resultForParents(copy, from, draft)?.parents.map((stream): Ref => ({ tenant: copy.tenant, stream })) ?? []
    const length = (1 + parents.length) * draft.reduce((sum, event) => sum + textLength(event), 0)

    const { guarded, write: writeAll } = writer ?? (yield* prepare)
    let lacksParents = false
    /** It seals anew at each attempt, so a commit never uses a key that was read before an erasure or rolled back. */
    const decideAll = (states: ReadonlyArray<State>, at: number) => {
      const events = (states[0] === from ? draft : undefined) ?? decideOn(states[0]!, at, decide)
      draft = undefined
      return Effect.map(personal.seal(copy.tenant, states[0]!.summary.workflow, events, guarded()), (sealed) => ({
        events: withParentsSignals(states, sealed.events, at),
        keys: sealed.keys
      }))
    }
    const withParentsSignals = (
      [state, ...others]: ReadonlyArray<State>,
      events: ReadonlyArray<ExecutionEvent>,
      at: number
    ) => {
      const result = resultForParents(copy, state!, events)
      lacksParents =
        result !== undefined && result.parents.join("\0") !== parents.map(({ stream }) => stream).join("\0")
      if (lacksParents) return [[], ...others.map(() => [])]
      return [events, ...others.map((parent) => (result === undefined ? [] : decideOn(parent, at, result.signal)))]
    }

    let write: Effect.Effect<ReadonlyArray<{ readonly state: State }>, JournalError> = writeAll(
      [copy, ...parents].map(streamOf),
      (states) => Effect.flatMap(now, (at) => decideAll(states, at))
    )
    // A transaction does not wait for room, since those who have it may be waiting for the transaction.
    if (length >= largeAppends.from && !isOpen) write = room.withPermits(Math.min(length, largeAppends.together))(write)
    const [own] = yield* parents.reduce(withParent, write)
    return lacksParents ? yield* changeFrom(copy, decide, own!.state) : own!.state
  })

  const change: Journal["change"] = (copy, decide) => Effect.suspend(() => changeFrom(copy, decide, copy.known.state))

  const beginWait = yield* makeRefresher(inUse, read)

  /** Gives the function that ends the watch. */
  const watch = (copy: Copy, holds: (state: State) => boolean, then: (state: State) => void): (() => void) => {
    const endWait = beginWait()
    const end = (): void => void (copy.waiters.delete(check) && endWait())
    const check = (): void => {
      const { state } = copy.known
      if (!holds(state)) return
      end()
      then(state)
    }
    copy.waiters.add(check)
    check()
    return end
  }

  // Whoever waits goes on by itself, and not within the writer's call.
  const until: Journal["until"] = (copy, holds) =>
    Effect.callback((resume) => Effect.sync(watch(copy, holds, (state) => resume(Effect.as(Effect.yieldNow, state)))))

  const watching: Journal["watching"] = (copy, holds, action) => (work) =>
    Effect.contextWith((context: Context.Context<never>) => {
      const act = () => void Effect.runForkWith(context)(Effect.map(Effect.yieldNow, action))
      return Effect.acquireUseRelease(
        Effect.sync(() => watch(copy, holds, act)),
        () => work,
        Effect.sync
      )
    })

  const locate: Journal["locate"] = (id) =>
    Effect.zipWith(tenant, Repository.idFor(id), (tenant, stream) => ({ tenant, stream }))
  const journal: Journal = {
    ...definitions,
    storage,
    personal,
    tenant,
    locate,
    using,
    read,
    change,
    until,
    watching,
    history,
    load,
    asExecution,
    prepare,
    observers
  }
  return journal
})
