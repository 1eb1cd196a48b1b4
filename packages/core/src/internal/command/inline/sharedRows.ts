/**
 * During a deployment, two versions of a view are live, and each release decides on the rows of its own. So that two such
 * decisions on one key still conflict, each of them also changes a row that all versions share. It has only a stamp.
 */
import * as Effect from "effect/Effect"
import type { StorageError } from "../../../Errors.ts"
import type { RowId } from "../../../ViewStore.ts"
import { sha256 } from "../../model/sha256.ts"
import { sharedRowsOf } from "../../views/marks.ts"
import { newStamp } from "../../views/stamps.ts"
import type { Attempt, RowPart, Seen } from "../command.ts"
import type { Followed } from "./followed.ts"
import { keyOf, type LoadedRow, loadedRow, readRows, rememberedRow } from "./rows.ts"
import type { Basis, Standing } from "./standings.ts"

export interface SharedRow extends RowId {
  readonly generation: string
  readonly loaded: LoadedRow
}

/** Nobody decides on a version that is lost. */
export const hasRivalVersion = ({ standings }: Basis, own: Standing): boolean =>
  standings.some((other) => other !== own && other.generation.name === own.generation.name && other.state !== "lost")

/** Call it before the view's own row is read. If that is not read from memory, nor may this one be. */
export const loadSharedRow = (
  attempt: Attempt,
  { id, view }: RowPart,
  mayRemember: boolean
): Effect.Effect<SharedRow, StorageError> => {
  // The key may be personal data.
  const row = { generation: sharedRowsOf(view.name), tenant: id.tenant, key: sha256(id.key) }
  const loaded = mayRemember ? rememberedRow(attempt, keyOf(row.generation, row)) : undefined
  return loaded === undefined
    ? Effect.map(readRows(attempt, row.generation, [row]), ([read]) => ({ ...row, loaded: read! }))
    : Effect.succeed({ ...row, loaded })
}

export const addSharedRows = ({ command }: Attempt, seen: Seen, hasEvents: boolean, followed: Followed): void => {
  const added = new Set<string>()
  for (const { ahead, shared } of seen.rows) {
    const key = shared && keyOf(shared.generation, shared)
    if (shared === undefined || added.size === added.add(key!).size) continue
    const { loaded: before, ...id } = shared
    const after = hasEvents ? loadedRow(newStamp(), null) : before
    const version = { ...id, expectedStamp: before.version }
    if (!hasEvents) followed.rowsRead.push(version)
    else
      followed.rows.push({
        ...version,
        stamp: after.version,
        fullKey: null,
        value: null,
        clearedIndexes: [],
        entries: []
      })
    followed.claims.push({
      key: key!,
      kind: "row",
      cache: command.committer.rows,
      before,
      after,
      canFollow: ahead === undefined
    })
  }
}
