/** Subjects' keys, unwrapped. Nothing here keeps one: each call asks the key store. */
import * as Effect from "effect/Effect"
import { memoize } from "effect/Function"
import * as Option from "effect/Option"
import * as Redacted from "effect/Redacted"
import * as Stream from "effect/Stream"
import type { StorageError } from "../../Errors.ts"
import { EventStore } from "../../EventStore.ts"
import { type Entry, KeyStore, none, type Replacement, type SubjectId } from "../../KeyStore.ts"
import { Storage } from "../../Storage.ts"
import { ViewStore } from "../../ViewStore.ts"
import { limits } from "../model/limits.ts"
import { type MasterKey, parseMasterKeys } from "../model/masterKeys.ts"
import { Decryption } from "../shared/decryption.ts"
import { namelessFor } from "./destroyedKeys.ts"
import {
  currentMaster,
  type Header,
  headerSubject,
  type KeyAccess,
  readChecked,
  readToWrite,
  recordedStore,
  unseen
} from "./header.ts"
import { type Key, newKey, parseValue, type Tombstone, unwrap, unwrapAll, wrap } from "./values.ts"

const mastersOf = memoize((setting: Redacted.Redacted) => parseMasterKeys(Redacted.value(setting))!) // checked as a setting

/** A storage without a key store is refused only when a key is needed. */
export const keyAccess: Effect.Effect<KeyAccess, never, Storage | EventStore> = Effect.gen(function* () {
  const storage = yield* Storage
  return {
    storage,
    events: yield* EventStore,
    store: Option.getOrElse(yield* Effect.serviceOption(KeyStore), () => none),
    views: Option.getOrUndefined(yield* Effect.serviceOption(ViewStore)),
    masters: mastersOf(storage.settings.masterKey),
    decryption: yield* Decryption
  }
})

/** A subject's key or tombstone. */
export interface KeyOf {
  readonly subject: SubjectId
  readonly key: Key | Tombstone
}

/** What each subject has, in order. */
export const findKeys = (
  access: KeyAccess,
  subjects: ReadonlyArray<SubjectId>
): Effect.Effect<Array<Key | Tombstone | undefined>, StorageError> =>
  Effect.flatMap(readChecked(access, subjects), ({ values }) => unwrapAll(access, subjects, values))

/** Wraps again, by `master`, those of the entries that another master key wraps. Gives how many there were. */
export const rewrap = Effect.fnUntraced(function* (
  access: KeyAccess,
  master: MasterKey,
  entries: ReadonlyArray<Entry>
): Effect.fn.Return<number, StorageError> {
  const replacements: Array<Replacement> = []
  for (const { subject, value } of entries) {
    const stored = parseValue(value)
    if (stored._tag === "Tombstone" || stored.master === master.id) continue
    const key = yield* unwrap(access, subject, stored)
    replacements.push({ subject, expected: value, value: wrap(master, subject, key) })
  }
  if (replacements.length > 0) yield* access.store.replace(replacements)
  return replacements.length
})

interface Hooks {
  /** Gets the subjects that have nothing, before anything is stored for them. */
  readonly check?: (subjects: ReadonlyArray<SubjectId>) => Effect.Effect<void, StorageError>
  /** Hears which master key wraps new keys, once the store has passed its checks. */
  readonly onMaster?: ((master: MasterKey, header: Header) => void) | undefined
}

/** For so long after it has begun to read the header, a writer may store new keys under the master key named there. */
export const masterTrustedMillis = 100

/** Stores `offer` for each subject that has nothing, and gives what each has then. */
const findOrStore = Effect.fnUntraced(function* (
  access: KeyAccess,
  subjects: ReadonlyArray<SubjectId>,
  offer: (n: number) => Key | Tombstone,
  { check, onMaster }: Hooks = {}
): Effect.fn.Return<Array<Key | Tombstone>, StorageError> {
  let reading = yield* readToWrite(access, subjects)
  if (reading.values.includes(undefined)) {
    const master = yield* currentMaster(access, reading.header)
    const offered: Array<Entry> = []
    for (const [n, subject] of subjects.entries()) {
      if (reading.values[n] === undefined) offered.push({ subject, value: wrap(master, subject, offer(n)) })
    }
    if (check !== undefined) yield* check(offered.map(({ subject }) => subject))
    yield* access.store.create(offered)
    reading = yield* readToWrite(access, subjects)
    if (reading.values.includes(undefined)) return yield* unseen()
  }
  const entries = subjects.map((subject, n) => ({ subject, value: reading.values[n]! }))
  // A rotation may have passed by just before a key was stored under the former master key.
  const master = access.masters.find(({ id }) => id === reading.header.master)
  if (master !== undefined) {
    yield* rewrap(access, master, entries)
    onMaster?.(master, reading.header)
  }
  return (yield* unwrapAll(access, subjects, reading.values)) as Array<Key | Tombstone> // each has a value
})

