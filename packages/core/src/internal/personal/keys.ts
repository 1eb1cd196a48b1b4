/** The keys for a page or a commit, asked for in one call. They are used at once, and never kept. */
import * as Effect from "effect/Effect"
import type { KeyVersion } from "../../Commit.ts"
import type { StorageError } from "../../Errors.ts"
import { type SubjectId, subjectKey } from "../../KeyStore.ts"
import { areKeysChecked, type KeyAccess } from "../keys/header.ts"
import { type Key, startOfValue, type Tombstone } from "../keys/values.ts"

/** What the key store has for each of the subjects that it was asked about. */
export type KeysOf<A> = (subject: SubjectId) => A

export const distinctSubjects = (subjects: Iterable<SubjectId>): Array<SubjectId> => {
  const distinct = new Map<string, SubjectId>()
  for (const subject of subjects) distinct.set(subjectKey(subject), subject)
  return [...distinct.values()]
}

export const lookUp = <A>(
  subjects: Iterable<SubjectId>,
  find: (distinct: ReadonlyArray<SubjectId>) => Effect.Effect<ReadonlyArray<A>, StorageError>
): Effect.Effect<KeysOf<A>, StorageError> => {
  const places = new Map<string, number>()
  const distinct: Array<SubjectId> = []
  for (const subject of subjects) {
    const key = subjectKey(subject)
    if (!places.has(key)) places.set(key, distinct.push(subject) - 1)
  }
  return Effect.map(find(distinct), (found) => (subject) => found[places.get(subjectKey(subject))!]!)
}

/** `Commit.keys` for a commit that has encrypted values of these subjects. */
export const keyVersionsOf = (
  access: KeyAccess,
  subjects: ReadonlyArray<SubjectId>,
  keyOf: KeysOf<Key | Tombstone>
): Array<KeyVersion> =>
  (areKeysChecked(access) ? distinctSubjects(subjects) : []).flatMap((subject) => {
    const key = keyOf(subject)
    return key._tag === "Key" ? [{ subject, start: startOfValue(key) }] : []
  })
