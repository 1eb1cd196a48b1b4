/** Holds the database against what the processes saw, and against a fresh fold of its own log. */
import { Array as Arr, Effect, Stream } from "effect"
import { SqlClient } from "effect/sql"
import { Aggregate, Envelope, EventLog, Repository, TenantResolver, View } from "eventfold"
import { isDeepStrictEqual } from "node:util"
import * as Bank from "./bank.ts"
import type { Testimony } from "./testimony.ts"

type Log = ReadonlyArray<Envelope.Positioned<Bank.Movement | typeof Bank.Thanked.Type>>

const isMovement = (envelope: Log[number]): envelope is Envelope.Positioned<Bank.Movement> =>
  envelope.event._tag !== "thanked"

function* streams(log: Log): Generator<string> {
  for (const events of Map.groupBy(log, ({ stream }) => Envelope.streamKey(stream)).values()) {
    const name = Envelope.describeStream(events[0]!.stream)
    if (events.some(({ version }, index) => version !== index + 1)) yield `the versions of ${name} are not consecutive`
    if (events.some(({ event, stream }) => event.tenant !== stream.tenant)) yield `${name} has another tenant's event`
    let balance = 0
    if (events.some(({ event }) => (balance += event._tag === "sent" ? -event.cents : event.cents) < 0))
      yield `${name} was overdrawn, so a decision rested on a stale state`
  }
}

function* operations(log: Log, testimony: ReadonlyArray<Testimony>): Generator<string> {
  const stored = Map.groupBy(log, ({ event }) => event.operation)
  for (const [operation, events] of stored) {
    const whole = events[0]!.event._tag === "sent" ? "sent,received" : "deposited"
    const [expected, actual] = [
      whole + (Bank.earnsThanks(events[0]!) ? ",thanked" : ""),
      events.map(({ event }) => event._tag)
    ]
    if (expected !== actual.join()) yield `${operation} is stored as ${actual}, and not as ${expected}`
  }

  /** For each writer's lane, the position of the operation that it finished last. */
  const lanes = new Map<string, number>()
  for (const each of testimony) {
    if (each.said === "rolled back" && stored.has(each.operation))
      yield `${each.operation} was rolled back, but is stored`
    if (each.said !== "acknowledged") continue
    const legs = stored.get(each.operation)?.filter(isMovement) ?? []
    if (
      !isDeepStrictEqual(
        legs.map(({ stream, version }) => [stream.id, version]),
        each.legs
      )
    ) {
      yield `${each.operation} is not stored as it was acknowledged`
      continue
    }
    const [lane] = each.operation.split("#")
    if (legs[0]!.position < (lanes.get(lane!) ?? 0))
      yield `${each.operation} comes before one that had committed earlier`
    lanes.set(lane!, legs.at(-1)!.position)
  }
}

function* readers(log: Log, testimony: ReadonlyArray<Testimony>): Generator<string> {
  const places = new Map(log.map(({ position }, place) => [position, place]))
  for (const each of testimony) {
    if (each.said !== "read") continue
    const place = places.get(each.position) ?? -1
    if (log[place]?.id !== each.id) yield `a reader saw another event at position ${each.position}`
    else if ((log[place - 1]?.position ?? 0) > each.after || each.position <= each.after)
      yield `a reader went from position ${each.after} to ${each.position}`
  }
}

const readModels = Effect.fnUntraced(function* (log: ReadonlyArray<Envelope.Positioned<Bank.Movement>>) {
  const [sql, accounts] = [yield* SqlClient.SqlClient, yield* Repository.make(Bank.Account)]
  const breaches: Array<string> = []
  const compare = (what: string, actual: unknown, expected: unknown) =>
    isDeepStrictEqual(actual, expected) || breaches.push(`${what} differs from a fresh fold`)

  for (const { name } of Bank.journals) {
    const places = yield* sql`SELECT place FROM ${sql(name)} ORDER BY place`.values
    compare(
      name,
      places.map(Number),
      Arr.map(log, ({ position }) => position)
    )
  }
  for (const tenant of Bank.tenants) {
    const asTenant = TenantResolver.withTenant(tenant)
    for (const view of [...Bank.inline, ...Bank.views]) {
      for (const where of [{}, { balance: { gte: 0 } }]) {
        const { rows } = yield* asTenant(View.list(view, { where }))
        compare(
          `${view.name} of ${tenant}`,
          new Map(rows.map(({ key, value }) => [key, value])),
          View.fold(view, log, tenant)
        )
      }
    }
    const own = log.filter(({ stream }) => stream.tenant === tenant)
    for (const [id, envelopes] of Map.groupBy(own, ({ stream }) => stream.id)) {
      const events = envelopes.map(({ event }) => event)
      compare(`${id} of ${tenant}`, (yield* asTenant(accounts.get(id))).state, Aggregate.fold(Bank.Account, events))
    }
  }
  return breaches
})

/** Nothing may be writing, and the followers must have caught up. */
export const audit = Effect.fnUntraced(function* (testimony: ReadonlyArray<Testimony>) {
  const log = yield* Stream.runCollect(
    EventLog.stream({ events: [...Bank.movements, Bank.Thanked], tenant: EventLog.allTenants })
  )
  const [[stored]] = (yield* (yield* SqlClient.SqlClient)`SELECT count(*) FROM eventfold_events`.values) as [[unknown]]
  const breaches = [
    ...(Number(stored) === log.length ? [] : [`${stored} events are stored, but the log has ${log.length}`]),
    ...testimony.flatMap((each) => (each.said === "breach" ? [each.what] : [])),
    ...streams(log),
    ...operations(log, testimony),
    ...readers(log, testimony),
    ...(yield* readModels(log.filter(isMovement)))
  ]
  return { events: log.length, breaches: [...new Set(breaches)] }
})
