/** Chooses the inputs that a fold is tried on. The same code gets the same ones each time. */
import * as Arr from "effect/Array"
import * as Option from "effect/Option"
import { makeGenerator } from "./generate.ts"
import { literalsIn } from "./literals.ts"
import { type Bias, makeScalars, type Scalars } from "./scalars.ts"
import { type Fold, type Input, type Kind, kindsOf, runTrial, type Stepped, type StoredHeader } from "./trials.ts"
import { uncheckedCodec } from "./unchecked.ts"
import { withinMillis } from "./watchdog.ts"

export interface Exploration {
  readonly headers: ReadonlyArray<StoredHeader>
  /** Only those that gave a result. Where a fold throws, nothing is stored, so mending it there needs no new start. */
  readonly steps: ReadonlyArray<readonly [Input, Stepped]>
  /** The kinds of event on which it did not end. */
  readonly endless: ReadonlySet<Kind>
  /** The keys of metadata that it has asked for. */
  readonly metadataKeys: ReadonlySet<string>
}

/** A round tries each kind of event at least once, and has at least `minWidth` trials. */
const [rounds, minWidth] = [32, 6]
/** In characters of JSON. With up to three bytes for each, a sample fits an entry of the catalog. */
const maxSample = 250_000
const maxState = 2000
const patienceMillis = 200

/** Limits are mostly round numbers, and often stand in a constant where no literal shows them. */
const roundNumbers = [1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 2.5, 5].map((factor) => factor * 10 ** power))

/** Numbers start small. A fold that allocates by one is then found out before it is given a large one. */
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
  const kinds = kindsOf(fold)
  const scalars = makeScalars(literalsIn(kinds.map(({ source }) => source).join("\n")))
  const generate = makeGenerator(scalars)
  const headers = makeHeaders(scalars, knownKeys)
  const [steps, endless, metadataKeys] = [[] as Array<readonly [Input, Stepped]>, new Set<Kind>(), new Set(knownKeys)]
  /** The state that each of a round's places has reached, which the next round goes on from. */
  const reached: Array<Input["from"]> = []
  /** For a kind of event whose last trial threw, the format of texts to try next. One that works is kept. */
  const formats = new Map<Kind, number>()
  let [size, ceiling] = [0, Infinity]

  /** A step starts from the initial state, from a generated one, or from the last in its place. */
  const inputFor = (kind: Kind, place: number, bias: Bias) => {
    const largest = Math.min(ceiling, bias.largest)
    scalars.bias = { largest }
    const startsOver = reached[place] === undefined || scalars.chance(0.08)
    const isGenerated = !startsOver && scalars.chance(0.35)
    const from: Input["from"] = startsOver
      ? []
      : isGenerated
        ? [generate(uncheckedCodec(fold.schema).ast)]
        : reached[place]!
    scalars.bias = { ...bias, largest, format: formats.get(kind), echoes: leavesOf(from) }
    const payload = generate(uncheckedCodec(kind.payload).ast)
    const input: Input = {
      event: kind.event,
      version: kind.version,
      payload,
      from,
      header: scalars.pick([...headers.keys()])
    }
    return { kind, place, input, isGenerated }
  }

  const runRound = (chosen: ReadonlyArray<Kind>, bias: Bias): void => {
    const planned = chosen
      .map((kind, place) => inputFor(kind, place, bias))
      .filter(({ input, kind }) => !endless.has(kind) && sizeOf(input) <= 5 * maxState)
      .filter(({ input }) => bias.number === undefined || JSON.stringify(input.payload).includes(String(bias.number)))
    const run = ({ input }: (typeof planned)[number]) => runTrial(fold, input, headers[input.header]!, metadataKeys)
    const together = planned.length === 0 ? Option.some([]) : withinMillis(patienceMillis, () => planned.map(run))

    for (const [index, trial] of planned.entries()) {
      const { input, isGenerated, kind, place } = trial
      if (endless.has(kind)) continue
      const outcome = Option.isSome(together)
        ? together.value[index]
        : Option.getOrUndefined(withinMillis(patienceMillis, () => run(trial)))
      if (outcome === undefined) endless.add(kind)
      else if (outcome._tag !== "Stepped")
        formats.set(kind, ((formats.get(kind) ?? -1) + 1) % (scalars.formats.length + 1))
      else if (sizeOf(outcome.next) > maxState + 3 * sizeOf(input)) ceiling = 100
      else if ((size += sizeOf(input) + 12 * outcome.digests.length + 12) <= maxSample) {
        steps.push([input, outcome])
        if (!isGenerated) reached[place] = sizeOf(outcome.next) > maxState ? [] : outcome.next
      }
    }
  }

  const shuffled = (all: ReadonlyArray<Kind>): Array<Kind> =>
    Arr.sortWith(
      all,
      () => scalars.time(),
      (a, b) => (a < b ? -1 : 1)
    )
  const widened = Arr.replicate(kinds, Math.ceil(minWidth / kinds.length)).flat()
  for (let round = 0; round < rounds && size < maxSample; round++)
    runRound(shuffled(widened), { largest: largestIn(round) })
  for (const number of roundNumbers.flatMap((round) => [round, round + 1]))
    if (size < maxSample && number <= ceiling) runRound(shuffled(kinds), { largest: number, number })
  return { headers, steps, endless, metadataKeys }
}

/** Which entries of metadata a fold reads shows only as it runs. If it reads any, it is tried again with those. */
export const explore = (fold: Fold): Exploration => {
  const first = exploreWith(fold, [])
  return first.metadataKeys.size === 0 ? first : exploreWith(fold, [...first.metadataKeys].sort())
}
