/** The part of `Operations` that is about personal data. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Rec from "effect/Record"
import type * as Aggregate from "../../../Aggregate.ts"
import { streamKey } from "../../../Envelope.ts"
import type { ErasureOperations, PlanInput, SubjectInput } from "../../../Erasures.ts"
import { EventStore } from "../../../EventStore.ts"
import * as Keys from "../../../Keys.ts"
import type { SubjectId } from "../../../KeyStore.ts"
import type { Service } from "../../../Operations.ts"
import type * as Storage from "../../../Storage.ts"
import { declareFields, withTrialDeclarations } from "../../catalog/declaring.ts"
import { stores as allStores } from "../../context/stores.ts"
import { describeSubject } from "../../keys/values.ts"
import { actNames } from "../../model/acts.ts"
import { affectedBy } from "../acts.ts"
import { NotConfigured, NotFound } from "../errors.ts"
import { encryptStored, namesOf, planEncryption } from "./encrypt.ts"
import { findInTheClear, openWorkflows } from "./executions.ts"
import { forget, inspect, waitFor } from "./forget.ts"
import { findHoldings } from "./holdings.ts"
import { ensureStepsKnown } from "./unlistedSteps.ts"

const subjectOf = ({ id, kind, tenant = "" }: SubjectInput): SubjectId => ({ tenant, kind, id })

/** An operator types the id and the tenant, and a mistake in either would forget nobody. */
const inspectKnown = Effect.fnUntraced(function* (input: PlanInput) {
  const subject = subjectOf(input)
  const records = yield* inspect(subject)
  const stores = yield* allStores
  // The subject's only data may be in such a step.
  yield* Effect.asVoid(ensureStepsKnown(stores, subject.kind, input.assumePlain))
  const inTheClear = yield* findInTheClear(stores, subject)
  const isKnown = records.hasKey || records.signature !== undefined || inTheClear.length > 0
  if (isKnown || input.unknown === true) return { inTheClear, records }
  const message = `There is no personal data of ${describeSubject(subject)}, so nothing was changed`
  return yield* new NotFound({ kind: "subject", message })
})

const planForget = Effect.fnUntraced(function* (input: PlanInput) {
  const [stores, subject] = [yield* allStores, subjectOf(input)]
  const { inTheClear, records } = yield* inspectKnown(input)
  const holdings = yield* findHoldings(stores, subject)
  const changed = [...holdings.firsts, ...inTheClear]
  const amendment = { act: { _tag: actNames.forgotten }, tenant: subject.tenant, changed }
  return {
    events: holdings.events + inTheClear.length,
    streams: new Set(changed.map(({ stream }) => streamKey(stream))).size,
    isRepeat: records.signature !== undefined,
    affected: yield* affectedBy(stores, records.isComplete ? undefined : amendment),
    workflows: yield* openWorkflows(stores, subject.kind)
  }
})

export const erasureOperations = (
  aggregates: ReadonlyArray<Aggregate.Any>,
  services: Context.Context<Storage.Services>,
  waitForHistory: Service["waitForHistory"]
): ErasureOperations => {
  // This code may have personal fields that no running process has told the storage of.
  const declare = Effect.flatMap(allStores, (stores) =>
    Effect.forEach(aggregates, (each) => declareFields(stores, each))
  )
  const run = <A, E>(effect: Effect.Effect<A, E, Storage.Services>) =>
    Effect.provideContext(Effect.andThen(declare, effect), services)
  const runPlan = <A, E>(effect: Effect.Effect<A, E, Storage.Services>) =>
    Effect.provideContext(
      Effect.updateService(Effect.andThen(declare, effect), EventStore, withTrialDeclarations),
      services
    )
  const defined =
    aggregates.length > 0 ? Effect.succeed(aggregates) : Effect.fail(new NotConfigured({ option: "aggregates" }))
  const plan = Effect.gen(function* () {
    const fields = yield* planEncryption(yield* defined)
    return { ...Rec.map(fields, namesOf), workflows: yield* openWorkflows(yield* allStores) }
  })

  return {
    planForget: (input) => runPlan(planForget(input)),
    forget: (input) => run(Effect.andThen(inspectKnown(input), forget(subjectOf(input), input))),
    waitForForgotten: (input, options) => run(waitFor(subjectOf(input), waitForHistory(options))),
    planEncryption: runPlan(plan),
    encryptStored: (options) => run(Effect.flatMap(defined, (all) => encryptStored(all, options))),
    rotateKeys: (options) => run(Keys.rotate(options)),
    moveKeys: (from) => run(Keys.move(from)),
    reconcileKeys: run(Keys.reconcile)
  }
}
