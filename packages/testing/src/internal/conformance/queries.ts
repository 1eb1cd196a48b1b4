/** Reading views: several keys at once, ranges of strings, orders and cursors. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Aggregate from "eventfold/Aggregate"
import { marksOf } from "eventfold/Commit"
import * as Event from "eventfold/Event"
import * as Projector from "eventfold/Projector"
import * as Repository from "eventfold/Repository"
import * as Storage from "eventfold/Storage"
import * as View from "eventfold/View"
import { ViewStore } from "eventfold/ViewStore"
import {
  added,
  as,
  checkpointsOf,
  Counter,
  counterOptions,
  counters,
  elsewhere,
  fails,
  holdOpen,
  type Kit,
  Sequence,
  Totals,
  totalsOptions,
  valueAt
} from "./fixtures.ts"

const Card = Schema.Struct({ names: Schema.Array(Schema.String), rank: Schema.NullOr(Schema.Int) })
type Cards = Record<string, Partial<typeof Card.Type> | null>

const Filed = Event.make("drawer.filed", { key: Schema.String, card: Schema.NullOr(Card) })
const Drawer = Aggregate.make({
  name: "drawer",
  events: [Filed],
  schema: Schema.Null,
  initial: null,
  evolve: { "drawer.filed": () => null }
})
const Catalog = View.make({
  name: "cards",
  version: 1,
  events: [Filed],
  key: ({ event }) => event.key,
  schema: Card,
  initial: { names: [], rank: null },
  evolve: { "drawer.filed": (_, { card }) => card ?? View.remove },
  indexes: { name: ({ names }) => names, rank: ({ rank }) => rank, key: (_, key) => key }
})
type Query = Pick<View.ListOptions<NonNullable<typeof Catalog.Entries>>, "where" | "orderBy">

const filings = (cards: Cards) =>
  Object.entries(cards).map(([key, card]) => Filed.make({ key, card: card && { names: [], rank: null, ...card } }))

const file = Effect.fnUntraced(function* (cards: Cards, drawer = "first") {
  yield* (yield* Repository.make(Drawer)).save(drawer, 0, filings(cards))
  yield* Projector.catchUp(Catalog)
})

/** The keys of all pages. It checks the reverse order and the count on the way, and that no page but the last is short. */
const keysOf = Effect.fnUntraced(function* (query: Query, limit = 2) {
  const listed = { asc: Array<string>(), desc: Array<string>() }
  for (const order of ["asc", "desc"] as const) {
    let after: string | undefined
    do {
      const page: View.Page<unknown> = yield* View.list(Catalog, { ...query, order, limit, after })
      if (page.next !== undefined) expect(page.rows).toHaveLength(limit)
      if (after !== undefined) expect(page.rows).not.toHaveLength(0)
      listed[order].push(...page.rows.map(({ key }) => key))
      after = page.next
    } while (after !== undefined)
  }
  expect(listed.desc.toReversed()).toEqual(listed.asc)
  expect(yield* View.count(Catalog, query)).toBe(listed.asc.length)
  return listed.asc
})

const [x98, tail] = ["x".repeat(98), "-".repeat(600)]

/** In their order. Those above 512 bytes, or with a NUL, a U+0001 or a lone surrogate, are stored as digests. */
const strings = [
  ["", "\0", "\0\0", "\0b", "\x01", "\x01\x01", "\x01\x02", "\x01a", "\x02", " ", "%", "B", "\\", "\\%", "_"],
  ["a", "a\0", "a\0z", "a\x01a", "a ", "a  ", "a%b", "a_", "ab"],
  [x98, `${x98}x`, `${x98}xx${tail}1`, `${x98}xx${tail}2`, `${x98}xxa`, `${x98}xxb${tail}`, `${x98}xxc`],
  [`${x98}x\uFFFF`, `${x98}x😀`, `${x98}x😁${tail}`, `${x98}😀${tail}1`, `${x98}😀${tail}2`, `${x98}😀a`],
  ["é", "\uD7FF", "\uE000", "\uD83D", "\uD83Dz", "\uDFFFa", "\uFFFD", "\uFFFDa", "\uFFFF", "😀"],
  ["\u{10FFFF}", "\u{10FFFF}\u{10FFFF}"]
].flat()

