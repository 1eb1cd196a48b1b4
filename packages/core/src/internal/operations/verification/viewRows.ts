/** Compares some stored rows of a view with a fresh fold, while others may be writing them. */
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { Checkpoint } from "../../../CheckpointStore.ts"
import { describeStream } from "../../../Envelope.ts"
import type { StorageError } from "../../../Errors.ts"
import { Lock } from "../../../Lock.ts"
import type { Finding } from "../../../Verification.ts"
import type * as View from "../../../View.ts"
import type { Entry, Row, RowId } from "../../../ViewStore.ts"
import { isSame } from "../../codec/values.ts"
import type { Stores } from "../../context/stores.ts"
import { leaseName } from "../../follow/lease.ts"
import { isInline } from "../../model/storedDefinition.ts"
import { decodeRow } from "../../views/reads.ts"
import { type Folded, type FoldError, type FreshFold, rowKey } from "./freshFold.ts"

/** A rebuild has replaced the generation, and may be deleting its rows. */
class Retired extends Data.TaggedError("Retired") {}

/** One generation, and the fold to compare it with. */
export interface Subject {
  readonly stores: Stores
  readonly view: View.Any
  readonly checkpoint: Checkpoint
  readonly fold: FreshFold
}

/** A row as it is stored and as it should be. */
interface Pair {
  readonly id: RowId
  readonly stored: Row | undefined
  readonly entries: ReadonlyArray<Entry>
  readonly fresh: Folded
  /** Whether a write in progress could explain a difference. */
  readonly isBeingWritten: boolean
}

type CompareError = FoldError | Retired

export const currentPosition = (
  { checkpoints }: Stores,
  { id, name }: Checkpoint
): Effect.Effect<number, Retired | StorageError> =>
  Effect.flatMap(checkpoints.list(name), (all) => {
    const current = all.find((each) => each.id === id && each.role !== "retired")
    return current === undefined ? Effect.fail(new Retired()) : Effect.succeed(current.position)
  })

const readRows = ({ checkpoint, stores }: Subject, ids: ReadonlyArray<RowId>) =>
  Effect.map(
    stores.views.get({ generation: checkpoint.id }, ids),
    (rows) => new Map(rows.map((row) => [rowKey(row), row]))
  )

const readEntries = ({ checkpoint, stores }: Subject, ids: ReadonlyArray<RowId>) =>
  Effect.map(stores.views.entries(checkpoint.id, ids), (entries) => Map.groupBy(entries, rowKey))

/** Rows commit with their checkpoint, so they are as of its position, unless it passed an event of theirs meanwhile. */
const pairsAtCheckpoint = Effect.fnUntraced(function* (subject: Subject, ids: ReadonlyArray<RowId>) {
  const { checkpoint, fold, stores } = subject
  const before = yield* currentPosition(stores, checkpoint)
  const [rows, entries] = [yield* readRows(subject, ids), yield* readEntries(subject, ids)]
  yield* fold.advanceTo(yield* currentPosition(stores, checkpoint))
  return ids.map((id): Pair => {
    const key = rowKey(id)
    const fresh = fold.rows.get(key) ?? {}
    return {
      id,
      stored: rows.get(key),
      entries: entries.get(key) ?? [],
      fresh,
      isBeingWritten: (fresh.last?.position ?? 0) > before
    }
  })
})

/**
 * An inline row says which version of its stream it reflects. If it lacks events that were appended without the view,
 * that counts against it, unless a worker or a rebuild is on its way to them.
 */
