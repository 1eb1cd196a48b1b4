/** The application whose databases are kept beside this file. Its stored names and shapes never change. */
import { Effect, Layer, Result, Schema } from "effect"
import { Activity, DurableClock, DurableDeferred, Workflow } from "effect/workflow"
import { Aggregate, Event, Projection, Repository, Subscriber, TenantResolver, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { EventSourcedEngine, Executions } from "eventfold/workflow"

export const PaidInEuros = Event.make("paid", { euros: Schema.Int })
export const Paid = PaidInEuros.upgrade({ cents: Schema.Int }, ({ euros }) => ({ cents: euros * 100 }))
export const Noted = Event.make("noted", { text: Schema.String, at: Schema.Date, big: Schema.BigInt })
export const note = Noted.make({ text: `NUL \0, half \ud800, "é😀\\`, at: new Date(86_400_000), big: 2n ** 70n })
export const longKey = `${"k".repeat(600)}\0`

const sum = {
  events: [Paid, Noted],
  schema: Schema.Int,
  initial: 0,
  evolve: { paid: (total: number, { cents }: typeof Paid.Type) => total + cents, noted: (total: number) => total },
  tenancy: true
} as const

export const Account = Aggregate.make({ ...sum, name: "account", snapshot: { version: 1, every: 3 } })
export const Inline = View.make({ ...sum, name: "inline", version: 1, key: ({ stream }) => stream.id })
export const Totals = View.make({
  ...sum,
  name: "totals",
  version: 1,
  key: ({ event, stream }) => (event._tag === "noted" ? longKey : stream.id),
  indexes: { total: (total) => total, size: (total) => (total > 100 ? "large" : "small") }
})
export const accounts = Repository.make(Account, { inline: [Inline] })
export const pay = (cents: number) => () => Result.succeed([Paid.make({ cents })])

/** What has run in this process. */
export const ran: Array<string> = []
const run = (what: string) => Effect.sync(() => void ran.push(what))

export const Journal = Projection.make({
  name: "journal",
  version: 1,
  events: [Paid],
  handle: ({ event }) => run(`journal ${event.cents}`),
  reset: run("reset"),
  tenancy: true
})

export const mail = (works: boolean) =>
  Subscriber.make({
    name: "mail",
    from: "start",
    events: [Noted],
    handle: () => (works ? run("mail") : Effect.fail("no mail today"))
  })

export const Order = Workflow.make("order", {
  payload: { key: Schema.String },
  idempotencyKey: ({ key }) => key,
  success: Schema.String
})
export const Answer = DurableDeferred.make("answer", { success: Schema.String })

const OrderLayer = Order.toLayer(
  Effect.fnUntraced(function* () {
    yield* Executions.setAttributes({ city: "Oslo" })
    yield* DurableClock.sleep({ name: "nap", duration: 1, inMemoryThreshold: 0 })
    const first = yield* Activity.make({ name: "step", success: Schema.String, execute: Effect.as(run("step"), "a") })
    return first + (yield* DurableDeferred.await(Answer))
  })
)
export const Engine = Layer.provideMerge(OrderLayer, EventSourcedEngine.layerWith({ tenancy: true }))

export const storage = (url: string) => Layer.merge(NodeStorage.layerSql({ url }), TenantResolver.layerFixed("acme"))
