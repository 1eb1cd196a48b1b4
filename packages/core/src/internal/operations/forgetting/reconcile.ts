/** Finishes every erasure that only the key store, or only the log, knows of. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { SubjectId } from "../../../KeyStore.ts"
import { parseJson } from "../../codec/json.ts"
import { stores as allStores } from "../../context/stores.ts"
import { holdingWriters } from "../../history/holdingWriters.ts"
import { holdingTenant } from "../../history/purgeLease.ts"
import { removeStrayKeys } from "../../history/strayKeys.ts"
import { isNameless } from "../../keys/destroyedKeys.ts"
import { alignCounts, restoredSide } from "../../keys/erasureCount.ts"
import { type KeyAccess, readChecked, takeOver } from "../../keys/header.ts"
import { keyAccess, listEntries } from "../../keys/keyring.ts"
import { parseValue } from "../../keys/values.ts"
import { closedTenants } from "../../log/closedTenants.ts"
import { actNames, historyAggregate } from "../../model/acts.ts"
import { limits } from "../../model/limits.ts"
import { complete } from "./erase.ts"
import { ensureEncrypted } from "./forget.ts"
import { ready, scrub } from "./steps.ts"

/** The subjects that have a tombstone. */
export const forgottenSubjects = (access: KeyAccess) =>
  listEntries(access).pipe(
    Stream.filter(({ subject, value }) => parseValue(value)._tag === "Tombstone" && !isNameless(subject)),
    Stream.map(({ subject }) => subject)
  )

/** Removes the keys that have reached a tenant after its purge. */
export const removePurgedKeys = Effect.fnUntraced(function* (isChosen: (tenant: string) => boolean) {
  const stores = yield* allStores
  for (const tenant of [...(yield* closedTenants(stores.events)).byName.keys()].filter(isChosen))
    yield* holdingTenant(stores, tenant, removeStrayKeys(stores.keys, tenant))
})

/** Gives the number of erasures that it has finished. */
export const reconcile = Effect.gen(function* () {
  yield* ready("Keys.reconcile")
  const access = yield* keyAccess
  const { events } = access
  yield* Effect.andThen(takeOver(access), readChecked(access, []))
  // A purge has deleted the records of its tenant's erasures, so they could not be finished one by one.
  yield* removePurgedKeys(() => true)
  let finished = 0
  const finish = (subject: SubjectId) =>
    Effect.map(complete(subject), ({ isComplete, signature }) => void (signature && !isComplete && finished++))

  // Keys that have come back are the more urgent.
  const filter = { aggregates: [historyAggregate], names: [actNames.forgotten] }
  for (let [after, until] = [0, yield* events.head]; after < until;) {
    const page = yield* events.readLog({ after, until }, limits.pageRows, filter)
    for (const { payload, stream } of page.events) {
      const { id, kind }: SubjectId = parseJson(payload)
      yield* finish({ tenant: stream.tenant, kind, id })
    }
    after = page.position
  }
  yield* Stream.runForEach(forgottenSubjects(access), finish)
  const stores = yield* allStores
  if ((yield* restoredSide(stores)) !== undefined) yield* Effect.flatten(holdingWriters(stores, alignCounts(stores)))
  yield* scrub("recent")
  yield* ensureEncrypted(events, undefined)
  return finished
})
