/** Decrypts the personal values of stored payloads. It needs no schema. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { StorageError } from "../../Errors.ts"
import { type SubjectId, subjectKey } from "../../KeyStore.ts"
import { parseJson } from "../codec/json.ts"
import { forgotten } from "../codec/personal/declarations.ts"
import { isSealed, type Opened, parseSealed, type Plaintext, replaceAt, type Sealed } from "../codec/personal/sealed.ts"
import type { KeyAccess } from "../keys/header.ts"
import { findKeys } from "../keys/keyring.ts"
import { describeSubject, type Key, type Tombstone } from "../keys/values.ts"
import { decrypt } from "../keys/cipher.ts"

/** A stored event, or any other text that `seal` has given. */
export interface Openable extends Opened {
  readonly stream: { readonly tenant: string }
  readonly payload: string
}

const damaged: Plaintext = Result.fail({ reason: "BadPayload", problem: "its encrypted values are damaged" })

const missingKey = (subject: SubjectId): Plaintext =>
  Result.fail({
    reason: "KeyMissing",
    problem: `the key store lacks its key of ${describeSubject(subject)}, who has not been forgotten`
  })

const decoder = new TextDecoder()

const valuesIn = (bytes: Uint8Array | undefined): ReadonlyArray<unknown> | undefined =>
  bytes && parseJson(decoder.decode(bytes))

/** The keys that have been read for some events, by `subjectKey`. They live no longer than the values that they open. */
export interface KeysRead {
  readonly bySubject: Map<string, Key | Tombstone | undefined>
  /** The `performance.now()` just before the first read. */
  since?: number
}

/** A payload that waits for its keys. `names` has the `subjectKey` for each of its seals. */
interface Parsed {
  readonly sealed: Sealed
  readonly names: ReadonlyArray<string>
}

const plaintextOf = (
  { decryption }: KeyAccess,
  tenant: string,
  { names, sealed: { fields, seals } }: Parsed,
  read: KeysRead
): Plaintext => {
  for (let n = 0; n < seals.length; n++) {
    const { data, id, key: keyId, kind, paths } = seals[n]!
    const key = read.bySubject.get(names[n]!)
    if (key === undefined || (key._tag === "Key" && key.id !== keyId)) return missingKey({ tenant, kind, id })
    const values =
      key._tag === "Key" ? valuesIn(decrypt(decryption, key.bytes, data, names[n]!)) : paths.map(() => forgotten)
    if (values?.length !== paths.length || !paths.every((path, n) => replaceAt(fields, path, values[n]))) return damaged
  }
  return Result.succeed(JSON.stringify(fields))
}

const needsOpening = ({ payload, plaintext }: Openable): boolean => isSealed(payload) && plaintext === undefined

/**
 * Gives each sealed event its `plaintext`, with at most one call of the key store. The events themselves may be shared with
 * other readers, so it makes copies. Without a sealed event it does nothing. Pages that are handled together can share
 * `read`, and then count as opened when the first of them was.
 */
export const open = <E extends Openable>(
  access: KeyAccess,
  events: ReadonlyArray<E>,
  read?: KeysRead
): Effect.Effect<ReadonlyArray<E & Opened>, StorageError> =>
  events.some(needsOpening) ? openSealed(access, events, read) : Effect.succeed(events)

const openSealed = Effect.fnUntraced(function* <E extends Openable>(
  access: KeyAccess,
  events: ReadonlyArray<E>,
  read: KeysRead = { bySubject: new Map() }
): Effect.fn.Return<ReadonlyArray<E & Opened>, StorageError> {
  const unread = new Map<string, SubjectId>()
  const parsed = events.map((event): Parsed | undefined => {
    const sealed = needsOpening(event) ? parseSealed(event.payload) : undefined
    if (sealed === undefined) return undefined
    const names = sealed.seals.map(({ id, kind }) => {
      const subject = { tenant: event.stream.tenant, kind, id }
      const name = subjectKey(subject)
      if (read.bySubject.get(name) === undefined) unread.set(name, subject)
      return name
    })
    return { sealed, names }
  })
  const openedAt = (read.since ??= performance.now())
  const keys = unread.size === 0 ? [] : yield* findKeys(access, [...unread.values()])
  Array.from(unread.keys()).forEach((name, n) => read.bySubject.set(name, keys[n]))

  return events.map((event, n) => {
    if (!needsOpening(event)) return event
    const plaintext = parsed[n] ? plaintextOf(access, event.stream.tenant, parsed[n], read) : damaged
    return { ...event, openedAt, plaintext }
  })
})
