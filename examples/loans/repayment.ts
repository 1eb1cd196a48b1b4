/** A repayment lowers the debt and moves the money from the borrower's account to the fund, all or nothing. */
import { Effect, Result } from "effect"
import { Boundary, type Repository } from "eventfold"
import { accountOf, charge, credit, fund } from "./ledger.ts"
import { repay } from "./loan.ts"
import { Accounts, Loans } from "./repositories.ts"

export const makeRepayment = Effect.gen(function* () {
  const [loans, accounts] = [yield* Loans, yield* Accounts]
  // A boundary is named before it is read, so the caller says who the borrower is. A loan never changes its borrower.
  return (id: string, borrower: string, cents: number, { expectedVersion, ...options }: Repository.ExecuteOptions) =>
    Boundary.execute(
      {
        loan: loans.at(id, { expectedVersion }),
        account: accounts.at(accountOf(borrower), { create: true }),
        fund: accounts.at(fund, { create: true })
      },
      ({ fund, loan }) => Result.all({ loan: repay(cents)(loan), account: charge(cents)(), fund: credit(cents)(fund) }),
      options
    )
})
