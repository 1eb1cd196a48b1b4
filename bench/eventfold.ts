/** eventfold, through its public API and with default settings. */
import { Effect, Layer, Option, Result, Schema } from "effect"
import { Aggregate, Event, EventLog, Projection, Projector, Repository, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { type Open, payment } from "./contender.ts"

export const Paid = Event.make("paid", {
  cents: Schema.Int,
  currency: Schema.String,
  reference: Schema.String,
  note: Schema.String
})
const sum = {
  events: [Paid],
  schema: Schema.Int,
  initial: 0,
  evolve: { paid: (total: number, { cents }: typeof payment) => total + cents }
}

export const Account = Aggregate.make({ ...sum, name: "account" })
export const Totals = View.make({ ...sum, name: "totals", version: 1, key: ({ stream }) => stream.id })
export const payments = (count: number) => Array.from({ length: count }, () => Paid.make(payment))

export const open: Open = Effect.fnUntraced(function* (url) {
  const here = Effect.provideContext(yield* Layer.build(NodeStorage.layer({ url })))
  const accounts = yield* here(Repository.make(Account))
  let handled = 0
  const Nothing = Projection.make({
    name: "nothing",
    version: 1,
    events: [Paid],
    handle: () => Effect.sync(() => handled++),
    reset: Effect.void
  })
  const pay = () => Result.succeed(payments(1))

  return {
    append: (id, expectedVersion, count) => accounts.append(id, expectedVersion, payments(count)),
    command: (id) => Effect.map(accounts.execute(id, pay, { create: true }), ({ state }) => state),
    load: (id) => Effect.map(accounts.get(id), ({ state }) => state),
    countEvents: here(EventLog.head),
    catchUp: (into) =>
      here(
        into === "totals"
          ? Effect.map(Projector.catchUp(Totals), ({ position }) => position)
          : Effect.map(Projector.catchUp(Nothing), () => handled)
      ),
    follow: here(Layer.launch(Projector.layer([Totals]))),
    total: (id) =>
      here(
        Effect.map(
          View.get(Totals, id),
          Option.getOrElse(() => 0)
        )
      )
  }
})
