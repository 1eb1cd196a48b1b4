/** What stores keep for the library's own checks. */
import { expect } from "@effect/vitest"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { type Checkpoint, CheckpointStore } from "eventfold/CheckpointStore"
import { EventStore } from "eventfold/EventStore"
import { FailureStore } from "eventfold/FailureStore"
import * as Storage from "eventfold/Storage"
import { type IndexedRow, ViewStore } from "eventfold/ViewStore"
import { add, counters, type Kit, streamOf } from "./fixtures.ts"

const row = (tenant: string, key: string, entries: IndexedRow["entries"] = []): IndexedRow => ({
  tenant,
  key,
  fullKey: null,
  value: "1",
  stamp: 0,
  entries
})

export const records = ({ check }: Kit): void => {
  check("each edition of a view's version has its own live generation", function* () {
    const [checkpoints, views] = [yield* CheckpointStore, yield* ViewStore]
    const definition = { kind: "view", version: 1, events: "all", dropped: [], inline: [], layout: "" } as const
    const first: Checkpoint = {
      id: "first",
      name: "view",
      role: "live",
      definition,
      position: 0,
      revision: 0,
      error: null,
      movedAt: null,
      failingSince: null
    }
    const second = {
      ...first,
      id: "second",
      definition: { ...definition, edition: 2 },
      movedAt: 2 ** 42,
      failingSince: 0
    }
    for (const checkpoint of [first, second]) {
      const steps = [
        checkpoints.lock("view", Duration.seconds(10)),
        checkpoints.create(checkpoint),
        views.put(checkpoint.id, [row("", checkpoint.id)])
      ]
      yield* Storage.transaction(Effect.all(steps))
    }
    expect(yield* checkpoints.list("view")).toEqual(expect.arrayContaining([first, second]))
    const ids = [row("", "first"), row("", "second")]
    const found = yield* Effect.forEach(["first", "second", "third"], (id) => views.getIfCurrent(id, ids))
    expect(found).toEqual([[ids[0]!.value, null], [null, ids[1]!.value], undefined])
  })

  check("a generation gives the ids and the index entries of every tenant's rows", function* () {
    const views = yield* ViewStore
    const rows = [
      row("", "b"),
      row("a", "😀", [
        ["i", "1"],
        ["i", "2"]
      ]),
      row("b", "a", [["i", "3"]])
    ]
    yield* Storage.transaction(
      Effect.andThen(views.put("this", rows.toReversed()), views.put("other", [row("a", "a")]))
    )
    const ids = rows.map(({ key, tenant }) => ({ tenant, key }))
    expect([yield* views.ids("this", undefined, 2), yield* views.ids("this", ids[1], 2)]).toEqual([
      ids.slice(0, 2),
      ids.slice(2)
    ])
    const entries = yield* views.entries("this", ids.slice(0, 2))
    expect(entries.toSorted((a, b) => a.value.localeCompare(b.value))).toEqual(
      ["1", "2"].map((value) => ({ ...ids[1], index: "i", value }))
    )
  })

  check("a failure keeps its stream", function* () {
    const failures = yield* FailureStore
    const stream = { tenant: "é", aggregate: "counter", id: "😀".repeat(128) }
    const failure = {
      subscriber: "mail",
      position: 1,
      handler: "send",
      event: "noted",
      stream,
      error: "no",
      failedAt: 1
    }
    yield* failures.record([failure])
    expect(yield* failures.above("mail", 0)).toEqual([{ ...failure, open: true }])
  })

  check("a fingerprint is stored only as a digest", function* () {
    for (const [id, fingerprint] of Object.entries({ short: "secret", long: "secret".repeat(200) })) {
      yield* (yield* counters).execute(id, add(1), { create: true, idempotencyKey: "key", fingerprint })
      const command = yield* (yield* EventStore).findCommand(streamOf(id), "key")
      expect(command?.fingerprint).toMatch(/^.sha256:[0-9a-f]{64}$/)
    }
  })
}
