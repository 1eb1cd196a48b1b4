/** The domain of the writes, as eventfold's definitions. */
import { Result, Schema } from "effect"
import { Aggregate, Event, View } from "eventfold"
import { centsOf, evolveWith, initial, nextOrder, type State } from "./order.ts"

const { Int, String } = Schema

export const orderFields = {
  number: Int,
  customer: Schema.Struct({ id: String, name: String, email: String }),
  address: Schema.Struct({ street: String, city: String, postcode: String, country: String }),
  lines: Schema.Array(Schema.Struct({ sku: String, title: String, quantity: Int, cents: Int })),
  currency: String,
  placedAt: Schema.Date
}

export const Placed = Event.make("placed", orderFields)

export const Items = Schema.Array(Schema.Struct({ sku: String, quantity: Int }))

export const StateSchema: Schema.Codec<State, unknown> = Schema.Struct({
  orders: Int,
  stale: Int,
  cents: Int,
  lastPlacedAt: Schema.NullOr(Schema.Date),
  items: Items
})

export const customerWith = (items: number) =>
  Aggregate.make({
    name: "customer",
    events: [Placed],
    schema: StateSchema,
    initial,
    evolve: { placed: evolveWith(items) },
    snapshot: {}
  })

export const place = (state: State) => Result.succeed([Placed.make(nextOrder(state))])

export const Spending = View.make({
  name: "spending",
  version: 1,
  events: [Placed],
  key: ({ stream }) => stream.id,
  schema: Schema.Struct({ orders: Int, cents: Int }),
  initial: { orders: 0, cents: 0 },
  evolve: { placed: ({ cents, orders }, placed) => ({ orders: orders + 1, cents: cents + centsOf(placed) }) },
  indexes: { cents: ({ cents }) => cents }
})
