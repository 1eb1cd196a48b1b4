/** The open failures of subscribers' handlers: list them, retry them, or dismiss them. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type * as Errors from "./Errors.ts"
import { type Failure, type FailureId, FailureStore, type Selection } from "./FailureStore.ts"
import { outsideTransaction, stores } from "./internal/context/stores.ts"
import { redispatch } from "./internal/follow/dispatch.ts"
import { ownerName, withLease } from "./internal/follow/lease.ts"
import { decodeLogPage } from "./internal/log/pages.ts"
import { badCount, badId, limits, refuse } from "./internal/model/limits.ts"
import { Lock } from "./Lock.ts"
import type * as Projector from "./Projector.ts"
import type { Subscriber } from "./Subscriber.ts"

export type { Failure, Selection }

/** How listing or dismissing can fail. */
export type SelectionError = Errors.InvalidInput | Errors.LimitExceeded | Errors.StorageError

const storeFor = ({ handler, position, subscriber }: Selection) =>
  Effect.andThen(
    refuse(
      badId("subscriber", subscriber ?? "any") ??
        badId("handler", handler ?? "any") ??
        badCount("position", position ?? 0)
    ),
    FailureStore
  )

/** By subscriber, then position, then handler. */
export const list = (selection: Selection = {}): Stream.Stream<Failure, SelectionError, FailureStore> =>
  Stream.paginate(undefined, (after: FailureId | undefined) =>
    Effect.map(
      Effect.flatMap(storeFor(selection), (store) => store.list(selection, after, limits.pageRows)),
      (page) => [page, Option.fromNullishOr(page[limits.pageRows - 1])]
    )
  )

/** Gives up on a subscriber's failures: all of them, or those of a position or a handler. Gives their number. */
export const dismiss = (
  subscriber: { readonly name: string },
  selection: Omit<Selection, "subscriber"> = {}
): Effect.Effect<number, SelectionError, FailureStore> => {
  const own = { ...selection, subscriber: String(subscriber.name) }
  return Effect.flatMap(storeFor(own), (store) => store.close(own))
}

/**
 * Runs each selected failure's handler, and no other, on its event again, oldest first. One that fails again stays
 * open, as does one whose handler no longer takes that event.
 */
export const retry = Effect.fnUntraced(function* <R>(
  subscriber: Subscriber<R>,
  selection: Omit<Selection, "subscriber"> = {}
): Effect.fn.Return<
  { readonly succeeded: number; readonly failed: number },
  SelectionError | Errors.UnreadableEvent | Errors.NotAllowed | Errors.InvalidSetting,
  Projector.Services | R
> {
  const all = yield* stores
  yield* outsideTransaction(all.storage, "Failures.retry")
  const tally = { succeeded: 0, failed: 0 }
  const holder = { lock: yield* Lock, owner: ownerName("retry") }
  const isOpen = (failure: Failure) => Effect.map(all.failures.count(failure), (count) => count > 0)

  const runAgain = Effect.fnUntraced(function* (failure: Failure) {
    const { handler, position } = failure
    if (!(yield* isOpen(failure))) return
    const { envelopes, unreadable } = yield* decodeLogPage(
      subscriber.decoder,
      yield* all.events.readLog({ after: position - 1, until: position }, 1, {})
    )
    if (unreadable !== undefined) return yield* unreadable
    const mended =
      envelopes[0] !== undefined && (yield* redispatch(all, subscriber, envelopes[0], [handler])).mended.length > 0
    tally[mended ? "succeeded" : "failed"]++
  })

  /** A worker that stands at a failure tries it again itself, so this waits for the lease or for that to succeed. */
  const retryOne = Effect.fnUntraced(function* (failure: Failure) {
    const [checkpoint] = yield* all.checkpoints.list(subscriber.name)
    if (subscriber.onFailure === "record" || (checkpoint?.position ?? 0) >= failure.position)
      return yield* runAgain(failure)
    const standBy = Effect.flatMap(isOpen(failure), (open) =>
      open ? Effect.void : Effect.fail({ _tag: "Closed" } as const)
    )
    yield* Effect.catchTag(withLease(all, holder, subscriber, standBy, runAgain(failure)), "Closed", () => Effect.void)
  })

  yield* Stream.runForEach(list({ ...selection, subscriber: subscriber.name }), retryOne)
  return tally
})
