/** These commands need no workflow's definition: they read events and append requests, which workers then carry out. */
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as TenantResolver from "eventfold/TenantResolver"
import type { ExecutionEvent } from "eventfold/workflow/ExecutionEvent"
import { type Execution, Executions, layerWith, statuses } from "eventfold/workflow/Executions"
import type { App } from "./app.ts"
import { fail, reported } from "./exits.ts"
import { type Given, optional } from "./flags.ts"
import { jsonArray, jsonFlag, print, printLines, table, tablePages } from "./output.ts"

const common = {
  tenant: Flag.String("tenant").pipe(
    Flag.withDescription("The tenant whose executions are meant"),
    Flag.withDefault("")
  ),
  json: jsonFlag
}
const workflow = optional(Flag.String("workflow"), "Only the executions of this workflow")

/** A day, or a time with its zone. `Date` alone would read "1" as a date, and February 30 as a day in March. */
const parseTime = (text: string): Option.Option<Date> => {
  const [, day] = /^(\d{4}-\d\d-\d\d)(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:\d\d))?$/.exec(text) ?? []
  const exists = day !== undefined && new Date(day).toJSON()?.startsWith(day)
  return Option.liftPredicate(new Date(text), (time) => exists && !Number.isNaN(time.getTime()))
}

const listConfig = {
  ...common,
  workflow,
  status: optional(Flag.Literals("status", statuses), "Only the executions with this status"),
  limit: Flag.Int("limit").pipe(
    Flag.withSchema(Schema.Int.check(Schema.isGreaterThan(0))),
    Flag.withDescription("The most executions to show"),
    Flag.withDefault(100)
  )
}
const oneConfig = { ...common, id: Argument.String("id").pipe(Argument.withDescription("The execution's id")) }
const cleanupConfig = {
  ...common,
  workflow,
  before: Flag.String("before").pipe(
    Flag.filterMap(parseTime, () => "a day in UTC, such as 2026-01-31, or a time such as 2026-01-31T12:00Z"),
    Flag.withDescription("Remove the executions that finished before this day or time")
  )
}

const iso = (time: DateTime.Utc | number | null): string | null =>
  time === null ? null : DateTime.formatIso(DateTime.makeUnsafe(time))

const header = ["ID", "WORKFLOW", "STATUS", "STARTED", "PROGRESS", "DUE", "ERROR"]

const row = ({ dueAt, error, id, progressAt, startedAt, status, workflow }: Execution) => [
  id,
  workflow,
  status,
  ...[startedAt, progressAt, dueAt].map(iso),
  error
]

const list = ({ json, limit, status, tenant, workflow }: Given<typeof listConfig>) => {
  const executions = Stream.paginate(undefined, (after: string | undefined) =>
    Effect.map(
      Executions.use(({ list }) => list({ after, status, workflow, limit: Math.min(limit, 1000) })),
      ({ executions, next }) => [executions, Option.fromUndefinedOr(next)] as const
    )
  ).pipe(Stream.take(limit))
  if (json) return printLines(jsonArray(Stream.map(executions, (execution) => JSON.stringify(execution))))
  const none = `No executions.${tenant === "" ? " Those of a tenant need --tenant." : ""}`
  return printLines(Stream.orElseIfEmpty(tablePages(header, Stream.map(executions, row)), () => Stream.make(none)))
}

/** What an event is about, and how that went. */
const describe = (event: ExecutionEvent): readonly [subject: string | null, detail: string | null] => {
  switch (event._tag) {
    case "eventfold.workflow.started":
      return [event.workflow, event.payload]
    case "eventfold.workflow.status-changed":
      return [event.status, event.worker ?? event.error]
    case "eventfold.workflow.step-started":
    case "eventfold.workflow.step-recorded":
      return [
        event.attempt === 1 ? event.step : `${event.step} (attempt ${event.attempt})`,
        "exit" in event ? event.exit : null
      ]
    case "eventfold.workflow.timer-set":
      return [event.name, `due ${iso(event.dueAt)}`]
    case "eventfold.workflow.signal-received":
      return [event.name, event.exit]
    case "eventfold.workflow.attributes-changed":
      return [null, JSON.stringify(event.attributes)]
    case "eventfold.workflow.requested":
      return [event.action, null]
    case "eventfold.workflow.parent-joined":
      return [event.stream, null]
    case "eventfold.workflow.finished":
      return [event.status, event.exit]
    case "eventfold.workflow.interrupting":
    case "eventfold.workflow.deleted":
      return [null, null]
  }
}

const missing = ({ id, tenant }: Given<typeof oneConfig>) =>
  fail("failed", `there is no execution ${JSON.stringify(id)}${tenant === "" ? ". A tenant's needs --tenant" : ""}`)

/** A removed execution has only its timeline. */
const show = Effect.fnUntraced(function* (config: Given<typeof oneConfig>) {
  const { get, history } = yield* Executions
  const execution = Option.getOrNull(yield* get(config.id))
  const events = Stream.map(history(config.id), ({ event }) => event)
  if (Option.isNone(yield* Stream.runHead(events))) return yield* missing(config)
  if (config.json) {
    yield* print(`{"execution":${JSON.stringify(execution)},"events":`)
    yield* printLines(jsonArray(Stream.map(events, (event) => JSON.stringify(event))))
    return yield* print("}")
  }

  if (execution !== null) yield* print(...table(header, [row(execution)]), "")
  const rows = Stream.map(events, (event) => [iso(event.at), event._tag.split(".").at(-1)!, ...describe(event)])
  yield* printLines(tablePages(["TIME", "EVENT", "SUBJECT", "DETAIL"], rows))
})

const request = (action: "interrupt" | "resume") =>
  Effect.fnUntraced(function* (config: Given<typeof oneConfig>) {
    const { id, json } = config
    const executions = yield* Executions
    if (yield* executions[action](id))
      return yield* print(json ? JSON.stringify({ id, requested: action }) : `${id}: ${action} requested`)
    const found = yield* executions.get(id)
    return yield* Option.isNone(found)
      ? missing(config)
      : fail("failed", `execution ${JSON.stringify(id)} has already ended as ${found.value.status}`)
  })

const cleanup = Effect.fnUntraced(function* ({ before, json, workflow }: Given<typeof cleanupConfig>) {
  const removed = yield* (yield* Executions).cleanup(before, { workflow })
  yield* print(json ? JSON.stringify({ removed }) : `${removed} removed`)
})

export const workflows = (app: App) => {
  const on =
    <Config extends Given<typeof common>, E, R>(command: (config: Config) => Effect.Effect<void, E, R>) =>
    (config: Config) => {
      const resolver = TenantResolver.layerFixed(config.tenant)
      const executions = layerWith({ tenancy: config.tenant !== "" })
      return reported(Effect.provide(command(config), Layer.provide(executions, [app.storage, resolver])))
    }
  return Command.make("workflows").pipe(
    Command.withDescription("See and operate the executions of workflows"),
    Command.withSubcommands([
      Command.make("list", listConfig, on(list)).pipe(Command.withDescription("Show executions, newest first")),
      Command.make("show", oneConfig, on(show)).pipe(Command.withDescription("Print an execution's timeline")),
      Command.make("interrupt", oneConfig, on(request("interrupt"))).pipe(
        Command.withDescription("Have a worker stop an execution and run its compensations")
      ),
      Command.make("resume", oneConfig, on(request("resume"))).pipe(
        Command.withDescription("Have a worker go on with a suspended execution")
      ),
      Command.make("cleanup", cleanupConfig, on(cleanup)).pipe(
        Command.withDescription("Remove finished executions from queries; their events stay")
      )
    ])
  )
}
