import { expect, it } from "@effect/vitest"
import { Effect, Option, Schema, Stream } from "effect"
import {
  Aggregate,
  Event,
  MemoryStorage,
  Projector,
  Repository,
  SnapshotStore,
  Verification,
  View,
  ViewStore
} from "eventfold"

const Touched = Event.make("touched", { row: Schema.String })
const Touches = Aggregate.make({
  name: "touches",
  events: [Touched],
  schema: Schema.Null,
  initial: null,
  evolve: { touched: () => null }
})
const touch = (id: string, rows: ReadonlyArray<string>) =>
  Effect.flatMap(Repository.make(Touches), ({ append }) =>
    append(
      id,
      0,
      rows.map((row) => Touched.make({ row }))
    )
  )

const options = {
  name: "rows",
  version: 1,
  events: [Touched],
  key: ({ event }: { readonly event: typeof Touched.Type }) => event.row,
  trials: false
}

it.effect("of several events that fail in different rows, the view stops at the first", () =>
  Effect.gen(function* () {
    const Once = View.make({
      ...options,
      schema: Schema.Int,
      initial: 0,
      evolve: { touched: (count) => Option.getOrThrow(count === 0 ? Option.some(1) : Option.none()) }
    })
    yield* touch("all", ["a", "b", "c", "c", "b", "a"])
    expect(yield* Effect.flip(Projector.catchUp(Once))).toMatchObject({ _tag: "FollowerFailed", position: 4 })
  }).pipe(Effect.provide(MemoryStorage.layer))
)

it.effect("a batch ends early once it has read or written 128 MiB of rows, and each event is folded once", () =>
  Effect.gen(function* () {
    const text = "x".repeat(4 * 2 ** 20)
    const Large = View.make({
      ...options,
      schema: Schema.Struct({ events: Schema.Int, text: Schema.String }),
      initial: { events: 0, text: "" },
      evolve: { touched: ({ events }) => ({ events: events + 1, text }) },
      indexes: { events: ({ events }) => events }
    })
    // Each row's second event comes after the next row's first, so wherever a batch ends, it parts the two of some row.
    const rows = Array.from({ length: 35 }, (_, n) => `${n}`)
    const order = ["0", ...rows.slice(1).flatMap((row, n) => [row, `${n}`]), "34"]

    const ends: Array<number> = []
    for (const id of ["while they are new", "once they are stored"]) {
      yield* touch(id, order)
      yield* Projector.catchUp(Large, { onProgress: ({ position }) => Effect.sync(() => ends.push(position)) })
    }
    expect(ends).toEqual([65, 70, 133, 140])
    expect(yield* View.count(Large, { where: { events: 4 } })).toBe(rows.length)
  }).pipe(Effect.provide(MemoryStorage.layer))
)

it.effect("index entries count towards the size of a write, also in a verification", () =>
  Effect.gen(function* () {
    const words = Array.from({ length: 5000 }, (_, n) => `${n}`.padEnd(500, "x"))
    const Indexed = View.make({
      ...options,
      schema: Schema.Null,
      initial: null,
      evolve: { touched: () => null },
      indexes: { word: () => words }
    })
    yield* touch("all", [..."abcdefgh"])
    const [store, written, read] = [yield* ViewStore.ViewStore, Array<number>(), Array<number>()]
    const watched = Effect.provideService(ViewStore.ViewStore, {
      ...store,
      put: (generation, rows) => (written.push(rows.length), store.put(generation, rows)),
      entries: (generation, ids) => (read.push(ids.length), store.entries(generation, ids))
    })
    yield* watched(Projector.catchUp(Indexed))
    const pages = yield* watched(Stream.runCollect(Verification.run({ aggregates: [Touches], followers: [Indexed] })))
    expect([written, read, pages.flatMap(({ findings }) => findings)]).toEqual([[3, 3, 2], [6, 2], []])
  }).pipe(Effect.provide(MemoryStorage.layer))
)

it.effect("a verification holds a page of a stream's snapshots, and reads the older ones again in their turn", () =>
  Effect.gen(function* () {
    let letter = "x"
    const Large = Aggregate.make({
      name: "large",
      events: [Touched],
      schema: Schema.String,
      initial: "",
      evolve: { touched: (_, { row }) => (row === "odd" ? letter : "x").repeat(1.5 * 2 ** 20) },
      snapshot: { version: 1, every: 1, keep: 4 },
      trials: false
    })
    const repository = yield* Repository.make(Large)
    for (const [version, row] of ["odd", "", "", ""].entries())
      yield* repository.save("a", version, [Touched.make({ row })])
    letter = "y"

    const [store, read] = [yield* SnapshotStore.SnapshotStore, Array<number | undefined>()]
    const pages = yield* Stream.runCollect(Verification.run({ aggregates: [Large] })).pipe(
      Effect.provideService(SnapshotStore.SnapshotStore, {
        ...store,
        latest: (...args) => Effect.tap(store.latest(...args), (found) => Effect.sync(() => read.push(found?.version)))
      })
    )
    expect(read).toEqual([4, 3, 2, 1, 1, 2])
    expect(pages).toMatchObject([{ snapshots: 4, findings: [{ kind: "WrongSnapshot", version: 1 }] }])
  }).pipe(Effect.provide(MemoryStorage.layer))
)
