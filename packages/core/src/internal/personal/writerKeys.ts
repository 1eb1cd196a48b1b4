/**
 * The keys for commits. Making a key takes several statements, so the commits that come together go through them as one.
 * Each call is answered by a statement that began after it was made, and no key is kept.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { KeyVersion } from "../../Commit.ts"
import type { StorageError } from "../../Errors.ts"
import { type SubjectId, subjectKey } from "../../KeyStore.ts"
import { areKeysChecked, type Header, headerVersion, isApart, type KeyAccess } from "../keys/header.ts"
import { findOrMakeKeys, masterTrustedMillis } from "../keys/keyring.ts"
import { type Key, newKey, type Tombstone, wrap } from "../keys/values.ts"
import type { MasterKey } from "../model/masterKeys.ts"
import { makeBatcher } from "../shared/batcher.ts"
import { inRealTime } from "../shared/realTime.ts"
import { distinctSubjects, type KeysOf, keyVersionsOf, lookUp } from "./keys.ts"
import { refuseLost } from "./lostKeys.ts"

/** The subjects of one commit. */
export interface Wanted {
  readonly subjects: ReadonlyArray<SubjectId>
  /** Whether they probably have no keys yet. */
  readonly seemNew: boolean
}

export interface Found {
  readonly keyOf: KeysOf<Key | Tombstone>
  /** For the commit to check. */
  readonly versions: ReadonlyArray<KeyVersion>
}

export interface WriterKeys {
  readonly access: KeyAccess
  /** What each subject has, after a key has been made for those that had nothing. */
  readonly find: (wanted: Wanted) => Effect.Effect<Found, StorageError>
}

/** A batch may be waiting for a key that an open transaction has made. Its calls then go on one by one. */
const patience = "1 second"

const isTrusted = (readAt: number): boolean => performance.now() - readAt < masterTrustedMillis

export const makeWriterKeys = Effect.fnUntraced(function* (access: KeyAccess) {
  const { storage, store } = access
  /** Looking for a lost key takes more reads, which the first commits of streams are spared. */
  const findFor = (calls: ReadonlyArray<Wanted>, onMaster?: (master: MasterKey, header: Header) => void) => {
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
  let checked: { readonly at: number; readonly master: MasterKey; readonly header: Header } | undefined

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
    return findFor(calls, (master, header) => (checked = { at, master, header }))
  })

  /**
   * Keys for new subjects are stored without a read before. If the store takes them all, no read has to follow either,
   * because the commit can check that the header is unchanged. This is a step of its own, so that the reads of other
   * commits do not wait for the write.
   */
  const createShared = shared(
    Effect.fnUntraced(function* (calls) {
      if (checked === undefined || !isTrusted(checked.at)) return undefined
      const { at, header, master } = checked
      const subjects = distinctSubjects(calls.flatMap(({ subjects }) => subjects))
      const keys = new Map(subjects.map((subject) => [subjectKey(subject), newKey()]))
      const keyOf = (subject: SubjectId): Key => keys.get(subjectKey(subject))!
      const forCommit = areKeysChecked(access)
      const entries = subjects.map((subject) => ({ subject, value: wrap(master, subject, keyOf(subject)) }))
      const tookAll = (yield* store.create(entries, { forCommit })) === true
      // A rotation may have missed keys that were stored later than that, and the read wraps those again.
      return forCommit && tookAll && isTrusted(at) ? { keyOf, header: headerVersion(header) } : undefined
    })
  )

  const found = ({ subjects }: Wanted, keyOf: Found["keyOf"], ...more: Array<KeyVersion>): Found => ({
    keyOf,
    versions: keyVersionsOf(access, subjects, keyOf).concat(more)
  })

  const findAlone = (wanted: Wanted) => Effect.map(findFor([wanted]), (keyOf) => found(wanted, keyOf))

  const findTogether = (wanted: Wanted) =>
    Effect.flatMap(findShared(wanted), (keyOf) =>
      Option.isSome(keyOf) ? Effect.succeed(found(wanted, keyOf.value)) : findAlone(wanted)
    )

  const createTogether = (wanted: Wanted) =>
    Effect.flatMap(createShared(wanted), (created) => {
      if (Option.isNone(created)) return findAlone(wanted)
      const made = created.value
      return made === undefined ? findTogether(wanted) : Effect.succeed(found(wanted, made.keyOf, made.header))
    })

  const find: WriterKeys["find"] = ({ seemNew, subjects }) => {
    // Other streams may have used a key that only its own database has lost.
    const wanted = { subjects, seemNew: seemNew && !isApart(access) }
    return Effect.flatMap(storage.inTransaction, (isOpen) =>
      isOpen ? findAlone(wanted) : wanted.seemNew ? createTogether(wanted) : findTogether(wanted)
    )
  }
  return { access, find } satisfies WriterKeys
})
