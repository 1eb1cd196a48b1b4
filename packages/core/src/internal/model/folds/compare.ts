/** Decides whether a fold behaves like the earlier code that recorded some samples. */
import * as Option from "effect/Option"
import * as Rec from "effect/Record"
import { parseJson } from "../../codec/json.ts"
import { withoutFields } from "./fieldPaths.ts"
import { findingsOf, type Sample, type Trial } from "./sample.ts"
import { digestOf, type Fold, versionKey, versionsOf, runTrial, type StoredHeader } from "./trials.ts"
import { withinMillis } from "./watchdog.ts"

/** Every trial finished when it was recorded, so only an edited fold can take this long. */
const timeoutMillis = 10_000

/**
 * A trial passes if this code cannot read its event, since that shows nothing. Indexes that this code lacks are
 * skipped.
 */
const givesSameResult = (fold: Fold, parts: Sample["parts"], trial: Trial, header: StoredHeader): boolean => {
  const outcome = runTrial(fold, trial, header)
  if (outcome._tag !== "Stepped") return outcome._tag === "UnreadableEvent"
  const ownParts = findingsOf(fold).sample.parts
  return parts.every(
    (part, index) => !ownParts.includes(part) || outcome.digests[ownParts.indexOf(part)] === trial.digests[index]
  )
}

/**
 * The other code ignores fields and metadata that it does not know, so this fold must give the same results without
 * them.
 */
const ignoresNewFields = (fold: Fold, samples: ReadonlyArray<Sample>): boolean => {
  const { fields, headers, metadata, parts, trials } = findingsOf(fold).sample
  const newFields = Rec.map(fields, (paths, name) =>
    paths.filter((path) => samples.some((other) => other.fields[name]?.includes(path) === false))
  )
  return trials.every((trial) => {
    const [name, header] = [versionKey(trial), headers[trial.header]!]
    const others = samples.filter((other) => Object.hasOwn(other.fields, name))
    const newKeys = metadata.filter((key) => others.some((other) => !other.metadata.includes(key)))
    if (newFields[name]!.length === 0 && newKeys.length === 0) return true
    const payload = withoutFields(trial.payload, newFields[name]!, fields[name]!)
    const entries = Rec.filter(parseJson(header.metadata), (_, key) => !newKeys.includes(key))
    return givesSameResult(fold, parts, { ...trial, payload }, { ...header, metadata: JSON.stringify(entries) })
  })
}

const hasSameSources = (fold: Fold, { sources }: Sample): boolean =>
  versionsOf(fold).every((each) => (sources[versionKey(each)] ?? digestOf(each.source)) === digestOf(each.source))

export const foldsAlike = (fold: Fold, samples: ReadonlyArray<Sample>): boolean => {
  const { fields } = findingsOf(fold).sample
  const hasOnlyOurEvents = (sample: Sample): boolean =>
    Object.keys(sample.fields).every((name) => Object.hasOwn(fields, name))
  const covered = new Set(samples.filter(hasOnlyOurEvents).flatMap(({ trials }) => trials.map(versionKey)))
  // Code with more events reaches states that this code never does. So its trials count only for events that no
  // other sample covers.
  const reproduces = (sample: Sample): boolean =>
    (hasOnlyOurEvents(sample) ? sample.trials : sample.trials.filter((trial) => !covered.has(versionKey(trial)))).every(
      (trial) => givesSameResult(fold, sample.parts, trial, sample.headers[trial.header]!)
    )
  const isAlike = (): boolean =>
    samples.every((sample) => hasSameSources(fold, sample) && reproduces(sample)) && ignoresNewFields(fold, samples)
  return Option.getOrElse(withinMillis(timeoutMillis, isAlike), () => false)
}
