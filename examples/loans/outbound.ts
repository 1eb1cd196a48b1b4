/** What leaves the loans service: every event to the broker, and a notice to each borrower who is paid. */
import { Context, Effect } from "effect"
import { Relay, Repository, Subscriber } from "eventfold"
import { Disbursed, Loan } from "./loan.ts"

export const Outbox = Relay.make({ name: "outbox", destination: "lending" })

/** Stands for an email provider. Such a provider drops a second message with the same key. */
export class Mailer extends Context.Service<Mailer, (to: string, text: string, key: string) => Effect.Effect<void>>()(
  "loans/Mailer"
) {}

export const euros = (cents: number): string =>
  (cents / 100).toLocaleString("en-IE", { style: "currency", currency: "EUR" })

export const Notices = Subscriber.make({
  name: "notices",
  from: "now",
  events: [Disbursed],
  handle: Effect.fnUntraced(function* ({ event, stream }, { idempotencyKey }) {
    const { state } = yield* (yield* Repository.make(Loan)).get(stream.id)
    const send = yield* Mailer
    yield* send(state.borrower, `${euros(event.cents)} is on its way to you`, idempotencyKey)
  })
})
