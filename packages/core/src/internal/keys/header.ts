/**
 * A key store has one entry about itself: its identity, and the master key that wraps new keys. The events' catalog
 * records that identity. Every read of keys reads the header too, so a process with the wrong store or the wrong master
 * key is refused before it can make a key, or take a tombstone for its own.
 */
import * as SecureRandom from "effect/crypto/SecureRandom"
import * as Effect from "effect/Effect"
import type { KeyVersion } from "../../Commit.ts"
import { StorageError } from "../../Errors.ts"
import type { EventStore } from "../../EventStore.ts"
import { type KeyStore, none, type SubjectId } from "../../KeyStore.ts"
import type { Storage } from "../../Storage.ts"
import type { ViewStore } from "../../ViewStore.ts"
import { readEntries } from "../catalog/entries.ts"
import { type KeyStoreEntry, keyStoreSubject } from "../catalog/putBack.ts"
import { parseJson } from "../codec/json.ts"
import { type MasterKey, noMasterKey } from "../model/masterKeys.ts"
import { lacksMasterKey, type Unwrapping } from "./values.ts"

/** What keys are read and written with. */
export interface KeyAccess extends Unwrapping {
  readonly storage: Storage["Service"]
  readonly events: EventStore["Service"]
  readonly store: KeyStore["Service"]
  /** It has the index of subjects, and the ledger of acts. A reader of the log need not have one. */
  readonly views: ViewStore["Service"] | undefined
  /** Whether events that name no key store yet may take one that has been claimed. */
  readonly takesOver?: boolean
}

/** Whether the keys may go back in time without the events, or the events without the keys. */
export const isApart = ({ storage, store }: KeyAccess): boolean => store !== none && store.storage !== storage.id

/** Whether a commit is refused if the database has lost one of its keys. */
export const areKeysChecked = (access: KeyAccess): boolean =>
  access.store.isCheckedByCommits === true && !isApart(access)

export interface Header {
  readonly store: string
  readonly master: string
  /** Set once some events have named this store for good. An erasure or a purge in other events would destroy their keys. */
  readonly isClaimed?: true
  /** A random mark, from the moment that its keys begin to move to another store. */
  readonly moved?: string
  /** Set once that store has them all. */
  readonly copied?: true
  /** The mark of the move that has brought the keys here. */
  readonly arrived?: string
}

/** No subject has an empty id. */
export const headerSubject: SubjectId = { tenant: "", kind: "eventfold.keys", id: "" }

/** Has a commit check that the header is still this one. */
export const headerVersion = (header: Header): KeyVersion => ({ subject: headerSubject, start: JSON.stringify(header) })

/** The header as it is, unchecked. */
export const readHeader = (store: KeyStore["Service"]): Effect.Effect<Header | undefined, StorageError> =>
  Effect.map(store.get([headerSubject]), ([text]) => (text === undefined ? undefined : parseJson(text)))

/** It does nothing if the header is no longer as expected. */
export const replaceHeader = (
  store: KeyStore["Service"],
  expected: Header | undefined,
  header: Header
): Effect.Effect<void, StorageError> => {
  const entry = { subject: headerSubject, value: JSON.stringify(header) }
  return expected === undefined
    ? store.create([entry])
    : store.replace([{ ...entry, expected: JSON.stringify(expected) }])
}

/** The identity changes only if the events go back to before their first key, so it is cached until a check fails. */
const identities = new WeakMap<EventStore["Service"], string>()

/** The identity of the key store that these events use, if they have used one. */
export const recordedStore = Effect.fnUntraced(function* ({ events, storage }: KeyAccess) {
  if (identities.has(events)) return identities.get(events)
  const recorded = (yield* readEntries<KeyStoreEntry>(events, keyStoreSubject))[0]?.store
  if (recorded !== undefined && !(yield* storage.inTransaction)) identities.set(events, recorded)
  return recorded
})

const wrongStore = (problem: string): StorageError =>
  new StorageError({
    reason: "WrongKeyStore",
    problem: `${problem}. Give this process the same key store as the others, as by keysUrl or EVENTFOLD_KEYS_URL`
  })

const claimedByOthers = (): StorageError =>
  new StorageError({
    reason: "WrongKeyStore",
    problem: `this process's key store belongs to another database of events. Give this one a key store of its own. If it is that database, restored to before its first key, run "eventfold keys reconcile"`
  })

const checkHeader = (
  { masters, takesOver }: KeyAccess,
  header: Header,
  recorded: string | undefined
): StorageError | undefined => {
  if (header.moved) return wrongStore("the keys have been moved out of this process's key store")
  if (header.store !== (recorded ?? header.store)) return wrongStore("this process's key store belongs to other events")
  if (recorded === undefined && header.isClaimed && !takesOver) return claimedByOthers()
  return header.master === noMasterKey.id || masters.some(({ id }) => id === header.master)
    ? undefined
    : lacksMasterKey(masters, header.master, "the keys are")
}