/** The keys run against the strings, so that an order by key does not pass for the right one. */
const keyAt = (place: number): string => `${999 - place}`
const keysAt = (holds: (text: string, place: number) => boolean) =>
  strings.flatMap((text, place) => (holds(text, place) ? [keyAt(place)] : []))
const fileStrings = file(Object.fromEntries(strings.map((text, place) => [keyAt(place), { names: [text] }])))

const keysWith = (name: View.StringRange) =>
  Effect.gen(function* () {
    const { rows } = yield* View.list(Catalog, { where: { name } })
    expect(yield* View.count(Catalog, { where: { name } })).toBe(rows.length)
    return rows.map(({ key }) => key)
  })

const severalKeys = ({ check }: Kit): void => {
  check("getMany gives the rows that exist, in the order of the keys", function* () {
    const odd = ["", "\0", "\uD800", `"\\,{}`, "NULL", `k${tail}`]
    yield* file({ a: { rank: 1 }, b: { rank: 2 }, ...Object.fromEntries(odd.map((key) => [key, {}])) })
    const found = yield* View.getMany(Catalog, ["b", "absent", "a", "b", "a "])
    expect(Array.from(found, ([key, { rank }]) => `${key}${rank}`)).toEqual(["b2", "a1"])
    const full = [...odd, ...Array.from({ length: 994 }, (_, n) => `${n}`.padEnd(512))]
    expect([...(yield* View.getMany(Catalog, full)).keys()]).toEqual(odd)
    expect([(yield* View.getMany(Catalog, [])).size, (yield* View.getMany(Catalog, ["c"])).size]).toEqual([0, 0])

    yield* fails(View.getMany(Catalog, [...full, "a"]), { _tag: "LimitExceeded", max: 1000, actual: 1001 })
    for (const keys of ["ab", [1], undefined])
      yield* fails(View.getMany(Catalog, keys as never), { _tag: "InvalidInput" })
  })

  check("reads that come together each get their own view's and tenant's rows", function* () {
    const repository = yield* as("a", Repository.make(Aggregate.make({ ...counterOptions, tenancy: true })))
    const Own = View.make({ ...totalsOptions, tenancy: true })
    const Shared = View.make({ ...totalsOptions, name: "shared", tenancy: "shared" })
    yield* as("a", repository.save("c", 0, [added(1)]))
    yield* as("b", repository.save("c", 0, [added(20)]))
    yield* Effect.andThen(Projector.catchUp(Own), Projector.catchUp(Shared))
    const reads = ["a", "b", "c"].map((tenant) =>
      as(
        tenant,
        Effect.map(View.getMany(Own, ["c", "d"]), (rows) => rows.get("c"))
      )
    )
    for (let round = 0; round < 2; round++) {
      const found = yield* Effect.all([...reads, valueAt(Shared, "c"), ...reads], { concurrency: "unbounded" })
      expect(found).toEqual([1, 20, undefined, 21, 1, 20, undefined])
    }
  })

  check("reads follow a view into each rebuild, and fail once it is removed", function* () {
    const repository = yield* counters
    const readAll = Effect.all([valueAt(Totals, "c1"), View.list(Totals), View.count(Totals)])
    for (const n of [1, 2]) {
      yield* repository.save(`c${n}`, 0, [added(5)])
      yield* Projector.rebuild(Totals)
      expect(yield* readAll).toMatchObject([5, { rows: { length: n } }, n])
    }
    yield* Projector.remove("totals")
    yield* fails(Storage.transaction(readAll), { _tag: "ViewUnavailable" })
  })

  check("a store tells a generation that has no such rows from one that is not current", function* () {
    yield* file({ a: { rank: 1 } })
    const [store, [checkpoint]] = [yield* ViewStore, yield* checkpointsOf("cards")]
    const [row, condition] = [
      { tenant: "", key: "a" },
      { index: "rank", from: "n", to: "o" }
    ]
    const paging = { after: undefined, descending: false, limit: 5, maxBytes: 1000 }
    const sizes = (generation: string, tenant: string) =>
      Effect.all([
        Effect.map(store.getIfCurrent(generation, [{ ...row, tenant }]), (values) => values?.filter(Boolean).length),
        ...[[], [condition], [condition, condition]].flatMap((where) => [
          Effect.map(store.listIfCurrent(generation, { tenant, where }, paging), (rows) => rows?.length),
          store.countIfCurrent(generation, { tenant, where })
        ])
      ]).pipe(Effect.map((all) => [...new Set(all)]))
    const { id } = checkpoint!
    expect([yield* sizes(id, ""), yield* sizes(id, "other")]).toEqual([[1], [0]])

    const stored = { ...row, fullKey: null, value: "{}", stamp: 1, entries: [["rank", "n1"]] as const }
    yield* Storage.transaction(Effect.all([store.put(marksOf(id), [stored]), store.put("dropped", [stored])]))
    for (const generation of [id, "dropped"])
      expect([yield* sizes(generation, ""), yield* sizes(generation, "other")]).toEqual([[undefined], [undefined]])
  })
}

