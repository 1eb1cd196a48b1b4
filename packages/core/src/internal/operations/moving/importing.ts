/** An import reads all its input, checks it against the target, and only then stores anything. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type * as Stream from "effect/Stream"
import type * as Aggregate from "../../../Aggregate.ts"
import { NotAllowed } from "../../../Errors.ts"
import type * as Follower from "../../../Follower.ts"
import type { ImportOptions, ImportProgress, ImportResult } from "../../../Moving.ts"
import type { Store } from "../../catalog/entries.ts"
import { readImports, recordImport, toHeld } from "../../catalog/imports.ts"
import { describeFields } from "../../catalog/personalFields.ts"
import { outsideTransaction, stores as allStores } from "../../context/stores.ts"
import { announceRenames } from "../../follow/renames.ts"
import { holdingWriters } from "../../history/holdingWriters.ts"
import { type KeyAccess, takeOver } from "../../keys/header.ts"
import { addKeys, destroyKey, keyAccess } from "../../keys/keyring.ts"
import { limits, refuse } from "../../model/limits.ts"
import { sha256 } from "../../model/sha256.ts"
import { NotFound } from "../errors.ts"
import { erase } from "../forgetting/erase.ts"
import { encryptExecutions } from "../forgetting/executions.ts"
import { fieldsInTheClear } from "../forgetting/forget.ts"
import { removePurgedKeys } from "../forgetting/reconcile.ts"
import { planAggregates, recordAggregates, recordEditions, recordFields, recordRenames } from "./catalog.ts"
import { refuseToDropCursors } from "./followers.ts"
import { checkPayloads, definitionsFor, sealed } from "./foreign.ts"
import { inlineProjections, markInline, rebuildInlineProjections } from "./inline.ts"
import { readInput } from "./input.ts"
import { definitionsToSeal } from "./inTheClear.ts"
import { fromLine, type KeyPlan, planKeys } from "./keys.ts"
import type { Piece } from "./pieces.ts"
import { badSelection, nothingSelected, streamsOf, tenantOf } from "./selection.ts"
import { makeSpool, spooling } from "./spool.ts"
import { otherImport, storeEvents } from "./storing.ts"
import { checkAgainst } from "./target.ts"
import { refuseClosed } from "./tenants.ts"

/** The application, as far as `Operations` knows it. */
export interface Definitions {
  readonly aggregates: ReadonlyArray<Aggregate.Any>
  readonly followers: ReadonlyArray<Follower.Any<never>>
}

/** Keys come before events, so that no reader meets a value that it cannot open. */
const storeKeys = Effect.fnUntraced(function* (
  access: KeyAccess,
  { counts, lines }: KeyPlan,
  hasEvents: boolean,
  wasOpen: (tenant: string) => boolean
) {
  for (const block of lines.blocks()) {
    for (const page of Arr.chunksOf(block.map(fromLine), limits.pageRows)) {
      for (const [n, stored] of (yield* addKeys(access, page)).entries()) {
        const { key, subject } = page[n]!
        if (stored._tag === "Tombstone" || (key._tag === "Key" && key.id === stored.id)) continue
        if (key._tag === "Key")
          return yield* new NotAllowed({
            operation: "This import",
            problem: "since a writer has just made another key for one of its subjects"
          })
        yield* hasEvents ? erase(subject, key) : destroyKey(access, subject, key)
      }
    }
  }
  // A purge may have passed since the checks.
  if (counts.keys + counts.tombstones > 0) yield* removePurgedKeys(wasOpen)
})

/** A tombstone does nothing about values that the target has stored before their field became personal. */
const ensureErased = Effect.fnUntraced(function* (store: Store, { forgottenKinds }: KeyPlan) {
  for (const kind of forgottenKinds) yield* encryptExecutions(kind)
  const open = (yield* fieldsInTheClear(store)).filter(({ kind }) => forgottenKinds.has(kind))
  if (open.length === 0) return
  return yield* new NotAllowed({
    operation: "Forgetting those whom the source has forgotten",
    problem: `while stored events may have ${describeFields(open)} in the clear. The rest of the import is done. To finish it, run "eventfold encrypt", or Personal.encryptStored`
  })
})

