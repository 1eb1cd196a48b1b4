/** Who may do what. Staff see all of their tenant's loans, and a borrower only their own. */
import { Effect, Schema } from "effect"
import { AggregateNotFound } from "eventfold"
import { Loan } from "../loan.ts"
import type { Loans } from "../repositories.ts"
import { Caller } from "./api.ts"

class StaffOnly extends Schema.TaggedError<StaffOnly>()("StaffOnly", {}) {}

export const staffOnly = Effect.gen(function* () {
  if ((yield* Caller).role !== "staff") return yield* new StaffOnly()
})

/**
 * Reads a loan for the caller. To a borrower, another's loan does not exist. Call it before a command, whose refusal
 * would give the loan's status or version away. A loan never changes its borrower, so the answer cannot go stale.
 */
export const visibleLoan = Effect.fnUntraced(function* (loans: Loans["Service"], id: string) {
  const { role, tenant, user } = yield* Caller
  const loan = yield* loans.get(id)
  if (role === "staff" || loan.state.borrower === user) return loan
  return yield* new AggregateNotFound({ stream: { tenant, aggregate: Loan.name, id } })
})
