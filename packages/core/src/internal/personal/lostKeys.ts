/** What writers do about keys that a restore or a failover has lost. */
import * as Effect from "effect/Effect"
import type { KeyVersion } from "../../Commit.ts"
import { StorageError } from "../../Errors.ts"
import type { SubjectId } from "../../KeyStore.ts"
import type { Need } from "./needs.ts"
import type { KeyAccess } from "../keys/header.ts"
import { findKeys } from "../keys/keyring.ts"
import { describeSubject, keyMissing } from "../keys/values.ts"
import { limits } from "../model/limits.ts"
import { keyVersionsOf, lookUp } from "./keys.ts"
import { streamsOf, subjectsOf } from "./subjects.ts"

const hasSealedValues = Effect.fnUntraced(function* ({ events, views }: KeyAccess, subject: SubjectId) {
  const { id, kind, tenant } = subject
  for (const stream of views === undefined ? [{ tenant, aggregate: kind, id }] : yield* streamsOf(views, subject)) {
    for (let [after, more] = [0, true]; more;) {
      const page = yield* events.readStream(stream, { after, until: Number.MAX_SAFE_INTEGER }, limits.pageRows)
      if (page.events.flatMap(subjectsOf).some((each) => each.kind === kind && each.id === id)) return true
      after = page.events.at(-1)?.version ?? after
      more = page.more
    }
  }
  return false
})

/**
 * For subjects that were found to have no key. A lost key is not made anew, since the new one would be in the way of putting
 * it back. But another writer may have made the first key, and used it, since.
 */
export const refuseLost = (access: KeyAccess, subjects: ReadonlyArray<SubjectId>): Effect.Effect<void, StorageError> =>
  Effect.forEach(
    subjects,
    Effect.fnUntraced(function* (subject) {
      if (!(yield* hasSealedValues(access, subject))) return
      if ((yield* findKeys(access, [subject]))[0] === undefined) return yield* keyMissing(subject, "missing")
    }),
    { concurrency: 32, discard: true }
  )

/**
 * For values that were encrypted earlier, and are about to be stored. Call it in the transaction that stores them, or give
 * its result to their commit.
 */
export const requireKeys = Effect.fnUntraced(function* (
  access: KeyAccess,
  needs: ReadonlyArray<Need>
): Effect.fn.Return<Array<KeyVersion>, StorageError> {
  if (needs.length === 0) return []
  const keyOf = yield* lookUp(needs, (subjects) => findKeys(access, subjects))
  for (const need of needs) {
    const key = keyOf(need)
    if (key?._tag === "Tombstone" || key?.id === need.keyId) continue
    return yield* new StorageError({
      reason: "Rewound",
      problem: `the key of ${describeSubject(need)} has just gone, as by a failover or a purge, so nothing was stored with it. Try again`
    })
  }
  return keyVersionsOf(access, needs, (subject) => keyOf(subject)!)
})
