/** The `FailureStore` in memory. */
import * as Effect from "effect/Effect"
import * as Order from "effect/Order"
import type { Failure, FailureId, FailureStore, Selection } from "../../FailureStore.ts"

const order: Order.Order<FailureId> = Order.Struct({
  subscriber: Order.String,
  position: Order.Number,
  handler: Order.String
})

const keyOf = ({ handler, position, subscriber }: FailureId): string => `${subscriber} ${position} ${handler}`

export const makeFailureStore = (storage: string): FailureStore["Service"] => {
  const failures = new Map<string, Failure>()
  const where = (holds: (failure: Failure) => boolean): Array<Failure> =>
    [...failures.values()]
      .filter(holds)
      .sort(order)
      .map((failure) => ({ ...failure, stream: { ...failure.stream } }))
  const selected = ({ handler, position, subscriber }: Selection): Array<Failure> =>
    where(
      (each) =>
        each.open &&
        each.subscriber === (subscriber ?? each.subscriber) &&
        each.position === (position ?? each.position) &&
        each.handler === (handler ?? each.handler)
    )

  return {
    storage,
    record: (all) =>
      Effect.sync(() =>
        all.forEach((each) => failures.set(keyOf(each), { ...each, open: failures.get(keyOf(each))?.open ?? true }))
      ),
    above: (subscriber, position) =>
      Effect.sync(() => where((each) => each.subscriber === subscriber && each.position > position)),
    list: (selection, after, limit) =>
      Effect.sync(() =>
        selected(selection)
          .filter((each) => after === undefined || order(each, after) > 0)
          .slice(0, limit)
      ),
    count: (selection) => Effect.sync(() => selected(selection).length),
    close: (selection) =>
      Effect.sync(() => selected(selection).map((each) => failures.set(keyOf(each), { ...each, open: false })).length),
    remove: (subscriber) =>
      Effect.sync(() => where((each) => each.subscriber === subscriber).forEach((each) => failures.delete(keyOf(each))))
  }
}
