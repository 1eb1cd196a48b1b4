/** Commands: conflicts, idempotency keys, and what a repository remembers. */
import { expect } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { EventStore } from "eventfold/EventStore"
import { add, added, appendRaw, commitOf, counters, fails, type Kit, ones, streamOf, wholeLog } from "./fixtures.ts"

/** A decision that loses the race for its first `times` attempts, and notes the states that it saw. */
const overtaken = (rival: Effect.Effect<unknown, unknown>, times: number) => {
  const seen: Array<number> = []
  const decide = (state: number) => Effect.as(seen.push(state) <= times ? rival : Effect.void, [added(1)])
  return { decide, seen }
}

export const commands = ({ check }: Kit): void => {
  check("a command needs its stream, unless it may create it", function* () {
    const repository = yield* counters
    yield* fails(repository.execute("c", add(1)), { _tag: "AggregateNotFound" })
    expect(yield* repository.execute("c", add(1), { create: true })).toMatchObject({
      version: 1,
      state: 1,
      events: [added(1)]
    })
    expect(yield* repository.execute("c", add(2), { create: true })).toMatchObject({ version: 2, state: 3 })
  })

  check("a refusal or an empty result writes nothing, and rests on what another process wrote last", function* () {
    const repository = yield* counters
    yield* repository.save("c", 0, [added(1)])
    yield* appendRaw("c", 1, "counter.added", 1, `{"amount":10}`)
    yield* fails(
      repository.execute("c", (state) => Result.fail({ state })),
      { state: 11 }
    )
    yield* appendRaw("c", 2, "counter.added", 1, `{"amount":100}`)
    expect(yield* repository.execute("c", () => Result.succeed([]))).toMatchObject({
      version: 3,
      state: 111,
      events: []
    })
    expect(yield* wholeLog).toHaveLength(3)
  })

  check("32 commands racing on one stream all succeed, once each", function* () {
    const repository = yield* counters
    const race = ones(32).map(() => repository.execute("c", add(1), { create: true }))
    const receipts = yield* Effect.all(race, { concurrency: "unbounded" })
    expect(new Set(receipts.map(({ state }) => state)).size).toBe(32)
    expect(yield* repository.get("c")).toEqual({ state: 32, version: 32 })
  })

  check(
    "after a conflict a command decides again, a bounded number of times",
    function* () {
      const repository = yield* counters
      const rival = Effect.flatMap(repository.get("c"), ({ version }) => repository.append("c", version, [added(10)]))
      yield* repository.save("c", 0, [added(0)])

      const lucky = overtaken(rival, 2)
      expect(yield* repository.execute("c", lucky.decide)).toMatchObject({ state: 21 })
      expect(lucky.seen).toEqual([0, 10, 20])

      const unlucky = overtaken(rival, Infinity)
      yield* fails(repository.execute("c", unlucky.decide), { _tag: "VersionConflict" })
      expect(unlucky.seen).toEqual([21, 31, 41])
    },
    { conflictRetries: 2 }
  )

  check("with an expected version a command never decides again", function* () {
    const repository = yield* counters
    yield* repository.save("c", 0, [added(0)])
    const { decide, seen } = overtaken(repository.append("c", 1, [added(10)]), 1)
    yield* fails(repository.execute("c", decide, { expectedVersion: 1 }), {
      _tag: "VersionConflict",
      expected: 1,
      actual: 2
    })
    yield* fails(repository.execute("c", decide, { expectedVersion: 5 }), {
      _tag: "VersionConflict",
      expected: 5,
      actual: 2
    })
    expect(seen).toEqual([0])
  })

  check("an idempotency key gives back its outcome without deciding, whatever the expected version", function* () {
    const options = { create: true, expectedVersion: 0, idempotencyKey: "key", fingerprint: "body" }
    const first = yield* (yield* counters).execute("c", () => Result.succeed([added(1), added(2)]), options)
    const elsewhere = yield* counters
    yield* elsewhere.execute("c", add(100))

    expect(yield* elsewhere.execute("c", () => Effect.die("decided"), options)).toEqual({ ...first, replayed: true })
    for (const fingerprint of ["another body", undefined]) {
      yield* fails(elsewhere.execute("c", add(1), { ...options, fingerprint }), {
        _tag: "IdempotencyKeyReused",
        key: "key"
      })
    }
    expect(yield* elsewhere.execute("other", add(1), options)).toMatchObject({ replayed: false })
  })

  check("commands racing with one idempotency key are stored once", function* () {
    const repository = yield* counters
    const race = ones(10).map(() =>
      repository.execute("c", add(1), { create: true, expectedVersion: 0, idempotencyKey: "key" })
    )
    const receipts = yield* Effect.all(race, { concurrency: "unbounded" })
    expect(receipts.filter(({ replayed }) => !replayed)).toHaveLength(1)
    expect(yield* repository.get("c")).toEqual({ state: 1, version: 1 })
  })

  check("a rival with the same key and event ids is found out, even in mid-command", function* () {
    const repository = yield* counters
    const command = (id: string, fingerprint: string, meanwhile: Effect.Effect<unknown, unknown> = Effect.void) =>
      repository.execute(id, () => Effect.as(meanwhile, [{ id, event: added(1) }]), {
        create: true,
        idempotencyKey: "key",
        fingerprint
      })
    yield* fails(command("a", "one body", command("a", "another")), { _tag: "IdempotencyKeyReused" })
    const rival = Effect.andThen(repository.append("b", 0, ones(1)), command("b", "body"))
    expect(yield* command("b", "body", rival)).toMatchObject({ replayed: true, version: 2 })
  })

  check("bad input to an event's make is a typed failure of the command", function* () {
    const message = expect.stringContaining("amount")
    yield* fails((yield* counters).execute("c", add(1.5), { create: true }), {
      _tag: "InvalidEvent",
      event: "counter.added",
      message
    })
  })

  check(
    "what a repository remembers never decides the outcome once another has written",
    function* () {
      const [repository, other] = [yield* counters, yield* counters]
      const overtake = Effect.andThen(repository.execute("c", add(1), { create: true }), other.execute("c", add(10)))
      const needs = (total: number, otherwise: () => Result.Result<[], unknown>) => (state: number) =>
        state === total ? add(0)() : otherwise()
      const stale = [
        () => Result.fail("refused"),
        () => Result.succeed<[]>([]),
        () => JSON.parse("thrown"),
        add(1.5) as never
      ]
      for (const [round, otherwise] of stale.entries()) {
        yield* overtake
        expect(yield* repository.execute("c", needs(11 * (round + 1), otherwise))).toMatchObject({ events: [added(0)] })
      }
      expect(yield* Effect.andThen(overtake, repository.execute("c", add(100)))).toMatchObject({ state: 155 })
      const { version } = yield* overtake
      yield* fails(
        repository.execute("c", () => Result.fail("refused"), { expectedVersion: version - 1 }),
        { actual: version }
      )
      expect(yield* repository.execute("c", add(1), { expectedVersion: version })).toMatchObject({ state: 167 })
    },
    { conflictRetries: 0 }
  )

  check("event ids that come from a stale guess are no resend, and no reuse", function* () {
    const [repository, other] = [yield* counters, yield* counters]
    const named = (amount: number) => (total: number) =>
      Result.succeed([{ id: `after-${total}`, event: added(amount) }])
    yield* repository.execute("c", named(1), { create: true })
    yield* other.execute("c", named(10))
    expect(yield* repository.execute("c", named(100))).toMatchObject({ state: 111, replayed: false })

    const close = (total: number) => Result.succeed(total < 0 ? [] : [{ id: "closed", event: added(-1000) }])
    yield* Effect.andThen(other.execute("c", add(1)), other.execute("c", close))
    expect(yield* repository.execute("c", close)).toMatchObject({ events: [] })
  })

  check("an append that follows another event than the stored one is a conflict", function* () {
    const store = yield* EventStore
    yield* (yield* counters).save("c", 0, [{ id: "stored", event: added(1) }])
    const { events } = yield* store.readStream(streamOf("c"), { after: 0, until: 1 }, 1)
    const at = events[0]!.recordedAt
    const append = (follows: string, followsRecordedAt: number, ...ids: Array<string>) =>
      store.commit(
        commitOf({
          stream: streamOf("c"),
          expectedVersion: 1,
          follows,
          followsRecordedAt,
          events: ids.map((id) => ({ id, name: "counter.added", schemaVersion: 1, payload: "{}", occurredAt: null })),
          metadata: "{}",
          recordedAt: 0
        })
      )
    for (const ids of [["a"], ["a", "b"]]) {
      yield* fails(append("lost", at, ...ids), { _tag: "VersionConflict" })
      yield* fails(append("stored", at + 1, ...ids), { _tag: "VersionConflict" })
    }
    expect(yield* append("stored", at, "a", "b")).toBe("committed")
  })

  check(
    "writers that never let up on one stream do not starve each other",
    function* () {
      const repository = yield* counters
      const writer = Effect.replicateEffect(
        repository.execute("c", () => Effect.as(Effect.yieldNow, [added(1)]), { create: true }),
        8
      )
      yield* Effect.all(
        ones(32).map(() => writer),
        { concurrency: "unbounded" }
      )
      expect(yield* repository.get("c")).toEqual({ state: 256, version: 256 })
    },
    { conflictRetries: 8 }
  )

  check("a refusal is not remembered under its idempotency key", function* () {
    const repository = yield* counters
    const options = { create: true, idempotencyKey: "key" }
    yield* fails(
      repository.execute("c", () => Result.fail({ no: true }), options),
      { no: true }
    )
    expect(yield* repository.execute("c", add(1), options)).toMatchObject({ replayed: false, state: 1 })
  })
}
