/** Builds the lock that today's definitions would have. */
import * as Rec from "effect/Record"
import { InvalidDefinition } from "../../Errors.ts"
import type * as Event from "../../Event.ts"
import type { Definitions } from "../../SchemaLock.ts"
import { sortedRecord } from "../codec/json.ts"
import { describe, Unlockable, withExamples } from "./describe.ts"
import { type Events, type LockFile, mapVersions, type Versions } from "./file.ts"

/** Runs `work`, and names the event in the error if its schema cannot be locked. */
const locking = <A>(name: string, work: () => A): A => {
  try {
    return work()
  } catch (error) {
    if (!(error instanceof Unlockable)) throw error
    throw new InvalidDefinition({ definition: `event "${name}"`, problem: `it cannot be locked: ${error.message}` })
  }
}

export const versionsOf = ({ name, versions }: Event.Any): Versions =>
  locking(name, () => Object.fromEntries(versions.map(({ payload }, i) => [`v${i + 1}`, describe(payload.ast)])))

/** A subscriber's handlers may each define an event in their own way. The second is locked under the key `name (2)`. */
export const nameIn = (key: string): string => key.split(" ")[0]!

/** The lock without examples, which are slow to find and are not needed to look for breaks. */
export const lockOf = ({ aggregates = [], followers = [] }: Definitions): LockFile => {
  const shared = new Set(aggregates.flatMap(({ events }) => events))
  const byOwner = <A extends { readonly name: string }>(
    owners: ReadonlyArray<A>,
    eventsOf: (owner: A) => ReadonlyArray<Event.Any>
  ): Record<string, Events> =>
    sortedRecord(
      [...Map.groupBy(owners, ({ name }) => name)].map(([owner, sameName]) => {
        const byName = Map.groupBy(new Set(sameName.flatMap(eventsOf)), ({ name }) => name)
        const entries = [...byName].flatMap(([name, events]) =>
          events.map((event, index) => [index === 0 ? name : `${name} (${index + 1})`, versionsOf(event)] as const)
        )
        return [owner, sortedRecord(entries)] as const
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

export const addExamples = (lock: LockFile): LockFile =>
  mapVersions(lock, (version, { event }) => locking(nameIn(event), () => withExamples(version)))
