/**
 * Checks a file's events against each other: no id or idempotency key comes twice, and each stream's versions follow one
 * another. What is to be compared is sorted into parts by its hash, and only one part is in memory at a time.
 */
import * as Effect from "effect/Effect"
import { describeStream, type StreamId, streamKey } from "../../../Envelope.ts"
import type { InvalidInput } from "../../../Errors.ts"
import { refuse } from "../../model/limits.ts"
import { badLine } from "./lines.ts"
import type { Piece } from "./pieces.ts"
import { type List, makeParted, type Spool } from "./spool.ts"

/** A stream that the file takes up after this version, so that the target must have it. */
export interface Continued {
  readonly stream: StreamId
  readonly version: number
  readonly line: number
}

export interface Consistency {
  readonly add: (piece: Piece) => void
  /** Fails with the first line that contradicts an earlier one. */
  readonly check: Effect.Effect<List<Continued>, InvalidInput>
}

/** Consecutive versions of a stream, from this line on. */
type Range = [stream: string, line: number, after: number, until: number]

/** The ranges of so many streams are kept in memory, where later events can extend them. */
const maxOpenRanges = 20_000

const streamOf = (key: string): StreamId => {
  const [tenant, aggregate, id] = key.split("\0")
  return { tenant: tenant!, aggregate: aggregate!, id: id! }
}

export const makeConsistency = (spool: Spool): Consistency => {
  const unique = makeParted<[key: string, line: number]>(spool)
  const addUnique = (key: string, line: number): void => unique.add(key, [key, line], key.length + 16)
  const ranges = makeParted<Range>(spool)
  const open = new Map<string, Range>()
  const close = (range: Range): void => ranges.add(range[0], range, range[0].length + 24)

  const closeAll = (): void => {
    open.forEach(close)
    open.clear()
  }

  const addRange = (key: string, line: number, after: number, until: number): void => {
    const last = open.get(key)
    if (last?.[3] === after) return void (last[3] = until)
    if (last !== undefined) close(last)
    else if (open.size === maxOpenRanges) closeAll()
    open.set(key, [key, line, after, until])
  }

  let first: { readonly line: number; readonly problem: string } | undefined
  const report = (line: number, problem: string): void => {
    if (line < (first?.line ?? Infinity)) first = { line, problem }
  }

  const checkUnique = (part: (typeof unique.parts)[number]): void => {
    const seen = new Map<string, number>()
    for (const block of part.blocks()) {
      for (const [key, line] of block) {
        const earlier = seen.get(key)
        if (earlier === undefined) seen.set(key, line)
        else {
          const parts = key.split("\0")
          const what = parts.length === 2 ? "event id" : "idempotency key"
          return report(line, `line ${earlier} has the ${what} ${JSON.stringify(parts.at(-1))} too`)
        }
      }
    }
  }

  const checkRanges = (part: (typeof ranges.parts)[number], continued: List<Continued>): void => {
    const versions = new Map<string, number>()
    for (const block of part.blocks()) {
      for (const [key, line, after, until] of block) {
        const last = versions.get(key)
        if (last === undefined && after > 0)
          continued.add({ stream: streamOf(key), version: after, line }, key.length + 64)
        if (last !== undefined && last !== after)
          return report(line, `${describeStream(streamOf(key))} goes from version ${last} to version ${after + 1}`)
        versions.set(key, until)
      }
    }
  }

  return {
    add: ({ command, events, expectedVersion, stream }) => {
      const [key, { line }] = [streamKey(stream), events[0]!]
      addRange(key, line, expectedVersion, expectedVersion + events.length)
      if (command !== undefined) addUnique(`${key}\0${command.key}`, line)
      for (const { id, line } of events) addUnique(`${stream.tenant}\0${id}`, line)
    },
    check: Effect.gen(function* () {
      closeAll()
      const continued = spool<Continued>(64 * 1024)
      for (let index = 0; index < unique.parts.length; index++) {
        checkUnique(unique.parts[index]!)
        checkRanges(ranges.parts[index]!, continued)
        yield* Effect.void
      }
      yield* refuse(first && badLine(first.line, first.problem))
      return continued
    })
  }
}
