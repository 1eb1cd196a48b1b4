/** The operations on subscribers' failures. */
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { CheckpointStore } from "../../CheckpointStore.ts"
import { InvalidInput } from "../../Errors.ts"
import * as Failures from "../../Failures.ts"
import type { DismissInput, FailureFilter, RetryInput } from "../../Operations.ts"
import { NotFound, UnknownName, WrongKind } from "./errors.ts"
import { find, type Followers } from "./followers.ts"

const selectsAll = ({ handler, position }: FailureFilter): boolean => handler === undefined && position === undefined

const noSuchFailure = (subscriber: string): NotFound =>
  new NotFound({ kind: "failure", message: `"${subscriber}" has no such open failure` })

/** A misspelt name must not look like a subscriber without failures. */
const refuseUnknown = Effect.fnUntraced(function* (followers: Followers, name: string) {
  if (followers.some((follower) => follower.name === name)) return
  const stored = yield* (yield* CheckpointStore).list()
  const known = [...new Set([...followers, ...stored].map(({ name }) => name))]
  if (!known.includes(name)) return yield* new UnknownName({ kind: "subscriber", given: name, known })
})

export const list = Effect.fnUntraced(function* (followers: Followers, filter: FailureFilter) {
  if (filter.subscriber !== undefined) yield* refuseUnknown(followers, filter.subscriber)
  return Stream.map(Failures.list(filter), (each) => ({ ...each, failedAt: DateTime.makeUnsafe(each.failedAt) }))
}, Stream.unwrap)

export const parked = (followers: Followers, { subscriber }: { readonly subscriber: string }) =>
  Stream.unwrap(Effect.as(refuseUnknown(followers, subscriber), Failures.parked({ name: subscriber })))

export const retry = Effect.fnUntraced(function* (followers: Followers, { subscriber, ...filter }: RetryInput) {
  const follower = yield* find(followers, subscriber)
  if (follower.kind !== "subscriber")
    return yield* new WrongKind({ follower: subscriber, kind: follower.kind, expected: "subscriber" })
  const counts = yield* Failures.retry(follower, filter)
  return counts.succeeded + counts.failed > 0 || selectsAll(filter) ? counts : yield* noSuchFailure(subscriber)
})

export const dismiss = Effect.fnUntraced(function* ({ all, subscriber, ...filter }: DismissInput) {
  if (all !== true && selectsAll(filter))
    return yield* new InvalidInput({ input: "selection", problem: "give a position, a handler, or all: true" })
  const dismissed = yield* Failures.dismiss({ name: subscriber }, filter)
  return dismissed > 0 ? dismissed : yield* noSuchFailure(subscriber)
})
