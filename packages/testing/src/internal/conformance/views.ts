/** Views' rows, indexes and pages. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import * as Aggregate from "eventfold/Aggregate"
import * as Event from "eventfold/Event"
import * as EventLog from "eventfold/EventLog"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import * as Storage from "eventfold/Storage"
import * as View from "eventfold/View"
import { type ListedRow, ViewStore } from "eventfold/ViewStore"
import {
  Added,
  added,
  counters,
  fails,
  type Kit,
  Noted,
  noted,
  Totals,
  totalsOptions,
  unfinishedValueAt,
  valueAt,
  wholeLog
} from "./fixtures.ts"

const Tagged = Event.make("item.tagged", {
  tags: Schema.Array(Schema.String),
  sizes: Schema.Array(Schema.Number),
  day: Schema.Int
})
const Removed = Event.make("item.removed", {})
const Item = Aggregate.make({
  name: "item",
  events: [Tagged, Removed],
  schema: Schema.Null,
  initial: null,
  evolve: { "item.tagged": () => null, "item.removed": () => null }
})
const blank = { tags: [], sizes: [], day: 0 }
const Items = View.make({
  name: "items",
  version: 1,
  events: [Tagged, Removed],
  key: ({ stream }) => stream.id,
  schema: Schema.Struct(Tagged.fields).mapFields(({ _tag, ...fields }) => fields),
  initial: blank,
  evolve: { "item.tagged": (_, { day, sizes, tags }) => ({ tags, sizes, day }), "item.removed": () => View.remove },
  indexes: {
    tag: ({ tags }) => tags,
    size: ({ sizes }) => sizes,
    due: ({ day }) => (day === 0 ? undefined : new Date(Date.UTC(2024, 0, day))),
    bare: ({ tags }) => tags.length === 0
  }
})

const setItems = Effect.fnUntraced(function* (items: Record<string, Partial<typeof Tagged.Type> | null>) {
  const repository = yield* Repository.make(Item)
  for (const [id, item] of Object.entries(items)) {
    const event = item === null ? Removed.make({}) : Tagged.make({ ...blank, ...item })
    yield* repository.execute(id, () => Result.succeed([event]), { create: true })
  }
  yield* Projector.catchUp(Items)
})

/** Lists two rows at a time, and checks the count and the reverse order on the way. */
const keysWhere = Effect.fnUntraced(function* (where: View.Where<NonNullable<typeof Items.Entries>> | undefined) {
  const listed = { asc: Array<string>(), desc: Array<string>() }
  for (const order of ["asc", "desc"] as const) {
    let after: string | undefined
    do {
      const page: View.Page<unknown> = yield* View.list(Items, { where, order, limit: 2, after })
      listed[order].push(...page.rows.map(({ key }) => key))
      after = page.next
    } while (after !== undefined)
  }
  expect(listed.desc.toReversed()).toEqual(listed.asc)
  expect(yield* View.count(Items, { where })).toBe(listed.asc.length)
  return listed.asc
})

