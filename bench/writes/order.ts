/** The domain of the writes, as plain functions that every contender uses. */
import { range, sum } from "../measure.ts"

/** About 600 bytes as JSON. `number` is its place in its stream, as the decision saw it. */
export const order = (number: number) => ({
  number,
  customer: { id: "customer-000417", name: "Ada Lovelace", email: "ada.lovelace@example.com" },
  address: { street: "12 St James's Square", city: "London", postcode: "SW1Y 4JH", country: "GB" },
  lines: [
    { sku: "BOOK-0001", title: "Sketch of the Analytical Engine", quantity: 1, cents: 2450 },
    { sku: "CARD-0250", title: "Punched cards, box of 250", quantity: 4, cents: 1200 },
    { sku: "GEAR-0031", title: "Brass gear wheel, 31 teeth", quantity: 2, cents: 875 },
    { sku: "INK-0007", title: "Iron gall ink, 50 ml", quantity: 1, cents: 640 }
  ],
  currency: "GBP",
  placedAt: new Date("2024-03-14T09:26:53.589Z")
})

export type Order = ReturnType<typeof order>

/** An order as any contender reads it back. */
export interface StoredOrder {
  readonly number: number
  readonly lines: ReadonlyArray<Order["lines"][number]>
  readonly placedAt: Date | string
}

/** The orders that follow a stream's `version`. */
export const ordersAfter = (version: number, count: number): Array<Order> =>
  range(count).map((index) => order(version + index + 1))

export const centsOf = ({ lines }: StoredOrder): number => sum(lines.map(({ cents, quantity }) => cents * quantity))

export interface Item {
  readonly sku: string
  readonly quantity: number
}

export const makeItems = (count: number): Array<Item> =>
  range(count).map((index) => ({ sku: `ITEM-${index}`, quantity: 0 }))

export interface State {
  readonly orders: number
  /** Orders that were decided on an outdated state. */
  readonly stale: number
  readonly cents: number
  readonly lastPlacedAt: Date | null
  readonly items: ReadonlyArray<Item>
}

export const initial: State = { orders: 0, stale: 0, cents: 0, lastPlacedAt: null, items: [] }

/** The first order makes the items and each order changes one, so the size of a state does not depend on the events'. */
export const evolveWith =
  (itemCount: number) =>
  (state: State, placed: StoredOrder): State => {
    const items = state.items.length === itemCount ? state.items : makeItems(itemCount)
    const index = Math.abs(state.orders) % itemCount
    return {
      orders: state.orders + 1,
      stale: state.stale + (placed.number === state.orders + 1 ? 0 : 1),
      cents: state.cents + centsOf(placed),
      lastPlacedAt: new Date(placed.placedAt),
      items: items.with(index, { sku: items[index]!.sku, quantity: items[index]!.quantity + 1 })
    }
  }

/** The decision of every command. */
export const nextOrder = (state: State): Order => order(state.orders + 1)