/**
 * For writers: what each subject has, after a key has been made for those that had nothing. A key that is made in a
 * transaction may be rolled back with it.
 */
export const findOrMakeKeys = (
  access: KeyAccess,
  subjects: ReadonlyArray<SubjectId>,
  hooks?: Hooks
): Effect.Effect<Array<Key | Tombstone>, StorageError> => findOrStore(access, subjects, newKey, hooks)

/**
 * For imports: stores keys and tombstones for the subjects that have nothing, and gives what each has then. So it
 * revives no forgotten subject, and destroys no key: the caller compares.
 */
export const addKeys = (
  access: KeyAccess,
  keys: ReadonlyArray<KeyOf>
): Effect.Effect<Array<Key | Tombstone>, StorageError> =>
  findOrStore(
    access,
    keys.map(({ subject }) => subject),
    (n) => keys[n]!.key
  )

/** Puts a tombstone in place of a subject's key, or of nothing. Gives the tombstone, which is the first if there was one. */
export const destroyKey = Effect.fnUntraced(function* (
  access: KeyAccess,
  subject: SubjectId,
  tombstone: Tombstone
): Effect.fn.Return<Tombstone, StorageError> {
  // It goes round again if a writer has made the key meanwhile, or a rotation has wrapped it anew.
  while (true) {
    const [expected] = (yield* readToWrite(access, [subject])).values
    const stored = expected === undefined ? undefined : parseValue(expected)
    if (stored?._tag === "Tombstone") return stored
    const value = JSON.stringify({ ...tombstone, keyId: stored?.id ?? tombstone.keyId })
    yield* expected === undefined
      ? access.store.create([{ subject, value }])
      : access.store.replace([{ subject, expected, value }])
  }
})

/** The entries of one tenant or of all, a page to each chunk, without the header. */
export const entriesIn = (store: KeyStore["Service"], tenant?: string): Stream.Stream<Entry, StorageError> =>
  Stream.paginate(undefined as SubjectId | undefined, (after) =>
    Effect.map(store.list({ tenant, after }, limits.pageRows), (page) => [
      page.filter(({ subject }) => subject.id !== headerSubject.id),
      page.length < limits.pageRows ? Option.none() : Option.some(page.at(-1)!.subject)
    ])
  )

/** The same for the key store of these events, once it has been checked. A storage that keeps no keys has no entries. */
export const listEntries = (access: KeyAccess, tenant?: string): Stream.Stream<Entry, StorageError> =>
  Stream.unwrap(
    Effect.gen(function* () {
      if (access.store === none && (yield* recordedStore(access)) === undefined) return Stream.empty
      yield* readChecked(access, [])
      return entriesIn(access.store, tenant)
    })
  )

/** For exports: the keys, unwrapped, and the tombstones. */
export const listKeys = (access: KeyAccess, tenant?: string): Stream.Stream<KeyOf, StorageError> =>
  Stream.mapArrayEffect(listEntries(access, tenant), (entries) =>
    Effect.forEach(entries, ({ subject, value }) =>
      Effect.map(unwrap(access, subject, parseValue(value)), (key) => ({ subject, key }))
    )
  )

/** For purges: deletes a tenant's keys and tombstones. It can be repeated. */
export const removeKeysOf = (access: KeyAccess, tenant: string): Effect.Effect<void, StorageError> =>
  Stream.runForEach(
    Stream.chunks(listEntries(access, tenant)),
    Effect.fnUntraced(function* (entries) {
      const nameless = entries.flatMap(namelessFor)
      if (nameless.length > 0) yield* access.store.create(nameless)
      yield* access.store.remove(entries.map(({ subject }) => subject))
    })
  )
