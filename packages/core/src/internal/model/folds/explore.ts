/** Chooses the inputs that a fold is tried on. The same code always gets the same inputs. */
import * as Arr from "effect/Array"
import * as Option from "effect/Option"
import { makeGenerator } from "./generate.ts"
import { literalsIn } from "./literals.ts"
import { type Bias, makeScalars, type Scalars } from "./scalars.ts"
import {
  type Fold,
  type Input,
  type EventVersion,
  versionsOf,
  runTrial,
  type Stepped,
  type StoredHeader
} from "./trials.ts"
import { uncheckedCodec } from "./unchecked.ts"
import { withinMillis } from "./watchdog.ts"

export interface Exploration {
  readonly headers: ReadonlyArray<StoredHeader>
  /** Only the trials that gave a result. A fold that throws stores nothing, so fixing that needs no rebuild. */
  readonly steps: ReadonlyArray<readonly [Input, Stepped]>
  /** The event versions on which the fold did not finish in time. */
  readonly timedOut: ReadonlySet<EventVersion>
  /** The keys of metadata that the fold has read. */
  readonly metadataKeys: ReadonlySet<string>
}

/** A round tries each event version at least once, and has at least `minTrialsPerRound` trials. */
const [rounds, minTrialsPerRound] = [32, 6]
/** In characters of JSON. Even at three bytes a character, a sample fits in one entry of the catalog. */
const maxSampleSize = 250_000
const maxStateSize = 2000
const timeoutMillis = 200

/** A fold's thresholds are mostly round numbers, and are often in constants that its source does not show. */
const roundNumbers = [1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 2.5, 5].map((factor) => factor * 10 ** power))

/**
 * Numbers start small, so that a fold that allocates memory in proportion to a number is noticed before it gets a large
 * one.
 */
const largestIn = (round: number): number => (round < 8 ? 1000 : round < 12 ? 30_000 : Number.MAX_SAFE_INTEGER)

const sizeOf = (json: unknown): number => JSON.stringify(json).length

const leavesOf = (json: unknown): Array<unknown> =>
  typeof json === "object" && json !== null ? Object.values(json).flatMap(leavesOf) : [json]

const makeHeaders = ({ chance, integer, text, time }: Scalars, keys: ReadonlyArray<string>): Array<StoredHeader> =>
  Array.from({ length: 24 }, (_, index) => ({
    id: `event-${index}`,
    stream: { tenant: chance(0.5) ? "" : text(), aggregate: text() || "a", id: text() || "a" },
    version: Math.max(1, integer()),
    recordedAt: time(),
    occurredAt: chance(0.5) ? time() : null,
    metadata: JSON.stringify(Object.fromEntries(keys.filter(() => chance(0.6)).map((key) => [key, text()])))
  }))

const exploreWith = (fold: Fold, knownKeys: ReadonlyArray<string>): Exploration => {
  const versions = versionsOf(fold)
  const scalars = makeScalars(literalsIn(versions.map(({ source }) => source).join("\n")))
  const generate = makeGenerator(scalars)
  const headers = makeHeaders(scalars, knownKeys)
  const steps: Array<readonly [Input, Stepped]> = []
  const timedOut = new Set<EventVersion>()
  const metadataKeys = new Set(knownKeys)
  /** The state that each slot of a round has reached. The same slot of the next round continues from it. */
  const reached: Array<Input["from"]> = []
  /** The format of strings to use for each event version. It moves on to the next format whenever a trial throws. */
  const formats = new Map<EventVersion, number>()
  let [size, maxNumber] = [0, Infinity]

  /** A step starts from the initial state, from a generated one, or from the state that its slot has reached. */
  const inputFor = (eventVersion: EventVersion, slot: number, bias: Bias) => {
    const largest = Math.min(maxNumber, bias.largest)
    scalars.bias = { largest }
    const startsOver = reached[slot] === undefined || scalars.chance(0.08)
    const isGenerated = !startsOver && scalars.chance(0.35)
    const from: Input["from"] = startsOver
      ? []
      : isGenerated
        ? [generate(uncheckedCodec(fold.schema).ast)]
        : reached[slot]!
    scalars.bias = { ...bias, largest, format: formats.get(eventVersion), reusable: leavesOf(from) }
    const payload = generate(uncheckedCodec(eventVersion.payload).ast)
    const input: Input = {
      event: eventVersion.event,
      version: eventVersion.version,
      payload,
      from,
      header: scalars.pick([...headers.keys()])
    }
    return { eventVersion, slot, input, isGenerated }
  }

  const runRound = (chosen: ReadonlyArray<EventVersion>, bias: Bias): void => {
    const planned = chosen
      .map((eventVersion, slot) => inputFor(eventVersion, slot, bias))
      .filter(({ input, eventVersion }) => !timedOut.has(eventVersion) && sizeOf(input) <= 5 * maxStateSize)
      .filter(({ input }) => bias.number === undefined || JSON.stringify(input.payload).includes(String(bias.number)))
    const run = ({ input }: (typeof planned)[number]) => runTrial(fold, input, headers[input.header]!, metadataKeys)
    const batchOutcomes = planned.length === 0 ? Option.some([]) : withinMillis(timeoutMillis, () => planned.map(run))

    for (const [index, trial] of planned.entries()) {
      const { input, isGenerated, eventVersion, slot } = trial
      if (timedOut.has(eventVersion)) continue
      const outcome = Option.isSome(batchOutcomes)
        ? batchOutcomes.value[index]
        : Option.getOrUndefined(withinMillis(timeoutMillis, () => run(trial)))
      if (outcome === undefined) timedOut.add(eventVersion)
      else if (outcome._tag !== "Stepped")
        formats.set(eventVersion, ((formats.get(eventVersion) ?? -1) + 1) % (scalars.formats.length + 1))
      else if (sizeOf(outcome.next) > maxStateSize + 3 * sizeOf(input)) maxNumber = 100
      else if ((size += sizeOf(input) + 12 * outcome.digests.length + 12) <= maxSampleSize) {
        steps.push([input, outcome])
        if (!isGenerated) reached[slot] = sizeOf(outcome.next) > maxStateSize ? [] : outcome.next
      }
    }
  }

  const shuffled = (all: ReadonlyArray<EventVersion>): Array<EventVersion> =>
    Arr.sortWith(
      all,
      () => scalars.time(),
      (a, b) => (a < b ? -1 : 1)
    )
  const repeated = Arr.replicate(versions, Math.ceil(minTrialsPerRound / versions.length)).flat()
  for (let round = 0; round < rounds && size < maxSampleSize; round++)
    runRound(shuffled(repeated), { largest: largestIn(round) })
  for (const number of roundNumbers.flatMap((round) => [round, round + 1]))
    if (size < maxSampleSize && number <= maxNumber) runRound(shuffled(versions), { largest: number, number })
  return { headers, steps, timedOut, metadataKeys }
}

/** Only running a fold shows which metadata keys it reads. If it reads any, it is explored again with values for them. */
export const explore = (fold: Fold): Exploration => {
  const first = exploreWith(fold, [])
  return first.metadataKeys.size === 0 ? first : exploreWith(fold, [...first.metadataKeys].sort())
}
