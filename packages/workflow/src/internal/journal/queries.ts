/** The `Executions` service, on the journal. */
import * as Context from "effect/Context"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import { CheckpointStore } from "eventfold/CheckpointStore"
import { AggregateNotFound, InvalidInput, NotAllowed } from "eventfold/Errors"
import { EventStore } from "eventfold/EventStore"
import { FailureStore } from "eventfold/FailureStore"
import { Lock } from "eventfold/Lock"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import { Storage } from "eventfold/Storage"
import * as TenantResolver from "eventfold/TenantResolver"
import * as View from "eventfold/View"
import { ViewStore } from "eventfold/ViewStore"
import { Deleted, Finished, Requested, SignalReceived } from "../../ExecutionEvent.ts"
import type { Execution, Executions, Failure, Filter, Page, Paging, Status, Time } from "../../Executions.ts"
import { encodeExit, interruptedExit } from "../model/codecs.ts"
import { attributeEntries, type Definitions, streamOf } from "../model/definitions.ts"
import { outcomeOf, signalKey, type State } from "../model/state.ts"
import { dueAt, isDue, isInFlight, statuses, type Summary, wholeSeconds } from "../model/summary.ts"
import type { Copy } from "./copies.ts"
import type { Decide, Journal } from "./journal.ts"
import { now } from "./time.ts"

type Where = View.Where<NonNullable<Definitions["listing"]["Entries"]>>

const timeOf = (millis: number | null): DateTime.Utc | null => (millis === null ? null : DateTime.makeUnsafe(millis))

const present = (summary: Summary): Option.Option<Execution> => {
  const { attributes, error, id, parent, status, worker, workflow } = summary
  if (status === null) return Option.none()
  return Option.some({
    id,
    workflow,
    status,
    worker,
    error,
    parent,
    attributes: { ...attributes },
    startedAt: DateTime.makeUnsafe(summary.startedAt),
    progressAt: DateTime.makeUnsafe(summary.progressAt),
    dueAt: timeOf(dueAt(summary)),
    finishedAt: timeOf(summary.finishedAt)
  })
}

/** `NaN` for what is no time, which the view refuses. */
const millisOf = (time: Time): number =>
  DateTime.isDateTime(time) ? DateTime.toEpochMillis(time) : time instanceof Date ? time.getTime() : Number.NaN

const ofWorkflow = (workflow: string | undefined): Where => (workflow === undefined ? {} : { workflow })

const remove: Decide = (_, at) => [
  Finished.make({ at, status: "interrupted", exit: interruptedExit }),
  Deleted.make({ at })
]

