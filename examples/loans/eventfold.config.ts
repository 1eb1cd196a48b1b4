import { Layer } from "effect"
import { TenantResolver } from "eventfold"
import * as Cli from "eventfold/node/Cli"
import { Ledger } from "./ledger.ts"
import { Loan } from "./loan.ts"
import { LoanBook } from "./loanBook.ts"
import { LoggedMail, Notices } from "./outbound.ts"
import { Repositories } from "./repositories.ts"

export default Cli.make({
  aggregates: [Loan, Ledger],
  followers: [LoanBook, Notices],
  layer: Layer.mergeAll(Repositories, LoggedMail, TenantResolver.layer)
})
