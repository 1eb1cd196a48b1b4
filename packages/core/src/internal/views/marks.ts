/** Marks, each of which says that an inline follower lacks the events of one append. */
import * as Effect from "effect/Effect"
import { lostTenant, marksOf, type RowWrite } from "../../Commit.ts"
import { type StreamId, streamKey } from "../../Envelope.ts"
import type { StorageError } from "../../Errors.ts"
import type { EventStore } from "../../EventStore.ts"
import type { Place, ViewStore } from "../../ViewStore.ts"
import type { StreamRange } from "../log/committed.ts"
import { limits } from "../model/limits.ts"
import { ownCommit } from "../shared/ownCommit.ts"
import { newStamp } from "./stamps.ts"

type Views = ViewStore["Service"]

export interface Skipped extends StreamRange {
  /** Whether the writer knew the view, and left its rows alone only because they were behind already. */
  readonly knewView: boolean
}

export interface Mark extends Skipped {
  readonly key: string
  readonly stamp: number
}

const unindexed = { fullKey: null, clearedIndexes: [], entries: [] }

let marksMade = 0

/**
 * Its key begins with the time, so that marks are listed roughly in the log's order. Within a millisecond, the count keeps
 * chance from deciding the order, which a simulation could not replay.
 */
const newRow = (generation: string, tenant: string, value: string): RowWrite => {
  const stamp = newStamp()
  const key = `${Date.now()}-${String(marksMade++).padStart(12, "0")}-${stamp}`
  return { ...unindexed, generation: marksOf(generation), tenant, key, expectedStamp: 0, stamp, value }
}

export const addMark = (generation: string, skipped: Skipped): RowWrite =>
  newRow(generation, "", JSON.stringify(skipped))

/** A mark that only a rebuild takes away. */
export const addLostMark = (generation: string): RowWrite => newRow(generation, lostTenant, "{}")

/** Stores marks outside any command. Their keys are new, so nothing can be in the way. */
export const storeMarks = (
  events: EventStore["Service"],
  rows: ReadonlyArray<RowWrite>
): Effect.Effect<void, StorageError> => (rows.length === 0 ? Effect.void : Effect.asVoid(ownCommit(events, { rows })))

export const removeMark = (generation: string, { key, stamp }: Mark): RowWrite => ({
  ...unindexed,
  generation: marksOf(generation),
  tenant: "",
  key,
  expectedStamp: stamp,
  stamp: 0,
  value: null
})

/** The generation of the rows by which decisions on different versions of a view notice each other. No checkpoint has it. */
export const sharedRowsOf = (view: string): string => `${view} decisions`

/** Drops a generation's marks, so that no repair writes rows afterwards, and then its rows. */
export const dropRows = (views: Views, generation: string): Effect.Effect<void, StorageError> =>
  Effect.andThen(views.drop(marksOf(generation)), views.drop(generation))

export const hasMarks = (views: Views, generation: string): Effect.Effect<boolean, StorageError> =>
  Effect.map(views.ids(marksOf(generation), undefined, 1), (ids) => ids.length > 0)

export const isLost = (views: Views, generation: string): Effect.Effect<boolean, StorageError> =>
  Effect.map(views.ids(marksOf(generation), { tenant: lostTenant, key: "" }, 1), (ids) => ids.length > 0)

/** A generation's marks, but for those that say that it is lost. Writers stop adding them at about `manyMarks`. */
export const readMarks = Effect.fnUntraced(function* (
  views: Views,
  generation: string
): Effect.fn.Return<Array<Mark>, StorageError> {
  const marks: Array<Mark> = []
  for (let after: Place | undefined; ;) {
    const paging = { after, descending: false, limit: limits.pageRows }
    const page = yield* views.list({ generation: marksOf(generation) }, { tenant: "", where: [] }, paging)
    for (const { key, stamp, value } of page) marks.push({ ...JSON.parse(value!), key, stamp })
    if (page.length < limits.pageRows && page.at(-1)?.endsPage !== true) return marks
    after = page.at(-1)!.place
  }
})

/** Gives the mark that covers a version of a stream, if one does. */
export type FindMark = (stream: StreamId, version: number) => Mark | undefined

export const markFinder = (marks: ReadonlyArray<Mark>): FindMark => {
  const inOrder = marks.toSorted((a, b) => a.after - b.after)
  const byStream = Map.groupBy(inOrder, ({ stream }) => streamKey(stream))
  return (stream, version) => {
    const own = byStream.get(streamKey(stream)) ?? []
    let [low, high] = [0, own.length]
    while (low < high) {
      const middle = (low + high) >> 1
      if (own[middle]!.until < version) low = middle + 1
      else high = middle
    }
    return low < own.length && own[low]!.after < version ? own[low] : undefined
  }
}
