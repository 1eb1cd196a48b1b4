/** Tries a fold on generated events and states. The same code gives the same sample each time. */
import * as Fnv1a from "effect/encoding/Fnv1a"
import { memoize } from "effect/Function"
import { codecOf } from "../codec.ts"
import { isSame } from "../values.ts"
import { mutablePartsOf } from "./copies.ts"
import { makeGenerator } from "./generate.ts"
import { makeScalars, type Scalars } from "./scalars.ts"
import { type Fold, type Input, kindOf, type Outcome, runTrial, type StoredHeader } from "./trials.ts"
import { uncheckedCodec } from "./unchecked.ts"

export interface Trial extends Input {
  /** One for each of the sample's `parts`. */
  readonly digests: ReadonlyArray<string>
}

/** What the catalog keeps of a fold, as JSON. */
export interface Sample {
  /** A digest of all the rest. */
  readonly id: string
  /** The names of a step's results. */
  readonly parts: ReadonlyArray<string>
  /** For each version of each event, the names of its fields at any depth. */
  readonly fields: Readonly<Record<string, ReadonlyArray<string>>>
  readonly headers: ReadonlyArray<StoredHeader>
  readonly trials: ReadonlyArray<Trial>
}

export interface Findings {
  readonly sample: Sample
  /** An event for which the same input gave two results. */
  readonly impureAt: string | undefined
  /** The events whose step returns an object that outlives it, if the fold also changes its states in place. */
  readonly leaksAt: ReadonlySet<string>
}

/** A fold gets about so many trials, and at least `trialsEach` for each version of each event. */
const trialsInAll = 192
const trialsEach = 32
/** In characters of JSON. With up to three bytes for each, a sample fits an entry of the catalog. */
const maxSample = 250_000
const maxValue = 2000

const sizeOf = (json: unknown): number => JSON.stringify(json).length

const makeHeaders = ({ chance, integer, text, time }: Scalars, source: string): Array<StoredHeader> => {
  const named = Array.from(source.matchAll(/metadata\??(?:\.|\[["'])([\w-]+)/g), ([, key]) => key!)
  const keys = [...new Set(["userId", "correlationId", "causationId", ...named])]
  return Array.from({ length: 24 }, (_, index) => ({
    id: `event-${index}`,
    stream: { tenant: chance(0.5) ? "" : text(), aggregate: text() || "a", id: text() || "a" },
    version: Math.max(1, integer()),
    recordedAt: time(),
    occurredAt: chance(0.5) ? time() : null,
    metadata: JSON.stringify(Object.fromEntries(keys.filter(() => chance(0.7)).map((key) => [key, text()])))
  }))
}

type Stepped = Extract<Outcome, { _tag: "Stepped" }>

/** Each step starts from the state that the last one gave, from the initial state, or from a generated one. */
const explore = (fold: Fold) => {
  const kinds = fold.events
    .toSorted((a, b) => (a.name < b.name ? -1 : 1))
    .flatMap(({ name, versions }) => versions.map((each, index) => ({ ...each, event: name, version: index + 1 })))
  const source = [...fold.functions, ...kinds.map(({ upgrade }) => upgrade ?? "")].map(String).join("\n")
  const scalars = makeScalars(source)
  const generate = makeGenerator(scalars)
  const headers = makeHeaders(scalars, source)
  const steps: Array<readonly [Input, Stepped]> = []
  let [last, size]: [Input["from"], number] = [[], 0]

  for (let round = 0; round < Math.max(trialsEach, trialsInAll / kinds.length) && size < maxSample; round++) {
    const shuffled = kinds.map((kind) => ({ kind, order: scalars.time() })).sort((a, b) => a.order - b.order)
    for (const { event, payload, version } of shuffled.map(({ kind }) => kind)) {
      const startsOver = round === 0 || scalars.chance(0.08)
      const isGenerated = !startsOver && scalars.chance(0.35)
      const from: Input["from"] = startsOver ? [] : isGenerated ? [generate(uncheckedCodec(fold.schema).ast)] : last
      scalars.echo(from)
      const header = scalars.pick([...headers.keys()])
      const input = { event, version, payload: generate(uncheckedCodec(payload).ast), from, header }
      const outcome = sizeOf(input) > 5 * maxValue ? undefined : runTrial(fold, input, headers[header]!)
      // Where a fold throws, nothing is stored. So code that mends it there needs no new start.
      if (outcome?._tag !== "Stepped" || (size += sizeOf(input) + 12 * outcome.digests.length) > maxSample) continue
      steps.push([input, outcome])
      if (sizeOf(outcome.next) > 10 * maxValue) scalars.keepSmall()
      if (!isGenerated) last = sizeOf(outcome.next) > maxValue ? [] : outcome.next
    }
  }
  const fields = kinds.map((kind) => [kindOf(kind), Array.from(codecOf(kind.payload).shape.fields, String)] as const)
  return { headers, steps, fields: Object.fromEntries(fields) }
}

/** Runs each trial twice, to find what the fold keeps or reads besides its arguments. */
export const findingsOf: (fold: Fold) => Findings = memoize((fold: Fold): Findings => {
  const { fields, headers, steps } = explore(fold)
  const { decode } = uncheckedCodec(fold.schema)
  const trials: Array<Trial> = []
  const sharesAt = new Set<string>()
  let impureAt: string | undefined

  for (const [input, first] of steps) {
    const again = runTrial(fold, input, headers[input.header]!)
    if (again._tag !== "Stepped") continue
    if (again.digests.join() !== first.digests.join()) impureAt ??= input.event
    const firstParts = mutablePartsOf(first.after)
    if ([...mutablePartsOf(again.after)].some((part) => firstParts.has(part))) sharesAt.add(input.event)
    trials.push({ ...input, digests: first.digests })
  }
  const changesInPlace = ([{ from }, { before }]: (typeof steps)[number]): boolean =>
    !isSame(before, from.length === 0 ? fold.initial() : decode(from[0]))

  const content = { parts: ["state", ...Object.keys(fold.extras)], fields, headers, trials }
  const text = JSON.stringify(content)
  return {
    sample: { id: `${Fnv1a.hash32(text).toString(36)}-${Fnv1a.hash32(text, 1).toString(36)}`, ...content },
    impureAt,
    leaksAt: sharesAt.size > 0 && steps.some(changesInPlace) ? sharesAt : new Set()
  }
})
