/** Decides whether this code folds as the code that left some samples did. */
import * as Option from "effect/Option"
import * as Rec from "effect/Record"
import { parseJson } from "../../codec/json.ts"
import { withoutFields } from "./fieldPaths.ts"
import { findingsOf, type Sample, type Trial } from "./sample.ts"
import { digestOf, type Fold, kindOf, kindsOf, runTrial, type StoredHeader } from "./trials.ts"
import { withinMillis } from "./watchdog.ts"

/** Each trial has ended once, so only an edited fold can take this long. */
const patienceMillis = 10_000

/** An event that this code does not know, or cannot read, says nothing about its fold. Nor does an index that it lacks. */
const givesAgain = (fold: Fold, parts: Sample["parts"], trial: Trial, header: StoredHeader): boolean => {
  const outcome = runTrial(fold, trial, header)
  if (outcome._tag !== "Stepped") return outcome._tag === "UnreadableEvent"
  const ownParts = findingsOf(fold).sample.parts
  return parts.every(
    (part, index) => !ownParts.includes(part) || outcome.digests[ownParts.indexOf(part)] === trial.digests[index]
  )
}

/** The other code passes over the fields and the metadata that it does not know. So must this fold, to be like it. */
const ignoresWhatIsNew = (fold: Fold, samples: ReadonlyArray<Sample>): boolean => {
  const { fields, headers, metadata, parts, trials } = findingsOf(fold).sample
  const newFields = Rec.map(fields, (paths, kind) =>
    paths.filter((path) => samples.some((other) => other.fields[kind]?.includes(path) === false))
  )
  return trials.every((trial) => {
    const [kind, header] = [kindOf(trial), headers[trial.header]!]
    const others = samples.filter((other) => Object.hasOwn(other.fields, kind))
    const newKeys = metadata.filter((key) => others.some((other) => !other.metadata.includes(key)))
    if (newFields[kind]!.length === 0 && newKeys.length === 0) return true
    const payload = withoutFields(trial.payload, newFields[kind]!, fields[kind]!)
    const entries = Rec.filter(parseJson(header.metadata), (_, key) => !newKeys.includes(key))
    return givesAgain(fold, parts, { ...trial, payload }, { ...header, metadata: JSON.stringify(entries) })
  })
}

const hasSources = (fold: Fold, { sources }: Sample): boolean =>
  kindsOf(fold).every((kind) => (sources[kindOf(kind)] ?? digestOf(kind.source)) === digestOf(kind.source))

export const foldsAlike = (fold: Fold, samples: ReadonlyArray<Sample>): boolean => {
  const { fields } = findingsOf(fold).sample
  const hasOnlyOurEvents = (sample: Sample): boolean =>
    Object.keys(sample.fields).every((kind) => Object.hasOwn(fields, kind))
  const covered = new Set(samples.filter(hasOnlyOurEvents).flatMap(({ trials }) => trials.map(kindOf)))
  // Code with more events reaches states that this code never does. So its trials count only where there are no others.
  const reproduces = (sample: Sample): boolean =>
    (hasOnlyOurEvents(sample) ? sample.trials : sample.trials.filter((trial) => !covered.has(kindOf(trial)))).every(
      (trial) => givesAgain(fold, sample.parts, trial, sample.headers[trial.header]!)
    )
  const isAlike = (): boolean =>
    samples.every((sample) => hasSources(fold, sample) && reproduces(sample)) && ignoresWhatIsNew(fold, samples)
  return Option.getOrElse(withinMillis(patienceMillis, isAlike), () => false)
}
