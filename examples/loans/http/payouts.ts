import { Config, Duration, Effect, Option, Result, Schema } from "effect"
import { HttpApiBuilder } from "effect/http-api"
import { Executions } from "eventfold/workflow"
import { Disbursement } from "../disbursement.ts"
import { credit, debit, Ledger } from "../ledger.ts"
import { disburse, type State } from "../loan.ts"
import { Accounts, Loans } from "../repositories.ts"
import { Api } from "./api.ts"
import { answer, optionsOf } from "./conventions.ts"

class NotStarted extends Schema.TaggedError<NotStarted>()("NotStarted", {}) {}

/** Every tenant has an account of this name. */
const fund = "fund"

export const PayoutHandlers = HttpApiBuilder.group(
  Api,
  "payouts",
  Effect.fnUntraced(function* (handlers) {
    const [loans, accounts, executions] = [yield* Loans, yield* Accounts, yield* Executions.Executions]
    const coolingOff = yield* Config.withDefault(Config.Duration("LOANS_COOLING_OFF"), Duration.seconds(1))
    const capital = Effect.map(accounts.find(fund), (found) => Option.getOrUndefined(found)?.state ?? Ledger.initial)

    const payoutOf = (loan: string, { borrower, principal }: State) => ({
      loan,
      fund,
      account: `borrower/${borrower}`,
      cents: principal,
      coolingOff
    })
    const executionOf = (id: string, loan: State) =>
      Effect.flatMap(Disbursement.executionId(payoutOf(id, loan)), executions.get)

    return handlers.handleAll({
      fund: () => answer(capital),

      addCapital: Effect.fn(function* (request) {
        const options = { ...(yield* optionsOf(request)), create: true }
        return (yield* accounts.execute(fund, credit(request.payload.cents), options)).state
      }, answer),

      // A loan has one disbursement, so asking again only reports on it.
      disburse: Effect.fn(function* (request) {
        const { id } = request.params
        const started = yield* executionOf(id, (yield* loans.get(id)).state)
        if (Option.isSome(started)) return started.value

        // The saga decides for good. Trying its decisions here spares the caller a failure that is plain already.
        const { expectedVersion } = yield* optionsOf(request)
        const { state } = yield* loans.execute(id, (loan) => Result.map(disburse()(loan), () => []), {
          expectedVersion
        })
        yield* Effect.fromResult(debit(state.principal)(yield* capital))
        yield* Disbursement.execute(payoutOf(id, state), { discard: true })
        return { status: "pending" as const }
      }, answer),

      disbursement: Effect.fn(function* ({ params: { id } }) {
        const started = yield* executionOf(id, (yield* loans.get(id)).state)
        return Option.isSome(started) ? started.value : yield* new NotStarted()
      }, answer)
    })
  })
)
