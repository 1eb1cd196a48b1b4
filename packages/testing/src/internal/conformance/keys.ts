/** The store of keys. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import { KeyStore, type SubjectId } from "eventfold/KeyStore"
import * as Storage from "eventfold/Storage"
import type { Kit } from "./fixtures.ts"

const subject = (id: string, tenant = "", kind = "student"): SubjectId => ({ tenant, kind, id })
const [ada, bob, eve] = [subject("ada"), subject("bob"), subject("eve")]

export const keys = ({ check }: Kit): void => {
  check("each tenant, kind and id has an entry of its own", function* () {
    const store = yield* KeyStore
    const subjects = [ada, subject("Ada"), subject("ada "), subject("ada", "t"), subject("ada", "", "k"), subject("")]
    subjects.push(subject("é".repeat(256), "é".repeat(64), "k".repeat(128)))
    const values = subjects.map((_, n) => `é😀'\\ ${n}`.padEnd(n === 0 ? 16_000 : 0))
    yield* store.create(subjects.map((subject, n) => ({ subject, value: values[n]! })))
    expect(yield* store.get([bob, ...subjects, ada])).toEqual([undefined, ...values, values[0]])
    expect(yield* store.get([])).toEqual([])
  })

  check("a subject keeps its first entry, however many are offered at once", function* () {
    const store = yield* KeyStore
    const offer = (value: string, n: number) => {
      const subjects = n % 2 === 0 ? [ada, bob] : [bob, ada]
      return Effect.andThen(store.create(subjects.map((subject) => ({ subject, value }))), store.get([ada, bob]))
    }
    const seen = yield* Effect.forEach(["1", "2", "3", "4"], offer, { concurrency: "unbounded" })
    seen.push(yield* Storage.transaction(offer("5", 0)))
    expect(seen[0]).not.toContain(undefined)
    expect(seen).toEqual(seen.map(() => seen[0]))
  })

  check("a store does not say that it took all entries if it has left one out", function* () {
    const store = yield* KeyStore
    const offer = (value: string, ...subjects: Array<SubjectId>) =>
      store.create(subjects.map((subject) => ({ subject, value })))
    const rivals = yield* Effect.all([offer("1", ada), offer("2", ada)], { concurrency: 2 })
    expect(rivals).not.toEqual([true, true])
    expect(yield* offer("3", bob, ada)).not.toBe(true)
  })

  check("an entry is replaced only while it has the expected value", function* () {
    const store = yield* KeyStore
    const many = Array.from({ length: 250 }, (_, n) => subject(String(n)))
    yield* store.create([ada, bob, ...many].map((subject) => ({ subject, value: "old" })))
    yield* store.replace([
      { subject: ada, expected: "OLD", value: "new" },
      { subject: eve, expected: "old", value: "new" },
      ...many.map((subject) => ({ subject, expected: "old", value: subject.id }))
    ])
    expect(yield* store.get([ada, bob, eve, ...many])).toEqual(["old", "old", undefined, ...many.map(({ id }) => id)])
  })

  check("entries are listed in pages, for all tenants or for one, and can be removed", function* () {
    const store = yield* KeyStore
    const all = [bob, subject("b", "a", "k"), subject("B", "a"), subject("\uE000", "a"), subject("😀", "a")]
    all.push(subject("a", "b"))
    yield* store.create(all.toReversed().map((subject) => ({ subject, value: subject.id })))
    const listed = (...args: Parameters<typeof store.list>) =>
      Effect.map(store.list(...args), (page) => page.map(({ subject }) => subject))
    expect(yield* store.list({}, 1)).toEqual([{ subject: bob, value: "bob" }])
    expect(yield* listed({ after: bob }, 10)).toEqual(all.slice(1))
    expect(yield* listed({ tenant: "" }, 10)).toEqual([bob])
    expect(yield* listed({ tenant: "a" }, 2)).toEqual(all.slice(1, 3))
    expect(yield* listed({ tenant: "a", after: all[2] }, 10)).toEqual(all.slice(3, 5))
    yield* store.remove([eve, ...all.slice(1, 5)])
    expect(yield* listed({}, 10)).toEqual([bob, all[5]])
  })
}
