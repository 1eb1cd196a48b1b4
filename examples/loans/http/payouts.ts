import { Config, Effect, Option, Result, Schema } from "effect"
import { HttpApiBuilder } from "effect/http-api"
import { InvalidSetting, Settings } from "eventfold"
import { Executions } from "eventfold/workflow"
import { Disbursement } from "../disbursement.ts"
import { accountOf, credit, debit, fund, Ledger } from "../ledger.ts"
import { disburse } from "../loan.ts"
import { Accounts, Loans } from "../repositories.ts"
import { staffOnly, visibleLoan } from "./access.ts"
import { Api } from "./api.ts"
import { answer, optionsOf } from "./conventions.ts"

class NotStarted extends Schema.TaggedError<NotStarted>()("NotStarted", {}) {}

const readCoolingOff = Effect.flatMap(Config.withDefault(Config.String("LOANS_COOLING_OFF"), "1s"), (text) =>
  Effect.mapError(
    Effect.fromOption(Settings.parseDuration(text)),
    () =>
      new InvalidSetting({ setting: "LOANS_COOLING_OFF", problem: `expected a duration, such as "30s" or "14 days"` })
  )
)

export const PayoutHandlers = HttpApiBuilder.group(
  Api,
  "payouts",
  Effect.fnUntraced(function* (handlers) {
    const [loans, accounts, executions] = [yield* Loans, yield* Accounts, yield* Executions.Executions]
    const coolingOff = yield* readCoolingOff
    const capital = Effect.map(accounts.find(fund), (found) => Option.getOrUndefined(found)?.state ?? Ledger.initial)

    /** The status of a loan's last payout, and the payload of the one that would come next. */
    const payoutsOf = Effect.fnUntraced(function* (loan: string) {
      const { borrower, principal: cents } = (yield* visibleLoan(loans, loan)).state
      const terms = { loan, fund, account: accountOf(borrower), cents, coolingOff }
      let status: Executions.Status | undefined
      for (let attempt = 1; ; attempt++) {
        const next = { ...terms, attempt }
        const found = yield* executions.get(yield* Disbursement.executionId(next))
        if (Option.isNone(found)) return { status, next }
        status = found.value.status
      }
    })

    return handlers.handleAll({
      fund: () => answer(Effect.andThen(staffOnly, capital)),

      addCapital: Effect.fn(function* (request) {
        yield* staffOnly
        const options = { ...(yield* optionsOf(request)), create: true }
        return (yield* accounts.execute(fund, credit(request.payload.cents), options)).state
      }, answer),

      // Asking again only reports on the payout, unless that has failed. Racing requests start the same execution.
      disburse: Effect.fn(function* (request) {
        yield* staffOnly
        const { id } = request.params
        const { next, status } = yield* payoutsOf(id)
        if (status !== undefined && status !== "failed" && status !== "interrupted") return { status }

        // The saga decides for good. Trying its decisions here spares the caller a failure that is plain already.
        yield* loans.execute(id, (loan) => Result.map(disburse()(loan), () => []), yield* optionsOf(request))
        yield* Effect.fromResult(debit(next.cents)(yield* capital))
        yield* Disbursement.execute(next, { discard: true })
        return { status: "pending" }
      }, answer),

      disbursement: Effect.fn(function* ({ params: { id } }) {
        const { status } = yield* payoutsOf(id)
        return status === undefined ? yield* new NotStarted() : { status }
      }, answer)
    })
  })
)
