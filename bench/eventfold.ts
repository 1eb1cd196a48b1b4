/** eventfold, through its public API and with default settings. */
import { Effect, Layer, Option, Result } from "effect"
import { EventLog, Projection, Projector, Repository, View } from "eventfold"
import { NodeStorage } from "eventfold/node"
import { Account, Paid, payments, Totals } from "./account.js"
import type { Open } from "./contender.ts"

export const open: Open = Effect.fnUntraced(function* (url) {
  const here = Effect.provideContext(yield* Layer.build(NodeStorage.layer({ url })))
  const accounts = yield* here(Repository.make(Account))
  let handled = 0
  const Nothing = Projection.make({
    name: "nothing",
    version: 1,
    events: [Paid],
    handle: () => Effect.sync(() => handled++),
    reset: Effect.void
  })
  const pay = () => Result.succeed(payments(1))

  return {
    append: (id, expectedVersion, count) => accounts.append(id, expectedVersion, payments(count)),
    command: (id) => Effect.map(accounts.execute(id, pay, { create: true }), ({ state }) => state),
    load: (id) => Effect.map(accounts.get(id), ({ state }) => state),
    countEvents: here(EventLog.head),
    catchUp: (into) =>
      here(
        into === "totals"
          ? Effect.map(Projector.catchUp(Totals), ({ position }) => position)
          : Effect.map(Projector.catchUp(Nothing), () => handled)
      ),
    follow: () => here(Layer.launch(Projector.layer([Totals]))),
    // The process that builds the view may still be starting.
    total: (id) =>
      View.get(Totals, id).pipe(
        Effect.catchTag("ViewUnavailable", () => Effect.succeedNone),
        Effect.map(Option.getOrElse(() => 0)),
        here
      )
  }
})