export const importEvents = Effect.fnUntraced(
  function* <E, R>(
    { aggregates, followers }: Definitions,
    source: Stream.Stream<Uint8Array | string, E, R>,
    options: ImportOptions<E>
  ) {
    const [stores, access, spool] = [yield* allStores, yield* keyAccess, yield* makeSpool]
    const { events, storage } = stores
    yield* refuse(badSelection(options))
    yield* outsideTransaction(storage, "Importing")
    const progress = (phase: ImportProgress["phase"], total?: number) => (events: number) =>
      options.onProgress?.({ phase, events, total }) ?? Effect.void

    const input = yield* readInput(source, options, spool, progress("reading"))
    const isOfAll = tenantOf(options) === undefined
    if (!isOfAll && input.events === 0) return yield* nothingSelected(options, "The input has")
    const foreign = definitionsFor(input, aggregates)
    yield* checkPayloads(input, foreign)

    const checkedAt = yield* events.head
    const { unfinished } = yield* readImports(events)
    const isWholeExport = input.header.scope === "everything"
    const mayBeWhole = isWholeExport && isOfAll && options.deliver !== false
    const isWhole = mayBeWhole && (unfinished?.isWhole ?? checkedAt === 0)
    const delivers = !isWhole && options.deliver === true
    const record = {
      digest: sha256(`${input.digest} ${isWhole} ${delivers}`),
      isWhole,
      holds: isWhole ? [{}] : input.streams.map(toHeld)
    }
    if (unfinished !== undefined && unfinished.digest !== record.digest) return yield* otherImport(unfinished)

    const checkEvents = Effect.fnUntraced(function* (isEmpty: boolean) {
      const whyClosed = yield* refuseClosed(events, "import")
      if (!isWhole) for (const block of input.tenants.blocks()) yield* refuse(block.map(whyClosed).find(Boolean))
      const lacking = yield* checkAgainst(access, input, { isEmpty, isWhole }, progress("checking", input.events))
      return { lacking, isOpen: (tenant: string) => isWhole || whyClosed(tenant) === undefined }
    })
    const entries = yield* planAggregates(events, input, aggregates, isWhole)
    const { isOpen, lacking } = yield* checkEvents(checkedAt === 0)
    if (mayBeWhole && !isWhole && options.deliver === undefined) yield* refuseToDropCursors(stores, input, lacking > 0)
    const makeSeal = Effect.map(
      isWhole || lacking === 0 ? Effect.succeed(foreign) : definitionsToSeal(access, input, foreign, aggregates),
      (definitions) => (pieces: ReadonlyArray<Piece>) => sealed(access, definitions, pieces)
    )
    const seal = yield* makeSeal
    const findLackingKeys = () =>
      planKeys({ ...access, takesOver: isWhole }, input.mentions, spool, isOpen, streamsOf(options)?.[0])
    const keys = yield* findLackingKeys()
    yield* inlineProjections(stores, input, followers)
    const result = (stored: number): ImportResult => ({
      kind: isWhole ? "whole" : "partial",
      isWholeExport,
      stored,
      skipped: input.events - stored,
      ...keys.counts
    })
    if (options.dryRun === true) return result(lacking)
    yield* options.onChecked?.(result(lacking)) ?? Effect.void

    if (isWhole) yield* takeOver(access)
    yield* storeKeys(access, keys, !isWhole, isOpen)
    yield* recordFields(stores, input, aggregates)
    yield* recordAggregates(events, entries)
    yield* announceRenames(stores, yield* recordRenames(events, input))
    const stored =
      lacking === 0 && !isWhole && unfinished === undefined
        ? 0
        : yield* storeEvents({
            stores,
            input,
            record,
            delivers,
            isAllNew: lacking === input.events,
            seal,
            checkedAt,
            recheck: Effect.andThen(checkEvents(false), makeSeal),
            renumber: yield* recordEditions(events, isWhole ? input.catalog : []),
            onProgress: progress("storing", input.events)
          })
    // The transactions have checked only the keys of sealed events. A failover may have lost tombstones, or originals' keys.
    if (keys.counts.keys + keys.counts.tombstones > 0) yield* storeKeys(access, yield* findLackingKeys(), true, isOpen)
    yield* Effect.andThen(storage.notify("events"), storage.notify("checkpoints"))
    yield* rebuildInlineProjections(stores, input, followers)
    if (!isWhole) yield* ensureErased(events, keys)
    return result(stored)
  },
  (effect) => Effect.scoped(spooling(effect))
)

/** Lets writers at the streams of a partial import again, although some may lack their later events. */
export const abandonImport = Effect.fnUntraced(function* ({ followers }: Definitions) {
  const stores = yield* allStores
  yield* outsideTransaction(stores.storage, "Abandoning an import")
  const abandon = Effect.gen(function* () {
    const imports = yield* readImports(stores.events)
    const { unfinished } = imports
    if (unfinished === undefined) return yield* new NotFound({ kind: "import", message: "No import is unfinished" })
    if (unfinished.isWhole) {
      const problem = "since its subscribers would have no checkpoints. Finish it, or start over with a new database"
      return yield* new NotAllowed({ operation: "Abandoning a whole import", problem })
    }
    yield* markInline(stores, undefined)
    yield* recordImport(stores.events, imports, { ended: unfinished.digest })
  })
  yield* inlineProjections(stores, undefined, followers)
  yield* holdingWriters(stores, abandon)
  yield* rebuildInlineProjections(stores, undefined, followers)
})
