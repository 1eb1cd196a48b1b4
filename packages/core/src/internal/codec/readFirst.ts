/** Writes an event's fields, in an older version while the newest is read-first. */
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import type { Header } from "../../Envelope.ts"
import type * as Event from "../../Event.ts"
import { codecOf, threw } from "./codec.ts"
import { isSame } from "./values.ts"

/** An event has no header until it is appended. This stand-in makes an upgrade that reads the header fail. */
const noHeader = new Proxy({} as Header, {
  get: () => {
    throw new ReferenceError()
  }
})

interface Written {
  readonly text: string
  /** What a reader gets, in the version that was given. */
  readonly copy: object
}

/** The last version that is not read-first. */
export const writtenVersion = (versions: ReadonlyArray<Event.Version>): number =>
  versions.findLastIndex(({ downgrade }) => downgrade === undefined) + 1

/** Encodes in the `writtenVersion`. Fails unless the upgrades from there bring the same value back. */
export const write = (versions: ReadonlyArray<Event.Version>, fields: object): Result.Result<Written, string> => {
  const { downgrade, payload, upgrade } = versions.at(-1)!
  const codec = codecOf(payload)
  const encoded = codec.encode(fields)
  if (downgrade === undefined) return encoded

  return Result.gen(function* () {
    const given = yield* encoded
    const refusal = (problem: string): string =>
      `version ${versions.length} is read-first, and version ${versions.length - 1} cannot hold this value: ${problem}`
    const run = (name: string, convert: () => unknown): Result.Result<unknown, string> =>
      Result.try({ try: convert, catch: (error) => refusal(`the ${name} failed: ${threw(error)}`) })

    // The downgrade gets a copy of its own, so that it cannot alter what the outcome is compared with.
    const own = yield* codec.decode(given.text)
    const older = yield* run("downgrade", () => downgrade(own))
    const written = yield* Result.mapError(
      write(versions.slice(0, -1), Predicate.isObject(older) ? older : {}),
      refusal
    )
    const upgraded = yield* run("upgrade", () => upgrade!(written.copy, noHeader))
    const copy = yield* Result.mapError(codec.validate(upgraded), refusal)
    if (!isSame(given.copy, copy)) return yield* Result.fail(refusal("it would be read back as another one"))
    return { ...written, copy }
  })
}
