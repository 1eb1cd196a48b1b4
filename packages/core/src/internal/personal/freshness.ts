/**
 * A reader decrypts a page at once, and may take any time to hand its values out. Within `trustedMillis` of reading their
 * keys, it hands them out as they are. Later, it first makes sure that no act has come since. The wait for an erasure lasts
 * longer than `trustedMillis`, so afterwards no process hands out an erased value. All times are by `performance.now()`.
 */
import * as Effect from "effect/Effect"
import { identity, memoize } from "effect/Function"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type { StorageError } from "../../Errors.ts"
import type { ViewStore } from "../../ViewStore.ts"
import { lastActText } from "../catalog/lastAct.ts"
import type { KeyAccess } from "../keys/header.ts"
import { inRealTime } from "../shared/realTime.ts"

type Views = ViewStore["Service"]

const trustedMillis = 100

/** For a value to get from its check to its consumer. */
const marginMillis = 20

/** What a process knows: `act` was the last act for the whole time between `from` and `until`. */
const knownOf = memoize((_views: Views) => ({ act: "unknown", from: Infinity, until: -Infinity }))

const readLastAct = Effect.fnUntraced(function* (views: Views) {
  const [known, until] = [knownOf(views), performance.now()]
  const act = yield* lastActText(views)
  return Object.assign(known, { act, from: act === known.act ? known.from : performance.now(), until })
})

const isRecent = (time: number): boolean => performance.now() - time < trustedMillis

/** Whether values whose keys were read at this time may be handed out now. If not, they have to be decrypted again. */
export const isFresh = ({ views }: KeyAccess, openedAt: number): Effect.Effect<boolean, StorageError> =>
  Effect.suspend(() => {
    if (isRecent(openedAt) || views === undefined) return Effect.succeed(isRecent(openedAt))
    const known = knownOf(views)
    return Effect.map(
      isRecent(known.until) ? Effect.succeed(known) : readLastAct(views),
      ({ from }) => from <= openedAt
    )
  })

/** Gives an effect that ends once every reader has to notice the acts so far. Waits for the same acts share that time. */
export const readersNoticing = (views: Views): Effect.Effect<Effect.Effect<void>, StorageError> =>
  Effect.map(readLastAct(views), ({ from }) =>
    Effect.suspend(() => inRealTime(Effect.sleep(Math.max(0, from + trustedMillis + marginMillis - performance.now()))))
  )

/** Items that hold decrypted values. */
export interface Decrypted<A, E> {
  readonly items: ReadonlyArray<A>
  readonly openedAt: number
  /** Decrypts some of them anew. */
  readonly again: (items: ReadonlyArray<A>) => Effect.Effect<ReadonlyArray<A>, E>
}

/** Wraps the reads of a stream that waits for a storage which is unavailable. */
export type Patience = <A, E>(read: Effect.Effect<A, E>) => Effect.Effect<A, E>

/** Hands the items out one to a chunk, since a consumer may take any time over a chunk. */
export const keptFresh = <A, E>(
  keys: KeyAccess,
  { again, items, openedAt }: Decrypted<A, E>,
  patiently: Patience = identity
): Stream.Stream<A, E | StorageError> => {
  const renewFrom = (index: number) =>
    Effect.suspend(() => {
      const startedAt = performance.now()
      return Effect.map(again(items.slice(index)), (rest) => {
        items = [...items.slice(0, index), ...rest]
        openedAt = startedAt
      })
    })
  const ensureFresh = (index: number) =>
    isRecent(openedAt)
      ? Effect.void
      : patiently(Effect.flatMap(isFresh(keys, openedAt), (holds) => (holds ? Effect.void : renewFrom(index))))
  return Stream.paginate(0, (index) =>
    Effect.map(ensureFresh(index), () => [
      items.slice(index, index + 1),
      index + 1 < items.length ? Option.some(index + 1) : Option.none()
    ])
  )
}
