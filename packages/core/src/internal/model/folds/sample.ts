/** Sums up a fold's trials: the sample that later code is compared with, and what the fold does besides folding. */
import * as Fnv1a from "effect/encoding/Fnv1a"
import { memoize } from "effect/Function"
import { isSame } from "../../codec/values.ts"
import { mutablePartsOf } from "./copies.ts"
import { type Exploration, explore } from "./explore.ts"
import { fieldPathsOf } from "./fieldPaths.ts"
import { digestOf, type Fold, type Input, versionKey, versionsOf, runTrial, type StoredHeader } from "./trials.ts"
import { uncheckedCodec } from "./unchecked.ts"

export interface Trial extends Input {
  /** One for each of the sample's `parts`. */
  readonly digests: ReadonlyArray<string>
}

/** What the catalog keeps of a fold, as JSON. Its records are keyed by `versionKey`. */
export interface Sample {
  /** A digest of all the rest. */
  readonly id: string
  /** The names of a step's results. */
  readonly parts: ReadonlyArray<string>
  /** The paths of each event's fields. */
  readonly fields: Readonly<Record<string, ReadonlyArray<string>>>
  /** The keys of metadata that the fold reads. */
  readonly metadata: ReadonlyArray<string>
  /** For each event that had too few trials, a digest of its functions' source, which is compared instead. */
  readonly sources: Readonly<Record<string, string>>
  readonly headers: ReadonlyArray<StoredHeader>
  readonly trials: ReadonlyArray<Trial>
}

export interface Findings {
  readonly sample: Sample
  /** An event for which the same input gave two results. */
  readonly impureAt: string | undefined
  /** Whether a step has changed the state that it was given, or could not be tried. */
  readonly changesInPlace: boolean
  /** The events whose step returns the same mutable object on different calls. */
  readonly sharesAt: ReadonlySet<string>
}

/** With fewer results than this, an event counts as untried. */
const enoughTrials = 8
/** How many of each event's trials are run a second time, to see whether the result repeats. */
const repeats = 24

const sampleOf = (fold: Fold, { timedOut, headers, metadataKeys, steps }: Exploration): Sample => {
  const versions = versionsOf(fold)
  const trials = steps.map(([input, { digests }]) => ({ ...input, digests }))
  const byVersion = Map.groupBy(trials, versionKey)
  const untried = versions.filter(
    (each) => timedOut.has(each) || (byVersion.get(versionKey(each))?.length ?? 0) < enoughTrials
  )
  const content = {
    parts: ["state", ...Object.keys(fold.extras)],
    fields: Object.fromEntries(
      versions.map((each) => [versionKey(each), fieldPathsOf(uncheckedCodec(each.payload).ast)])
    ),
    metadata: [...metadataKeys],
    sources: Object.fromEntries(untried.map((each) => [versionKey(each), digestOf(each.source)])),
    headers,
    trials
  }
  const text = JSON.stringify(content)
  return { id: `${Fnv1a.hash32(text).toString(36)}-${Fnv1a.hash32(text, 1).toString(36)}`, ...content }
}

export const findingsOf: (fold: Fold) => Findings = memoize((fold: Fold): Findings => {
  const exploration = explore(fold)
  const sample = sampleOf(fold, exploration)
  const { decode } = uncheckedCodec(fold.schema)
  const sharesAt = new Set<string>()
  let changesInPlace = Object.keys(sample.sources).length > 0
  let impureAt: string | undefined

  const byVersion = Map.groupBy(exploration.steps, ([input]) => versionKey(input))
  for (const [input, first] of [...byVersion.values()].flatMap((steps) => steps.slice(0, repeats))) {
    const again = runTrial(fold, input, sample.headers[input.header]!)
    if (again._tag !== "Stepped") continue
    if (again.digests.join() !== first.digests.join()) impureAt ??= input.event
    // A counter may have come round to the same value since the first run, but not between two runs in a row.
    const third = runTrial(fold, input, sample.headers[input.header]!)
    if (third._tag === "Stepped" && third.digests.join() !== first.digests.join()) impureAt ??= input.event
    const firstParts = mutablePartsOf(first.after)
    if ([...mutablePartsOf(again.after)].some((part) => firstParts.has(part))) sharesAt.add(input.event)
    changesInPlace ||= !isSame(first.before, input.from.length === 0 ? fold.initial() : decode(input.from[0]))
  }
  return { sample, impureAt, changesInPlace, sharesAt }
})
