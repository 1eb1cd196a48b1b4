/** A record of the stored shape of every version of every event, which catches edits that would lose history. */
import * as Equal from "effect/Equal"
import * as Rec from "effect/Record"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import type * as Aggregate from "./Aggregate.ts"
import { InvalidDefinition, InvalidInput } from "./Errors.ts"
import type * as Event from "./Event.ts"
import type * as Follower from "./Follower.ts"
import { compare } from "./internal/schemaLock/compare.ts"
import { damageIn, withChecksums } from "./internal/schemaLock/damage.ts"
import { describe, Unlockable, withExamples } from "./internal/schemaLock/describe.ts"
import { type Events, type LockFile, mapVersions, own, parse, print } from "./internal/schemaLock/file.ts"

/** Where the lock is kept, unless another file is named. */
export const defaultFile = "eventfold.lock.json"

/** An application's definitions. What `Cli.make` returns is one. */
export interface Definitions {
  readonly aggregates?: ReadonlyArray<Aggregate.Any> | undefined
  readonly followers?: ReadonlyArray<Follower.Any> | undefined
}

/** An edit after which stored events might not decode, or might mean something else. */
export const Break = Schema.Struct({
  /** The name of the event, or else of the aggregate. */
  name: Schema.String,
  version: Schema.optionalKey(Schema.Number),
  /** A path such as `lines[].cents`. */
  field: Schema.optionalKey(Schema.String),
  problem: Schema.String,
  remedy: Schema.String
})
/** The type of `Break`. */
export type Break = typeof Break.Type

/** A break as one line. */
export const describeBreak = ({ field, name, problem, remedy, version }: Break): string =>
  `"${name}"${version ? ` v${version}` : ""}${field ? `, field ${field}` : ""}: ${problem}. ${remedy}`

/** Today's definitions do not read all that the locked ones could store. */
export class LockBroken extends Schema.TaggedError<LockBroken>()("LockBroken", { breaks: Schema.Array(Break) }) {
  override get message(): string {
    return ["Stored events would not be read as they were written:", ...this.breaks.map(describeBreak)].join("\n  ")
  }
}

/** The edits are compatible, but the lock does not have them, so nothing would stop a later edit that undoes them. */
export class LockOutdated extends Schema.TaggedError<LockOutdated>()("LockOutdated", {
  changes: Schema.Array(Schema.String)
}) {
  override get message(): string {
    return `The lock does not have these compatible edits yet: ${this.changes.join(", ")}. Run "eventfold schema update", and commit the file`
  }
}

/** `InvalidInput` is about the lock's text, and `InvalidDefinition` about a schema that cannot be locked. */
export type LockError = LockBroken | InvalidInput | InvalidDefinition

type Versions = Events[string]

const sorted = <A>(entries: Iterable<readonly [string, A]>): Record<string, A> =>
  Object.fromEntries([...entries].sort(([a], [b]) => (a < b ? -1 : 1)))

const locking = <A>(name: string, work: () => A): A => {
  try {
    return work()
  } catch (error) {
    if (!(error instanceof Unlockable)) throw error
    throw new InvalidDefinition({ definition: `event "${name}"`, problem: `it cannot be locked: ${error.message}` })
  }
}

const versionsOf = ({ name, versions }: Event.Any): Versions =>
  locking(name, () => Object.fromEntries(versions.map(({ payload }, i) => [`v${i + 1}`, describe(payload.ast)])))

/** A subscriber's handlers may each define an event in their own way. The second such is locked as `name (2)`. */
const nameIn = (key: string): string => key.split(" ")[0]!

const lockOf = ({ aggregates = [], followers = [] }: Definitions): LockFile => {
  const shared = new Set(aggregates.flatMap(({ events }) => events))
  const byOwner = <A extends { readonly name: string }>(
    owners: ReadonlyArray<A>,
    eventsOf: (owner: A) => ReadonlyArray<Event.Any>
  ): Record<string, Events> =>
    sorted(
      [...Map.groupBy(owners, ({ name }) => name)].map(([owner, alike]) => {
        const byName = Map.groupBy(new Set(alike.flatMap(eventsOf)), ({ name }) => name)
        const entries = [...byName].flatMap(([name, events]) =>
          events.map((event, index) => [index === 0 ? name : `${name} (${index + 1})`, versionsOf(event)] as const)
        )
        return [owner, sorted(entries)] as const
      })
    )
  return {
    aggregates: Rec.map(
      byOwner(aggregates, ({ events }) => events),
      (events, name) => ({ tenancy: aggregates.some((each) => each.name === name && each.tenancy === true), events })
    ),
    followers: Rec.filter(
      byOwner(followers, ({ decoder }) => (decoder.events ?? []).filter((event) => !shared.has(event))),
      (events) => !Rec.isEmptyRecord(events)
    )
  }
}

