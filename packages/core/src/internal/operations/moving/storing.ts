/** Stores the events of an input that has been checked. */
import * as Effect from "effect/Effect"
import { InvalidInput, NotAllowed, StorageError, type UnreadableEvent } from "../../../Errors.ts"
import type { OperationError } from "../../../Operations.ts"
import { holdsStream, type Import, type Imports, readImports, recordImport } from "../../catalog/imports.ts"
import { noteImported, readFields } from "../../catalog/personalFields.ts"
import { withImportMark } from "../../codec/imported.ts"
import { sealedTextOf } from "../../codec/personal/executions.ts"
import { needsOf } from "../../personal/needs.ts"
import type { Stores } from "../../context/stores.ts"
import { holdingWriters } from "../../history/holdingWriters.ts"
import { requireMark } from "../../log/rewinds.ts"
import { isAct } from "../../model/acts.ts"
import { refuse } from "../../model/limits.ts"
import { requireKeys } from "../../personal/lostKeys.ts"
import { addToIndex } from "../../personal/subjects.ts"
import { type BlockWriter, storeBlocks } from "./blocks.ts"
import type { Renumber } from "./catalog.ts"
import { alertProjections, restoreFollowers } from "./followers.ts"
import { markInline } from "./inline.ts"
import type { Input } from "./input.ts"
import { countEvents, type Piece } from "./pieces.ts"
import { lackingOf } from "./target.ts"

/** Encrypts the personal values that the input has in the clear, and the target must not. */
type Seal = (pieces: ReadonlyArray<Piece>) => Effect.Effect<ReadonlyArray<Piece>, UnreadableEvent | StorageError>

/** An import that has passed its checks. */
export interface Job {
  readonly stores: Stores
  readonly input: Input
  readonly record: Import
  readonly delivers: boolean
  /** Whether the target lacks every event of the input, at the versions that the input gives. */
  readonly isAllNew: boolean
  readonly seal: Seal
  /** The head at which the checks began. */
  readonly checkedAt: number
  /** Runs the checks against the target again. After an erasure there may be more to encrypt. */
  readonly recheck: Effect.Effect<Seal, OperationError>
  readonly renumber: Renumber
  readonly onProgress: (events: number) => Effect.Effect<void>
}

export const otherImport = ({ isWhole }: Import): NotAllowed =>
  new NotAllowed({
    operation: "This import",
    problem: `while another is unfinished. Run that one again, with the same input and options, or ${isWhole ? "start over with a new database" : `give it up with "eventfold import --abandon"`}`
  })

const insert = Effect.fnUntraced(function* (
  { delivers, record, stores }: Job,
  pieces: ReadonlyArray<Piece>,
  turn: Effect.Effect<void, StorageError>
) {
  const usual = record.isWhole ? undefined : delivers ? "delivered" : "quiet"
  yield* stores.events.insert(
    pieces.map((piece) => ({
      ...piece,
      position: record.isWhole ? piece.position : undefined,
      metadata: withImportMark(piece.metadata, piece.isQuiet ? "quiet" : usual)
    })),
    turn
  )
  const sealed = pieces.flatMap(({ events, recordedAt, stream }) =>
    events.flatMap(({ id, name, payload }) =>
      sealedTextOf({ payload, stream }) ? [{ id, name, payload, recordedAt, stream }] : []
    )
  )
  yield* requireKeys(
    stores.keys,
    sealed.flatMap((event) => needsOf(event) ?? [])
  )
  yield* addToIndex(stores.views, sealed)
  yield* noteImported(stores.events, () =>
    pieces.flatMap(({ events, stream }) => events.map((event) => ({ ...event, stream })))
  )
})

/** Whether anyone has written, since the checks began, what could make them come out differently. */
const hasTargetMoved = ({ checkedAt, record, stores }: Job): Effect.Effect<boolean, StorageError> =>
  Effect.map(stores.events.appendedAfter(checkedAt, undefined), (ranges) =>
    ranges.some((range) => isAct(range) || holdsStream(record, range.stream))
  )