const inlinePairs = Effect.fnUntraced(function* (subject: Subject, ids: ReadonlyArray<RowId>) {
  const { checkpoint, fold, stores, view } = subject
  const worker = yield* (yield* Lock).owner(leaseName(view.name, view))
  const isFollowed = worker !== undefined || checkpoint.role === "building"
  const position = yield* currentPosition(stores, checkpoint)
  const [rows, entries, again] = [
    yield* readRows(subject, ids),
    yield* readEntries(subject, ids),
    yield* readRows(subject, ids)
  ]
  yield* currentPosition(stores, checkpoint)

  const pairs: Array<Pair> = []
  for (const id of ids) {
    const key = rowKey(id)
    const stored = rows.get(key)
    const version = stored?.streamVersion ?? 0
    if (stored !== undefined && version > (fold.rows.get(key)?.row?.streamVersion ?? 0)) {
      const streamId = stored.fullKey === null ? id.key : String(JSON.parse(stored.fullKey))
      yield* fold.advanceStream(
        { tenant: id.tenant, aggregate: checkpoint.definition.inline[0]!, id: streamId },
        version
      )
    }
    const fresh = fold.rows.get(key) ?? {}
    const awaitsRepair =
      isFollowed && fresh.last !== undefined && fresh.last.version > version && fresh.last.position > position
    const isBeingWritten = awaitsRepair || version !== (again.get(key)?.streamVersion ?? 0)
    pairs.push({ id, stored, entries: entries.get(key) ?? [], fresh, isBeingWritten })
  }
  return pairs
})

/** Equal values can have different texts, as when a schema's fields were put in another order. */
const isSameValue = (view: View.Any, stored: string, fresh: string): boolean => {
  if (stored === fresh) return true
  const values = Result.all([decodeRow(view, stored), decodeRow(view, fresh)])
  return Result.isSuccess(values) && isSame(...values.success)
}

const problems = {
  MissingRow: "lacks a row",
  SurplusRow: "has a row that a fresh fold does not give",
  WrongRow: "has a row that differs from a fresh fold",
  WrongIndex: "has index entries that differ from a fresh fold"
} as const

const differenceOf = (view: View.Any, { entries, fresh, stored }: Pair): keyof typeof problems | undefined => {
  const [actual, expected] = [stored?.value ?? null, fresh.row?.value ?? null]
  if (actual === null && expected !== null) return "MissingRow"
  if (actual !== null && expected === null) return "SurplusRow"
  if (actual !== null && expected !== null && !isSameValue(view, actual, expected)) return "WrongRow"
  const actualEntries = entries.map(({ index, value }) => `${index}\0${value}`).sort()
  const expectedEntries = (fresh.row?.entries ?? []).map((entry) => entry.join("\0")).sort()
  return isSame(actualEntries, expectedEntries) ? undefined : "WrongIndex"
}

/** A key may come from a payload, so a row is named by its last event. */
const findingOf = (view: View.Any, kind: keyof typeof problems, { fresh: { last }, id }: Pair): Finding => {
  const subject = `View "${view.name}"${id.tenant === "" ? "" : ` of tenant ${JSON.stringify(id.tenant)}`}`
  const origin =
    last === undefined ? "" : ` The row's last event is version ${last.version} of ${describeStream(last.stream)}.`
  const message = `${subject} ${problems[kind]}.${origin} Rebuild the view`
  return { kind, view: view.name, ...(last && { stream: last.stream, version: last.version }), message }
}

/** A row that differs while it is being written is read again, and left out if that happens each time. */
export const compareRows = Effect.fnUntraced(function* (
  subject: Subject,
  ids: ReadonlyArray<RowId>
): Effect.fn.Return<ReadonlyArray<Finding>, CompareError, Lock> {
  const readPairs = isInline(subject.checkpoint.definition) ? inlinePairs : pairsAtCheckpoint
  const findings: Array<Finding> = []
  for (let attempt = 0; attempt < 5 && ids.length > 0; attempt++) {
    const toRetry: Array<RowId> = []
    for (const pair of yield* readPairs(subject, ids)) {
      const kind = differenceOf(subject.view, pair)
      if (kind === undefined) continue
      if (pair.isBeingWritten) toRetry.push(pair.id)
      else findings.push(findingOf(subject.view, kind, pair))
    }
    ids = toRetry
  }
  return findings
})
