/** What a query reads a generation's rows through. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import type { LimitExceeded, StorageError, ViewUnavailable } from "../../Errors.ts"
import type { ListedRow, Paging, Query, RowId, ViewStore } from "../../ViewStore.ts"
import { rowKey } from "../views/rows.ts"

/** The rows that were being read are not the ones to answer from, or no longer are. The read has to start again. */
export class NotCurrent extends Data.TaggedError("NotCurrent") {}

export type ReadError = NotCurrent | ViewUnavailable | LimitExceeded | StorageError

export interface Reader {
  /** The text at each id, or `null`. */
  readonly get: (ids: ReadonlyArray<RowId>) => Effect.Effect<ReadonlyArray<string | null>, NotCurrent | StorageError>
  readonly list: (query: Query, paging: Paging) => Effect.Effect<ReadonlyArray<ListedRow>, NotCurrent | StorageError>
  readonly count: (query: Query) => Effect.Effect<number, NotCurrent | StorageError>
}

/** Reads whatever the generation holds. */
export const plainReader = (views: ViewStore["Service"], generation: string): Reader => ({
  get: (ids) =>
    Effect.map(views.get({ generation }, ids), (rows) => {
      const texts = new Map(rows.map((row) => [rowKey(row), row.value]))
      return ids.map((id) => texts.get(rowKey(id)) ?? null)
    }),
  list: (query, paging) => views.list({ generation }, query, paging),
  count: (query) => views.count({ generation }, query)
})

const orNotCurrent = <A>(answer: A | undefined): Effect.Effect<A, NotCurrent> =>
  answer === undefined ? Effect.fail(new NotCurrent()) : Effect.succeed(answer)

/** Fails with `NotCurrent` unless the generation is live and has no marks. */
export const currentReader = (views: ViewStore["Service"], generation: string): Reader => ({
  get: (ids) => Effect.flatMap(views.getIfCurrent(generation, ids), orNotCurrent),
  list: (query, paging) => Effect.flatMap(views.listIfCurrent(generation, query, paging), orNotCurrent),
  count: (query) => Effect.flatMap(views.countIfCurrent(generation, query), orNotCurrent)
})
