/** A record of the stored shape of every version of every event, which catches edits that would lose history. */
import * as Equal from "effect/Equal"
import * as Rec from "effect/Record"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import type * as Aggregate from "./Aggregate.ts"
import { InvalidDefinition, InvalidInput } from "./Errors.ts"
import type * as Event from "./Event.ts"
import type * as Follower from "./Follower.ts"
import { compare } from "./internal/schemaLock/compare.ts"
import { describe, Unlockable, withExamples } from "./internal/schemaLock/describe.ts"
import { type Events, type LockFile, type Node, own, parse, print } from "./internal/schemaLock/file.ts"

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
      (events, name) => ({ tenancy: aggregates.some((each) => each.name === name && each.tenancy), events })
    ),
    followers: Rec.filter(
      byOwner(followers, ({ decoder }) => (decoder.events ?? []).filter((event) => !shared.has(event))),
      (events) => !Rec.isEmptyRecord(events)
    )
  }
}

const mapLock = ({ aggregates, followers }: LockFile, change: (version: Node) => Node): LockFile => {
  const each = (events: Events): Events =>
    Rec.map(events, (versions, key) => locking(nameIn(key), () => Rec.map(versions, change)))
  return {
    aggregates: Rec.map(aggregates, ({ events, tenancy }) => ({ tenancy, events: each(events) })),
    followers: Rec.map(followers, each)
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
      return [{ name, problem, remedy: "Put it back, and copy the streams to an aggregate of another name" }]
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

  // Followers pick events by name, so each must read what any aggregate writes under that name.
  const writers = [locked, current].flatMap((lock) => Object.entries(lock.aggregates))
  const ofBoth = followers.flatMap(({ decoder, name: follower }) =>
    (decoder.events ?? []).flatMap((event) =>
      writers.flatMap(([writer, { events }]) => {
        if (aggregates.some((each) => each.name === writer && each.events.includes(event))) return []
        const remedy = `Give follower "${follower}" the definition that aggregate "${writer}" writes it with, or give different events different names`
        return compareVersions(event.name, own(events, event.name) ?? {}, versionsOf(event), remedy)
      })
    )
  )
  const all = [...ofAggregates, ...ofFollowers, ...ofBoth]
  return [...new Map(all.map((each) => [describeBreak(each), each])).values()]
}

/** What one lock has that the other has not, or has in another shape. */
const differences = (locked: LockFile, current: LockFile): Array<string> => {
  const flat = ({ aggregates, followers }: LockFile): Map<string, unknown> => {
    const entries = (owner: string, events: Events) =>
      Object.entries(events).flatMap(([name, versions]) =>
        Object.entries(versions).map(([key, node]) => [`"${name}" ${key} of ${owner}`, node] as const)
      )
    return new Map<string, unknown>([
      ...Object.entries(aggregates).flatMap(([name, { events }]) => entries(`aggregate "${name}"`, events)),
      ...Object.entries(aggregates).flatMap(([name, { tenancy }]) =>
        tenancy ? [[`the tenancy of aggregate "${name}"`, true] as const] : []
      ),
      ...Object.entries(followers).flatMap(([name, events]) => entries(`follower "${name}"`, events))
    ])
  }
  const [before, after] = [flat(locked), flat(current)]
  return [...new Set([...after.keys(), ...before.keys()])].flatMap((key) => {
    if (Equal.equals(before.get(key), after.get(key))) return []
    return [`${key} is ${!before.has(key) ? "new" : after.has(key) ? "changed" : "gone"}`]
  })
}

const badLock = (problem: string): InvalidInput => new InvalidInput({ input: "schema lock", problem })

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
    const locked = text === undefined ? { aggregates: {}, followers: {} } : yield* Result.mapError(parse(text), badLock)
    const current = yield* attempt(() => lockOf(definitions))
    const breaks = breaksOf(locked, current, definitions).filter(({ name }) => !neverDeployed.includes(name))
    if (breaks.length > 0) return yield* Result.fail(new LockBroken({ breaks }))
    const next = yield* attempt(() => mapLock(current, withExamples))
    return { next, changes: differences(locked, next) }
  })

/**
 * Compares the definitions with the lock's text, which is `undefined` if there is no file. It gives the compatible
 * changes that the lock does not have yet. Nothing guards those until `update` has recorded them, so with `frozen` they
 * are an error.
 */
export const check = (
  definitions: Definitions,
  text: string | undefined,
  options?: { readonly frozen?: boolean | undefined }
): Result.Result<ReadonlyArray<string>, LockError> =>
  Result.gen(function* () {
    const { changes } = yield* review(definitions, text, [])
    const update = `"eventfold schema update"`
    if (text === undefined)
      return yield* Result.fail(badLock(`the file is missing. Restore it, or write the first one with ${update}`))
    if (options?.frozen && changes.length > 0) {
      const problem = `the edits are compatible, but it does not have them yet: ${changes.join(", ")}. Run ${update}, and commit the file`
      return yield* Result.fail(badLock(problem))
    }
    return changes
  })

/**
 * The lock's next text, which is `text` itself if nothing has changed. It fails on a break as `check` does, unless
 * `neverDeployed` names that event or aggregate.
 */
export const update = (
  definitions: Definitions,
  text: string | undefined,
  options?: { readonly neverDeployed?: ReadonlyArray<string> | undefined }
): Result.Result<{ readonly text: string; readonly changes: ReadonlyArray<string> }, LockError> =>
  Result.map(review(definitions, text, options?.neverDeployed ?? []), ({ changes, next }) => ({
    text: text !== undefined && changes.length === 0 ? text : print(next),
    changes
  }))
