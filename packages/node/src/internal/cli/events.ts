/** The commands that read stored events. */
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { describeStream, type Envelope } from "eventfold/Envelope"
import type * as Event from "eventfold/Event"
import * as EventCodec from "eventfold/EventCodec"
import * as EventLog from "eventfold/EventLog"
import { EventStore, readAll } from "eventfold/EventStore"
import type { App } from "./app.ts"
import { fail, reported, untilStopped } from "./exits.ts"
import { type Given, optional, toggle } from "./flags.ts"
import { jsonArray, jsonFlag, printLines, tablePages, tell } from "./output.ts"

const toJson = ({ event: { _tag, payload, schemaVersion }, ...header }: Envelope<Event.Raw>): string =>
  JSON.stringify({ ...header, name: _tag, schemaVersion, payload })

const cells = ({ event, recordedAt }: Envelope<Event.Raw>): Array<string> => [
  DateTime.formatIso(recordedAt),
  `${event._tag} v${event.schemaVersion}`,
  JSON.stringify(event.payload)
]

const tenantFlag = Flag.String("tenant").pipe(
  Flag.withDescription("The tenant whose events to read"),
  Flag.withDefault("")
)

const showConfig = {
  aggregate: Argument.String("aggregate"),
  id: Argument.String("id"),
  tenant: tenantFlag,
  json: jsonFlag
}

const show = Effect.fnUntraced(function* (app: App, { json, ...stream }: Given<typeof showConfig>) {
  if (
    stream.tenant === "" &&
    app.aggregates.some(({ name, tenancy }) => tenancy === true && name === stream.aggregate)
  ) {
    return yield* fail("usage", `aggregate "${stream.aggregate}" has tenants. Name one with --tenant`)
  }
  const store = yield* EventStore
  const first = yield* store.readStream(stream, { after: 0, until: 1 }, 1)
  if (first.events.length === 0) return yield* fail("failed", `there is no ${describeStream(stream)}`)

  const envelopes = Stream.mapEffect(readAll(store, stream, { after: 0, until: Number.MAX_SAFE_INTEGER }), (stored) =>
    Effect.fromResult(EventCodec.raw.decode(stored))
  )
  const rows = Stream.map(envelopes, (envelope) => [envelope.version, ...cells(envelope)])
  yield* printLines(
    json ? jsonArray(Stream.map(envelopes, toJson)) : tablePages(["VERSION", "RECORDED", "EVENT", "PAYLOAD"], rows)
  )
})

const tailConfig = {
  after: optional(
    Flag.Int("after").pipe(Flag.withSchema(Schema.Natural)),
    "Start after this position, and not ten before the head"
  ),
  follow: Flag.Boolean("follow").pipe(
    Flag.withDescription("Wait for new events; --no-follow stops at the head"),
    Flag.withDefault(true)
  ),
  tenant: tenantFlag,
  allTenants: toggle("all-tenants", "Read every tenant's events"),
  json: jsonFlag
}

const tail = Effect.fnUntraced(function* (app: App, config: Given<typeof tailConfig>) {
  const { allTenants, follow, json, tenant } = config
  if (allTenants && tenant !== "") return yield* fail("usage", "give --tenant or --all-tenants, not both")
  if (!allTenants && tenant === "" && app.aggregates.some(({ tenancy }) => tenancy === true)) {
    yield* tell("Tenants' events are left out. Add --tenant or --all-tenants to see them.")
  }
  const head = yield* EventLog.head
  const after = config.after ?? Math.max(0, head - 10)
  const options = { events: "all", after, tenant: allTenants ? EventLog.allTenants : tenant } as const
  const lines = Stream.map(follow ? EventLog.subscribe(options) : EventLog.stream(options), (envelope) => {
    const [recordedAt, ...rest] = cells(envelope)
    return json
      ? toJson(envelope)
      : [envelope.position, recordedAt, `${describeStream(envelope.stream)} #${envelope.version}`, ...rest].join("  ")
  })
  yield* follow ? untilStopped(printLines(lines)) : printLines(lines)
})

export const events = (app: App) =>
  Command.make("events").pipe(
    Command.withDescription("Read stored events, as they were written"),
    Command.withSubcommands([
      Command.make("show", showConfig, (config) => reported(Effect.provide(show(app, config), app.storage))).pipe(
        Command.withDescription("Print one stream's history")
      ),
      Command.make("tail", tailConfig, (config) => reported(Effect.provide(tail(app, config), app.storage))).pipe(
        Command.withDescription("Print the latest events, then each new one; with --json, one object a line")
      )
    ])
  )