export const makeQueries = Effect.fnUntraced(function* (journal: Journal) {
  const { agenda, listing, storage } = journal
  const ownStores = Context.pick(Storage, EventStore, CheckpointStore, ViewStore, FailureStore, Lock)
  const stores = Effect.provideContext(ownStores(yield* Effect.context<Projector.Services>()))
  const asCaller = <A, E>(effect: Effect.Effect<A, E, View.Services<true>>) =>
    Effect.flatMap(journal.tenant, (tenant) => stores(TenantResolver.actAs(tenant)(effect)))

  let hasListing = false
  /** The first engine to start makes the listing, so without it there are no executions. */
  const fromListing = <A, E>(none: A, read: Effect.Effect<A, E, View.Services<true>>) =>
    asCaller(
      Effect.gen(function* () {
        hasListing ||= (yield* (yield* CheckpointStore).list(listing.name)).length > 0
        return hasListing ? yield* read : none
      })
    )

  const page = (
    where: Where,
    order: "asc" | "desc",
    { after, limit, workflow }: Paging & Pick<Filter, "workflow"> = {}
  ) =>
    Effect.map(
      fromListing(
        { rows: [], next: undefined },
        View.list(listing, { where: { ...where, ...ofWorkflow(workflow) }, order, after, limit })
      ),
      ({ next, rows }) => ({ executions: rows.flatMap(({ value }) => Option.toArray(present(value))), next })
    )

  const checkStatus = (status: Filter["status"]) =>
    status === undefined || statuses.includes(status)
      ? Effect.void
      : Effect.fail(new InvalidInput({ input: "status", problem: `expected one of ${statuses.join(", ")}` }))

  const withCopy = <A, E>(id: string, use: (copy: Copy, state: State) => Effect.Effect<A, E>) =>
    Effect.flatMap(journal.locate(id), (ref) =>
      journal.using(ref, (copy) => Effect.flatMap(journal.read(copy), (state) => use(copy, state)))
    )

  /** Says whether the execution was one that it `applies` to. */
  const change = (id: string, applies: (state: State) => boolean, decide: Decide) =>
    withCopy(id, (copy, state) => {
      let applied = applies(state)
      const ifItApplies: Decide = (state, at) => ((applied = applies(state)) ? decide(state, at) : [])
      return Effect.map(applied ? journal.change(copy, ifItApplies) : Effect.succeed(state), () => applied)
    })

  const request = (action: "resume" | "interrupt") => (id: string) =>
    change(
      id,
      ({ summary }) => isInFlight(summary),
      (_, at) => [Requested.make({ at, action })]
    )

  const removeOne: Executions["Service"]["remove"] = Effect.fnUntraced(function* (id, { skipCompensations } = {}) {
    let isRefused = false
    const applies = ({ summary }: State): boolean => {
      isRefused = isInFlight(summary) && skipCompensations !== true
      return summary.status !== null && !isRefused
    }
    const removed = yield* change(id, applies, remove)
    if (!isRefused) return removed
    return yield* new NotAllowed({
      operation: `Removing execution ${JSON.stringify(id)}`,
      problem: "while it is in flight. Interrupt it first, so that it is compensated, or pass skipCompensations: true"
    })
  })

  const signal: Executions["Service"]["signal"] = Effect.fnUntraced(function* (id, deferred, value) {
    const { name } = deferred
    const exit = yield* Effect.mapError(
      encodeExit(deferred, Exit.succeed(value)),
      (problem) => new InvalidInput({ input: `value of signal ${JSON.stringify(name)}`, problem })
    )
    let isKnown = false
    const applies = (state: State): boolean => {
      isKnown = state.summary.status !== null
      return isInFlight(state.summary) && outcomeOf(state, signalKey(name)) === undefined
    }
    const counted = yield* change(id, applies, (_, at) => [SignalReceived.make({ at, name, exit })])
    if (isKnown) return counted
    return yield* new AggregateNotFound({ stream: streamOf(yield* journal.locate(id)) })
  })

  const service: Executions["Service"] = {
    get: (id) =>
      Effect.flatMap(Repository.idFor(id), (key) => fromListing(Option.none(), View.get(listing, key))).pipe(
        Effect.map(Option.flatMap(present))
      ),
    list: (options = {}) =>
      Effect.andThen(checkStatus(options.status), page({ [options.status ?? "started"]: {} }, "desc", options)),
    inFlight: (options) => page({ inFlight: {} }, "desc", options),
    stale: (since, options) => page({ progress: { lt: wholeSeconds(millisOf(since)) } }, "asc", options),
    due: (by, options) => page({ due: { lte: millisOf(by) } }, "asc", options),
    search: (attributes, { status, ...options } = {}) =>
      Effect.andThen(
        checkStatus(status),
        page({ attributes: { all: attributeEntries(attributes) }, ...(status && { [status]: {} }) }, "asc", options)
      ),
    counts: ({ workflow } = {}) => {
      const count = (status: Status) =>
        fromListing(0, View.count(listing, { where: { [status]: {}, ...ofWorkflow(workflow) } }))
      const counts = Effect.all(Object.fromEntries(statuses.map((status) => [status, count(status)])))
      return counts as Effect.Effect<Record<Status, number>, Failure> // its keys are the statuses
    },
    history: (id) => Stream.unwrap(Effect.map(journal.locate(id), journal.history)),
    settled: Effect.fnUntraced(function* (id) {
      if (yield* storage.inTransaction)
        return yield* new NotAllowed({ operation: "Waiting for a workflow", problem: "inside a transaction" })
      const at = yield* now
      const isSettled = ({ summary }: State): boolean => summary.status !== "running" && !isDue(summary, at)
      return present((yield* withCopy(id, (copy) => journal.until(copy, isSettled))).summary)
    }),
    interrupt: request("interrupt"),
    resume: request("resume"),
    signal,
    remove: removeOne,
    cleanup: Effect.fnUntraced(function* (before, { workflow } = {}) {
      let [removed, after]: [number, string | undefined] = [0, undefined]
      do {
        const found: Page = yield* page({ finished: { lt: millisOf(before) } }, "asc", { workflow, after })
        const outcomes = yield* Effect.forEach(found.executions, ({ id }) => removeOne(id), { concurrency: 4 })
        removed += outcomes.filter(Boolean).length
        after = found.next
      } while (after !== undefined)
      return removed
    }),
    rebuild: stores(Effect.asVoid(Effect.andThen(Projector.rebuild(listing), Projector.rebuild(agenda))))
  }
  return service
})
