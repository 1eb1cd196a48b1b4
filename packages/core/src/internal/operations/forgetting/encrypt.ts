/** Encrypts the values that were stored before their fields became personal. It can be stopped and run again at any point. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Stream from "effect/Stream"
import type * as Aggregate from "../../../Aggregate.ts"
import { NotAllowed } from "../../../Errors.ts"
import type { Filter, Range, Rewrite, StoredEvent } from "../../../EventStore.ts"
import * as History from "../../../History.ts"
import type { EncryptOptions } from "../../../Personal.ts"
import { declareFields } from "../../catalog/declaring.ts"
import { declaredBy, describeFields, type Field, fieldKey, readFields } from "../../catalog/personalFields.ts"
import { parseJson } from "../../codec/json.ts"
import { needsOf } from "../../personal/needs.ts"
import { isSealed } from "../../codec/personal/sealed.ts"
import { stores as allStores } from "../../context/stores.ts"
import { amend } from "../../history/amend.ts"
import type { Trail } from "../../history/trail.ts"
import { actNames, historyAggregate, isAct, originalIn } from "../../model/acts.ts"
import { limits } from "../../model/limits.ts"
import { requireKeys } from "../../personal/lostKeys.ts"
import { reseal } from "../../personal/reseal.ts"
import { addToIndex, subjectsOf } from "../../personal/subjects.ts"
import { originalOf } from "../repairs/originals.ts"
import { erase } from "./erase.ts"
import { encryptExecutions } from "./executions.ts"
import { checkSignature } from "./forget.ts"
import { guardFields } from "./guard.ts"
import { findHoldings } from "./holdings.ts"
import { forgottenSubjects } from "./reconcile.ts"
import { ready, scrub } from "./steps.ts"

type Aggregates = ReadonlyArray<Aggregate.Any>
type Repair = Pick<typeof History.EventVoided.Type, "original">

const repairs = { aggregates: [historyAggregate], names: [actNames.corrected, actNames.voided] }

/** Each field once, whichever versions of its event have it. */
export const namesOf = (fields: ReadonlyArray<Field>) =>
  Arr.dedupe(fields.map(({ aggregate, event, field }) => ({ aggregate, event, field })))

/** The fields that are still to be encrypted, and those that the storage has as personal while this code does not. */
export const planEncryption = Effect.fnUntraced(function* (aggregates: Aggregates) {
  const stores = yield* allStores
  const { events } = stores
  for (const aggregate of aggregates) yield* declareFields(stores, aggregate)
  const declared = new Set(aggregates.flatMap(declaredBy).map(fieldKey))
  // Workflows see to their own.
  const recorded = (yield* readFields(events)).filter(({ aggregate }) => !aggregate.startsWith("eventfold."))
  const isGiven = (name: string): boolean =>
    aggregates.some((aggregate) => aggregate.name === name && !aggregate.isRetired)
  return {
    open: recorded.filter((field) => field.state !== "encrypted" && declared.has(fieldKey(field))),
    undeclared: recorded.filter(
      (field) => !declared.has(fieldKey(field)) && (isGiven(field.aggregate) || field.state !== "encrypted")
    )
  }
})

const withPayload = (event: StoredEvent, payload: string): Rewrite => {
  if (!isAct(event)) return { event, content: { ...event, payload } }
  const act: Repair = parseJson(event.payload)
  return { event, content: { ...event, payload: JSON.stringify({ ...act, original: { ...act.original, payload } }) } }
}

