/** The operations on followers, which are addressed by name. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import { CheckpointStore } from "../../CheckpointStore.ts"
import { FailureStore } from "../../FailureStore.ts"
import type * as Follower from "../../Follower.ts"
import * as Health from "../../Health.ts"
import type { FollowerNames, FollowInput } from "../../Operations.ts"
import * as Projector from "../../Projector.ts"
import { traitsOf } from "../model/followerTraits.ts"
import { badId, refuse } from "../model/limits.ts"
import { isInline } from "../model/storedDefinition.ts"
import { NotConfigured, NotFound, StillDefined, UnknownName, WrongKind } from "./errors.ts"

export type Followers = ReadonlyArray<Follower.Any<never>>

/** If several versions have the name, this gives the highest. */
export const find = (followers: Followers, name: string): Effect.Effect<Follower.Any<never>, UnknownName> => {
  const [follower] = followers.filter((follower) => follower.name === name).sort((a, b) => b.version - a.version)
  if (follower !== undefined) return Effect.succeed(follower)
  return Effect.fail(new UnknownName({ kind: "follower", given: name, known: followers.map(({ name }) => name) }))
}

/** A follower that has a checkpoint is known by its name alone. Any other must be one of the application's. */
export const findOrStored = Effect.fnUntraced(function* (followers: Followers, name: string) {
  yield* refuse(badId("name", name))
  const stored = yield* (yield* CheckpointStore).list(name)
  return stored.some(({ role }) => role !== "retired") ? name : yield* find(followers, name)
})

export const list = Effect.fnUntraced(function* (followers: Followers) {
  const stored = yield* Health.check()
  if (stored.head === null) return stored
  const defined = yield* Health.check(followers)
  const hasNoCheckpoint = ({ edition, name, version }: Health.FollowerReport): boolean =>
    !stored.followers.some((other) => other.name === name && other.version === version && other.edition === edition)
  return { ...stored, followers: [...stored.followers, ...defined.followers.filter(hasNoCheckpoint)] }
})

export const healthOf = Effect.fnUntraced(function* (followers: Followers, { names = [] }: FollowerNames) {
  for (const name of names) yield* find(followers, name)
  const chosen = followers.filter(({ name }) => names.length === 0 || names.includes(name))
  const report = yield* Health.check(chosen)
  return { ...report, followers: report.followers.filter(({ name }) => chosen.some((each) => each.name === name)) }
})

export const inlineProjections = Effect.fnUntraced(function* (followers: Followers) {
  const checkpoints = yield* (yield* CheckpointStore).list()
  const inline = checkpoints.filter(({ definition }) => definition.kind === "projection" && isInline(definition))
  return followers.filter(({ name, version }) =>
    inline.some((checkpoint) => checkpoint.name === name && checkpoint.definition.version >= version)
  )
})

/** The named followers, or without names all but the inline projections. */
const selectToRun = Effect.fnUntraced(function* (followers: Followers, { names = [] }: FollowerNames) {
  if (names.length > 0) return yield* Effect.forEach(new Set(names), (name) => find(followers, name))
  if (followers.length === 0) return yield* new NotConfigured({ option: "followers" })
  const inline = yield* inlineProjections(followers)
  return followers.filter((follower) => !inline.includes(follower))
})

export const catchUp = Effect.fnUntraced(function* (followers: Followers, input: FollowerNames) {
  const selected = yield* selectToRun(followers, input)
  const results = yield* Effect.forEach(selected, (follower) => Effect.result(Projector.catchUp(follower)), {
    concurrency: 4
  })
  const store = yield* FailureStore
  return yield* Effect.forEach(selected, (follower, index) => {
    const outcome = Result.match(results[index]!, {
      onSuccess: (progress) => ({ ...progress, error: null }),
      onFailure: (error) => ({ position: null, head: null, error })
    })
    const open = traitsOf(follower).recordsFailures ? store.count({ subscriber: follower.name }) : Effect.succeed(0)
    return Effect.map(open, (failures) => ({ name: follower.name, ...outcome, failures }))
  })
})

export const follow = Effect.fnUntraced(function* (followers: Followers, input: FollowInput) {
  return Projector.changes.pipe(
    Stream.mapAccum(
      (): ReadonlyArray<Projector.Status> => [],
      (before, now) => [now, now.filter((status, index) => status !== before[index])]
    ),
    Stream.provide(Projector.layer(yield* selectToRun(followers, input), { worker: input.worker }))
  )
}, Stream.unwrap)

export const prune = Effect.fnUntraced(function* (followers: Followers, name: string) {
  const follower = yield* find(followers, name)
  if (follower.kind !== "view") return yield* new WrongKind({ follower: name, kind: follower.kind, expected: "view" })
  return yield* Projector.prune(follower)
})

export const remove = Effect.fnUntraced(function* (followers: Followers, name: string) {
  yield* refuse(badId("name", name))
  if (followers.some((follower) => follower.name === name)) return yield* new StillDefined({ follower: name })
  const removed = yield* Projector.remove(name)
  if (removed > 0) return removed
  return yield* new NotFound({ kind: "checkpoint", message: `There is no checkpoint of "${name}"` })
})
