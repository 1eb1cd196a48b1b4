/** Finds and operates executions. None of it needs a workflow's definition. */
import * as Context from "effect/Context"
import type * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Option from "effect/Option"
import type * as Schema from "effect/Schema"
import type * as Stream from "effect/Stream"
import type { DurableDeferred } from "effect/workflow/DurableDeferred"
import type { WorkflowInstance } from "effect/workflow/WorkflowEngine"
import type * as Aggregate from "eventfold/Aggregate"
import type { Envelope } from "eventfold/Envelope"
import type * as Errors from "eventfold/Errors"
import type * as Follower from "eventfold/Follower"
import type * as Operations from "eventfold/Operations"
import type * as Repository from "eventfold/Repository"
import type * as Storage from "eventfold/Storage"
import type * as TenantResolver from "eventfold/TenantResolver"
import type * as View from "eventfold/View"
import type { ExecutionEvent } from "./ExecutionEvent.ts"
import { recordAttributes } from "./internal/execution/attributes.ts"
import { hasBegunIn } from "./internal/execution/hasBegun.ts"
import { CurrentPass } from "./internal/execution/pass.ts"
import { makeJournal } from "./internal/journal/journal.ts"
import { makeQueries } from "./internal/journal/queries.ts"
import { define } from "./internal/model/definitions.ts"
import * as summary from "./internal/model/summary.ts"

/** `pending` waits for a worker, and `suspended` for a timer, a signal or a child. The last three are final. */
export type Status = Execution["status"]

/** Every status. */
export const statuses: ReadonlyArray<Status> = summary.statuses

/** The aggregate that executions are stored as, for `Verification.run`. */
export const aggregate = (): Aggregate.Any => define(false).aggregate

/** The values by which an execution can be found. */
export type Attributes = { readonly [name: string]: string | number | boolean }

/** An execution as queries give it. */
export interface Execution extends Operations.Execution {}

/** A point in time. */
export type Time = Date | DateTime.DateTime

/** Which executions are meant. An absent field lets all through. */
export interface Filter {
  /** The workflow's name. */
  readonly workflow?: string | undefined
  readonly status?: Status | undefined
}

/** Which page to read. */
export interface Paging {
  /** 100 by default, 1000 at most. */
  readonly limit?: number | undefined
  /** The `next` of the page before. */
  readonly after?: string | undefined
}

/** A page of executions. */
export interface Page {
  readonly executions: ReadonlyArray<Execution>
  /** Absent on the last page. */
  readonly next: string | undefined
}

/** How a call can fail. */
export type Failure = View.ReadError | Repository.WriteError | LayerError

/** Options of the queries that fix the status. */
export type PageOptions = Paging & Pick<Filter, "workflow">

/** The caller's executions. Every call but `settled` and `rebuild` joins the caller's transaction. */
export class Executions extends Context.Service<
  Executions,
  {
    readonly get: (id: string) => Effect.Effect<Option.Option<Execution>, Failure>
    /** Newest first. */
    readonly list: (options?: Filter & Paging) => Effect.Effect<Page, Failure>
    /** Those that have not finished, newest first. */
    readonly inFlight: (options?: PageOptions) => Effect.Effect<Page, Failure>
    /** Those that are running and have made no progress since a time, the stalest first. */
    readonly stale: (since: Time, options?: PageOptions) => Effect.Effect<Page, Failure>
    /** Those that are pending, or whose timer fires, by a time. The earliest comes first. */
    readonly due: (by: Time, options?: PageOptions) => Effect.Effect<Page, Failure>
    /** Those that have all these attributes, in the order of their ids. */
    readonly search: (attributes: Attributes, options?: Filter & Paging) => Effect.Effect<Page, Failure>
    readonly counts: (options?: Pick<Filter, "workflow">) => Effect.Effect<Record<Status, number>, Failure>
    /** Its events, oldest first, even after it was removed. */
    readonly history: (id: string) => Stream.Stream<Envelope<ExecutionEvent>, Failure>
    /** Waits until it has finished, or is suspended with no timer due. */
    readonly settled: (id: string) => Effect.Effect<Option.Option<Execution>, Failure>
    /** Like the workflow's own `interrupt`. It says whether the execution was in flight. */
    readonly interrupt: (id: string) => Effect.Effect<boolean, Failure>
    /** Like the workflow's own `resume`. It says whether the execution was in flight. */
    readonly resume: (id: string) => Effect.Effect<boolean, Failure>
    /**
     * Completes a deferred of an execution that has started. An unknown one fails it with `AggregateNotFound`, and
     * nothing is stored. It gives false if the execution has finished, or has had this signal.
     */
    readonly signal: <Success extends Schema.Constraint, Error extends Schema.Constraint>(
      id: string,
      deferred: DurableDeferred<Success, Error>,
      value: Success["Type"]
    ) => Effect.Effect<
      boolean,
      Failure | Errors.AggregateNotFound,
      Success["EncodingServices"] | Success["DecodingServices"]
    >
    /**
     * Appends a tombstone, and says whether there was an execution. Its events stay, and its id never runs again. One in
     * flight is refused, unless `skipCompensations` is set: it then ends as interrupted, and nothing is undone.
     */
    readonly remove: (
      id: string,
      options?: { readonly skipCompensations?: boolean | undefined }
    ) => Effect.Effect<boolean, Failure>
    /** Removes those that finished before a time, and gives their number. */
    readonly cleanup: (before: Time, options?: Pick<Filter, "workflow">) => Effect.Effect<number, Failure>
    /** Builds the views of all tenants anew from the events, while workers run. */
    readonly rebuild: Effect.Effect<void, Follower.RunError>
  }
>()("eventfold/workflow/Executions") {}

/** Options of `layerWith`. */
export interface Options<Tenancy extends TenantResolver.Tenancy> {
  /**
   * `true` gives each tenant its own executions. `"shared"` and `false` let all use the same, which run with no tenant.
   * Without it, a tenant's call is refused.
   */
  readonly tenancy?: Tenancy | undefined
}

/** How the layers can fail. */
export type LayerError = Follower.RunError | Errors.InvalidDefinition | Errors.InvalidSetting

/** The service alone, with options. `EventSourcedEngine.layer` provides it too. */
export const layerWith = <const Tenancy extends TenantResolver.Tenancy = false>({
  tenancy
}: Options<Tenancy>): Layer.Layer<Executions, LayerError, Storage.Services | TenantResolver.Needed<Tenancy>> =>
  Layer.effect(Executions, Effect.flatMap(makeJournal(tenancy), makeQueries))

/** The service alone. */
export const layer: Layer.Layer<Executions, LayerError, Storage.Services> = layerWith({})

/**
 * Whether the calling execution had a step, a sleep or a settled race of this name on record when it first asked. Code
 * that has changed uses it to keep older executions on their old path. On another engine it gives false.
 */
export const hasBegun = (name: string): Effect.Effect<boolean, never, WorkflowInstance> =>
  Effect.flatMap(CurrentPass, (pass) => (pass === undefined ? Effect.succeed(false) : hasBegunIn(pass, name)))

/**
 * Sets attributes of the execution that calls it, or by `null` removes them. Together they hold at most 16 KiB. On
 * another engine it does nothing.
 */
export const setAttributes = (attributes: {
  readonly [name: string]: Attributes[string] | null
}): Effect.Effect<void, never, WorkflowInstance> =>
  Effect.flatMap(CurrentPass, (pass) => (pass === undefined ? Effect.void : recordAttributes(pass, attributes)))
