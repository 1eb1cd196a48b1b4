import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { MemoryStorage, Projector, Repository, Storage, View } from "eventfold"
import { Account, Deposited, Opened, paidInOptions } from "./account.ts"

const ByAmount = View.make({
  ...paidInOptions,
  key: ({ event }) => `${event.cents}`,
  indexes: { total: (total) => total, key: (_, key) => key, path: (total) => `${"/".repeat(99)}${total}` }
})

const deposit = (count: number) =>
  Effect.flatMap(Repository.make(Account), ({ save }) =>
    save("a", 0, [
      Opened.make({ owner: "Ada" }),
      ...Array.from({ length: count }, (_, n) => Deposited.make({ cents: n + 1 }))
    ])
  )
const filled = (count: number) => Effect.andThen(deposit(count), Projector.catchUp(ByAmount))
const inMemory = Effect.provide(MemoryStorage.layer)
const cursor = (...parts: Array<string>) => Buffer.from(JSON.stringify(parts)).toString("base64url")

it.live.each([
  [{ orderBy: "owner" }, 'has no index "owner"'],
  [{ orderBy: "toString" }, 'has no index "toString"'],
  [{ orderBy: ["total"] }, "expected the name of an index"],
  [{ where: { key: { startsWith: 1 } } }, "startsWith must be a string"],
  [{ where: { key: { startsWith: undefined } } }, "every limit of its range is undefined"],
  [{ where: { key: { endsWith: "a" } } }, "a range has only"],
  [{ where: { key: { gt: "a", lt: 5 } } }, "mixes a string with a number"],
  [{ where: { total: { gt: true } } }, "gt must be a string, a number or a time"],
  [{ where: { total: { lt: Number.NaN } } }, "lt must be a string, a number or a time"],
  [{ after: 5 }, "expected the `next` of an earlier page"],
  [{ after: cursor("", "\0") }, "of another query"],
  [{ after: cursor("n\0", "1"), orderBy: "total" }, "of another query"],
  [{ after: cursor("s1", "1"), where: { total: { gt: 0 } } }, "of another query"]
] as const)("a bad query is refused, and told why: %j", ([options, problem]) =>
  Effect.map(Effect.flip(View.list(ByAmount, options as never)), (error) =>
    expect(error).toMatchObject({ _tag: "InvalidInput", message: expect.stringContaining(problem) })
  ).pipe(inMemory)
)

it.live("a cursor that 0.1.0 gave out still leads to the next page", () =>
  Effect.gen(function* () {
    yield* filled(3)
    const byKey = yield* View.list(ByAmount, { after: cursor("", "1") })
    const byTotal = yield* View.list(ByAmount, { where: { total: {} }, after: cursor("nc000000000000000", "2") })
    expect([byKey, byTotal].map(({ rows }) => rows.map(({ key }) => key))).toEqual([["2", "3"], ["3"]])
  }).pipe(inMemory)
)

it.live("more entries with one long start than can be sorted in memory are refused, and still found one by one", () =>
  Effect.gen(function* () {
    yield* filled(10_001)
    const tooMany = { _tag: "LimitExceeded", max: 10_000, message: expect.stringContaining('index "path"') }
    const path = `${"/".repeat(99)}7`
    expect(yield* Effect.flip(View.list(ByAmount, { orderBy: "path", limit: 1000 }))).toMatchObject(tooMany)
    expect(yield* Effect.flip(View.count(ByAmount, { where: { path: { gt: path } } }))).toMatchObject(tooMany)
    expect((yield* View.list(ByAmount, { where: { path } })).rows).toEqual([{ key: "7", value: 7 }])
  }).pipe(inMemory)
)

it.live("a transaction that finds more changed rows than it folds in memory repairs the view", () =>
  Effect.gen(function* () {
    const stranger = yield* Repository.make(Account)
    yield* Repository.make(Account, { inline: [ByAmount] })
    yield* stranger.save(
      "a",
      0,
      Array.from({ length: 10_050 }, (_, n) => Deposited.make({ cents: n + 1 }))
    )
    expect(yield* Storage.transaction(View.count(ByAmount))).toBe(10_050)
  }).pipe(inMemory)
)
