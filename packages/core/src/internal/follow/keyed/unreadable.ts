/**
 * A lane finds a parked event unreadable only after the worker's first step, which counts as progress. So the event is
 * remembered, and the next try reads it first. That keeps the error on the checkpoint, and the worker backing off.
 */
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import type { StorageError, UnreadableEvent } from "../../../Errors.ts"
import type { Subscriber } from "../../../Subscriber.ts"
import type { Run } from "../policy.ts"
import { readFirstOf } from "./parked.ts"

/** By the index of the partition that it has stopped. */
const lastUnreadable = memoize((_subscriber: object) => new Map<number | undefined, UnreadableEvent>())

export const rememberUnreadable =
  <R>({ checkpoint }: Run<R>, subscriber: Subscriber<R>) =>
  (error: UnreadableEvent): Effect.Effect<void> =>
    Effect.sync(() => void lastUnreadable(subscriber).set(checkpoint.split?.only, error))

export const refuseIfStillUnreadable = Effect.fnUntraced(function* <R>(
  { checkpoint, stores }: Run<R>,
  subscriber: Subscriber<R>
): Effect.fn.Return<void, UnreadableEvent | StorageError> {
  const last = lastUnreadable(subscriber).get(checkpoint.split?.only)
  if (last === undefined) return
  if (yield* stores.failures.hasParked(subscriber.name, last.stream, last.version)) {
    const position = yield* stores.events.positionOf(last.stream, last.version, 0)
    if (position !== undefined) yield* readFirstOf(stores, subscriber, [position])
  }
  lastUnreadable(subscriber).delete(checkpoint.split?.only)
})
