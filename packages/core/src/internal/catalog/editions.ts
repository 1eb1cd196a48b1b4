/**
 * An edition is one behaviour of a fold within one version. The catalog keeps a sample of each code that has run, and
 * code that folds like an edition's samples belongs to that edition. Any other code starts the next.
 */
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import type * as Aggregate from "../../Aggregate.ts"
import { FollowerFailed, type FollowerMismatch, InvalidDefinition, type StorageError } from "../../Errors.ts"
import type { Catalog } from "../../EventStore.ts"
import type * as Follower from "../../Follower.ts"
import type { Storage } from "../../Storage.ts"
import { foldsAlike } from "../model/folds/compare.ts"
import { keyAsFold } from "../model/folds/keys.ts"
import { findingsOf, type Sample } from "../model/folds/sample.ts"
import type { Fold } from "../model/folds/trials.ts"
import { mismatch } from "../model/storedDefinition.ts"
import { completeEntries, readEntries, type Store } from "./entries.ts"

/** Editions count from 1. Rows that format 1 stored have no sample, and belong to whichever code comes first. */
interface Entry extends Sample {
  readonly edition: number
}

/** The first entry of the edition that this code belongs to, if there is one. */
const founderOf = (fold: Fold, entries: ReadonlyArray<Entry>): Entry | undefined => {
  const { id } = findingsOf(fold).sample
  const editions = [...Map.groupBy(entries, ({ edition }) => edition).values()]
  const own =
    editions.find((samples) => samples.some((sample) => sample.id === id)) ??
    editions.findLast((samples) => foldsAlike(fold, samples))
  return own?.[0]
}

const nextEdition = (entries: ReadonlyArray<Entry>): number => Math.max(0, ...entries.map(({ edition }) => edition)) + 1

/** Records this code's sample, and gives the first entry of its edition. */
const record = Effect.fnUntraced(function* (store: Store, subject: string, definition: string, fold: Fold) {
  const { impureAt, sample } = findingsOf(fold)
  if (impureAt !== undefined) {
    const problem = `its fold gives two results for one "${impureAt}" event, so a replay would differ from what is stored. Take times and random values from the event or its envelope`
    return yield* new InvalidDefinition({ definition, problem })
  }
  const missing = (entries: ReadonlyArray<Entry>): Entry | undefined =>
    entries.some(({ id }) => id === sample.id)
      ? undefined
      : { edition: founderOf(fold, entries)?.edition ?? nextEdition(entries), ...sample }
  return founderOf(
    fold,
    yield* completeEntries(store, subject, (entries: ReadonlyArray<Entry>) => Effect.sync(() => missing(entries)))
  )!
})

interface Stores {
  readonly storage: Storage["Service"]
  readonly events: Store
}

/** What this process has found out for good, for each catalog and definition. */
const settled = memoize((_catalog: Catalog) => ({
  aggregates: new WeakMap<Aggregate.Any, string>(),
  recorded: new WeakMap<Follower.Any, number>(),
  found: new WeakMap<Follower.Any, number>(),
  keys: new WeakMap<Follower.Any, number | undefined>()
}))

/** Names the behaviour of an aggregate's fold, so that only code which folds alike uses its snapshots. */
export const foldIdOf = Effect.fnUntraced(function* (
  { events: store, storage }: Stores,
  aggregate: Aggregate.Any
): Effect.fn.Return<string, InvalidDefinition | StorageError> {
  const { name, underTrial: fold } = aggregate
  if (fold === undefined) return ""
  const { aggregates } = settled(store.catalog)
  if (aggregates.has(aggregate)) return aggregates.get(aggregate)!
  if (yield* storage.inTransaction) return yield* findFoldId(store, aggregate)
  const { id } = yield* record(store, `aggregate/${name}`, `aggregate "${name}"`, fold)
  aggregates.set(aggregate, id)
  return id
})

