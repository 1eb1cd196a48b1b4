import { describe, expect, it } from "@effect/vitest"
import { Effect, Schema } from "effect"
import { Event } from "eventfold"
import { Property } from "eventfold/testing"

const V1 = Event.make("paid", { euros: Schema.Int, at: Schema.Date })
const fields = { cents: Schema.Int, at: Schema.Date }
const toCents = ({ at, euros }: { euros: number; at: Date }) => ({ at, cents: euros * 100 })
const V2 = V1.upgrade(fields, toCents)
const V3 = V2.upgrade({ cents: Schema.Natural }, ({ cents }) => ({ cents }))
const problem = (check: Effect.Effect<unknown, Property.PropertyFailed>) =>
  Effect.map(Effect.flip(check), ({ problem }) => problem)

describe("Property.upgrades", () => {
  it.effect("tries each old version, leaving out what is assumed away", () =>
    Effect.gen(function* () {
      const assume = ({ payload }: Event.Raw) => (Object(payload).euros ?? Object(payload).cents) >= 0
      const tried = yield* Property.upgrades([V3, Event.make("closed", {})], { assume, runs: 30 })
      expect(tried).toEqual({ "paid v1": 30, "paid v2": 30 })
    })
  )

  it.effect("finds the smallest old value that a later upgrade cannot take", () =>
    Effect.map(problem(Property.upgrades([V3])), (text) =>
      expect(text).toMatch(/^paid v1 {"euros":-1,.*the upgrade to version 3 failed.* at cents/)
    )
  )

  it.effect("finds an upgrade that is not repeatable, a wrong downgrade and a broken invariant", () =>
    Effect.gen(function* () {
      let calls = 0
      const Counting = V1.upgrade(fields, ({ at }) => ({ at, cents: calls++ }))
      expect(yield* problem(Property.upgrades([Counting]))).toContain("another value each time")
      const Wrong = V1.upgrade(fields, toCents, { downgrade: ({ at, cents }) => ({ at, euros: cents }) })
      expect(yield* problem(Property.upgrades([Wrong]))).toContain("version 1 cannot hold this value")
      expect(yield* problem(Property.upgrades([V2], { invariant: ({ cents }) => cents < 300 }))).toMatch(
        /"euros":3,.*fails the invariant/
      )
    })
  )

  it.effect("fails when it has nothing to try", () =>
    Effect.gen(function* () {
      expect(yield* problem(Property.upgrades([V2], { assume: () => false }))).toContain("exhausted")
    })
  )
})
