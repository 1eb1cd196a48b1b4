/** What the entries of a key store hold, and how a master key wraps a subject's key. */
import * as Effect from "effect/Effect"
import * as Base64 from "effect/encoding/Base64"
import * as Hex from "effect/encoding/Hex"
import * as Result from "effect/Result"
import { StorageError } from "../../Errors.ts"
import type { SubjectId } from "../../KeyStore.ts"
import { parseJson } from "../codec/json.ts"
import { type MasterKey, noMasterKey } from "../model/masterKeys.ts"
import type { Decrypt } from "../shared/decryption.ts"
import { decrypt, encrypt, randomBytes, randomKeyBytes } from "./cipher.ts"

/** A subject's key. A ciphertext names its `id`, so a key that was made anew is never taken for the one that was lost. */
export interface Key {
  readonly _tag: "Key"
  readonly id: string
  readonly bytes: Uint8Array
}

/** Takes the place of a destroyed key for good, and says enough to record the erasure again after a crash or a restore. */
export interface Tombstone {
  readonly _tag: "Tombstone"
  /** In milliseconds since the epoch. */
  readonly at: number
  readonly by: string
  readonly reason?: string | undefined
  /** The id of the key that it has replaced, if there was one. */
  readonly keyId?: string | undefined
}

/** A key as it is stored. */
export interface WrappedKey {
  readonly _tag: "WrappedKey"
  readonly id: string
  /** The id of the master key. */
  readonly master: string
  readonly secret: string
}

export const parseValue = (value: string): WrappedKey | Tombstone => parseJson(value)

export const newKey = (): Key => ({ _tag: "Key", id: Hex.encode(randomBytes(6)), bytes: randomKeyBytes() })

export const describeSubject = ({ id, kind, tenant }: SubjectId): string =>
  `${kind} ${JSON.stringify(id)}${tenant === "" ? "" : ` of tenant ${JSON.stringify(tenant)}`}`

/** A wrapped key that is copied to another subject's entry does not unwrap. */
const bindingOf = ({ id, kind, tenant }: SubjectId, keyId: string): string => JSON.stringify([tenant, kind, id, keyId])

/** The value of an entry. */
export const wrap = (master: MasterKey, subject: SubjectId, key: Key | Tombstone): string => {
  if (key._tag === "Tombstone") return JSON.stringify(key)
  const secret =
    master.bytes === undefined ? Base64.encode(key.bytes) : encrypt(master.bytes, key.bytes, bindingOf(subject, key.id))
  return JSON.stringify({ _tag: "WrappedKey", id: key.id, master: master.id, secret } satisfies WrappedKey)
}

/** How `wrap` begins the value of a key, whichever master key wraps it. */
export const startOfValue = ({ id }: Key): string => `{"_tag":"WrappedKey","id":${JSON.stringify(id)}`

export const lacksMasterKey = (masters: ReadonlyArray<MasterKey>, needed: string, what: string): StorageError => {
  const own = masters.filter((master) => master !== noMasterKey).map(({ id }) => id)
  return new StorageError({
    reason: "WrongMasterKey",
    problem: `${what} wrapped by master key ${needed}, and this process has ${own.join(" and ") || "none"}. Give it that key, in masterKey or EVENTFOLD_MASTER_KEY`
  })
}

/** What keys are unwrapped with. */
export interface Unwrapping {
  /** At least one. A new key store, and a rotation, take the first. */
  readonly masters: ReadonlyArray<MasterKey>
  readonly decryption: Decrypt
}

/** A key that is not wrapped needs no master key, whichever are listed. */
export const unwrap = (
  { decryption, masters }: Unwrapping,
  subject: SubjectId,
  stored: WrappedKey | Tombstone
): Effect.Effect<Key | Tombstone, StorageError> => {
  if (stored._tag === "Tombstone") return Effect.succeed(stored)
  const master = stored.master === noMasterKey.id ? noMasterKey : masters.find(({ id }) => id === stored.master)
  if (master === undefined) return lacksMasterKey(masters, stored.master, `the key of ${describeSubject(subject)} is`)
  const bytes =
    master.bytes === undefined
      ? Result.getOrUndefined(Base64.decode(stored.secret))
      : decrypt(decryption, master.bytes, stored.secret, bindingOf(subject, stored.id))
  return bytes === undefined ? keyMissing(subject, "damaged") : Effect.succeed({ _tag: "Key", id: stored.id, bytes })
}

type Unwrapped = Map<string, { readonly subject: SubjectId; readonly key: Key | Tombstone }>

/**
 * What has just been unwrapped, by the entry's value, since one page after another needs the same keys. Only a value that
 * the store still gives is looked up here. The map is held weakly, so it keeps no key in memory past a collection.
 */
const recentlyUnwrapped = new WeakMap<ReadonlyArray<MasterKey>, WeakRef<Unwrapped>>()

const maxUnwrapped = 10_000

const recentOf = (masters: ReadonlyArray<MasterKey>): Unwrapped => {
  let recent = recentlyUnwrapped.get(masters)?.deref()
  if (recent === undefined || recent.size >= maxUnwrapped)
    recentlyUnwrapped.set(masters, new WeakRef((recent = new Map())))
  return recent
}

const isSame = (a: SubjectId, b: SubjectId): boolean => a.id === b.id && a.kind === b.kind && a.tenant === b.tenant

/** What each subject has, given the values that the store has just given for them. */
export const unwrapAll = Effect.fnUntraced(function* (
  unwrapping: Unwrapping,
  subjects: ReadonlyArray<SubjectId>,
  values: ReadonlyArray<string | undefined>
): Effect.fn.Return<Array<Key | Tombstone | undefined>, StorageError> {
  const recent = recentOf(unwrapping.masters)
  const keys: Array<Key | Tombstone | undefined> = []
  for (const [n, subject] of subjects.entries()) {
    const value = values[n]
    let known = value === undefined ? undefined : recent.get(value)
    if (value !== undefined && (known === undefined || !isSame(known.subject, subject))) {
      known = { subject, key: yield* unwrap(unwrapping, subject, parseValue(value)) }
      recent.set(value, known)
    }
    keys.push(known?.key)
  }
  return keys
})

/** A key that cannot be used is not an erasure. */
export const keyMissing = (subject: SubjectId, state: "damaged" | "missing"): StorageError =>
  new StorageError({
    reason: "KeyMissing",
    problem: `the key of ${describeSubject(subject)} is ${state}, and the subject was not forgotten. Put the key back from a backup, or forget the subject`
  })
