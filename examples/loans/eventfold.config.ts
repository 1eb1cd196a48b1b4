import { Cli } from "eventfold/node"
import { Loan } from "./loan.ts"
import { LoanBook } from "./loanBook.ts"

export default Cli.make({ aggregates: [Loan], followers: [LoanBook] })