export const views = ({ check }: Kit): void => {
  check("a row and its entries replace the stored ones", function* () {
    const [store, id, source] = [yield* ViewStore, { tenant: "", key: "k" }, { generation: "g" }]
    for (const stamp of [2, 1, 3]) {
      const value = `${stamp}`
      yield* Storage.transaction(store.put("g", [{ ...id, fullKey: null, stamp, value, entries: [["i", value]] }]))
    }
    const query = { tenant: "", where: [{ index: "i", from: "0", to: "9" }] }
    expect(yield* store.list(source, query, { after: undefined, descending: false, limit: 9 })).toMatchObject([
      { value: "3", stamp: 3, place: ["3", "k"] }
    ])
  })

  check("large rows are measured and not read, and end a listing's page early", function* () {
    const [store, source] = [yield* ViewStore, { generation: "g" }]
    const rows = Object.entries({ a: 10, b: 10, c: 500, d: 60, e: 60, f: 10 }).map(([key, length]) => ({
      tenant: "",
      key,
      fullKey: key === "d" ? "2".repeat(length - 1) : null,
      value: "1".repeat(key === "d" ? 1 : length),
      stamp: 0,
      entries: [["i", "1"]] as const
    }))
    yield* Storage.transaction(store.put("g", rows))

    const found = yield* store.getOrMeasure("g", [...rows.slice(1, 4), { tenant: "", key: "absent" }], 10)
    const sizes = Object.fromEntries(found.map((row) => [row.key, "bytes" in row ? row.bytes : row.value]))
    expect(sizes).toEqual({ b: "1111111111", c: 500, d: 60 })

    for (const where of [[], [{ index: "i", from: "0", to: "9" }]]) {
      const pages: Array<ReadonlyArray<ListedRow>> = []
      do {
        const paging = { after: pages.at(-1)?.at(-1)!.place, descending: false, limit: 100, maxBytes: 100 }
        pages.push(yield* store.list(source, { tenant: "", where }, paging))
      } while (pages.at(-1)!.at(-1)!.endsPage)
      expect(pages.map((page) => page.map(({ key }) => key).join(""))).toEqual(["abc", "de", "f"])
      expect(pages.flat()).toMatchObject(rows.map(({ fullKey, value }) => ({ fullKey, value })))
    }
  })

  check(
    "a stored view equals its pure fold, however the batches fall",
    function* () {
      const repository = yield* counters
      for (let n = 0; n < 20; n++)
        yield* repository.execute(`c${n % 3}`, () => Result.succeed([added(n), noted("")]), { create: true })
      yield* Projector.catchUp(Totals)
      const { rows } = yield* View.list(Totals)
      const folded = View.fold(Totals, yield* Stream.runCollect(EventLog.stream({ events: [Added, Noted] })))
      expect(rows.map(({ key, value }) => [key, value])).toEqual([...folded])
      expect([...folded.values()]).toEqual([63, 70, 57])
    },
    { batchSize: 7 }
  )

  check("rows are listed in pages, in the byte order of their keys", function* () {
    const keys = ["10", "9", "B", "a", "a b", "é", "\uFFFD", "😀"]
    yield* setItems(Object.fromEntries(keys.toReversed().map((key) => [key, {}])))
    expect(yield* keysWhere(undefined)).toEqual(keys)
    yield* fails(View.list(Items, { after: "garbage" }), { _tag: "InvalidInput", input: "cursor" })
    yield* fails(View.list(Items, { limit: 1001 }), { _tag: "LimitExceeded" })
  })

  check("an index finds a row by each of its entries, and follows the row's changes", function* () {
    yield* setItems({
      a: { tags: ["red", "red", "big"] },
      b: { tags: ["red"] },
      c: { tags: ["Red", "redder"] },
      d: { tags: ["red"] },
      e: {}
    })
    expect(yield* keysWhere({ tag: "red" })).toEqual(["a", "b", "d"])
    expect(yield* keysWhere({ bare: true })).toEqual(["e"])

    yield* setItems({ a: { tags: ["big"] }, b: null, e: { tags: ["red"] } })
    expect(yield* keysWhere({ tag: "red" })).toEqual(["d", "e"])
    expect(yield* keysWhere({ bare: true })).toEqual([])
    expect(yield* keysWhere(undefined)).toEqual(["a", "c", "d", "e"])
    expect(yield* valueAt(Items, "b")).toBeUndefined()
  })

  check("ranges of numbers and dates list each row once, in order, and combine with other conditions", function* () {
    yield* setItems({
      a: { sizes: [10, 2.5], day: 3, tags: ["x"] },
      b: { sizes: [-1e300], day: 1, tags: ["x"] },
      c: { sizes: [-0], day: 2 },
      d: { sizes: [-0.5, Infinity], tags: ["x"] },
      e: { sizes: [Number.NaN, 9] }
    })
    expect(yield* keysWhere({ size: {} })).toEqual(["b", "d", "c", "a", "e"])
    for (const size of [{ all: [] }, { gt: undefined }, { all: [{ gte: undefined, lt: undefined }] }])
      yield* fails(keysWhere({ size }), { _tag: "InvalidInput" })
    expect(yield* keysWhere({ size: { gt: 0, lte: 10 } })).toEqual(["a", "e"])
    expect(yield* keysWhere({ size: { gte: 0, lt: 9 } })).toEqual(["c", "a"])
    expect(yield* keysWhere({ size: 0 })).toEqual(["c"])
    expect(yield* keysWhere({ due: { gte: new Date("2024-01-02") } })).toEqual(["c", "a"])
    expect(yield* keysWhere({ tag: "x", due: {}, size: { lt: 5 } })).toEqual(["b", "a"])
    yield* fails(View.count(Items, { where: { tag: undefined as never } }), { _tag: "InvalidInput" })
  })

  check("no key or index entry, however long or odd, stops a view", function* () {
    const long = Array.from({ length: 20_000 }, (_, index) =>
      String.fromCodePoint(0x4e00 + ((index * 7919) % 20_000))
    ).join("")
    const keys = ["", "\0", "\x01", "\ud800", "\udfff", "\uFFFD", `${long}a`, `${long}b`]
    const ByText = View.make({
      ...totalsOptions,
      events: [Noted],
      key: ({ event }) => event.text,
      schema: Schema.Array(Schema.String),
      initial: [],
      evolve: { "counter.noted": (texts, { text }) => [...texts, text] },
      indexes: { text: (texts) => texts }
    })
    const repository = yield* counters
    for (const id of ["first", "second"])
      yield* Effect.andThen(repository.save(id, 0, keys.map(noted)), Projector.catchUp(ByText))

    for (const key of keys) {
      expect(yield* valueAt(ByText, key)).toEqual([key, key])
      expect((yield* View.list(ByText, { where: { text: key } })).rows).toEqual([{ key, value: [key, key] }])
    }
    expect(yield* View.count(ByText)).toBe(keys.length)
  })

  check("a removed row starts from the initial value again, and a key of undefined passes an event by", function* () {
    const Resetting = View.make({
      ...totalsOptions,
      key: ({ event }) => (event.amount < 0 ? undefined : "all"),
      evolve: { "counter.added": (total, { amount }) => (amount === 0 ? View.remove : total + amount) }
    })
    yield* (yield* counters).save("c", 0, [added(5), added(0), added(2), added(-100)])
    yield* Projector.catchUp(Resetting)
    expect(yield* valueAt(Resetting, "all")).toBe(2)
  })

  check("a value that breaks the schema stops the view at its event", function* () {
    const Small = View.make({ ...totalsOptions, schema: Schema.Int.check(Schema.isLessThan(100)) })
    yield* (yield* counters).save("c", 0, [added(1), added(2), added(3), added(500), added(4)])
    yield* fails(Projector.catchUp(Small), { _tag: "FollowerFailed", position: (yield* wholeLog)[3]!.position })
    expect(yield* unfinishedValueAt("totals", "c")).toBe(6)
  })
}
