/** Decides whether this code folds as the code that left some samples did. */
import * as Predicate from "effect/Predicate"
import { findingsOf, type Sample } from "./sample.ts"
import { type Fold, kindOf, runTrial } from "./trials.ts"

/** Events that this code does not know, or cannot read, say nothing about its fold. Nor does an index that it lacks. */
const reproduces = (fold: Fold, { headers, parts, trials }: Sample): boolean => {
  const ownParts = findingsOf(fold).sample.parts
  return trials.every((trial) => {
    const outcome = runTrial(fold, trial, headers[trial.header]!)
    if (outcome._tag !== "Stepped") return outcome._tag === "UnreadableEvent"
    return parts.every(
      (part, index) => (outcome.digests[ownParts.indexOf(part)] ?? trial.digests[index]) === trial.digests[index]
    )
  })
}

const without = (keys: ReadonlySet<string>, json: unknown): unknown => {
  if (Array.isArray(json)) return json.map((item) => without(keys, item))
  if (!Predicate.isObject(json)) return json
  const kept = Object.entries(json).filter(([key]) => !keys.has(key))
  return Object.fromEntries(kept.map(([key, field]) => [key, without(keys, field)]))
}

/** The other code passes over a field that was added since. Its results hold only if this fold does so too. */
const ignoresNewFields = (fold: Fold, samples: ReadonlyArray<Sample>): boolean => {
  const { fields, headers, trials } = findingsOf(fold).sample
  const newFieldsOf = (kind: string): Set<string> =>
    new Set(fields[kind]!.filter((field) => samples.some((other) => other.fields[kind]?.includes(field) === false)))

  return [...Map.groupBy(trials, kindOf)].every(([kind, ofKind]) => {
    const added = newFieldsOf(kind)
    if (added.size === 0) return true
    return ofKind.every((trial) => {
      const outcome = runTrial(fold, { ...trial, payload: without(added, trial.payload) }, headers[trial.header]!)
      return outcome._tag === "Stepped"
        ? outcome.digests.join() === trial.digests.join()
        : outcome._tag === "UnreadableEvent"
    })
  })
}

export const foldsAlike = (fold: Fold, samples: ReadonlyArray<Sample>): boolean => {
  const { fields } = findingsOf(fold).sample
  const hasOnlyOurEvents = (sample: Sample): boolean =>
    Object.keys(sample.fields).every((kind) => Object.hasOwn(fields, kind))
  const covered = new Set(samples.filter(hasOnlyOurEvents).flatMap(({ trials }) => trials.map(kindOf)))
  // Code with more events reaches states that this code never does. So its trials count only where there are no others.
  const relevant = (sample: Sample): Sample =>
    hasOnlyOurEvents(sample)
      ? sample
      : { ...sample, trials: sample.trials.filter((trial) => !covered.has(kindOf(trial))) }
  return samples.every((sample) => reproduces(fold, relevant(sample))) && ignoresNewFields(fold, samples)
}