const orders = ({ check }: Kit): void => {
  check("strings are listed by their code points, however long or odd they are", function* () {
    yield* fileStrings
    for (const limit of [1, 7]) expect(yield* keysOf({ orderBy: "name" }, limit)).toEqual(keysAt(() => true))
  })

  check("a prefix finds exactly the strings that start with its characters", function* () {
    yield* fileStrings
    for (const startsWith of [...strings, "x", `${x98}xx${tail}`]) {
      const starts = (text: string) => [...startsWith].every((character, index) => [...text][index] === character)
      expect(yield* keysWith({ startsWith }), JSON.stringify(startsWith)).toEqual(keysAt(starts))
    }
  })

  check("any string can be the limit of a range", function* () {
    yield* fileStrings
    for (const [low, text] of strings.entries()) {
      const high = Math.min(low + 3, strings.length - 1)
      expect(yield* keysWith({ gt: text, lte: strings[high] })).toEqual(keysAt((_, n) => n > low && n <= high))
      expect(yield* keysWith({ gte: text, lt: strings[high] })).toEqual(keysAt((_, n) => n >= low && n < high))
    }
    expect(yield* keysOf({ where: { name: { lt: "\0b" } } })).toEqual(keysAt((_, n) => n < 3))
    expect(yield* keysOf({ where: { name: { startsWith: "a", gt: "a_" } } })).toEqual(keysAt((text) => text === "ab"))
    expect(yield* keysOf({ where: { name: { gt: "b", lt: "a" } } })).toEqual([])
  })

  check("pages neither skip nor double rows that tie, even on a long string", function* () {
    const keys = ["", "a", "b", "c", "d"]
    const cards = keys.map((key) => [key, { names: [`n${tail}`], rank: 1 }] as const)
    yield* file({ ...Object.fromEntries(cards), e: { names: [`n${tail}+`], rank: 0 } })
    expect(yield* keysOf({ orderBy: "rank" })).toEqual(["e", ...keys])
    expect(yield* keysOf({ orderBy: "name" })).toEqual([...keys, "e"])
    expect(yield* keysOf({ where: { name: `n${tail}` } })).toEqual(keys)
  })

  check("pages that are read together each get their own rows", function* () {
    yield* fileStrings
    const reads = strings.map((gte, place) =>
      View.list(Catalog, { where: { name: { gte } }, order: place % 2 === 0 ? "asc" : "desc", limit: 1 + (place % 3) })
    )
    expect(yield* Effect.all(reads, { concurrency: "unbounded" })).toEqual(yield* Effect.all(reads))
  })

  check("a row with several entries comes once, at the lowest that meets the condition", function* () {
    yield* file({
      a: { names: ["m", "z", "b"] },
      b: { names: ["c", "d", "e", "f", "g"] },
      c: { names: ["a\0a", "y"] },
      d: { names: ["a\0c", "a\0d", "n"] },
      e: {}
    })
    expect(yield* keysOf({ orderBy: "name" }, 1)).toEqual(["c", "d", "a", "b"])
    expect(yield* keysOf({ where: { name: { gt: "f" } } }, 1)).toEqual(["b", "a", "d", "c"])
    expect(yield* keysOf({ where: { name: { gte: "a\0b" } } }, 1)).toEqual(["d", "a", "b", "c"])
    expect(yield* keysOf({ where: { name: { all: ["z", { lt: "n" }] } }, orderBy: "name" })).toEqual(["a"])
  })

  check("orderBy goes with conditions on any indexes, and leaves out rows that have no entry", function* () {
    yield* file({
      a1: { names: ["red", "rose"], rank: 4 },
      a2: { names: ["red", "ruby"], rank: 2 },
      a3: { names: ["red"] },
      a4: { names: ["r\0b"], rank: 1 },
      a5: { names: ["r\0a"], rank: 0 },
      b1: { names: ["red"], rank: 3 },
      b2: { names: ["blue"], rank: 3 }
    })
    expect(yield* keysOf({ orderBy: "rank" })).toEqual(["a5", "a4", "a2", "b1", "b2", "a1"])
    expect(yield* keysOf({ where: { name: "red" }, orderBy: "rank" })).toEqual(["a2", "b1", "a1"])
    const where = { name: { gt: "r\0a" }, key: { startsWith: "a" } }
    expect(yield* keysOf({ where, orderBy: "rank" })).toEqual(["a4", "a2", "a1"])
    expect(yield* keysOf({ where, orderBy: "key" })).toEqual(["a1", "a2", "a3", "a4"])
    expect(yield* keysOf({ where: { name: { startsWith: "r" }, rank: { gte: 2 } }, orderBy: "rank" }, 1)).toEqual([
      "a2",
      "b1",
      "a1"
    ])
    expect(yield* keysOf({ where: { rank: { gte: 3 } }, orderBy: "name" }, 1)).toEqual(["b2", "a1", "b1"])
  })

  check("an index gets the row's own key, also where commits write the view", function* () {
    const repository = yield* Repository.make(Drawer, { inline: [Catalog] })
    yield* repository.save("first", 0, filings({ [`k${tail}`]: {}, "k\0": {}, l: {} }))
    expect(yield* keysOf({ where: { key: { startsWith: "k" } } })).toEqual(["k\0", `k${tail}`])
    expect(yield* keysOf({ where: { key: `k${tail}` } })).toEqual([`k${tail}`])
  })

  check("a query may have a hundred conditions, and no more", function* () {
    const names = Array.from({ length: 101 }, (_, index) => `name ${index}`)
    yield* file({ a: { names }, b: { names: names.slice(0, 99) } })
    expect(yield* View.count(Catalog, { where: { name: { all: names.slice(0, 100) } } })).toBe(1)
    yield* fails(View.count(Catalog, { where: { name: { all: names } } }), { _tag: "LimitExceeded", max: 100 })
  })

  check("the ends of a range of numbers may move between two pages", function* () {
    yield* file({ a: { rank: 1 }, b: { rank: 2 }, c: { rank: 3 }, d: { rank: 4 }, e: { rank: 5 } })
    const secondPage = Effect.fnUntraced(function* (rank: { gte: number; lte: number }, order: "asc" | "desc") {
      const { next: after } = yield* View.list(Catalog, { where: { rank: { gte: 1, lte: 5 } }, order, limit: 2 })
      return (yield* View.list(Catalog, { where: { rank }, order, after })).rows.map(({ key }) => key).join("")
    })
    expect(yield* secondPage({ gte: 0, lte: 4 }, "asc")).toBe("cd")
    expect(yield* secondPage({ gte: 4, lte: 9 }, "asc")).toBe("de")
    expect(yield* secondPage({ gte: 0, lte: 1 }, "asc")).toBe("")
    expect(yield* secondPage({ gte: 0, lte: 2 }, "desc")).toBe("ba")
    expect(yield* secondPage({ gte: 5, lte: 9 }, "desc")).toBe("")
  })

  check("a cursor serves only its own query, and outlasts its row and a rebuild", function* () {
    yield* file({ a: { names: ["n\0a"], rank: 1 }, b: { names: ["n\0b"], rank: 1 }, c: { names: ["o"], rank: 1 } })
    const query = { where: { name: { gte: "n" }, rank: 1 }, limit: 1 }
    const { next: after } = yield* View.list(Catalog, query)
    const others: Array<Query & { order?: "desc" }> = [
      {},
      { where: { name: { gte: "m" }, rank: 1 } },
      { where: { name: { gte: "n" } } },
      { ...query, orderBy: "key" },
      { ...query, order: "desc" }
    ]
    for (const other of others)
      yield* fails(View.list(Catalog, { ...other, after }), { _tag: "InvalidInput", input: "cursor" })

    yield* Effect.andThen(file({ a: null }, "second"), Projector.rebuild(Catalog))
    const { rows } = yield* View.list(Catalog, { where: { rank: 1, name: { gte: "n" } }, after })
    expect(rows.map(({ key }) => key)).toEqual(["b", "c"])
  })
}

