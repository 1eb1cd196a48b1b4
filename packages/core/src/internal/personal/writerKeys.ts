/**
 * The keys for commits. Making a key takes several statements, so the commits that come together go through them as one.
 * Each call is answered by a read that began after it was made, and no key is kept.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { StorageError } from "../../Errors.ts"
import { type SubjectId, subjectKey } from "../../KeyStore.ts"
import { areKeysChecked, isApart, type KeyAccess } from "../keys/header.ts"
import { findOrMakeKeys, masterTrustedMillis } from "../keys/keyring.ts"
import { type Key, newEntry, type Tombstone } from "../keys/values.ts"
import type { MasterKey } from "../model/masterKeys.ts"
import { makeBatcher } from "../shared/batcher.ts"
import { inRealTime } from "../shared/realTime.ts"
import { type KeysOf, lookUp } from "./keys.ts"
import { refuseLost } from "./lostKeys.ts"

/** The subjects of one commit. */
export interface Wanted {
  readonly subjects: ReadonlyArray<SubjectId>
  /** Whether they probably have no keys yet. */
  readonly seemNew: boolean
}

type Found = Effect.Effect<KeysOf<Key | Tombstone>, StorageError>

export interface WriterKeys {
  readonly access: KeyAccess
  /** What each subject has, after a key has been made for those that had nothing. */
  readonly find: (wanted: Wanted) => Found
}

/** A batch may be waiting for a key that an open transaction has made. Its calls then go on one by one. */
const patience = "1 second"

export const makeWriterKeys = Effect.fnUntraced(function* (access: KeyAccess) {
  const { masters, storage, store } = access
  /** Looking for a lost key takes more reads, which the first commits of streams are spared. */
  const findFor = (calls: ReadonlyArray<Wanted>, onMaster?: (master: MasterKey) => void): Found => {
    const check = (missing: ReadonlyArray<SubjectId>) => {
      const older = new Set(calls.flatMap(({ seemNew, subjects }) => (seemNew ? [] : subjects.map(subjectKey))))
      return refuseLost(
        access,
        missing.filter((subject) => older.has(subjectKey(subject)))
      )
    }
    return lookUp(
      calls.flatMap(({ subjects }) => subjects),
      (distinct) => findOrMakeKeys(access, distinct, { check, onMaster })
    )
  }

  /** The last read at which the store has passed its checks, and so has told which master key is current. */
  let checked: { readonly at: number; readonly master: MasterKey } | undefined

  const context = yield* Effect.context<never>()
  /** Runs a step for all the commits that come together. It gives none to those that have to go on alone. */
  const shared = <A>(step: (calls: ReadonlyArray<Wanted>) => Effect.Effect<A, StorageError>) =>
    makeBatcher(context, 1, (calls: ReadonlyArray<Wanted>) =>
      inRealTime(Effect.timeoutOption(storage.detach(step(calls)), patience)).pipe(
        Effect.tapError(() => Effect.sync(() => (checked = undefined))),
        // Any other failure may be due to one subject's key.
        Effect.catchIf(
          ({ reason }) => reason !== "Unavailable" && calls.length > 1,
          () => Effect.succeedNone
        ),
        Effect.map((result) => calls.map(() => result))
      )
    )

  const findShared = shared((calls) => {
    const at = performance.now()
    return findFor(calls, (master) => (checked = { at, master }))
  })

  /**
   * Keys for new subjects can be stored before the first read, which spares the second. It is a step of its own, so that
   * the reads of other commits do not wait for that write.
   */
  const createShared = shared((calls) => {
    if (checked === undefined || performance.now() - checked.at >= masterTrustedMillis) return Effect.void
    const { master } = checked
    const entries = calls.flatMap(({ subjects }) => subjects).map((each) => newEntry(masters, master, each))
    return store.create(entries, { forCommit: areKeysChecked(access) })
  })

  const createAndFindShared = (wanted: Wanted) =>
    Effect.flatMap(createShared(wanted), (created) =>
      Option.isSome(created) ? findShared(wanted) : Effect.succeedNone
    )

  const find: WriterKeys["find"] = ({ seemNew, subjects }) => {
    // Other streams may have used a key that only its own database has lost.
    const wanted = { subjects, seemNew: seemNew && !isApart(access) }
    return Effect.flatMap(storage.inTransaction, (isOpen) =>
      isOpen
        ? findFor([wanted])
        : Effect.flatMap(wanted.seemNew ? createAndFindShared(wanted) : findShared(wanted), (keyOf) =>
            Option.isSome(keyOf) ? Effect.succeed(keyOf.value) : findFor([wanted])
          )
    )
  }
  return { access, find } satisfies WriterKeys
})
