/** Commits that go straight to the store. */
import { Effect } from "effect"
import * as Commit from "eventfold/Commit"
import { EventStore } from "eventfold/EventStore"

export const generation = "view@1#1"

export const streamAt = (id: string, expectedVersion: number) => ({
  stream: { tenant: "", aggregate: "account", id },
  expectedVersion
})

export const append = (stream: string, expectedVersion: number, ...ids: Array<string>): Commit.Append => ({
  ...streamAt(stream, expectedVersion),
  events: ids.map((id) => ({ id, name: "account.deposited", schemaVersion: 1, payload: "{}", occurredAt: null })),
  metadata: "{}",
  recordedAt: 7
})

export const row = (key: string, expectedStamp: number, stamp: number): Commit.RowWrite => ({
  generation,
  tenant: "",
  key,
  expectedStamp,
  stamp,
  fullKey: null,
  value: `${stamp}`,
  clearedIndexes: expectedStamp === 0 ? [] : ["stamp"],
  entries: [["stamp", `${stamp}`]]
})

export const commit = (parts: Partial<Commit.Commit>, waits?: boolean) =>
  EventStore.use((store) => store.commit({ ...Commit.empty, ...parts }, waits))

export const epochOf = (aggregate: string) =>
  EventStore.use((store) => Effect.map(store.surroundings(aggregate), ({ epoch }) => ({ aggregate, epoch })))
