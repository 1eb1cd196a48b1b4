/** Pays a loan out, as a saga: it ends with the money moved and the loan disbursed, or with everything as it was. */
import { Effect, Layer, Schedule, Schema } from "effect"
import { Activity, DurableClock, Workflow } from "effect/workflow"
import { Repository, StorageError, VersionConflict } from "eventfold"
import { Executions } from "eventfold/workflow"
import { AccountFrozen, credit, Credited, debit, Debited, Ledger, NotCovered, reverse } from "./ledger.ts"
import { disburse, Loan, WrongStatus } from "./loan.ts"

const Refusal = Schema.Union([NotCovered, AccountFrozen, WrongStatus])

export const Disbursement = Workflow.make("disbursement", {
  payload: {
    loan: Schema.String,
    fund: Schema.String,
    account: Schema.String,
    cents: Schema.Int,
    /** For so long the borrower may still withdraw, by closing the loan. */
    coolingOff: Schema.Duration
  },
  idempotencyKey: ({ loan }) => loan,
  error: Refusal
})

/** A command as a step. It may run again after a crash, and its key then keeps it from counting twice. */
const step = <E>(
  loan: string,
  name: string,
  command: (options: Repository.ExecuteOptions) => Effect.Effect<unknown, E>
) =>
  Activity.make({
    name,
    error: Refusal,
    execute: command({ idempotencyKey: `${loan}/${name}` }).pipe(
      // After a storage error the command may have committed, so only asking again tells.
      Effect.retry({
        while: (error) => error instanceof StorageError || error instanceof VersionConflict,
        schedule: Schedule.spaced("200 millis")
      }),
      Effect.catch((error) => (Schema.is(Refusal)(error) ? Effect.fail(error) : Effect.die(error))),
      Effect.asVoid
    )
  })

export const DisbursementLayer = Layer.unwrap(
  Effect.gen(function* () {
    const [loans, ledger] = [yield* Repository.make(Loan), yield* Repository.make(Ledger)]
    return Disbursement.toLayer(
      Effect.fnUntraced(function* ({ account, cents, coolingOff, fund, loan }) {
        yield* Executions.setAttributes({ loan, fund })

        yield* step(loan, "debit fund", (key) => ledger.execute(fund, debit(cents), key)).pipe(
          Workflow.withCompensation(() =>
            Effect.orDie(step(loan, "refund fund", (key) => ledger.execute(fund, reverse(Debited, cents), key)))
          )
        )
        yield* DurableClock.sleep({ name: "cooling off", duration: coolingOff, inMemoryThreshold: 0 })
        yield* step(loan, "credit borrower", (key) =>
          ledger.execute(account, credit(cents), { ...key, create: true })
        ).pipe(
          Workflow.withCompensation(() =>
            Effect.orDie(step(loan, "take back", (key) => ledger.execute(account, reverse(Credited, cents), key)))
          )
        )
        yield* step(loan, "mark disbursed", (key) => loans.execute(loan, disburse(), key))
      })
    )
  })
)
