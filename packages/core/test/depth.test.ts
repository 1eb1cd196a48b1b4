import { describe, expect, it } from "@effect/vitest"
import { Effect, Logger, Option, Result, Schema } from "effect"
import { Aggregate, Commit, Event, EventStore, MemoryStorage, Projector, Repository, ValueCodec, View } from "eventfold"
import { run } from "../../../test/support/processes.ts"

interface Tree {
  readonly children: ReadonlyArray<Tree>
}
const Tree: Schema.Codec<Tree> = Schema.Struct({ children: Schema.Array(Schema.suspend(() => Tree)) })

const deepen = (tree: Tree, levels: number): Tree => {
  for (let level = 0; level < levels; level++) tree = { children: [tree] }
  return tree
}
const leaf: Tree = { children: [] }
const treeOf = (levels: number) => deepen(leaf, levels - 1)

const Planted = Event.make("planted", { tree: Tree })
const Grown = Event.make("grown", { levels: Schema.Int })
const fold = {
  events: [Planted, Grown],
  schema: Tree,
  initial: leaf,
  evolve: {
    planted: (_: Tree, { tree }: typeof Planted.Type) => tree,
    grown: (tree: Tree, { levels }: typeof Grown.Type) => deepen(tree, levels)
  },
  trials: false
}
const trees = Repository.make(Aggregate.make({ ...fold, name: "tree", snapshot: { version: 1, every: 1 } }))
const Trees = View.make({ ...fold, name: "trees", version: 1, key: ({ stream }) => stream.id })

const limit = expect.stringContaining("nested more than 128 levels deep")
const inMemory = Effect.provide(MemoryStorage.layer)

describe.each([129, 1600, 100_000])("%i levels of nesting", (levels) => {
  it.effect("are refused in an event, whose payload is the first level", () =>
    Effect.gen(function* () {
      const [repository, tree] = [yield* trees, treeOf(levels - 1)]
      const made = repository.execute("a", () => Result.succeed([Planted.make({ tree })]), { create: true })
      for (const write of [made, repository.append("a", 0, [{ _tag: "planted", tree }])])
        expect(yield* Effect.flip(Effect.asVoid(write))).toMatchObject({ _tag: "InvalidEvent", problem: limit })
    }).pipe(inMemory)
  )

  it.effect("stop a view at the event that adds them, and cost an aggregate only its snapshot", () =>
    Effect.gen(function* () {
      const [repository, warnings] = [yield* trees, Array<unknown>()]
      const logger = Logger.layer([Logger.make(({ message }) => warnings.push(String(message)))])
      for (const added of [127, levels - 128, 0]) {
        const grow = repository.execute("a", () => Result.succeed([Grown.make({ levels: added })]), { create: true })
        yield* Effect.provide(grow, logger)
      }
      expect(warnings).toEqual([limit, limit])
      expect((yield* repository.get("a")).version).toBe(3)
      const error = yield* Effect.flip(Projector.catchUp(Trees))
      expect(error).toMatchObject({ _tag: "FollowerFailed", position: 2, message: limit })
    }).pipe(inMemory)
  )

  it.effect("are refused in any other value, however its schema stores them", () =>
    Effect.gen(function* () {
      const tree = treeOf(levels)
      const lists = JSON.parse("[".repeat(levels) + "]".repeat(levels))
      const problems = [
        yield* Effect.flip(ValueCodec.encode(Tree, tree)),
        yield* Effect.flip(ValueCodec.encode(Schema.fromJsonString(Tree), tree)),
        yield* Effect.flip(ValueCodec.encode(Schema.Json, lists))
      ]
      expect(problems).toEqual([limit, limit, limit])
    })
  )
})

it.effect("128 levels are stored, in an event and in a view", () =>
  Effect.gen(function* () {
    yield* (yield* trees).append("a", 0, [Planted.make({ tree: treeOf(127) }), Grown.make({ levels: 1 })])
    yield* Projector.catchUp(Trees)
    expect(yield* View.get(Trees, "a")).toEqual(Option.some(treeOf(128)))
  }).pipe(inMemory)
)

it.effect("a deeper event that was stored before there was a limit is still read", () =>
  Effect.gen(function* () {
    const [repository, store] = [yield* trees, yield* EventStore.EventStore]
    const payload = JSON.stringify({ tree: treeOf(500) })
    const append = {
      stream: { tenant: "", aggregate: "tree", id: "a" },
      expectedVersion: 0,
      events: [{ id: "old", name: "planted", schemaVersion: 1, payload, occurredAt: null }],
      metadata: "{}",
      recordedAt: 0
    }
    yield* store.commit({ ...Commit.empty, appends: [append] })
    expect(JSON.stringify({ tree: (yield* repository.get("a")).state })).toBe(payload)
  }).pipe(inMemory)
)

it.live("a fresh process reads the deepest value of a schema that needs much stack for each level", () =>
  Effect.gen(function* () {
    const script = `
      import { Schema } from "effect"
      import { Event, EventCodec } from "eventfold"
      const child = Schema.Union([Schema.Date, Schema.suspend(() => Node)])
      const branch = Schema.Struct({ children: Schema.optional(Schema.Array(child)) })
      const Node = Schema.Union([Schema.Null, Schema.Struct({ leaf: Schema.String }), branch])
      const payload = '{"root":' + '{"children":['.repeat(127) + ']}'.repeat(127) + '}'
      const codec = EventCodec.make([Event.make("e", { root: Node })])
      console.log(codec.decodeEvent({ name: "e", schemaVersion: 1, payload })._tag)`
    expect(yield* run(["--input-type=module", "--eval", script])).toMatchObject({ stdout: "Success\n" })
  })
)
