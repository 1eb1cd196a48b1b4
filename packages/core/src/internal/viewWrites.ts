import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Stream from "effect/Stream"
import type { Checkpoint } from "../CheckpointStore.ts"
import type { Envelope, Positioned, StreamId } from "../Envelope.ts"
import { FollowerFailed, InvalidDefinition, type StorageError, type UnreadableEvent } from "../Errors.ts"
import type * as Event from "../Event.ts"
import { readAll, type StoredEvent } from "../EventStore.ts"
import type * as View from "../View.ts"
import type { IndexedRow, RowId } from "../ViewStore.ts"
import { cachedContents, type Contents } from "./catalog/contents.ts"
import { decodeWanted } from "./history.ts"
import { limits, overBytes } from "./limits.ts"
import { encodeWhole } from "./states.ts"
import { storedKey } from "./storedKey.ts"
import type { Stores } from "./stores.ts"
import { storedEntry } from "./viewEntries.ts"
import { decodeRow } from "./viewReads.ts"
import { young } from "./young.ts"

/** A row while events are folded into it. */
interface Cell extends RowId {
  readonly fullKey: string | null
  value: Option.Option<unknown>
  streamVersion: number
  changed: boolean
  readonly isNew: boolean
}

const cellKey = ({ key, tenant }: RowId): string => `${tenant}\0${key}`

const failed = (view: View.Any, position?: number) => (cause: unknown) =>
  new FollowerFailed({ follower: view.name, position, cause })

const invalid = (view: View.Any, problem: string): InvalidDefinition =>
  new InvalidDefinition({ definition: `view "${view.name}"`, problem })

/** The row of an event. An inline view's has to be that of the event's own stream. */
const rowOf = (view: View.Any, { definition }: Checkpoint, envelope: Envelope<Event.Tagged>): RowId | undefined => {
  const row = view.rowOf(envelope)
  const { aggregate, id } = envelope.stream
  if (row === undefined || definition.inline.length === 0) return row
  if (!definition.inline.includes(aggregate)) return undefined
  if (row.key !== id) throw invalid(view, "it is inline, so its key must be stream.id")
  return row
}

/** Reads distinct rows in one statement, unless they are new, and gives the cell of each. */
const loadCells = Effect.fnUntraced(function* (
  { views }: Stores,
  view: View.Any,
  generation: string,
  rows: ReadonlyArray<RowId>,
  isNew = false
) {
  // One `yield*` for all rows, since each makes an object that V8 may come to treat as long-lived. See `young`.
  const keys = yield* Effect.forEach(rows, ({ key }) => storedKey(key))
  const cells = rows.map(({ key, tenant }, index) =>
    young<Cell>({
      tenant,
      key: keys[index]!,
      fullKey: keys[index] === key ? null : JSON.stringify(key),
      value: Option.none(),
      streamVersion: 0,
      changed: false,
      isNew
    })
  )
  if (isNew) return cells
  const byStoredKey = new Map<string, Cell>()
  for (const cell of cells) byStoredKey.set(cellKey(cell), cell)
  for (const row of yield* views.get({ generation }, cells)) {
    const cell = byStoredKey.get(cellKey(row))!
    cell.streamVersion = row.streamVersion
    if (row.value === null) continue
    const decoded = decodeRow(view, row.value)
    if (decoded._tag === "Failure") return yield* failed(view)(decoded.failure)
    cell.value = Option.some(decoded.success)
  }
  return cells
})

const encodeCell = Effect.fnUntraced(function* (view: View.Any, cell: Cell) {
  const { fullKey, isNew, key, streamVersion, tenant } = cell
  const indexes = Object.entries(view.indexes)
  const entries: Array<readonly [string, string]> = []
  const row = {
    tenant,
    key,
    fullKey,
    streamVersion,
    isNew,
    value: null,
    entries: indexes.length > 0 ? entries : undefined
  }
  if (Option.isNone(cell.value)) return row

  const encoded = encodeWhole(view.schema, cell.value.value, true)
  if (encoded._tag === "Failure") return yield* invalid(view, `a value does not fit its schema: ${encoded.failure}`)
  const { copy, text } = encoded.success
  const tooLarge = overBytes("a view's value", text, limits.valueBytes)
  if (tooLarge !== undefined) return yield* tooLarge

  for (const [index, entriesOf] of indexes) {
    const values = Arr.ensure(yield* Effect.try({ try: () => entriesOf(copy), catch: (error) => error }))
    for (const entry of new Set(yield* Effect.forEach(values, storedEntry)))
      if (entry !== undefined) entries.push([index, entry])
  }
  return { ...row, value: text }
})

