/** A repository remembers its recent streams, so each is made once, as a service. */
import { Context, Layer } from "effect"
import { Repository } from "eventfold"
import { Ledger } from "./ledger.ts"
import { Loan } from "./loan.ts"
import { LoanBook } from "./loanBook.ts"

/** The loan book is inline, so whoever has written a loan finds it there at once. */
export class Loans extends Context.Service<Loans>()("loans/Loans", {
  make: Repository.make(Loan, { inline: [LoanBook] })
}) {}

export class Accounts extends Context.Service<Accounts>()("loans/Accounts", { make: Repository.make(Ledger) }) {}

export const Repositories = Layer.merge(Layer.effect(Loans, Loans.make), Layer.effect(Accounts, Accounts.make))