/** A partial import of one block needs no record of its start: nobody can see a part of it. */
const storeAtOnce = Effect.fnUntraced(function* (job: Job) {
  const { input, stores } = job
  const imports = yield* readImports(stores.events)
  yield* refuse(imports.unfinished && otherImport(imports.unfinished))
  const seal = (yield* hasTargetMoved(job)) ? yield* job.recheck : job.seal
  const pieces = yield* lackingOf(stores.events, [...input.pieces.blocks()].flat(), false)
  if (pieces.length === 0) return 0
  yield* insert(job, yield* seal(pieces), Effect.void)
  yield* markInline(stores, input, pieces)
  // An encryption may be under way, and has to learn of these events.
  if ((yield* readFields(stores.events)).some(({ state }) => state === "guarded"))
    yield* recordImport(stores.events, imports, { ended: job.record.digest })
  return countEvents(pieces)
})

/** Gives false if it resumes an import that had begun before. */
const begin = Effect.fnUntraced(function* (job: Job) {
  const { record, stores } = job
  const imports = yield* readImports(stores.events)
  if (imports.unfinished?.digest === record.digest) return false
  yield* refuse(imports.unfinished && otherImport(imports.unfinished))
  if (record.isWhole && (yield* hasTargetMoved(job))) {
    const problem =
      "it was empty, but got events while the input was checked. Stop its writers, and start over with a new database"
    return yield* new InvalidInput({ input: "target", problem })
  }
  yield* recordImport(stores.events, imports, record)
  if (record.isWhole) yield* alertProjections(stores)
  return true
})

/** Ends this import, unless another run of it has. */
const end = <E>({ record, stores }: Job, lastStep: Effect.Effect<void, E>) =>
  holdingWriters(
    stores,
    Effect.flatMap(readImports(stores.events), (imports: Imports) =>
      imports.unfinished?.digest === record.digest
        ? Effect.andThen(lastStep, recordImport(stores.events, imports, { ended: record.digest }))
        : Effect.void
    )
  )

const overtaken = (): StorageError =>
  new StorageError({
    reason: "Failed",
    problem:
      "the log has gone past the import. Either it is running twice, or the database has failed over and the import has to start over in a new one"
  })

const requireUnfinished = ({ record, stores }: Job): Effect.Effect<void, StorageError> =>
  Effect.flatMap(readImports(stores.events), ({ unfinished }) =>
    unfinished?.digest === record.digest
      ? Effect.void
      : Effect.fail(
          new StorageError({ reason: "Failed", problem: "another process has finished or abandoned this import" })
        )
  )

const storeInBlocks = Effect.fnUntraced(function* (job: Job) {
  const { input, isAllNew, record, stores } = job
  const head = yield* stores.events.markedHead
  // The version of an act depends on those that the blocks before it have added.
  const renumbersActs = input.hasActs && !record.isWhole
  let [stored, passed] = [0, 0]

  const writer: BlockWriter<UnreadableEvent> = {
    prepare: Effect.fnUntraced(function* (block, earlier) {
      if (renumbersActs) yield* earlier
      const pieces = isAllNew && !renumbersActs ? block : yield* lackingOf(stores.events, block, record.isWhole)
      if (record.isWhole && (pieces[0]?.position ?? Infinity) <= head.position) return yield* overtaken()
      return yield* job.seal(pieces)
    }),
    insert: (pieces, turn) => insert(job, pieces, Effect.andThen(turn, requireUnfinished(job))),
    onStored: (block, pieces) => {
      stored += countEvents(pieces)
      return job.onProgress((passed += countEvents(block)))
    }
  }
  const isIntact = yield* storeBlocks(stores, input.pieces.blocks(), writer, requireMark(stores.events, head))
  return { isIntact, stored }
})

/** Gives the number of events that it has stored. */
export const storeEvents = Effect.fnUntraced(function* (job: Job) {
  const { input, record, stores } = job
  const { unfinished } = yield* readImports(stores.events)
  if (input.isOneBlock && !record.isWhole && unfinished === undefined) {
    const stored = yield* holdingWriters(stores, storeAtOnce(job))
    return yield* Effect.as(job.onProgress(input.events), stored)
  }

  const hasBegun = yield* holdingWriters(stores, begin(job))
  const recheck = Effect.tapError(job.recheck, () => (hasBegun ? end(job, Effect.void) : Effect.void))
  const checked = (yield* hasTargetMoved(job)) ? { ...job, isAllNew: false, seal: yield* recheck } : job
  const { isIntact, stored } = yield* storeInBlocks(checked)
  const lastStep = Effect.gen(function* () {
    yield* isIntact
    if (record.isWhole) yield* restoreFollowers(stores, input, job.renumber)
    yield* markInline(stores, input)
  })
  return yield* Effect.as(end(job, lastStep), stored)
})
