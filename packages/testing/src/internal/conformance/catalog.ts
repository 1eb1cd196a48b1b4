/** The lists in which the library records what a storage holds. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { EventStore } from "eventfold/EventStore"
import * as Storage from "eventfold/Storage"
import type { Kit } from "./fixtures.ts"

export const catalog = ({ check }: Kit): void => {
  check("each subject gives its own entries, in the order of their indexes", function* () {
    const { add, read } = (yield* EventStore).catalog
    const entries = Array.from({ length: 12 }, (_, index) => JSON.stringify(`é😀'\\ ${index}`))
    for (const [index, entry] of entries.entries()) yield* add("a", index, entry)
    yield* add("A", 0, "1")
    expect([yield* read("a"), yield* read("A"), yield* read("a ")]).toEqual([entries, ["1"], []])
  })

  check("an index keeps its first entry, however many are offered at once", function* () {
    const { add, read } = (yield* EventStore).catalog
    const offer = (entry: string) => Effect.andThen(add("a", 0, entry), read("a"))
    const seen = yield* Effect.forEach(["1", "2", "3", "4"], offer, { concurrency: "unbounded" })
    seen.push(yield* Storage.transaction(offer("5")))
    expect(seen[0]).toHaveLength(1)
    expect(seen).toEqual(seen.map(() => seen[0]))
  })

  check("an entry is part of the caller's transaction", function* () {
    const { add, read } = (yield* EventStore).catalog
    const undone = Effect.andThen(add("a", 0, "1"), Effect.flatMap(read("a"), Effect.fail))
    expect(yield* Effect.flip(Storage.transaction(undone))).toEqual(["1"])
    expect(yield* read("a")).toEqual([])
  })

  check("the longest subject holds the largest entry", function* () {
    const { add, read } = (yield* EventStore).catalog
    const [subject, entry] = ["s".repeat(200), JSON.stringify("é".repeat(2 ** 19 - 1))]
    yield* add(subject, 0, entry)
    expect((yield* read(subject)).map((each) => each === entry)).toEqual([true])
  })
}