const viewsThatAreBehind = ({ check, checkIf, concurrentWriters }: Kit): void => {
  check("a transaction lists and counts what it has itself appended to several streams without the view", function* () {
    const stranger = yield* Repository.make(Drawer)
    const repository = yield* Repository.make(Drawer, { inline: [Catalog] })
    const cards = { a: { rank: 1 }, b: { rank: 2 }, c: { rank: 3 }, d: { rank: 4 }, e: { rank: 5 } }
    yield* repository.save("first", 0, filings(cards))
    const readAll = Effect.all([
      keysOf({}),
      keysOf({ orderBy: "rank" }),
      keysOf({ where: { rank: { lt: 5 } } }, 1),
      keysOf({ where: { rank: 4 } }),
      Effect.map(View.getMany(Catalog, ["a", "b", "f"]), (rows) => Array.from(rows.values(), ({ rank }) => rank))
    ])
    const expected = [
      ["a", "c", "d", "e", "f"],
      ["c", "d", "f", "e", "a"],
      ["c", "d", "f"],
      ["d", "f"],
      [9, 4]
    ]
    const body = Effect.gen(function* () {
      yield* stranger.save("second", 0, filings({ a: { rank: 0 }, b: null }))
      yield* stranger.save("third", 0, filings({ a: { rank: 9 }, f: { rank: 4 } }))
      return yield* readAll
    })
    expect([yield* Storage.transaction(body), yield* readAll]).toEqual([expected, expected])
  })

  checkIf(concurrentWriters)(
    "a listing does not wait for a transaction that holds a row in need of repair",
    function* () {
      const [stranger, repository] = [yield* elsewhere(), yield* Repository.make(Counter, { inline: [Sequence] })]
      yield* repository.save("first", 0, [added(1)])
      const open = yield* holdOpen(repository.save("slow", 0, [added(3)]))
      yield* stranger.save("quick", 0, [added(2)])
      const read = Effect.all([View.list(Sequence, { orderBy: "length", order: "desc" }), View.count(Sequence)])
      const rows = [
        { key: "all", value: [1, 2] },
        { key: "odd", value: [1] },
        { key: "even", value: [2] }
      ]
      expect([yield* read, yield* Storage.transaction(read)]).toMatchObject([
        [{ rows }, 3],
        [{ rows }, 3]
      ])
      yield* open.rollBack
      expect(yield* View.get(Sequence, "all")).toEqual(Option.some([1, 2]))
    }
  )
}

export const queries = (kit: Kit): void => {
  severalKeys(kit)
  orders(kit)
  viewsThatAreBehind(kit)
}
