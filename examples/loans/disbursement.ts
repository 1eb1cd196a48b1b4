/** Pays a loan out, as a saga: it ends with the money moved and the loan disbursed, or with everything as it was. */
import { Effect, Schema } from "effect"
import { DurableClock, Workflow } from "effect/workflow"
import { Executions, Saga } from "eventfold/workflow"
import { AccountFrozen, credit, Credited, debit, Debited, NotCovered, reverse } from "./ledger.ts"
import { disburse, WrongStatus } from "./loan.ts"
import { Accounts, Loans } from "./repositories.ts"

export const Disbursement = Workflow.make("disbursement", {
  payload: {
    loan: Schema.String,
    /** A payout that has failed can be tried again, under the next number. */
    attempt: Schema.Int,
    fund: Schema.String,
    account: Schema.String,
    cents: Schema.Int,
    /** For so long the borrower may still withdraw, by closing the loan. */
    coolingOff: Schema.Duration
  },
  idempotencyKey: ({ attempt, loan }) => `${loan}/${attempt}`,
  error: Schema.Union([NotCovered, AccountFrozen, WrongStatus])
})

export const DisbursementLayer = Disbursement.toLayer(
  Effect.fnUntraced(function* ({ account, cents, coolingOff, fund, loan }) {
    const [loans, accounts] = [yield* Loans, yield* Accounts]
    yield* Executions.setAttributes({ loan, fund })

    yield* Workflow.withCompensation(
      Saga.step({
        name: "debit fund",
        error: NotCovered,
        execute: (once) => accounts.execute(fund, debit(cents), once)
      }),
      () => Saga.step({ name: "refund fund", execute: (once) => accounts.execute(fund, reverse(Debited, cents), once) })
    )
    yield* DurableClock.sleep({ name: "cooling off", duration: coolingOff, inMemoryThreshold: 0 })
    yield* Workflow.withCompensation(
      Saga.step({
        name: "credit borrower",
        error: AccountFrozen,
        execute: (once) => accounts.execute(account, credit(cents), { ...once, create: true })
      }),
      () =>
        Saga.step({ name: "take back", execute: (once) => accounts.execute(account, reverse(Credited, cents), once) })
    )
    yield* Saga.step({
      name: "mark disbursed",
      error: WrongStatus,
      execute: (once) => loans.execute(loan, disburse(), once)
    })
  })
)