/** Gives how many it has encrypted, and whether that was all. It is not if one of them has been corrected meanwhile. */
const encryptPage = Effect.fnUntraced(function* (
  aggregates: Aggregates,
  trail: Trail,
  events: ReadonlyArray<StoredEvent>
) {
  const { events: store, keys, settings, storage, views } = yield* allStores
  const contents = events.map((event) => (isAct(event) ? originalIn(event) : event))
  const aggregateOf = ({ stream }: StoredEvent) => aggregates.find(({ name }) => name === stream.aggregate)
  const payloads = yield* reseal(keys, contents, aggregateOf)
  const rewrites: Array<Rewrite> = []
  for (const [n, event] of events.entries()) {
    const [content, resealed] = [contents[n]!, payloads[n]!]
    const subjects = () => subjectsOf({ ...content, payload: Result.getOrUndefined(resealed) ?? "" })
    // An original is what a bug has stored, so its schema may not find its values.
    const payload =
      isAct(event) && !isSealed(content.payload)
        ? yield* originalOf(keys, aggregateOf(content), content, subjects())
        : yield* Effect.fromResult(resealed)
    if (payload !== undefined && payload !== content.payload) rewrites.push(withPayload(event, payload))
  }
  if (rewrites.length === 0) return { encrypted: 0, isAll: true }

  const sealed = rewrites.map(({ content, event }) => ({ ...(event as StoredEvent), ...content })) // see `withPayload`
  const needs = sealed.flatMap((event) => needsOf(event) ?? [])
  const write = Effect.andThen(
    Effect.all([trail, requireKeys(keys, needs), addToIndex(views, sealed)]),
    store.rewrite(rewrites)
  )
  const encrypted = yield* storage.transaction(write, { share: "application", abandonAfter: settings.leaseDuration })
  return { encrypted, isAll: encrypted === rewrites.length }
})

const encryptRange = Effect.fnUntraced(function* (
  aggregates: Aggregates,
  trail: Trail,
  filter: Filter,
  { after, until }: Range,
  onProgress?: EncryptOptions["onProgress"]
) {
  const { events } = yield* allStores
  let total = 0
  while (after < until) {
    const page = yield* events.readLog({ after, until }, limits.pageRows, filter)
    const { encrypted, isAll } = yield* encryptPage(aggregates, trail, page.events)
    total += encrypted
    if (isAll) after = page.position
    yield* onProgress?.({ position: after, head: until }) ?? Effect.void
  }
  return total
})

/** What was derived from the values of subjects who were forgotten earlier still has them. */
const forgetAgain = Effect.fnUntraced(function* (kinds: ReadonlySet<string>, by: string) {
  const stores = yield* allStores
  yield* Stream.runForEach(
    Stream.filter(forgottenSubjects(stores.keys), ({ kind }) => kinds.has(kind)),
    Effect.fnUntraced(function* (subject) {
      const holdings = yield* findHoldings(stores, subject)
      if (holdings.events > 0) yield* erase(subject, { by }, holdings)
    })
  )
})

/** Gives the number of events that it has rewritten. */
export const encryptStored = Effect.fnUntraced(function* (aggregates: Aggregates, options: EncryptOptions) {
  const signature = yield* checkSignature(options)
  yield* ready("Personal.encryptStored")
  const stores = yield* allStores
  const { events } = stores
  const { open, undeclared } = yield* planEncryption(aggregates)
  if (undeclared.length > 0 && options.withdraw !== true) {
    return yield* new NotAllowed({
      operation: "Encrypting stored events",
      problem: `with code that does not declare ${describeFields(undeclared)} as personal, as other code has. Run it with the newest code and all its aggregates. If the aggregate has been retired, put its definition back for this. Only if that is not personal after all, add --withdraw, or { withdraw: true }`
    })
  }
  let encrypted = yield* encryptExecutions(undefined)
  if (open.length + undeclared.length === 0) return encrypted
  const { finish, trail } = yield* guardFields(stores, open, undeclared)

  if (open.length > 0) {
    const filter = {
      aggregates: [...new Set(open.map(({ aggregate }) => aggregate)), ...repairs.aggregates],
      names: [...new Set(open.map(({ event }) => event)), ...repairs.names]
    }
    const head = yield* events.head
    encrypted += yield* encryptRange(aggregates, trail, filter, { after: 0, until: head }, options.onProgress)
    // An event that was repaired meanwhile may have left its original behind in the clear.
    encrypted += yield* encryptRange(aggregates, trail, repairs, { after: head, until: yield* events.head })
    yield* forgetAgain(new Set(open.map(({ kind }) => kind)), signature.by)
    yield* scrub("all")
  }
  const act = History.FieldsEncrypted.make({ fields: namesOf(open), withdrawn: namesOf(undeclared), ...signature })
  yield* amend(Effect.succeed({ act, tenant: "" }))
  yield* finish
  return encrypted
}, Effect.scoped)
