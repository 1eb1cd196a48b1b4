import { Effect, Stream } from "effect"
import { HttpApiBuilder, HttpApiSchema } from "effect/http-api"
import { type Repository, Storage, View } from "eventfold"
import { apply, approve, close, handOver, repay, type State, takeOver } from "../loan.ts"
import { LoanBook } from "../loanBook.ts"
import { Loans } from "../repositories.ts"
import { Api, Caller } from "./api.ts"
import { answer, etagOf, optionsOf } from "./conventions.ts"

const present = (id: string, { state, version }: Repository.Versioned<State>) =>
  HttpApiSchema.withHeaders({ body: { id, ...state }, headers: { etag: etagOf(version) } })

export const LoanHandlers = HttpApiBuilder.group(Api, "loans", (handlers) =>
  Effect.map(Loans, (loans) =>
    handlers.handleAll({
      apply: Effect.fn(function* (request) {
        const { cents, id } = request.payload
        const options = { ...(yield* optionsOf(request)), create: true }
        return present(id, yield* loans.execute(id, apply(yield* Caller, cents), options))
      }, answer),

      approve: Effect.fn(function* (request) {
        const { id } = request.params
        return present(id, yield* loans.execute(id, approve(yield* Caller), yield* optionsOf(request)))
      }, answer),

      repay: Effect.fn(function* (request) {
        const { id } = request.params
        return present(id, yield* loans.execute(id, repay(request.payload.cents), yield* optionsOf(request)))
      }, answer),

      close: Effect.fn(function* (request) {
        const { id } = request.params
        return present(id, yield* loans.execute(id, close(), yield* optionsOf(request)))
      }, answer),

      transfer: Effect.fn(function* (request) {
        const [{ id }, { cents, to }] = [request.params, request.payload]
        const options = yield* optionsOf(request)
        const give = loans.execute(id, handOver(cents, id, to), options)
        const take = loans.execute(to, takeOver(cents, id), { ...options, expectedVersion: undefined })
        // In the order of their ids, opposite transfers need not deadlock and run again.
        return present(id, yield* Storage.transaction(id <= to ? Effect.tap(give, take) : Effect.andThen(take, give)))
      }, answer),

      get: ({ params: { id } }) => answer(Effect.map(loans.get(id), (loan) => present(id, loan))),

      history: Effect.fn(function* ({ params: { id } }) {
        yield* loans.get(id)
        return (yield* Stream.runCollect(loans.history(id))).map(({ event, metadata, recordedAt, version }) => ({
          version,
          at: recordedAt,
          user: metadata.userId ?? null,
          correlationId: metadata.correlationId ?? null,
          event
        }))
      }, answer),

      book: Effect.fn(function* ({ query: { status, ...paging } }) {
        const { next, rows } = yield* View.list(LoanBook, { ...paging, where: status && { status } })
        return { loans: rows.map(({ key, value }) => ({ id: key, ...value })), next: next ?? null }
      }, answer)
    })
  )
)
