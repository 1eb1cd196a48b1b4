/** Snapshots, which only ever save time. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Aggregate from "eventfold/Aggregate"
import * as Repository from "eventfold/Repository"
import { SnapshotStore } from "eventfold/SnapshotStore"
import * as Storage from "eventfold/Storage"
import { add, Added, added, counterOptions, type Kit, ones, streamOf } from "./fixtures.ts"

/** A counter that tells how many events its last load folded. */
const snapshotting = Effect.fnUntraced(function* (
  snapshot: Aggregate.SnapshotOptions,
  schema: Schema.Codec<number, unknown> = Schema.Int
) {
  let folded = 0
  const evolve = { ...counterOptions.evolve, "counter.added": (total: number) => (folded++, total + 1) }
  const repository = yield* Repository.make(Aggregate.make({ ...counterOptions, schema, evolve, snapshot }))
  const load = (version?: number) =>
    Effect.suspend(() => {
      folded = 0
      return Effect.map(repository.get("c", { version }), ({ state }) => ({ state, folded }))
    })
  return { repository, load }
})

export const snapshots = ({ check }: Kit): void => {
  check("a snapshot is taken every 50 events, and the newest three are kept", function* () {
    const { load, repository } = yield* snapshotting({ version: 1 })
    for (let version = 0; version < 210; version += 10) yield* repository.save("c", version, ones(10))
    expect(yield* load()).toEqual({ state: 210, folded: 10 })
    expect(yield* load(100)).toEqual({ state: 100, folded: 0 })
    expect(yield* load(99)).toEqual({ state: 99, folded: 99 })
  })

  check("with every: 0 none is taken", function* () {
    yield* (yield* snapshotting({ version: 1, every: 0 })).repository.save("c", 0, ones(60))
    expect(yield* (yield* snapshotting({ version: 1 })).load()).toEqual({ state: 60, folded: 60 })
  })

  check("a snapshot of another version or state schema is ignored, and soon replaced", function* () {
    yield* (yield* snapshotting({ version: 1 })).repository.save("c", 0, ones(60))
    expect(yield* (yield* snapshotting({ version: 1 }, Schema.Finite)).load()).toEqual({ state: 60, folded: 60 })

    const { load, repository } = yield* snapshotting({ version: 2 }, Schema.FiniteFromString)
    expect(yield* load()).toEqual({ state: 60, folded: 60 })
    yield* repository.execute("c", add(1))
    expect(yield* load()).toEqual({ state: 61, folded: 0 })
  })

  check("a damaged snapshot is ignored, even if it still decodes", function* () {
    const store = yield* SnapshotStore
    const saved: Array<Parameters<typeof store.save>[1]> = []
    const spy: typeof store = { ...store, save: (_, snapshot) => Effect.sync(() => void saved.push(snapshot)) }
    yield* (yield* Effect.provideService(snapshotting({ version: 1 }), SnapshotStore, spy)).repository.save(
      "c",
      0,
      ones(50)
    )

    const { load } = yield* snapshotting({ version: 1 })
    for (const [damage, folded] of [
      [{}, 0],
      [{ state: "{" }, 50],
      [{ state: "51" }, 50],
      [{ version: 70 }, 50]
    ] as const) {
      yield* store.save(streamOf("c"), { ...saved[0]!, ...damage }, 3)
      expect(yield* load()).toEqual({ state: 50, folded })
    }
  })

  check("a state that would not decode to an equal one is not kept", function* () {
    const lossy = yield* Repository.make(
      Aggregate.make({
        name: "counter",
        events: [Added],
        schema: Schema.Struct({ total: Schema.Int }),
        initial: { total: 0 },
        evolve: { "counter.added": ({ total }, { amount }) => ({ total: total + amount, unlisted: amount }) },
        snapshot: { version: 1, every: 1 }
      })
    )
    yield* lossy.save("c", 0, [added(7)])
    expect((yield* lossy.get("c")).state).toEqual({ total: 7, unlisted: 7 })
  })

  check("a snapshot store that fails does not fail a command", function* () {
    const broken = { latest: () => Effect.die("down"), save: () => Effect.die("down") }
    const { load, repository } = yield* Effect.provideService(
      snapshotting({ version: 1, every: 1 }),
      SnapshotStore,
      broken
    )
    yield* repository.execute("c", add(1), { create: true })
    yield* Storage.transaction(repository.execute("c", add(1)))
    expect(yield* load()).toEqual({ state: 2, folded: 2 })
  })
}
