/** What writers do about keys that a restore or a failover has lost. */
import * as Effect from "effect/Effect"
import { StorageError } from "../../Errors.ts"
import type { StoredEvent } from "../../EventStore.ts"
import type { SubjectId } from "../../KeyStore.ts"
import { sealedTextOf } from "../codec/personal/executions.ts"
import { parseSealed } from "../codec/personal/sealed.ts"
import type { KeyAccess } from "../keys/header.ts"
import { findKeys } from "../keys/keyring.ts"
import { describeSubject, keyMissing } from "../keys/values.ts"
import { limits } from "../model/limits.ts"
import { lookUp } from "./keys.ts"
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

/** For payloads that were encrypted before a transaction, and that it stores without a commit. Call it in that transaction. */
export const requireKeys = Effect.fnUntraced(function* (
  access: KeyAccess,
  events: ReadonlyArray<Pick<StoredEvent, "payload" | "stream">>
): Effect.fn.Return<void, StorageError> {
  const used = events.flatMap((event) => {
    const text = sealedTextOf(event)
    const seals = (text && parseSealed(text)?.seals) || []
    return seals.map(({ id, key, kind }) => ({ subject: { tenant: event.stream.tenant, kind, id }, keyId: key }))
  })
  if (used.length === 0) return
  const keyOf = yield* lookUp(
    used.map(({ subject }) => subject),
    (subjects) => findKeys(access, subjects)
  )
  for (const { keyId, subject } of used) {
    const key = keyOf(subject)
    if (key?._tag === "Tombstone" || key?.id === keyId) continue
    return yield* new StorageError({
      reason: "Rewound",
      problem: `the database has just lost the key of ${describeSubject(subject)}, so nothing was stored with it. Run this again`
    })
  }
})
