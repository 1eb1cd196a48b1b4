/** Forgets a subject, and refuses where that would report success for nothing. */
import * as Effect from "effect/Effect"
import { InvalidInput, NotAllowed, type StorageError, TenantMissing } from "../../../Errors.ts"
import type { SubjectId } from "../../../KeyStore.ts"
import type { Erasure, ForgetOptions, Signature, Subject } from "../../../Personal.ts"
import { readContents } from "../../catalog/contents.ts"
import type { Store } from "../../catalog/entries.ts"
import { describeFields, type Field, readFields } from "../../catalog/personalFields.ts"
import { executionAggregate } from "../../codec/personal/executions.ts"
import { stores as allStores } from "../../context/stores.ts"
import { callersTenant } from "../../context/tenant.ts"
import { describeSubject } from "../../keys/values.ts"
import { badId, limits, refuse } from "../../model/limits.ts"
import { readersNoticing } from "../../personal/freshness.ts"
import { signatureOf } from "../acts.ts"
import { complete, erase, readRecords } from "./erase.ts"
import { encryptExecutions } from "./executions.ts"
import { findHoldings } from "./holdings.ts"
import { ready, scrub } from "./steps.ts"
import { ensureStepsKnown } from "./unlistedSteps.ts"

const checkSubject = ({ id, kind, tenant }: SubjectId) =>
  refuse(
    badId("kind of subject", kind, limits.nameBytes) ??
      badId("id of a subject", id) ??
      (tenant === "" ? undefined : badId("tenant", tenant, limits.nameBytes))
  )

export const checkSignature = ({ by = "application", reason }: Signature) => signatureOf({ by, reason })

export const ofCallersTenant = ({ id, kind }: Subject) =>
  Effect.map(callersTenant("a subject"), (tenant): SubjectId => ({ tenant, kind, id }))

/** The fields that stored events may have in the clear. Those of executions do not count, since an erasure encrypts them. */
export const fieldsInTheClear = (store: Store): Effect.Effect<Array<Field>, StorageError> =>
  Effect.map(readFields(store), (all) =>
    all.filter(({ aggregate, state }) => aggregate !== executionAggregate && state !== "encrypted")
  )

/** Destroying a key does nothing about values that were stored before their field became personal. */
export const ensureEncrypted = Effect.fnUntraced(function* (store: Store, kind: string | undefined) {
  const open = (yield* fieldsInTheClear(store)).filter((field) => field.kind === (kind ?? field.kind))
  if (open.length === 0) return
  return yield* new NotAllowed({
    operation: "Forgetting",
    problem: `while stored events may have ${describeFields(open)} in the clear. First run "eventfold encrypt", or Personal.encryptStored`
  })
})

/** For a subject of which the key store knows nothing. Its kind or its tenant may be a mistake. */
const ensurePossible = Effect.fnUntraced(function* (store: Store, { kind, tenant }: SubjectId) {
  const fields = yield* readFields(store)
  const contents = yield* readContents(store)
  const tenancies = fields
    .filter((field) => field.kind === kind)
    .map(({ aggregate }) => contents.get(aggregate)?.tenancy)
  if (tenancies.length === 0) {
    const kinds = [...new Set(fields.map((field) => field.kind))].sort()
    const known = kinds.length === 0 ? "The storage has no personal fields" : `The kinds are: ${kinds.join(", ")}`
    const problem = `no personal field has subjects of the kind ${JSON.stringify(kind)}. ${known}`
    return yield* new InvalidInput({ input: "kind of subject", problem })
  }
  if (tenant === "" && tenancies.some((tenancy) => tenancy === "tenants" || tenancy === "both"))
    return yield* new TenantMissing({ subject: `a subject of the kind "${kind}"` })
  if (tenant !== "" && tenancies.every((tenancy) => tenancy === "none"))
    return yield* new InvalidInput({ input: "tenant", problem: `subjects of the kind "${kind}" belong to no tenant` })
})

/** Checks that the subject can be forgotten, and gives its records. It changes nothing. */
export const inspect = Effect.fnUntraced(function* (subject: SubjectId) {
  const { events } = yield* allStores
  yield* checkSubject(subject)
  const records = yield* readRecords(subject)
  if (!records.hasKey && records.signature === undefined) yield* ensurePossible(events, subject)
  yield* ensureEncrypted(events, subject.kind)
  return records
})

export const forget = Effect.fnUntraced(function* (subject: SubjectId, options: ForgetOptions) {
  const signature = yield* checkSignature(options)
  yield* ready("Personal.forget")
  const records = yield* inspect(subject)
  const stores = yield* allStores
  yield* Effect.flatten(ensureStepsKnown(stores, subject.kind, options.assumePlain))
  yield* encryptExecutions(subject.kind)
  const holdings = yield* findHoldings(stores, subject)
  const { events, streams } = records.isComplete
    ? holdings
    : yield* erase(subject, records.signature ?? signature, holdings)
  return { events, streams, isRepeat: records.signature !== undefined } satisfies Erasure
})

/** `derived` waits for the views and projections. */
export const waitFor = Effect.fnUntraced(function* <E, R>(subject: SubjectId, derived: Effect.Effect<void, E, R>) {
  const { events, views } = yield* allStores
  yield* checkSubject(subject)
  yield* ready("Personal.waitFor")
  if ((yield* complete(subject)).signature === undefined) {
    yield* ensurePossible(events, subject)
    const problem = `${describeSubject(subject)} has not been forgotten. Call Personal.forget first`
    return yield* new InvalidInput({ input: "subject", problem })
  }
  yield* ensureEncrypted(events, subject.kind)
  yield* encryptExecutions(subject.kind)
  const readersHaveNoticed = yield* readersNoticing(views)
  yield* derived
  yield* scrub("recent")
  yield* readersHaveNoticed
})
