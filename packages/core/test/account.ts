import { Result, Schema } from "effect"
import { Aggregate, Event, View } from "eventfold"

export const Opened = Event.make("account.opened", { owner: Schema.String })
export const Deposited = Event.make("account.deposited", { cents: Schema.Int })

export const State = Schema.Struct({ owner: Schema.NonEmptyString, balance: Schema.Int })

export const accountOptions = {
  name: "account",
  events: [Opened, Deposited],
  schema: State,
  initial: { owner: "", balance: 0 },
  evolve: {
    "account.opened": (state: typeof State.Type, { owner }: typeof Opened.Type) => ({ ...state, owner }),
    "account.deposited": (state: typeof State.Type, { cents }: typeof Deposited.Type) => ({
      ...state,
      balance: state.balance + cents
    })
  }
}
export const Account = Aggregate.make(accountOptions)

export const deposit = (cents: number) => () => Result.succeed([Deposited.make({ cents })])

export const paidInOptions = {
  name: "paid-in",
  version: 1,
  events: [Deposited],
  key: ({ stream }: { stream: { id: string } }) => stream.id,
  schema: Schema.Int,
  initial: 0,
  evolve: { "account.deposited": (total: number, { cents }: typeof Deposited.Type) => total + cents }
}
export const PaidIn = View.make(paidInOptions)