const storeCells = Effect.fnUntraced(function* (
  { views }: Stores,
  view: View.Any,
  generation: string,
  cells: ReadonlyArray<Cell>
) {
  const changed = cells.filter((cell) => cell.changed)
  const rows: Array<IndexedRow> = yield* Effect.mapError(
    Effect.forEach(changed, (cell) => encodeCell(view, cell)),
    failed(view)
  )
  if (rows.length > 0) yield* views.put(generation, rows)
})

/**
 * In a view with tenancy, nobody could read a row that is made from an event of no tenant. Such events are passed only
 * for an aggregate whose tenancy has changed, where they are history that an operator has let go.
 */
const refuseUnreadableRows = Effect.fnUntraced(function* (
  { events }: Stores,
  view: View.Any,
  envelopes: ReadonlyArray<Positioned<Event.Tagged>>
) {
  const strays = view.tenancy === true ? envelopes.filter(({ stream }) => stream.tenant === "") : []
  if (strays.length === 0) return
  const isExcused = (contents: Contents, { stream }: Envelope<unknown>): boolean =>
    contents.get(stream.aggregate)?.tenancy === "both"
  const contents = yield* cachedContents(events, (known) => strays.every((stray) => isExcused(known, stray)))
  const stray = strays.find((each) => !isExcused(contents, each))
  if (stray === undefined) return
  const problem = `it has tenancy: true, so no tenant could read what it makes of aggregate "${stray.stream.aggregate}", which has no tenants. Fold those events in a view with tenancy: "shared"`
  return yield* failed(view, stray.position)(invalid(view, problem))
})

/** Folds a batch in memory, between one read and one write. */
export const foldBatch = Effect.fnUntraced(function* (
  stores: Stores,
  view: View.Any,
  checkpoint: Checkpoint,
  envelopes: ReadonlyArray<Positioned<Event.Tagged>>
): Effect.fn.Return<void, FollowerFailed | StorageError> {
  const each = (
    step: (envelope: Envelope<Event.Tagged>, index: number) => void
  ): Effect.Effect<void, FollowerFailed> => {
    let index = 0
    return Effect.try({
      try: () => {
        for (; index < envelopes.length; index++) step(envelopes[index]!, index)
      },
      catch: (error) => failed(view, envelopes[index]!.position)(error)
    })
  }

  yield* refuseUnreadableRows(stores, view, envelopes)
  const rows: Array<RowId> = []
  const places = new Map<string, number>()
  const placeOf = (row: RowId): number => {
    const id = cellKey(row)
    if (!places.has(id)) places.set(id, rows.push(row) - 1)
    return places.get(id)!
  }
  const targets: Array<number | undefined> = []
  yield* each((envelope) => {
    const row = rowOf(view, checkpoint, envelope)
    targets.push(row && placeOf(row))
  })

  const cells = yield* loadCells(stores, view, checkpoint.id, rows)
  const inline = checkpoint.definition.inline.length > 0
  yield* each((envelope, index) => {
    const target = targets[index]
    const cell = target === undefined ? undefined : cells[target]
    // An append has written this event into an inline row already.
    if (cell === undefined || envelope.version <= cell.streamVersion) return
    cell.value = view.evolve(cell.value, envelope)
    cell.streamVersion = inline ? envelope.version : 0
    cell.changed = true
  })
  yield* storeCells(stores, view, checkpoint.id, cells)
})

/**
 * Brings a stream's row in an inline view up to version `until`. `fresh` are the last events of that range, which this
 * transaction has just appended; any others that the row lacks are read from the stream.
 */
export const foldStream = Effect.fnUntraced(function* (
  stores: Stores,
  view: View.Any,
  checkpoint: Checkpoint,
  stream: StreamId,
  until: number,
  fresh: ReadonlyArray<StoredEvent>
): Effect.fn.Return<void, FollowerFailed | UnreadableEvent | StorageError> {
  // Until a stream's first events are committed, nobody else can fold them.
  const isNew = until === fresh.length
  const cells = yield* loadCells(stores, view, checkpoint.id, [{ tenant: stream.tenant, key: stream.id }], isNew)
  const cell = cells[0]!
  if (cell.streamVersion >= until) return

  const fold = (events: ReadonlyArray<StoredEvent>) =>
    Effect.flatMap(decodeWanted(view.decoder, events), (envelopes) =>
      Effect.try({
        try: () => {
          for (const envelope of envelopes)
            if (rowOf(view, checkpoint, envelope)) cell.value = view.evolve(cell.value, envelope)
        },
        catch: failed(view)
      })
    )
  const gap = { after: cell.streamVersion, until: until - fresh.length }
  if (gap.after < gap.until) yield* Stream.runForEachArray(readAll(stores.events, stream, gap), fold)
  yield* fold(fresh)
  yield* storeCells(stores, view, checkpoint.id, [{ ...cell, streamVersion: until, changed: true }])
})