/** `foldIdOf` for callers that may write nothing. */
export const findFoldId = (
  store: Store,
  { name, underTrial: fold }: Aggregate.Any
): Effect.Effect<string, StorageError> =>
  fold === undefined
    ? Effect.succeed("")
    : Effect.map(
        readEntries<Entry>(store, `aggregate/${name}`),
        (entries) => (founderOf(fold, entries) ?? findingsOf(fold).sample).id
      )

const viewSubject = ({ name, version }: Follower.Any): string => `view/${name}@${version}`

/** No generation has this edition. It stands for code that folds in a way that nothing has recorded yet. */
const unrecorded = 0

/** Code without trials cannot tell which of several editions it is. */
const editionIn = (entries: ReadonlyArray<Entry>, fold: Fold | undefined): number => {
  if (entries.length === 0) return 1
  if (fold === undefined) return nextEdition(entries) === 2 ? 1 : unrecorded
  return founderOf(fold, entries)?.edition ?? unrecorded
}

const editionsOf = memoize((_follower: Follower.Any) => new Map<number, Follower.Any>())

/** It gives the same object each time, so that what has been worked out about one can be remembered. */
const withEdition = <F extends Follower.Any>(follower: F, edition: number): F => {
  if (follower.edition === edition) return follower
  const known = editionsOf(follower)
  if (!known.has(edition)) known.set(edition, { ...follower, edition })
  return known.get(edition) as F // it was made from this follower
}

/** The follower with its edition, for callers that only look. */
export const findEdition = <F extends Follower.Any>(store: Store, follower: F): Effect.Effect<F, StorageError> =>
  Effect.suspend(() => {
    if (follower.kind !== "view") return Effect.succeed(follower)
    const [fold, { found }] = [follower.underTrial, settled(store.catalog)]
    if (found.has(follower)) return Effect.succeed(withEdition(follower, found.get(follower)!))
    return Effect.map(readEntries<Entry>(store, viewSubject(follower)), (entries) => {
      const edition = editionIn(entries, fold)
      // While nothing is recorded, other code may yet claim the first edition.
      if (edition !== unrecorded && (entries.length > 0 || fold === undefined)) found.set(follower, edition)
      return withEdition(follower, edition)
    })
  })

/** The follower with its edition, for callers that write its rows. */
export const identify = Effect.fnUntraced(function* <F extends Follower.Any>(
  { events: store, storage }: Stores,
  follower: F
): Effect.fn.Return<F, FollowerFailed | FollowerMismatch | StorageError> {
  if (follower.kind !== "view") return follower
  const { found, recorded } = settled(store.catalog)
  if (recorded.has(follower)) return withEdition(follower, recorded.get(follower)!)
  if (follower.underTrial === undefined) {
    const own = yield* findEdition(store, follower)
    if (own.edition !== unrecorded) return own
    return yield* mismatch(
      follower,
      "Changed",
      "this version has had several folds, which only trials tell apart. Raise its version"
    )
  }
  // A transaction could take the record back, so there it only looks.
  if (yield* storage.inTransaction) return yield* findEdition(store, follower)

  const { edition } = yield* record(store, viewSubject(follower), `view "${follower.name}"`, follower.underTrial).pipe(
    Effect.catchTag("InvalidDefinition", (cause) => Effect.fail(new FollowerFailed({ follower: follower.name, cause })))
  )
  for (const editions of [recorded, found]) editions.set(follower, edition)
  return withEdition(follower, edition)
})

/**
 * The edition of a projection's or a subscriber's key function. There is none if it has no key, or one that gives two
 * results for one event. It is not for transactions.
 */
export const keyEditionOf = Effect.fnUntraced(function* (
  store: Store,
  follower: Follower.Any
): Effect.fn.Return<number | undefined, StorageError> {
  if (!("key" in follower) || follower.key === undefined) return undefined
  const { keys } = settled(store.catalog)
  if (keys.has(follower)) return keys.get(follower)
  const { decoder, key, name } = follower
  const edition = yield* record(store, `key/${name}`, name, keyAsFold(decoder, key)).pipe(
    Effect.map(({ edition }) => edition),
    Effect.catchTag("InvalidDefinition", () => Effect.undefined)
  )
  keys.set(follower, edition)
  return edition
})
