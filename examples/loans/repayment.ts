/** A repayment lowers the debt and moves the money from the borrower's account to the fund, all or nothing. */
import { Effect } from "effect"
import { type Repository, Storage } from "eventfold"
import { accountOf, charge, credit, fund } from "./ledger.ts"
import { repay } from "./loan.ts"
import { Accounts, Loans } from "./repositories.ts"

export const makeRepayment = Effect.gen(function* () {
  const [loans, accounts] = [yield* Loans, yield* Accounts]
  return Effect.fnUntraced(function* (id: string, cents: number, options: Repository.ExecuteOptions) {
    const receipt = yield* loans.execute(id, repay(cents), options)
    // A repeated request moved the money when it first came.
    if (receipt.replayed) return receipt
    yield* accounts.execute(accountOf(receipt.state.borrower), charge(cents), { create: true })
    yield* accounts.execute(fund, credit(cents), { create: true })
    return receipt
  }, Storage.transaction)
})
