/** The benchmark's domain. It is JavaScript so that `job.js` can measure memory without Node's type stripper. */
import { Schema } from "effect"
import { Aggregate, Event, View } from "eventfold"

/** About 100 bytes as JSON. Every contender stores exactly this. */
export const payment = {
  cents: 1,
  currency: "EUR",
  reference: "INV-2024-000123",
  note: "Instalment for the month of March"
}

export const Paid = Event.make("paid", {
  cents: Schema.Int,
  currency: Schema.String,
  reference: Schema.String,
  note: Schema.String
})

/** @param {number} count */
export const payments = (count) => Array.from({ length: count }, () => Paid.make(payment))

/** @type {(total: number, event: typeof Paid.Type) => number} */
const paid = (total, { cents }) => total + cents
const sum = { events: [Paid], schema: Schema.Int, initial: 0, evolve: { paid } }

export const Account = Aggregate.make({ ...sum, name: "account" })
export const Totals = View.make({ ...sum, name: "totals", version: 1, key: ({ stream }) => stream.id })