/** `theirs` is the remedy where `current` is a follower's reading of what an aggregate writes. */
const compareVersions = (name: string, locked: Versions, current: Versions, theirs?: string): Array<Break> =>
  Object.entries(locked).flatMap(([key, before]): Array<Break> => {
    const version = Number(key.slice(1))
    const after = own(current, key)
    if (after === undefined) {
      const remedy = theirs ?? "Put it back. A version stays in the chain for as long as one is stored"
      return [{ name, version, problem: "this version is gone", remedy }]
    }
    const next = Math.max(Rec.size(locked), Rec.size(current)) + 1
    return compare(before, after, theirs !== undefined).map(({ field, problem }) => {
      const top = /^[^.[]*/.exec(field)![0]
      const upgrade = `.upgrade({ …${top && `, ${top}: …`} }, (v${next - 1}) => ({ … }))`
      const remedy = theirs ?? `Put v${version} back as it was, and make the change as v${next}: ${upgrade}`
      return { name, version, ...(field && { field }), problem, remedy }
    })
  })

const breaksOf = (
  locked: LockFile,
  current: LockFile,
  { aggregates = [], followers = [] }: Definitions
): Array<Break> => {
  const ofAggregates = Object.entries(locked.aggregates).flatMap(([name, { events, tenancy }]): Array<Break> => {
    const now = own(current.aggregates, name)
    if (now === undefined) {
      const problem = "no aggregate has this name any more, so its streams would not be found"
      return [
        { name, problem, remedy: "Put the name back. It is what is stored, and the code around it can be renamed" }
      ]
    }
    if (now.tenancy !== tenancy) {
      const problem = "the aggregate's tenancy has changed, so its streams would not be found"
      const remedy = `Put it back. To give those streams up, run "eventfold tenancy acknowledge ${name}" on each database, then "eventfold schema update --never-deployed ${name}"`
      return [{ name, problem, remedy }]
    }
    return Object.entries(events).flatMap(([key, versions]) => {
      const event = nameIn(key)
      const kept = own(now.events, key) ?? own(now.events, event)
      if (kept !== undefined) return compareVersions(event, versions, kept)
      const problem = `aggregate "${name}" no longer lists it, so a stream that has one would not load`
      return [{ name: event, problem, remedy: "Keep it in events, even if nothing writes it any more" }]
    })
  })

  // Where no aggregate says what was stored, a follower that still reads the event, under whichever name, must read it
  // as before.
  const ofFollowers = Object.entries(locked.followers).flatMap(([follower, events]) => {
    const remains = followers.filter(({ name }) => name === follower)
    const heirs = remains.length > 0 ? remains : followers.filter(({ name }) => !own(locked.followers, name))
    return Object.entries(events).flatMap(([key, versions]) => {
      const name = nameIn(key)
      if (Object.values(locked.aggregates).some(({ events }) => own(events, name))) return []
      const same = own(own(current.followers, follower), key)
      const definitions = heirs.flatMap(({ decoder }) => decoder.events ?? []).filter((event) => event.name === name)
      return (same ? [same] : definitions.map(versionsOf)).flatMap((now) => compareVersions(name, versions, now))
    })
  })

  // Followers pick events by name, so each must read what its aggregates write under that name.
  const writers = [locked, current].flatMap((lock) => Object.entries(lock.aggregates))
  const takes = (follower: Follower.Any, event: Event.Any, writer: string): boolean => {
    if (follower.fromAnyAggregate.includes(event.name)) return true
    // A subscriber's handlers may each name other aggregates. One with an aggregate's own definition is that aggregate's.
    if (follower.kind === "subscriber" && aggregates.some(({ events }) => events.includes(event))) return false
    return follower.aggregateNames?.includes(writer) ?? true
  }
  const ofBoth = followers.flatMap((follower) =>
    (follower.decoder.events ?? []).flatMap((event) =>
      writers.flatMap(([writer, { events }]) => {
        if (!takes(follower, event, writer)) return []
        if (aggregates.some((each) => each.name === writer && each.events.includes(event))) return []
        const remedy = `Give follower "${follower.name}" the definition that aggregate "${writer}" writes it with, or name the aggregates that it reads`
        return compareVersions(event.name, own(events, event.name) ?? {}, versionsOf(event), remedy)
      })
    )
  )
  const all = [...ofAggregates, ...ofFollowers, ...ofBoth]
  return [...new Map(all.map((each) => [describeBreak(each), each])).values()]
}

/** What one lock has that the other has not, or has in another shape. */
const differences = (locked: LockFile, current: LockFile): Array<string> => {
  const flat = (lock: LockFile): Map<string, unknown> => {
    const all = new Map<string, unknown>()
    mapVersions(lock, (version, { place }) => (all.set(place, Struct.omit(version, ["checksum"])), version))
    for (const [name, { tenancy }] of Object.entries(lock.aggregates))
      if (tenancy) all.set(`the tenancy of aggregate "${name}"`, true)
    return all
  }
  const hasLimits = (version: unknown): boolean => JSON.stringify(version).includes(`"limits":{"`)
  const [before, after] = [flat(locked), flat(current)]
  return [...new Set([...after.keys(), ...before.keys()])].flatMap((key) => {
    const [was, is] = [before.get(key), after.get(key)]
    if (Equal.equals(was, is)) return []
    if (was === undefined || is === undefined) return [`${key} is ${was === undefined ? "new" : "gone"}`]
    return [
      `${key} ${hasLimits(is) && !hasLimits(was) ? "lacks the limits of its custom checks and codecs" : "is changed"}`
    ]
  })
}

const badLock = (problem: string): InvalidInput => new InvalidInput({ input: "schema lock", problem })

const readLock = (text: string): Result.Result<LockFile, InvalidInput> =>
  parse(text).pipe(
    Result.flatMap((lock) => {
      const damage = damageIn(lock)
      return damage === undefined ? Result.succeed(lock) : Result.fail(damage)
    }),
    Result.mapError((damage) =>
      badLock(
        `the file is damaged: ${damage}. Restore it from version control (in a merge, take either side's file), then run "eventfold schema update"`
      )
    )
  )

const attempt = <A>(work: () => A): Result.Result<A, InvalidDefinition> => {
  try {
    return Result.succeed(work())
  } catch (error) {
    if (error instanceof InvalidDefinition) return Result.fail(error)
    throw error
  }
}

const review = (definitions: Definitions, text: string | undefined, neverDeployed: ReadonlyArray<string>) =>
  Result.gen(function* () {
    if (!definitions.aggregates?.length && !definitions.followers?.length)
      return yield* Result.fail(badLock("there are no aggregates or followers to lock. Give them to Cli.make"))
    const locked = text === undefined ? { aggregates: {}, followers: {} } : yield* readLock(text)
    const current = yield* attempt(() => lockOf(definitions))
    const breaks = breaksOf(locked, current, definitions).filter(({ name }) => !neverDeployed.includes(name))
    if (breaks.length > 0) return yield* Result.fail(new LockBroken({ breaks }))
    const next = yield* attempt(() =>
      mapVersions(current, (version, { event }) => locking(nameIn(event), () => withExamples(version)))
    )
    return { locked, next: withChecksums(next), changes: differences(locked, next) }
  })

/**
 * Succeeds only if the lock's text, which is `undefined` if there is no file, records the definitions as they are. A
 * compatible edit fails with `LockOutdated` until `update` has recorded it.
 */
export const check = (
  definitions: Definitions,
  text: string | undefined
): Result.Result<void, LockError | LockOutdated> =>
  Result.gen(function* () {
    const { changes } = yield* review(definitions, text, [])
    const missing = `the file is missing. Restore it, or write the first one with "eventfold schema update"`
    if (text === undefined) return yield* Result.fail(badLock(missing))
    if (changes.length > 0) return yield* Result.fail(new LockOutdated({ changes }))
  })

/**
 * The lock's next text, which is `text` itself if there is nothing to add. It fails on a break as `check` does, unless
 * `neverDeployed` names that event or aggregate.
 */
export const update = (
  definitions: Definitions,
  text: string | undefined,
  options?: { readonly neverDeployed?: ReadonlyArray<string> | undefined }
): Result.Result<{ readonly text: string; readonly changes: ReadonlyArray<string> }, LockError> =>
  Result.map(review(definitions, text, options?.neverDeployed ?? []), ({ changes, locked, next }) => {
    const isCurrent = Equal.equals([locked.aggregates, locked.followers], [next.aggregates, next.followers])
    return { text: text !== undefined && isCurrent ? text : print(next), changes }
  })