export interface Reading {
  /** Absent if no key has been stored yet. */
  readonly header: Header | undefined
  /** Whether the events' catalog names this store. */
  readonly isRecorded: boolean
  readonly values: ReadonlyArray<string | undefined>
}

const readAndCheck = Effect.fnUntraced(function* (
  access: KeyAccess,
  subjects: ReadonlyArray<SubjectId>
): Effect.fn.Return<Reading, StorageError> {
  // The header is stored before the catalog names it, so they are read in the other order.
  let recorded = yield* recordedStore(access)
  const [text, ...values] = yield* access.store.get([headerSubject, ...subjects])
  if (text === undefined) {
    if (recorded !== undefined)
      return yield* wrongStore("these events have keys, but this process's key store is empty")
    return { header: undefined, isRecorded: false, values }
  }
  const header: Header = parseJson(text)
  // It is claimed only after the catalog names it.
  if (header.isClaimed) recorded ??= yield* recordedStore(access)
  const refusal = checkHeader(access, header, recorded)
  return refusal === undefined ? { header, isRecorded: recorded !== undefined, values } : yield* refusal
})

/** Reads entries along with the header, and refuses a key store or a master key that is not the right one. */
export const readChecked = (
  access: KeyAccess,
  subjects: ReadonlyArray<SubjectId>
): Effect.Effect<Reading, StorageError> =>
  Effect.catchIf(
    readAndCheck(access, subjects),
    ({ reason }) => reason === "WrongKeyStore",
    () => {
      // A failover or a restore may have taken back the identity that was cached.
      identities.delete(access.events)
      return readAndCheck(access, subjects)
    }
  )

/** Gives the store a header if it has none, and has the events' catalog name it. */
const tieToEvents = Effect.fnUntraced(function* (access: KeyAccess) {
  yield* replaceHeader(access.store, undefined, {
    store: SecureRandom.randomHexUnsafe(16),
    master: access.masters[0]!.id
  })
  const { header, isRecorded } = yield* readChecked(access, [])
  if (header === undefined || isRecorded) return
  const entry: KeyStoreEntry = { store: header.store, isApart: isApart(access) }
  yield* access.events.catalog.add(keyStoreSubject, 0, JSON.stringify(entry))
})

/** `readChecked` for those who are about to write. On first use it gives the store a header, and ties the events to it. */
export const readToWrite = Effect.fnUntraced(function* (
  access: KeyAccess,
  subjects: ReadonlyArray<SubjectId>
): Effect.fn.Return<Reading & { readonly header: Header }, StorageError> {
  let reading = yield* readChecked(access, subjects)
  if (!reading.isRecorded) {
    // In one database they commit together. Or else a failover could lose the header, and the catalog then name it.
    const isAtomic = !isApart(access) && !(yield* access.storage.inTransaction)
    yield* isAtomic ? access.storage.transaction(tieToEvents(access)) : tieToEvents(access)
    reading = yield* readChecked(access, subjects)
  }
  if (reading.header !== undefined && reading.isRecorded && !reading.header.isClaimed) {
    const claim = replaceHeader(access.store, reading.header, { ...reading.header, isClaimed: true })
    // A rollback would take the catalog's entry back. If this fails, the next writer does it.
    yield* access.storage.afterCommit(Effect.ignore(access.storage.detach(claim)))
    reading = yield* readChecked(access, subjects)
  }
  const { header } = reading
  return header !== undefined && reading.isRecorded ? { ...reading, header } : yield* unseen()
})

/** Ties the events to the key store, if that is in use. It is for events that are a copy of those that have claimed it. */
export const takeOver = Effect.fnUntraced(function* (access: KeyAccess): Effect.fn.Return<void, StorageError> {
  identities.delete(access.events)
  if (access.store !== none && (yield* readHeader(access.store)) !== undefined)
    yield* readToWrite({ ...access, takesOver: true }, [])
})

/** For an entry that was just stored, and is not found. */
export const unseen = (): StorageError =>
  new StorageError({
    reason: "Busy",
    problem:
      "a key that another writer has just made cannot be seen, as happens in a transaction above READ COMMITTED. Try again"
  })

/** The master key that wraps new keys. A process that was told to wrap them never stores one in the clear. */
export const currentMaster = ({ masters }: KeyAccess, header: Header): Effect.Effect<MasterKey, StorageError> => {
  const master = masters.find(({ id }) => id === header.master)
  return master !== undefined
    ? Effect.succeed(master)
    : Effect.fail(
        new StorageError({
          reason: "WrongMasterKey",
          problem: `this process has a master key, but the key store is not wrapped by one yet. Run "eventfold keys rotate"`
        })
      )
}
